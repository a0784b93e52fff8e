"""Which columns are aliased. ``cpp/data/rank.hpp`` has the rule."""

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats, Positions
from shtarkov._data.scaling import Scaling, median_and_spread
from shtarkov._run import costs


def triangle(rows: Floats) -> Floats:
    """The R of a QR decomposition, with a row for each column that is not aliased."""
    return core.echelon(rows, threads_for(costs.reduce(*rows.shape)))[0]


def aliased_columns(X: Floats, intercept: bool, scaling: Scaling) -> Positions:
    """The columns that lie in the span of the earlier ones, the intercept's being the first."""
    # Rows are brought to one size, or a missing-value code in two columns would alias them.
    centre, spread = median_and_spread(X, intercept, scaling)
    sizes = np.abs((X - centre) / spread).max(axis=1, initial=float(intercept))
    rows = np.ldexp(np.hstack([np.ones((len(X), int(intercept))), X]), -np.frexp(sizes)[1][:, None])
    _, independent = core.echelon(rows, threads_for(costs.reduce(*rows.shape)))
    return np.setdiff1d(np.arange(rows.shape[1]), independent)
