"""The search of `select`, with Jeffreys' integral in place of the Shtarkov sum."""

import itertools
import math
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._choice.penalty import MOST_DRAWS, epsilon_from_log, search_seconds, shared_draws
from shtarkov._data.dataset import Dataset
from shtarkov._fit.fit import fit
from shtarkov._regret.sample.method import HIGHEST_RANK
from shtarkov._run.shards import Job, Runner

# The positions of its groups, rising.
Subset: TypeAlias = tuple[int, ...]

_EXHAUSTIVE_GROUPS = 12
_LEADERS = 32
# The search starts again from this many of the best subsets.
_RESTARTS = 4
# In nats: more than the error of a score, or of a least fit.
_SLACK = 1.0
# The code length of a wider subset cannot be computed.
MOST_COLUMNS = HIGHEST_RANK - 1
_SCREENING_DRAWS = 32
# So many of the best groups to add are also tried in exchange for each member.
_EXCHANGED = 5
# The code that names a subset suits about this many groups.
_EXPECTED_GROUPS = 3


def naming_cost(chosen: int, groups: int) -> float:
    """-log P(subset), where each group is in it at odds of 1 to 1 + groups / 3."""
    against = 1 + groups / _EXPECTED_GROUPS
    return chosen * math.log(against) + groups * math.log1p(1 / against)


class Screen:
    """Scores subsets of the groups of standardized columns, all with the same draws."""

    def __init__(self, X: Floats, labels: Floats, groups: list[list[int]], runner: Runner) -> None:
        self._X, self._labels, self._groups, self._runner = X, labels, groups, runner
        self._draws = self._draw(_SCREENING_DRAWS)
        self._scores: dict[Subset, float] = {}
        self._least_fits: dict[Subset, float] = {}

    def columns(self, subset: Subset) -> list[int]:
        return sorted(column for group in subset for column in self._groups[group])

    @property
    def searched(self) -> int:
        """How many subsets have been scored, or ruled out by a bound."""
        return len(self._least_fits)

    def leaders(self) -> dict[Subset, float]:
        """Search. Returns the subsets of best score, with their penalties settled on more draws."""
        self._descend(self._ranked([()])[0])
        if len(self._groups) <= _EXHAUSTIVE_GROUPS:
            self._cover()
        else:
            self._descend(self._ranked([(), *self._nested_subsets()])[0])
            for subset in self._ranked(self._scores)[:_RESTARTS]:
                self._descend(subset)
        subsets = self._ranked(self._scores)[:_LEADERS]
        log_epsilons = self._evaluate(subsets, self._draw(MOST_DRAWS))[:, 0]
        return dict(zip(subsets, map(epsilon_from_log, log_epsilons), strict=True))

    def _cover(self) -> None:
        """Score every subset that could be a leader, from the largest down.

        A subset fits no better than one that contains it, and is no simpler than the intercept
        alone, for which J = sqrt(pi T / 2).
        """
        count = len(self._groups)
        simplest = math.log(math.pi * len(self._X) / 2) / 2
        for size in range(count, 0, -1):
            scores = sorted(self._scores.values())
            last_leader = scores[_LEADERS - 1] if len(scores) >= _LEADERS else math.inf
            ceiling = last_leader - simplest - naming_cost(size, count) + _SLACK
            hopeful = []
            for subset in itertools.combinations(range(count), size):
                larger = self._larger(subset)
                floor = max((self._least_fits.get(other, 0) for other in larger), default=0)
                if floor > ceiling:
                    self._least_fits.setdefault(subset, floor)
                else:
                    hopeful.append(subset)
            self._ranked(hopeful)

    def _larger(self, subset: Subset) -> list[Subset]:
        others = (group for group in range(len(self._groups)) if group not in subset)
        return [tuple(sorted((*subset, group))) for group in others]

    def _descend(self, subset: Subset) -> None:
        """Add, drop or exchange a group for as long as that lowers the score."""
        while True:
            larger = self._ranked(self._larger(subset))
            smaller = [_without(subset, group) for group in subset]
            exchanged = [
                _without(added, group) for added in larger[:_EXCHANGED] for group in subset
            ]
            best = self._ranked([subset, *larger[:1], *smaller, *exchanged])[0]
            if best == subset:
                return
            subset = best

    def _nested_subsets(self) -> list[Subset]:
        """The groups of largest weight in a fit to all: some matter only in company."""
        coef = fit(Dataset(self._X, True, self._labels), epsilon=0.5).coef
        order = np.argsort([-np.linalg.norm(coef[group]) for group in self._groups], kind="stable")
        longest = min(len(order), len(self._X) // 4 + 1, MOST_COLUMNS)
        sizes = np.unique(np.geomspace(1, longest, 16).round().astype(int))
        return [tuple(sorted(order[:size].tolist())) for size in sizes]

    def _ranked(self, subsets: Iterable[Subset]) -> list[Subset]:
        """Those that are not too wide, best first."""
        allowed = [s for s in dict.fromkeys(subsets) if len(self.columns(s)) <= MOST_COLUMNS]
        if new := [subset for subset in allowed if subset not in self._scores]:
            results = self._evaluate(new, self._draws).tolist()
            for subset, (_, score, least_fit) in zip(new, results, strict=True):
                self._scores[subset] = score + naming_cost(len(subset), len(self._groups))
                self._least_fits[subset] = least_fit
        return sorted(allowed, key=self._scores.__getitem__)

    def _evaluate(self, subsets: list[Subset], draws: Floats) -> Floats:
        listed = [self.columns(subset) for subset in subsets]
        members = np.full((len(listed), max(map(len, listed))), -1, dtype=np.int32)
        for row, columns in zip(members, listed, strict=True):
            row[: len(columns)] = columns
        mean_rank = 1 + sum(map(len, listed)) // len(listed)
        seconds = len(listed) * search_seconds(len(self._X), mean_rank, draws.shape[1])
        arguments = (self._X, members, self._labels, draws)
        return self._runner.stack(Job("score_subsets", arguments, len(listed), seconds))

    def _draw(self, count: int) -> Floats:
        rng = np.random.default_rng([self._runner.seed(), count])
        return shared_draws(self._X.shape[1], count, rng)


def _without(subset: Subset, group: int) -> Subset:
    return tuple(member for member in subset if member != group)
