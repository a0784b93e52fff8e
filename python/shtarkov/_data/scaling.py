"""Centres and scales for the columns of X."""

from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._run import costs

_EPSILON = 2.0**-52
# Of the centre, if the range allows: a spread set by near ties would magnify their rounding.
_LEAST_SPREAD = 1e-4


class Scaling(NamedTuple):
    """The standardized columns are ``(X - centre) * factor``.

    They have a mean square of one, about their mean if there is an intercept. ``factor`` is zero
    for a column that adds nothing to the intercept, or is zero.
    """

    centre: Floats
    factor: Floats
    largest_row_norm: float  # of the standardized rows, with the intercept's 1

    @staticmethod
    def of(X: Floats, intercept: bool, counts: Floats | None = None) -> "Scaling":
        threads = threads_for(costs.standardize(*X.shape))
        return Scaling(*core.standardize(X, intercept, counts, threads))

    @staticmethod
    def by_median(X: Floats, intercept: bool, by_mean: "Scaling") -> "Scaling":
        """With medians for the means and the root mean squares, so that no outlier sets them."""
        centre, spread = median_and_spread(X, intercept, by_mean)
        largest = np.hypot.reduce((X - centre) / spread, axis=1, initial=float(intercept)).max()
        return Scaling(centre, 1 / spread, float(largest))

    def apply(self, X: Floats) -> Floats:
        scaled = X - self.centre
        scaled *= self.factor
        return scaled


def median_and_spread(X: Floats, intercept: bool, scaling: Scaling) -> tuple[Floats, Floats]:
    """For each column a median entry, or zero with no intercept, and a median distance from it."""
    sample = X[:: 1 + len(X) // 512]
    centre = np.sort(sample, axis=0)[len(sample) // 2] * intercept
    distances = np.sort(np.abs(sample - centre), axis=0)
    ties = np.count_nonzero(distances <= 16 * _EPSILON * np.abs(centre), axis=0)
    middle = np.minimum((ties + len(sample)) // 2, len(sample) - 1)
    spread = distances[middle, np.arange(len(centre))]
    spread = np.maximum(spread, np.minimum(_LEAST_SPREAD * np.abs(centre), distances[-1]))
    # A column that the sample finds constant falls back on its range.
    for j in np.flatnonzero(ties == len(sample)):
        spread[j] = np.abs(X[:, j] - centre[j]).max()
    return centre, np.where(scaling.factor > 0, spread, np.inf)
