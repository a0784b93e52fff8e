"""One run of the core's Newton method on a dataset, which it standardizes as it reads."""

from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs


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
    width = data.X.shape[1] + data.intercept
    if metric is None:
        metric = np.zeros(width)
    threads = threads_for(costs.fit(data.size, width), data.threads)
    return Solution(*core.fit(data, metric, ball, log, start, tolerance, threads))
