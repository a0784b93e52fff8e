"""An orthonormal basis for the columns of X, and the design that the core's methods work on."""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats, Positions
from shtarkov._run import costs

# A coordinate held this tightly adds under 1e-16 nats, and is dropped.
_PINNED_PENALTY = 1e17
_PINNED_BALL = 1e34
# A coordinate held this loosely is free at every size of weight that doubles can resolve.
_FREE = 1e-48


class Source(NamedTuple):
    """The same problem on the caller's own columns, for fits that the basis cannot certify."""

    X: Floats
    intercept: bool
    metric_root: float  # the metric of every column is its square
    ball: bool
    nearly_redundant: bool
    near_ties: bool


class Design(NamedTuple):
    """Rows with orthonormal columns, and a class of weights ``a`` for them.

    The weights pay the penalty ``sum(metric * a**2) / 2`` or, with ``ball``, must satisfy
    ``sum(metric * a**2) <= 1``. The metric rises along the columns, and is zero for a free weight.
    """

    rows: Floats
    metric: Floats
    ball: bool
    counts: Floats | None = None  # how many rows each stands for; None for one each
    row_error: float = 2.0**-52  # relative
    resolves_ties: bool = True  # False if rows that tie here may be far apart in the source
    source: Source | None = None

    def take(self, rows: Positions, counts: Floats | None = None) -> "Design":
        """Some of the rows, with counts of their own."""
        source = self.source and self.source._replace(X=self.source.X[rows])
        return self._replace(rows=self.rows[rows], counts=counts, source=source)


class Basis(NamedTuple):
    """The singular value decomposition of X, without its null space.

    ``(X - centre) @ directions`` is ``rows``, and ``|directions @ a|`` is ``|a / scales|``. With
    an intercept, column 0 of ``rows`` is ``1 / sqrt(T)`` instead, and its scale is infinite.
    With counts, T is their sum, and the columns are orthonormal once each row is repeated.
    """

    rows: Floats
    scales: Floats
    directions: Floats
    centre: Floats
    amplification: Floats  # of the rounding, in each column of `rows`
    pivots: list[int]  # independent columns that span X; empty if X is wide and its rank T

    @staticmethod
    def of(
        X: Floats, intercept: bool, threads: int | None = None, counts: Floats | None = None
    ) -> "Basis":
        return Basis(
            *core.reduce(X, intercept, counts, threads_for(costs.reduce(*X.shape), threads))
        )

    def design(self, epsilon: float | None, radius: float | None = None) -> Design:
        """The design for one class of weights. Its columns are the leading ones of ``rows``."""
        root = metric_root(epsilon, radius)
        pinned = _PINNED_PENALTY if radius is None else _PINNED_BALL
        ratios = [root / scale if scale < math.inf else 0.0 for scale in self.scales.tolist()]
        squares = [ratio * ratio for ratio in ratios]
        metric = [square if square > _FREE else 0.0 for square in squares if square < pinned]
        rows = np.ascontiguousarray(self.rows[:, : len(metric)])
        return Design(rows, np.array(metric), radius is not None and any(metric))


def metric_root(epsilon: float | None, radius: float | None) -> float:
    """The root of the metric of the caller's own weights."""
    if radius is None:
        assert epsilon is not None
        return math.sqrt(2) * math.sqrt(epsilon)
    return 1 / radius if radius else math.inf
