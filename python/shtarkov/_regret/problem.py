"""A regret problem, and its reduction to the form that every method in the core works on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shtarkov._base.arguments import as_count, as_nonnegative
from shtarkov._base.errors import LimitError, ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Basis, Design, Source, metric_root
from shtarkov._data.dataset import Dataset
from shtarkov._data.resolution import (
    Scales,
    refuse_hidden_entries,
    without_residues,
)
from shtarkov._run import costs

# Under a metric this large, no weight reaches what rounding has done to the rows.
_FIRM_METRIC = 1e-9
# Under a smaller one, the rounding of the entries alone could separate rows.
_TYING_METRIC = 1e-32
# The reduction keeps the span of the columns to this many roundings, however redundant they are.
_MOST_AMPLIFICATION = 1e3
# Past this width, a wide table's own columns take too long to fit.
_MOST_SOURCE_COLUMNS = 200
_ROUNDING = 2.0**-52
_ROUNDINGS_IN_LOG_SUM = 9  # a change in the rows moves log S by about this times as much


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked features and one class of weights: exactly one of epsilon and radius is set."""

    data: Dataset
    epsilon: float | None
    radius: float | None = None
    positives: int | None = None  # if given, only the labelings with this many ones are summed

    @staticmethod
    def checked(
        X: object,
        epsilon: object,
        radius: object,
        intercept: bool,
        threads: int | None = None,
        positives: object = None,
        **reading: Any,
    ) -> "Problem":
        """From a caller's arguments. ``reading`` is for `Dataset.labelled`, and may hold ``y``."""
        if (epsilon is None) == (radius is None):
            given = "neither was" if radius is None else "both were"
            raise ValueError(
                "give exactly one of epsilon (a penalty; 0 for unbounded weights) and radius "
                f"(a bound on the weights); {given} given"
            )
        penalty = None if epsilon is None else as_nonnegative(epsilon, "epsilon")
        bound = None if radius is None else as_nonnegative(radius, "radius")
        read: Callable[..., Dataset] = Dataset.labelled if "y" in reading else Dataset.checked
        data = read(
            X,
            intercept=intercept,
            threads=threads,
            penalized=penalty != 0,
            whole_counts=True,
            classes="one or two",
            **reading,
        )
        ones = None if positives is None else as_count(positives, "positives", least=0)
        if ones is not None and ones > data.total:
            raise ValueError(f"positives is {ones:,}, but there are only {data.total:,.0f} rows")
        return Problem(data, penalty, bound, ones)

    @cached_property
    def design(self) -> Design:
        data, root = self.data, metric_root(self.epsilon, self.radius)
        design = data.basis.design(self.epsilon, self.radius)
        metric, amplification = design.metric.tolist(), data.basis.amplification.tolist()
        X, resolves_ties, near_ties = data.X, True, False
        if min(metric[data.intercept :], default=1) < _FIRM_METRIC:
            if (scales := Scales.of(X, data.intercept)).hidden_entries:
                refuse_hidden_entries(X, data.intercept, root)
                if min(metric[data.intercept :]) < _TYING_METRIC:
                    X = without_residues(X)
                    scales = Scales.of(X, data.intercept)
            resolves_ties = not (scales.split_columns or scales.tiny_rows)
            near_ties = scales.near_ties and min(metric[data.intercept :]) < _TYING_METRIC
        width = data.X.shape[1] + data.intercept
        hides = not resolves_ties and data.rank < min(width, data.size)
        if hides and data.rank < width - len(data.aliased):
            raise LimitError(
                "some columns of X share entries so large that double precision loses their "
                "other rows. Remove those entries if they mark missing values"
            )
        if data.rank < width and not any(metric):
            X = np.ascontiguousarray(X[:, data.basis.pivots])  # free weights need only the span
        elif not resolves_ties and width > 2 * data.size:
            X = _narrowed(X, scales.split_columns)
        redundant = max(amplification, default=1) > _MOST_AMPLIFICATION
        source = Source(X, data.intercept, root, self.radius is not None, redundant, near_ties)
        errors = _felt_roundings(amplification, metric, design.ball, _MOST_AMPLIFICATION)
        return Design(
            *design[:3],
            data.counts,
            _ROUNDING * max(errors, default=1),
            resolves_ties,
            source if 0 < X.shape[1] <= max(_MOST_SOURCE_COLUMNS, 2 * data.size) else None,
        )

    @cached_property
    def merged(self) -> "Problem":
        """The same sum, on distinct rows with counts, and without zero rows that do not matter."""
        data = self.data.relabelled(None).merged()[0]
        if not data.intercept and self.positives is None and not data.X.all():
            live = data.X.any(axis=1)
            data = data if live.all() or not live.any() else data.take(np.flatnonzero(live))
        return self if data.size == self.data.size else replace(self, data=data)

    @property
    def rank(self) -> int:
        """The number of weights that matter, the intercept included."""
        return len(self.design.metric)

    @cached_property
    def nonzero_rows(self) -> int:
        """With their counts."""
        X, counts = self.data.X, self.data.counts
        if X.all():
            return round(self.data.total)
        return int(np.count_nonzero(X.any(axis=1)) if counts is None else counts @ X.any(axis=1))

    def least_loss(self, labels: Floats) -> tuple[float, float]:
        """-F: the infimum of the log loss plus the penalty on these labels, and its error."""
        size = self.data.total
        if self.rank == 0:
            return size * math.log(2), 1e-15 * size
        threads = threads_for(costs.least_loss(self.data.size, self.rank), self.data.threads)
        ones = labels if self.data.counts is None else labels * self.data.counts
        loss, error = core.least_loss(self.design, ones, threads)
        if not math.isfinite(error):
            raise ToleranceError("the fit to these labels did not converge: use a larger epsilon")
        return loss, error + 1e-15 * size + self.rounding * (1 + loss)

    @cached_property
    def rounding(self) -> float:
        """What the rounding of the reduction can do to log S. It grows with collinearity."""
        amplification, metric = self.data.basis.amplification.tolist(), self.design.metric.tolist()
        # Free weights depend on the span alone. Others feel the error of small singular values.
        most = math.inf if any(metric) else _MOST_AMPLIFICATION
        errors = _felt_roundings(amplification, metric, self.design.ball, most)
        return _ROUNDINGS_IN_LOG_SUM * _ROUNDING * (1 + sum(errors))


def _narrowed(X: Floats, kept: list[int]) -> Floats:
    """Some columns as they are, and the others turned into at most T, which no penalty sees."""
    others = Basis.of(np.ascontiguousarray(np.delete(X, kept, axis=1)), intercept=False)
    return np.hstack([X[:, kept], others.rows * others.scales])


def _felt_roundings(
    amplification: list[float], metric: list[float], ball: bool, most: float
) -> list[float]:
    """The error of each column of the basis, less as far as its weight is held small."""
    pairs = zip(amplification, metric, strict=False)
    return [min(factor, most) / (1 + (math.sqrt(held) if ball else held)) for factor, held in pairs]
