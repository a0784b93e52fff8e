"""Ridge fits by L-BFGS, for dense or sparse rows and any number of classes."""

from typing import Any, NamedTuple

from shtarkov._base.errors import ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs


class RidgeFit(NamedTuple):
    weights: Floats  # a column for each output, the intercept last
    outputs: Floats  # a row for each output
    curvature: float  # the mean over rows
    objective: float
    log_variance: float
    deviation: float  # of the log variance, if that was chosen
    length: float  # without the cost of the class counts; NaN if the penalty was given


def ridge_fit(
    data: Dataset,
    problem: tuple[Any, ...],
    complexity: tuple[Floats, Floats, float] | None,
    log_variance: float,
    path_tolerance: float,
    tolerance: float,
) -> RidgeFit:
    """One call of the core. With a ``complexity``, it chooses the log variance itself.

    ``problem`` is (rows, labels, counts, classes, intercept, centre, log_metric, squares), as in
    ``cpp/solver/ridge.hpp``.
    """
    seconds = costs.ridge_path(data.size, problem[0].size, problem[3] - 1)
    threads = threads_for(seconds, data.threads)
    result = core.fit_ridge(problem, complexity, log_variance, path_tolerance, tolerance, threads)
    if not result[-1]:
        raise ToleranceError("the fit did not converge: use a larger epsilon")
    return RidgeFit(*result[:-1])
