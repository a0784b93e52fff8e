"""What a penalized fit says about new rows: averaged log odds, and the last-step NML code."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from shtarkov._base.errors import ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Basis, Design

# The mean of expit(z) over z ~ N(m, v) is near expit(m / sqrt(1 + _KAPPA v)).
_KAPPA = math.pi / 8
# A query this near to the span of the training rows, for its length, lies in it.
_IN_SPAN = 1e-10
# A refit is too stiff to solve for a query much further out; training rows have length 1 at most.
_FURTHEST = 1e6
# Rows are predicted in blocks that stay in the cache.
_BLOCK_ROWS = 2048


class _Queries(NamedTuple):
    """Rows in the coordinates of the design, each divided by its ``size`` against overflow."""

    inside: Floats
    outside: Floats  # the prior's standard deviation of the log odds, outside the training span
    size: Floats


class Posterior:
    """A fit to the rows of ``basis``, and the Gaussian of Laplace's approximation around it."""

    def __init__(self, basis: Basis, labels: Floats, epsilon: float, log_odds: Floats) -> None:
        self._design = basis.design(epsilon)
        self._labels, self._epsilon = labels, epsilon
        self._scales, self._directions, self._centre = basis.scales, basis.directions, basis.centre
        rows, metric = self._design.rows, self._design.metric
        self._weights = log_odds @ rows

        signs = 2 * labels - 1
        margins = signs * log_odds
        misses = expit(-margins)
        curvatures = misses * expit(margins)
        self._whitener = _inverse_root((rows.T * curvatures) @ rows + np.diag(metric))

        # One Newton step gives each row's margin and variance under a fit to the other rows.
        variances = _squares(rows @ self._whitener)
        variances /= np.maximum(1 - curvatures * variances, 1e-12)
        left_out = (margins - variances * misses) / np.sqrt(1 + _KAPPA * variances)
        self._sharpness = _sharpness(left_out)

    def log_odds(self, X: Floats) -> Floats:
        """The log odds of the probability averaged over the uncertainty of the fit."""
        blocks = range(0, len(X), _BLOCK_ROWS)
        return np.concatenate([self._block_log_odds(X[at : at + _BLOCK_ROWS]) for at in blocks])

    def _block_log_odds(self, X: Floats) -> Floats:
        held = np.isfinite(self._scales)
        if held.sum() == X.shape[1] and len(self._weights) == len(held):
            # Every row lies in the training span, so it needs placing only if this overflows.
            with np.errstate(over="ignore", invalid="ignore"):
                rows = (X - self._centre) @ self._directions
                rows[:, ~held] = 1 / math.sqrt(len(self._labels))
                mean, variances = rows @ self._weights, _squares(rows @ self._whitener)
                if np.isfinite(mean + variances).all():
                    return np.asarray(self._sharpness * (mean / np.sqrt(1 + _KAPPA * variances)))
        inside, outside, size = self._place(X)
        variances = _squares(inside @ self._whitener)
        spread = np.hypot(1 / size, math.sqrt(_KAPPA) * np.hypot(np.sqrt(variances), outside))
        return np.asarray(self._sharpness * (inside @ self._weights) / spread)

    def last_step(self, X: Floats) -> tuple[Floats, Floats]:
        """Refit with each row added under each label. Returns the NML probabilities and regrets."""
        inside, outside, size = self._place(X)
        rows, metric = self._design.rows, self._design.metric
        weights, covariance = self._weights, self._whitener @ self._whitener.T
        if outside.any() or not len(metric):
            # One more weight, of unit penalty, serves the part that no training row has.
            rows = np.pad(rows, ((0, 0), (0, 1)))
            metric, weights = np.append(metric, 1.0), np.append(weights, 0.0)
            covariance = np.pad(covariance, (0, 1))
            covariance[-1, -1] = 1
            inside = np.column_stack([inside, np.minimum(outside, _FURTHEST / size)])
        lengths = np.sqrt(_squares(inside[:, : len(self._weights)]))
        queries = inside * (size / np.maximum(lengths * (size / _FURTHEST), 1))[:, None]

        threads = threads_for(1e-9 * len(X) * len(rows) * (len(metric) + 10))
        design = Design(rows, metric, False)
        refits = core.refit_with_queries(
            design, self._labels, weights, covariance, queries, threads
        )
        if not np.isfinite(refits).all():
            row = np.argwhere(~np.isfinite(refits))[0, 0]
            raise ToleranceError(f"the refit with row {row} did not converge: use a larger epsilon")

        gains = _objective(design, self._labels, weights) - refits  # F(s + y x) - F(s)
        regrets = np.logaddexp(gains[:, 0], gains[:, 1])
        return np.exp(gains - regrets[:, None]), np.clip(regrets, 0, math.log(2))

    def _place(self, X: Floats) -> _Queries:
        size = np.abs(X).max(axis=1) + np.abs(self._centre).max() + 1e-150
        centred = (X - self._centre) / size[:, None]
        inside = centred @ self._directions
        held = np.isfinite(self._scales)
        outside = np.zeros(len(X))
        if held.sum() < X.shape[1]:
            axes = self._directions[:, held] * self._scales[held]
            outside = np.sqrt(_squares(centred - (centred @ axes) @ axes.T))
            outside[outside < _IN_SPAN] = 0
            outside /= math.sqrt(2) * math.sqrt(max(self._epsilon, 1e-300))
        inside[:, ~held] = 1 / (math.sqrt(len(self._labels)) * size[:, None])
        inside = inside[:, : len(self._weights)]
        excess = np.maximum(np.abs(inside).max(axis=1, initial=0), 1)
        return _Queries(inside / excess[:, None], outside / excess, size * excess)


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("tj,tj->t", rows, rows))


def _objective(design: Design, labels: Floats, weights: Floats) -> float:
    loss = np.logaddexp(0, (1 - 2 * labels) * (design.rows @ weights)).sum()
    return float(loss + design.metric @ weights**2 / 2)


def _inverse_root(hessian: Floats) -> Floats:
    """W with W W' = H^-1. An eigenvalue lost in rounding is raised to the size of that rounding."""
    roots = np.sqrt(np.maximum(np.diag(hessian), 1e-100))
    values, vectors = np.linalg.eigh(hessian / np.outer(roots, roots))
    return np.asarray(vectors / np.outer(roots, np.sqrt(np.maximum(values, 1e-15))))


def _sharpness(margins: Floats) -> float:
    """The factor g >= 1 that minimizes the log loss of g * margins, plus (g - 1)^2 / 2.

    Where the classes are far apart the posterior is skewed away from zero, and a Gaussian at its
    mode is too timid.
    """

    def slope(factor: float) -> float:
        return float(factor - 1 - margins @ expit(-factor * margins))

    # m expit(-g m) < 0.28 / g, so the slope is positive at the upper end.
    return 1.0 if slope(1) >= 0 else float(brentq(slope, 1, 1 + math.sqrt(len(margins))))
