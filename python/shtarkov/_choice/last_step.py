"""The last-step NML code: refits with one more row, under each of its two labels."""

import math

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats, Positions
from shtarkov._choice.coordinates import Coordinates
from shtarkov._choice.scaled import Scaled
from shtarkov._data.basis import Design
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs
from shtarkov._solver import Curvature, minimize

# A query this near to the span of the training rows, for its length, lies in it.
_IN_SPAN = 1e-10
# A refit is too stiff to solve for a query much further out; training rows have length 1 at most.
_FURTHEST = 1e6


class LastStep:
    """The fit to the training rows, on an orthonormal basis of them."""

    def __init__(self, data: Dataset, scaled: Scaled, free: Positions, epsilon: float) -> None:
        basis = Coordinates.orthonormal(data, scaled, free).basis
        assert basis is not None
        self._data, self._scaled, self._free = data, scaled, free
        self._basis = basis._replace(scales=basis.scales / scaled.unit)
        self._epsilon = epsilon
        spanning = np.delete(basis.directions[:, np.isfinite(basis.scales)], free, axis=0)
        self._axes = np.linalg.qr(spanning)[0]  # of the penalized columns
        design = self._basis.design(epsilon)
        self._rows, self._metric = design.rows, design.metric
        self._weights, self._covariance = np.empty(0), np.empty((0, 0))
        if len(design.metric):
            rotated = Dataset(design.rows, False, data.y, data.counts)
            factor = rotated.scaling.factor
            w = minimize(rotated, design.metric * factor**2).w
            whitener = np.linalg.inv(Curvature.at(rotated, w, design.metric * factor**2).root)
            self._weights, self._covariance = (
                w * factor,
                (whitener * factor).T @ (whitener * factor),
            )

    def evaluate(self, X: Floats) -> tuple[Floats, Floats]:
        """The NML probabilities of both labels for each row, and the logs of their normalizers."""
        queries, outside = self._place(X)
        rows, metric, weights, covariance = (
            self._rows,
            self._metric,
            self._weights,
            self._covariance,
        )
        if outside.any() or not len(metric):
            # One more weight, of unit penalty, serves the part that no training row has.
            rows = np.pad(rows, ((0, 0), (0, 1)))
            metric, weights = np.append(metric, 1.0), np.append(weights, 0.0)
            covariance = np.pad(covariance, (0, 1))
            covariance[-1, -1] = 1
            queries = np.column_stack([queries, outside])

        labels, counts = self._data.y, self._data.counts
        threads = threads_for(len(X) * costs.last_step(len(rows), len(metric)))
        design = Design(rows, metric, False, counts)
        refits = core.refit_with_queries(design, labels, weights, covariance, queries, threads)
        if not np.isfinite(refits).all():
            row = np.argwhere(~np.isfinite(refits))[0, 0]
            raise ToleranceError(f"the refit with row {row} did not converge: use a larger epsilon")

        losses = np.logaddexp(0, (1 - 2 * labels) * (rows @ weights))
        objective = (losses.sum() if counts is None else losses @ counts) + metric @ weights**2 / 2
        gains = objective - refits
        regrets = np.logaddexp(gains[:, 0], gains[:, 1])
        return np.exp(gains - regrets[:, None]), np.clip(regrets, 0, math.log(2))

    def _place(self, X: Floats) -> tuple[Floats, Floats]:
        """The rows on the basis, and the prior deviation of their log odds outside its span."""
        basis, scaled = self._basis, self._scaled
        # Each row is divided by its size, against overflow.
        centred = X - scaled.centre
        size = np.abs(centred).max(axis=1) + 1e-150
        centred = centred / size[:, None] * scaled.factor - basis.centre / size[:, None]
        inside = centred @ basis.directions
        if self._data.intercept:
            inside[:, 0] = 1 / (math.sqrt(self._data.total) * size)

        outside = np.zeros(len(X))
        if (axes := self._axes).shape[1] < len(axes):
            penalized = np.delete(centred, self._free, axis=1)
            penalized /= scaled.unit
            outside = _lengths(penalized - (penalized @ axes) @ axes.T)
            outside[outside < _IN_SPAN * _lengths(penalized)] = 0
            outside /= math.sqrt(2) * math.sqrt(max(self._epsilon, 1e-300))
        inside = inside[:, : len(self._weights)]
        size = np.minimum(size, _FURTHEST / np.maximum(_lengths(inside), 1e-300))
        return inside * size[:, None], np.minimum(outside, _FURTHEST / size) * size


def _lengths(rows: Floats) -> Floats:
    largest = np.abs(rows).max(axis=1, initial=1e-300)
    return np.asarray(largest * np.linalg.norm(rows / largest[:, None], axis=1))
