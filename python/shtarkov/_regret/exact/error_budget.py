"""What the two exact methods share: their error budget."""

import math

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._regret.problem import Problem
from shtarkov._run import costs

_DEFAULT_TOL = 1e-9
_LOOSEST_SOLVE = 1e-4  # errors are added to first order, and a looser solve is no faster
_SHARD_ROUNDING = 1e-11  # relative; what the order of additions can change in one shard


def default_tol(rounding: float) -> float:
    """Nearly collinear columns, or a million trials, cost digits. That is no reason to refuse."""
    return max(_DEFAULT_TOL, 4 * rounding)


def solver_tolerance(method: str, tol: float, rounding: float) -> float:
    """The error that each solve may leave, once rounding has had its share of ``tol``."""
    if rounding > 0.9 * tol:
        raise ToleranceError(
            f"method={method!r} could not reach tol={tol:g}: rounding alone may reach "
            f"{rounding:.2g} on this input, so ask for tol={2 * rounding:.1g} or more"
        )
    return min(0.95 * (tol - rounding), _LOOSEST_SOLVE)


def agree(first: Floats, second: Floats) -> bool:
    """Do two results of one shard overlap? Each is a sum, and a bound on its solves' errors."""
    return bool(abs(first[0] - second[0]) <= first[1] + second[1] + _SHARD_ROUNDING * first[0])


def log_scale(problem: Problem) -> float | None:
    """A lower bound on log S, by which the terms are divided to stay in range.

    F is convex, so the mean of a slice's terms is at least the term of its mean labeling.
    """
    if problem.positives is None:
        return None
    size, ones = problem.data.total, problem.positives
    log_ways = math.lgamma(size + 1) - math.lgamma(ones + 1) - math.lgamma(size - ones + 1)
    counts = np.ones(problem.data.size) if problem.data.counts is None else problem.data.counts
    threads = threads_for(costs.least_loss(problem.data.size, problem.rank), 1)
    loss, _ = core.least_loss(problem.design._replace(source=None), counts * (ones / size), threads)
    return float(
        round(log_ways - loss)
    )  # whole, so that the result's bits do not follow this fit's


def estimate(
    method: str, tol: float, rounding: float, sums: Floats, log_scale: float | None = None
) -> Estimate:
    """log S from the sum of the terms, and the sum of each term times its relative error.

    The terms of a slice come with their ``log_scale``. Any other sum is at least 1. The error
    can exceed ``tol`` where rows tie to nearly the last digit.
    """
    total, weighted_error = sums.tolist()
    if not math.isfinite(weighted_error):
        raise ToleranceError(
            f"method={method!r} could not reach tol={tol:g}: the fit of some labeling did not "
            "converge. Rows that tie to about 13 digits, under weights that are nearly unbounded, "
            "can cause this: round X to fewer digits, or use a larger epsilon"
        )
    error = weighted_error / total + rounding
    value = max(math.log(total), 0.0) if log_scale is None else math.log(total) + log_scale
    return Estimate(value, error, method)
