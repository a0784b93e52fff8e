"""The columns whose weights are penalized: centred, and scaled so that units do not matter."""

from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._data.table import Matrix, dense
from shtarkov._run import costs

# In the units of a scaled column.
FAR_CENTRE = 100.0


class Scaled(NamedTuple):
    """The scaled columns of X are ``(X - centre) * factor``.

    ``cpp/data/matrix.hpp`` has the rule. The penalty is on the weights of those columns, divided
    by ``unit``. Unstandardized columns share that one factor, which keeps their squares in range.
    """

    rows: Matrix  # the scaled columns, plus any `pending_centre`
    centre: Floats
    factor: Floats
    unit: float
    squares: Floats  # of each scaled column, summed over the rows with their counts
    pending_centre: Floats | None = None  # of sparse rows, which centring would fill

    @staticmethod
    def of(data: Dataset, standardize: bool = True) -> "Scaled":
        X = data.matrix
        threads = threads_for(costs.standardize(data.size, X.size / data.size))
        centre, factor, spread = core.scale_for_penalty(X, data.counts, data.intercept, threads)
        unit = 1.0
        if not standardize:
            unit = 1 / float(spread.max(initial=0) or 1)
            factor = np.full(len(centre), unit)
        squares = (spread * factor) ** 2 * data.total
        if isinstance(X, np.ndarray):
            rows = X - centre
            rows *= factor
            return Scaled(rows, centre, factor, unit, squares)
        # Left pending, a centre far from zero would cancel. Only a full column can have one.
        taken, entries = np.zeros(len(centre)), X.data
        if np.abs(centre * factor).max(initial=0) > FAR_CENTRE:
            taken = centre * (np.bincount(X.indices, minlength=len(centre)) == data.size)
            entries = entries - taken[X.indices]
        stored = (entries * factor[X.indices], X.indices.copy(), X.indptr.copy())
        pending = (centre - taken) * factor
        return Scaled(type(X)(stored, shape=X.shape), centre, factor, unit, squares, pending)

    def dense(self) -> Floats:
        """The scaled columns as an array, within the limit on expanding sparse rows."""
        centre = self.pending_centre
        return dense(self.rows) if centre is None else dense(self.rows) - centre
