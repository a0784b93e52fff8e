"""The fit behind `ConstrainedLogisticRegression`, which needs no scikit-learn."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._fit.fit import Fit, fit, fit_or_bound
from shtarkov._fit.ridge import ridge_fit

# Smaller sparse tables are expanded, as the dense solver is then quick, and exact at any radius.
_EXPANDED_CELLS = 2**21
_TOLERANCE = 1e-13
_NORM_TOLERANCE = 1e-6
_MOST_FITS = 40
# The penalty falls by at most this many nats at a time, and no further than the second below the
# mean sum of squares of a column. Past that, a fit without a Hessian is too slow to settle.
_LARGEST_FALL = 5.0
_DEEPEST_FALL = 25.0
# If so large a fall moves no log odds by this much, the fit is the unpenalized one.
_SETTLED_LOG_ODDS = 1e-4


def fit_constrained(data: Dataset, radius: float | None) -> Fit:
    """Fit within ``radius``; with None, by maximum likelihood wherever that exists."""
    count = max(float(data.size), data.total)
    if data.counts is not None:
        data = replace(data, counts=data.counts / data.counts.max())
    large = data.is_sparse and math.prod(data.matrix.shape) > _EXPANDED_CELLS
    if large and (found := _by_ridge_fits(data, radius or math.inf)):
        return found
    return fit_or_bound(data, count) if radius is None else fit(data, radius=radius)


def ball_attributes(result: Fit) -> dict[str, Any]:
    """Where the fit lies in its ball, under the estimator's names."""
    norm = math.hypot(*result.coef.tolist())
    direction = result.coef / (norm or 1)
    return {"norm_": norm, "direction_": direction, "on_boundary_": result.on_boundary}


def _by_ridge_fits(data: Dataset, radius: float) -> Fit | None:
    """Lower the penalty until the fit reaches the boundary or stops moving; None if neither."""
    X: Any = data.matrix
    columns = X.shape[1]
    counts = np.ones(data.size) if data.counts is None else data.counts
    if radius == math.inf:
        sizes = counts @ abs(X)
        if (np.abs((counts * (2 * data.y - 1)) @ X) >= sizes)[sizes > 0].any():
            return None  # A column alone separates some rows, as a rare word does.
    centre = counts @ X / data.total * data.intercept
    # One preconditioner for all columns keeps the steps in the rows' span, so the fit is shortest.
    square = max((counts @ X**2).mean() - data.total * (centre**2).mean(), 0) or 1.0
    squares = np.full(columns, square)
    problem = (X, data.y, data.counts, 2, data.intercept, centre, np.log(squares), squares)

    tried: list[tuple[float, float]] = []  # log variances, and the logs of norm / radius
    t, outputs = 0.0, np.full(data.size, math.inf)
    while len(tried) < _MOST_FITS and t <= _DEEPEST_FALL:
        try:
            ridge = ridge_fit(data, problem, None, t, 0, _TOLERANCE)
        except ToleranceError:
            break
        coef: Floats = ridge.weights[:-1, 0]
        excess = math.log(max(float(np.linalg.norm(coef)), 1e-300)) - math.log(radius)
        on_boundary = abs(excess) < _NORM_TOLERANCE
        fell = bool(tried) and math.isclose(t - tried[-1][0], _LARGEST_FALL)
        settled = (
            fell and excess < 0 and np.abs(ridge.outputs[0] - outputs).max() < _SETTLED_LOG_ODDS
        )
        outputs = ridge.outputs[0]
        if on_boundary or settled:
            coef = coef * math.exp(-excess) if on_boundary else coef
            loss = float(np.logaddexp(0, (1 - 2 * data.y) * outputs) @ counts)
            return Fit(coef, float(ridge.weights[-1, 0] - coef @ centre), loss, on_boundary)
        # A secant step. The log norm rises with t, but no faster.
        slope = (excess - tried[-1][1]) / (t - tried[-1][0]) if tried and radius < math.inf else 1
        tried.append((t, excess))
        low = max((at for at, over in tried if over < 0), default=-math.inf)
        high = min((at for at, over in tried if over > 0), default=math.inf)
        t += min(-excess / min(max(slope, 1e-9), 1), _LARGEST_FALL)
        t = t if low < t < high else (low + high) / 2
    return None
