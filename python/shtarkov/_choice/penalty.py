"""Ridge fits, and the code length that chooses their penalty.

``cpp/methods/choice/criterion.hpp`` defines the length. Here the cost of the class counts is added.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core
from shtarkov._base.types import Floats, Positions
from shtarkov._choice.coordinates import FEW_COLUMNS, Coordinates
from shtarkov._choice.scaled import Scaled
from shtarkov._data.dataset import Dataset
from shtarkov._fit.ridge import RidgeFit, ridge_fit

NONE_FREE: Positions = np.empty(0, np.intp)
# Tolerances are relative to the penalty term plus one nat. This one settles a length to about
# a thousandth of a nat.
PATH_TOLERANCE = 1e-5
_FIT_TOLERANCE = 1e-15
# With many columns, the steps of the path depend on whether they are dense or sparse. This
# tolerance hides that, up to a size at which its cost would be felt.
_TIGHT_PATH_TOLERANCE = 1e-10
_TIGHT_CELLS = 2**20
_LARGE_FIT_TOLERANCE = 1e-11
# Past any ratio of two doubles: it stands for a penalty of zero or infinity.
_FURTHEST_LOG_VARIANCE = 3000.0


class ShortestCode(NamedTuple):
    """In nats. ``complexity`` includes the costs of the class counts and of the penalty."""

    code_length: float
    error: float
    fit: float
    complexity: float
    epsilon: float


class RidgeProblem:
    """The ridge fits of one labelled dataset, at any penalty."""

    def __init__(
        self,
        data: Dataset,
        standardize: bool = True,
        free: Positions = NONE_FREE,
        exact: bool = False,
    ) -> None:
        self.data, self.free, self.scaled = data, free, Scaled.of(data, standardize)
        self.coordinates = Coordinates.of(data, self.scaled, free, exact)
        self.class_counts = class_counts(data)
        self.classes = len(self.class_counts)
        # A softmax's log odds are differences of two weights, so each has half their variance.
        self.halves = 1 if self.classes == 2 else 2
        log_scale = math.log(self.halves / 2) - 2 * math.log(self.scaled.unit)
        self._log_epsilon_at_zero = self.coordinates.log_precision + log_scale

    def epsilon_at(self, log_variance: float) -> float:
        return epsilon_from_log(self._log_epsilon_at_zero - log_variance)

    def fit(self, epsilon: float | None) -> RidgeFit:
        """At the given penalty, or at the mean log penalty of the code's posterior."""
        data, coordinates = self.data, self.coordinates
        problem = (
            *(coordinates.rows, data.y, data.counts, self.classes, data.intercept),
            coordinates.centre,
            coordinates.log_metric + math.log(self.halves),
            coordinates.squares,
        )
        columns = len(self.scaled.squares)
        small = data.size * columns <= _TIGHT_CELLS
        return ridge_fit(
            data,
            problem,
            self._complexity() if epsilon is None else None,
            0.0 if epsilon is None else self._log_variance_at(epsilon),
            _TIGHT_PATH_TOLERANCE if small and columns > FEW_COLUMNS else PATH_TOLERANCE,
            _FIT_TOLERANCE if small else _LARGE_FIT_TOLERANCE,
        )

    def length_at(self, epsilon: float) -> float:
        """The length at one penalty that is agreed beforehand."""
        fit = self.fit(epsilon)
        complexity = core.complexity_at(self._complexity(), fit.log_variance)
        return fit.objective + complexity + self.counts_cost()

    def counts_cost(self) -> float:
        return counts_cost(self.class_counts) if self.data.intercept else 0.0

    def _log_variance_at(self, epsilon: float) -> float:
        if epsilon == 0:
            return _FURTHEST_LOG_VARIANCE
        return max(self._log_epsilon_at_zero - math.log(epsilon), -_FURTHEST_LOG_VARIANCE)

    def _complexity(self) -> tuple[Floats, Floats, float]:
        # With no intercept, the class counts are not sent first, and the classes start level.
        counts = self.class_counts if self.data.intercept else np.ones(self.classes)
        values, multiplicities = self.coordinates.eigenvalues, self.coordinates.multiplicities
        if self.classes == 2:
            return impurity(counts) * values, multiplicities, impurity(counts)
        shares = counts / counts.sum()
        contrasts = np.linalg.eigvalsh(np.diag(shares) - np.outer(shares, shares))[1:] / 2
        products = np.outer(contrasts.clip(0), values).ravel()
        return products, np.tile(multiplicities, len(contrasts)), impurity(counts)


def class_counts(data: Dataset) -> Floats:
    return np.bincount(data.y.astype(np.intp), data.counts).astype(np.float64, copy=False)


def impurity(counts: Floats) -> float:
    """Half of Gini's impurity. For two classes it is r (1 - r), the information in one label."""
    listed = counts.tolist()
    total = sum(listed)
    return float(sum(count / total * (total - count) / total for count in listed) / 2)


def counts_cost(counts: Floats) -> float:
    """What the intercept's fit lacks of a code that sends the class counts, then an arrangement."""
    total, classes = float(counts.sum()), len(counts)
    length = math.lgamma(total + classes) - math.lgamma(classes)
    return length + sum(n * math.log(n / total) - math.lgamma(n + 1) for n in counts.tolist())


def epsilon_from_log(log_epsilon: float) -> float:
    return math.exp(min(max(log_epsilon, -708), 709))


def length_error(columns: int) -> float:
    """A bound on a length's error from the fits, their interpolation and the quadrature."""
    return 0.01 + 0.001 * columns


def shortest_code(data: Dataset) -> ShortestCode:
    """The length of the labels under standardized columns, mixed over the penalty."""
    problem = RidgeProblem(data)
    fit = problem.fit(None)
    length, epsilon = fit.length + problem.counts_cost(), problem.epsilon_at(fit.log_variance)
    error = length_error(len(problem.coordinates.squares))
    if not problem.scaled.squares.any():
        epsilon = math.nan  # there is no weight to penalize
    return ShortestCode(length, error, fit.objective, length - fit.objective, epsilon)


def length_curve(data: Dataset, epsilons: Iterable[float]) -> Floats:
    """The length at each penalty, which is not paid for."""
    return np.array([*map(RidgeProblem(data).length_at, epsilons)])
