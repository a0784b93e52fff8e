"""The search of `select` through the subsets of the groups of columns."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._choice.groups import Group
from shtarkov._choice.penalty import (
    PATH_TOLERANCE,
    RidgeProblem,
    class_counts,
    counts_cost,
    epsilon_from_log,
    impurity,
)
from shtarkov._choice.scaled import Scaled
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs
from shtarkov._run.shards import Job, Runner

# The positions of its groups.
Subset: TypeAlias = frozenset[int]

MOST_COLUMNS = 199
_LEADERS = 32
# Up to this many groups every subset is screened, and the best of those are scored.
_SCREENED_GROUPS = 12
_SCREENED_SUBSETS = 64
# The screen takes the best of these multiples of the penalty for all columns.
_SCREENED_PENALTIES = np.array([0.25, 1, 8])
# The local search starts again from this many of the best subsets.
_RESTARTS = 3
# With fewer rows, the fit to all columns is a poor guide, and the search also starts from none.
_RELIABLE_ROWS_A_COLUMN = 50
# While searching, lengths are good to about a tenth of a nat.
_SEARCH_TOLERANCE = 0.03
# The code that names a subset gives this share to the empty one, and otherwise suits about this
# many groups.
_EMPTY_SHARE = 0.5
_EXPECTED_GROUPS = 5


def naming_cost(chosen: int, groups: int) -> float:
    """-log P(subset). If not empty, it has each group at odds of 1 to max(2, groups / 5)."""
    if chosen == 0:
        return -math.log(_EMPTY_SHARE) if groups else 0.0
    against = max(2, groups / _EXPECTED_GROUPS)
    all_but_empty = math.expm1(groups * math.log1p(1 / against))
    return chosen * math.log(against) + math.log(all_but_empty / (1 - _EMPTY_SHARE))


class Score(NamedTuple):
    length: float  # with the naming
    epsilon: float
    fit: float
    naming: float


class Search:
    """Subsets hold all of ``kept``, the margins of their groups, and ``most`` terms or fewer."""

    def __init__(
        self, data: Dataset, groups: list[Group], kept: Subset, most: int, runner: Runner
    ) -> None:
        self._data, self._groups, self._runner = data, groups, runner
        self._kept, self._most = kept, most
        self._optional = [group for group in range(len(groups)) if group not in kept]
        self._columns = np.ascontiguousarray(Scaled.of(data).dense().T)
        self._gram = None
        if len(self._columns) <= MOST_COLUMNS:
            weighted = self._columns if data.counts is None else self._columns * data.counts
            self._gram = weighted @ self._columns.T
        counts = class_counts(data)
        self._impurity, self._counts_cost = impurity(counts), counts_cost(counts)
        self.scores: dict[Subset, Score] = {}
        self.searched, self.exhaustive = 0, False

    def columns(self, subset: Subset) -> list[int]:
        return sorted(column for group in subset for column in self._groups[group].columns)

    def leaders(self) -> list[Subset]:
        """Search. Returns the best subsets in order, and leaves their scores accurate."""
        count = len(self._optional)
        self.exhaustive = 2**count <= _SCREENED_SUBSETS
        if self.exhaustive:
            self._ranked(map(self._from_bits, range(2**count)))
        elif count <= _SCREENED_GROUPS and len(self._columns) <= MOST_COLUMNS:
            self._descend(self._ranked([self._kept, *self._screen()])[0])
            self.exhaustive = True
        else:
            if self._data.total < _RELIABLE_ROWS_A_COLUMN * len(self._columns):
                self._descend(self._kept)
            self._descend(self._ranked([self._kept, *self._nested_subsets()])[0])
            for subset in self._ranked(self.scores)[:_RESTARTS]:
                self._descend(subset)
        self.searched = self.searched or len(self.scores)
        self._score(leaders := self._ranked(self.scores)[:_LEADERS], PATH_TOLERANCE)
        return self._ranked(leaders)

    def _screen(self) -> list[Subset]:
        """The best subsets by Laplace's method, with the loss expanded about the full fit."""
        data, problem = self._data, RidgeProblem(self._data)
        fit = problem.fit(None)
        z, counts = fit.outputs[0], 1 if data.counts is None else data.counts
        p = (1 + np.tanh(z / 2)) / 2
        curvatures = counts * np.maximum(p * (1 - p), 1e-12)
        order = [*self._kept, *self._optional]
        Z = self._columns[[column for group in order for column in self._groups[group].columns]]
        Z -= (Z @ curvatures / curvatures.sum())[:, None]
        # The Hessian bordered by the slope at zero, in units of each penalty.
        bordered = np.zeros((len(Z) + 1, len(Z) + 1))
        bordered[:-1, :-1] = (Z * curvatures) @ Z.T
        bordered[-1, :-1] = bordered[:-1, -1] = Z @ (curvatures * z + counts * (data.y - p))
        precisions = 2 * problem.epsilon_at(fit.log_variance) * _SCREENED_PENALTIES
        remaining = bordered[:, :, None, None] / precisions[:, None]
        lengths = np.zeros((len(precisions), 1))

        # Eliminating a group's columns takes it in, and deleting them leaves it out. The last axis
        # doubles with each group, so that a subset's position spells its groups in binary.
        for group in order:
            width = len(self._groups[group].columns)
            without = remaining[width:, width:], lengths
            for _ in range(width):
                pivot, column = 1 + np.maximum(remaining[0, 0], 0), remaining[1:, 0]
                lengths = (
                    lengths + (np.log(pivot) - precisions[:, None] * column[-1] ** 2 / pivot) / 2
                )
                remaining = remaining[1:, 1:] - column[:, None] * (column / pivot)
            if group not in self._kept:
                remaining = np.concatenate([without[0], remaining], axis=-1)
                lengths = np.concatenate([without[1], lengths], axis=-1)

        bits = np.arange(lengths.shape[1])
        inside = dict.fromkeys(self._kept, np.ones_like(bits))
        inside |= {group: bits >> place & 1 for place, group in enumerate(self._optional)}
        allowed = sum(len(self._groups[g].terms) * inside[g] for g in order) <= self._most
        for group in order:
            for margin in self._groups[group].margins:
                allowed &= inside[group] <= inside[margin]
        naming = [naming_cost(k, len(self._optional)) for k in range(len(self._optional) + 1)]
        totals = (lengths.min(axis=0) + np.take(naming, np.bitwise_count(bits)))[allowed]
        self.searched = len(totals)
        best = bits[allowed][np.argsort(totals, kind="stable")[:_SCREENED_SUBSETS]]
        return [*map(self._from_bits, best.tolist())]

    def _from_bits(self, bits: int) -> Subset:
        return self._kept | {g for place, g in enumerate(self._optional) if bits >> place & 1}

    def _with(self, subset: Subset, group: int) -> Subset:
        return subset | {group} | self._groups[group].margins

    def _without(self, subset: Subset, group: int) -> Subset:
        return frozenset(g for g in subset if g != group and group not in self._groups[g].margins)

    def _descend(self, subset: Subset) -> None:
        """Add, drop or exchange a group for as long as that shortens the code."""
        while True:
            others = [group for group in self._optional if group not in subset]
            larger = self._ranked(self._with(subset, group) for group in others)
            members = subset - self._kept
            smaller = [self._without(subset, group) for group in members]
            exchanged = [self._without(s, g) for s in larger[:1] for g in members]
            if not larger:  # The subset is full, so nothing tells which groups to try.
                exchanged = [self._with(s, group) for s in smaller for group in others]
            best = self._ranked([subset, *larger[:1], *smaller, *exchanged])[0]
            if best == subset:
                return
            subset = best

    def _nested_subsets(self) -> list[Subset]:
        """The groups of largest weight in a fit to all: some matter only in company."""
        problem = RidgeProblem(self._data)
        squares = problem.coordinates.table(problem.fit(0.5).weights)[1:, 0] ** 2
        order = sorted(self._optional, key=lambda g: -squares[self._groups[g].columns].sum())
        longest = min(len(order), int(self._data.total) // 4 + 1, MOST_COLUMNS)
        nested = [*itertools.accumulate(order[:longest], self._with, initial=self._kept)]
        return [nested[size] for size in np.geomspace(1, longest, 16).round().astype(int)]

    def _allows(self, subset: Subset) -> bool:
        groups = [self._groups[group] for group in subset]
        return (
            sum(len(group.terms) for group in groups) <= self._most
            and sum(len(group.columns) for group in groups) <= MOST_COLUMNS
            and all(group.margins <= subset for group in groups)
        )

    def _ranked(self, subsets: Iterable[Subset]) -> list[Subset]:
        """Those that are allowed, best first."""
        allowed = [s for s in dict.fromkeys(subsets) if s in self.scores or self._allows(s)]
        if new := [subset for subset in allowed if subset not in self.scores]:
            self._score(new, _SEARCH_TOLERANCE)
        return sorted(allowed, key=self.scores.__getitem__)

    def _score(self, subsets: list[Subset], tolerance: float) -> None:
        data, listed = self._data, [self.columns(subset) for subset in subsets]
        widest = max(map(len, listed))
        members = np.array([row + [-1] * (widest - len(row)) for row in listed], np.int32)
        seconds = len(listed) * costs.score_subset(data.size, sum(map(len, listed)) / len(listed))
        arguments = (self._columns, self._gram, data.y, data.counts, self._impurity, members)
        results = self._runner.stack(
            Job("score_subsets", (*arguments, tolerance), len(listed), seconds)
        )
        if np.isnan(results).any():
            raise ToleranceError("the fit to a subset did not converge")
        for subset, (length, log_epsilon, fit) in zip(subsets, results.tolist(), strict=True):
            naming = naming_cost(len(subset) - len(self._kept), len(self._optional))
            total = length + self._counts_cost + naming
            self.scores[subset] = Score(total, epsilon_from_log(log_epsilon), fit, naming)
