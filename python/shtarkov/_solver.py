"""One run of the core's Newton method on a dataset, which it standardizes as it reads."""

from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs

# Where separated rows have lost their curvature, rounding can leave the Hessian indefinite. Its
# diagonal is raised by this share for each column, and by a floor, as in the core.
_RIDGE, _LEAST_CURVATURE = 1e-15, 1e-140


class Solution(NamedTuple):
    """``cpp/methods/fit/fit.hpp`` describes the fields."""

    w: Floats
    loss: float
    least_margin: float
    converged: bool
    separated: bool
    binding: bool
    overlaps: bool
    uncertainty: float


def minimize(
    data: Dataset,
    metric: Floats | None = None,
    *,
    ball: bool = False,
    log: bool = False,
    start: Floats | None = None,
    tolerance: float = 1e-14,
) -> Solution:
    """Minimize the loss plus ``metric @ w**2 / 2``, or subject to ``metric @ w**2 <= 1``."""
    if metric is None:
        metric = np.zeros(data.X.shape[1] + data.intercept)
    return Solution(*core.fit(data, metric, ball, log, start, tolerance, _threads(data)))


class Curvature(NamedTuple):
    """The Hessian of the loss plus the penalty at ``w``, for the standardized columns."""

    data: Dataset
    w: Floats
    root: Floats  # lower triangular: the Hessian is root @ root.T

    @staticmethod
    def at(data: Dataset, w: Floats, metric: Floats | None = None) -> "Curvature":
        hessian = np.diag(np.zeros(len(w)) if metric is None else metric)
        hessian[np.tril_indices(len(w))] += core.hessian(data, w, _threads(data))
        hessian.flat[:: len(w) + 1] += _RIDGE * len(w) * hessian.diagonal() + _LEAST_CURVATURE
        return Curvature(data, w, np.linalg.cholesky(hessian).astype(np.float64, copy=False))

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.root.diagonal()).sum())

    def leverages(self) -> Floats:
        """The diagonal of the hat matrix: count p (1 - p) z' H^-1 z for each row z."""
        data = self.data
        rows = np.hstack([np.ones((data.size, int(data.intercept))), data.scaling.apply(data.X)])
        odds = np.exp(-np.abs(rows @ self.w + (0 if data.offsets is None else data.offsets)))
        variances = (1 if data.counts is None else data.counts) * odds / (1 + odds) ** 2
        return np.asarray(variances * np.square(rows @ np.linalg.inv(self.root).T).sum(axis=1))


def _threads(data: Dataset) -> int:
    return threads_for(costs.fit(data.size, data.X.shape[1] + data.intercept), data.threads)
