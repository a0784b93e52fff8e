"""The fit behind `ConstrainedLogisticRegression`, which needs no scikit-learn."""

import math
from dataclasses import replace
from typing import Any

from shtarkov._data.dataset import Dataset
from shtarkov._fit.fit import Fit, fit, fit_or_bound


def fit_constrained(data: Dataset, radius: float | None) -> Fit:
    """Fit within ``radius``; with None, by maximum likelihood wherever that exists."""
    count = max(float(data.size), data.total)
    if data.counts is not None:
        data = replace(data, counts=data.counts / data.counts.max())
    return fit_or_bound(data, count) if radius is None else fit(data, radius=radius)


def ball_attributes(result: Fit) -> dict[str, Any]:
    """Where the fit lies in its ball, under the estimator's names."""
    norm = math.hypot(*result.coef.tolist())
    direction = result.coef / (norm or 1)
    return {"norm_": norm, "direction_": direction, "on_boundary_": result.on_boundary}
