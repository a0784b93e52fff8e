"""The regret as a windowed oscillatory integral. docs/fourier.md has the mathematics."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from shtarkov._base.errors import ToleranceError, duration, long_run_advice
from shtarkov._base.results import Estimate, with_error
from shtarkov._base.types import Floats
from shtarkov._regret.fourier.initial_rule import InitialRule, normal_approximation
from shtarkov._regret.fourier.rule import Integral
from shtarkov._regret.fourier.shells import OverBudget, Workload
from shtarkov._regret.fourier.slices import Integers, first_slices, sum_slices
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner

DEFAULT_TOL = 1e-6
MAX_RANK = 4

_FINEST, _COARSEST = 1e-12, 2e-2
# 2 epsilon over a column's mean square. Below it, the largest margins are rounding noise.
_LEAST_PENALTY = 1e-20
_MOST_WITH_INTERCEPT = 10_000_000  # the sum over slices has an entry for every other row
_ROWS_TO_FORECAST = 10_000
# Modelled seconds on one thread, so that the outcome does not depend on the machine. A run may take
# a multiple of its forecast. One that is forecast to take too long gets a brief try at a loose
# tolerance instead, for the message.
_LONGEST_UNASKED = 300.0
_LEAST_BUDGET, _OVERRUN = 30.0, 6
_BRIEF_TRY = 1.0
_LONG_RUN_FACTOR = 10  # on the budget of a run with a checkpoint or an executor
# Shares of the error: for the slices' own integrals, and for the interpolation between them.
_SLICE_SHARE, _INTERPOLATION_SHARE = 0.6, 0.3
_LEAST_SLICE_TOL = 0.1  # of the whole's, so that a poor guess of a slice's weight costs little
_SPLIT_SHARE = 0.3  # of the worst gap's error: gaps above it get a new slice in the same round
_PROBES = 4  # slices whose cost is forecast, evenly spaced in log k
_ROUNDING_MARGIN = 4  # the default tol, over the rounding of nearly collinear columns
_DECLINED_SECONDS = 3 * _LONGEST_UNASKED  # compute() declines at once; this ranks the method last


def default_tol(problem: Problem) -> float:
    return max(DEFAULT_TOL, _ROUNDING_MARGIN * problem.rounding)


def obstacle(problem: Problem) -> str | None:
    if problem.radius is not None:
        return "it needs a penalty, epsilon, and not a radius"
    if problem.positives is not None:
        return "it sums over every number of positives"
    if problem.data.total > _MOST_WITH_INTERCEPT and problem.data.intercept:
        return f"with an intercept it takes at most {_MOST_WITH_INTERCEPT:,} rows, counted"
    if problem.rank > MAX_RANK:
        return f"it integrates over at most {MAX_RANK} weights, and there are {problem.rank}"
    if (
        problem.design.metric[int(problem.data.intercept) :] * problem.data.total < _LEAST_PENALTY
    ).any():
        return "it needs a positive epsilon that is not negligible on the scale of the features"
    return None


def predicted_seconds(problem: Problem, tol: float) -> float:
    seconds = _forecast_seconds(
        Workload.of(problem, Runner(threads=1), math.inf), _goal(problem, tol)
    )
    return min(seconds, _DECLINED_SECONDS)


def compute(problem: Problem, tol: float, runner: Runner) -> Estimate:
    goal = _goal(problem, tol)
    work = Workload.of(problem, runner, math.inf)
    seconds = _forecast_seconds(work, goal)
    best = Estimate(math.nan, math.inf, "fourier")
    if seconds <= _LONGEST_UNASKED or runner.allows_long_run:
        budget = max(_LEAST_BUDGET, _OVERRUN * seconds)
        work.seconds = (
            _LONG_RUN_FACTOR * budget
            if runner.allows_long_run
            else min(budget, 2 * _LONGEST_UNASKED)
        )
        best = _best_estimate(work, goal, problem.rounding)
        if best.error <= tol:
            return best
        reason = (
            "" if tol < goal + problem.rounding else " before its budget ran out or rounding set in"
        )
    else:
        reason = (
            f" in a brief try, and would need about {duration(seconds)} on one thread"
            f"{long_run_advice(seconds)}"
        )
    if best.error > _COARSEST:
        work.seconds = _BRIEF_TRY
        loose = _best_estimate(work, _COARSEST, problem.rounding)
        best = min(best, loose, key=lambda estimate: estimate.error)
    reached = with_error(best.value, best.error) if best.error < math.inf else "no estimate"
    raise ToleranceError(
        f"method='fourier' could not reach tol={tol:g}: it reached {reached}{reason}"
    )


def _goal(problem: Problem, tol: float) -> float:
    """The error to allow the quadrature."""
    return min(max(tol - problem.rounding, min(tol, problem.rounding), _FINEST), _COARSEST)


def _forecast_seconds(work: Workload, tol: float) -> float:
    stride = math.ceil(len(work.counts) / _ROWS_TO_FORECAST)
    work = work.thinned(stride)
    if not work.intercept:
        return stride * InitialRule.of(work, 0, tol, normal_approximation(work, 0)).seconds
    ones = first_slices(work.size)
    if len(ones) == 0:
        return 0.0
    probes = sorted({round(int(ones[-1]) ** (i / (_PROBES - 1))) for i in range(_PROBES)})

    def at_every_slice(probed: list[float]) -> Floats:
        return np.exp(np.interp(np.log(ones), np.log(probes), np.log(probed)))

    sizes = [normal_approximation(work, k) for k in probes]
    tols = np.interp(probes, ones, _slice_tols(work, ones, at_every_slice(sizes), tol))
    plans = zip(probes, tols.tolist(), sizes, strict=True)
    return stride * float(at_every_slice([InitialRule.of(work, *p).seconds for p in plans]).sum())


def _best_estimate(work: Workload, tol: float, rounding: float) -> Estimate:
    best = Estimate(math.nan, math.inf, "fourier")
    estimates = _sliced_estimates if work.intercept else _estimates
    with suppress(OverBudget):
        for total, relative in estimates(work, -math.expm1(-tol)):
            error = rounding - math.log1p(-relative) if relative < 1 else math.inf
            if error < best.error:
                best = Estimate(max(math.log(total), 0.0), error, "fourier")
    return best


def _estimates(work: Workload, tol: float) -> Iterator[tuple[float, float]]:
    """S and its relative error, after each refinement until that is below ``tol``."""
    integral = Integral(InitialRule.of(work, 0, tol, normal_approximation(work, 0)))
    yield integral.value, integral.error
    while integral.error > tol:
        integral.refine()
        yield integral.value, integral.error


def _slice_tols(work: Workload, ones: Integers, sizes: Floats, tol: float) -> Floats:
    """Relative errors that give each slice an equal share of the error of S."""
    guess = sum_slices(work.size, ones, sizes)
    # A slice that happens to weigh little in the sum still guides the interpolation.
    importance = np.maximum(np.abs(guess.sensitivities), sizes * np.gradient(np.r_[0, ones])[1:])
    shares: Floats = _SLICE_SHARE * tol * (guess.total + 2) / (len(ones) * importance)
    return shares.clip(_LEAST_SLICE_TOL * tol, _COARSEST)


def _sliced_estimates(work: Workload, tol: float) -> Iterator[tuple[float, float]]:
    """The same with an intercept. The two constant labelings add 1 each to the slices."""
    ones = first_slices(work.size)
    if len(ones) == 0:
        yield 2.0, 0.0
        return
    sizes = np.array([normal_approximation(work, k) for k in ones.tolist()])
    tols = _slice_tols(work, ones, sizes, tol)
    plans = zip(ones.tolist(), tols.tolist(), sizes.tolist(), strict=True)
    slices = [Integral(InitialRule.of(work, *plan)) for plan in plans]
    while True:
        for piece in slices:
            while piece.error > piece.tol:
                piece.refine()
        summed = sum_slices(work.size, ones, np.array([piece.value for piece in slices]))
        total = summed.total + 2
        within = np.abs(summed.sensitivities) * [piece.error for piece in slices] / total
        between = summed.errors / total
        yield total, float(within.sum() + between.sum())
        if within.sum() + between.sum() <= tol:
            return
        if between.sum() < _INTERPOLATION_SHARE * tol:
            for i in np.flatnonzero(within >= min(within.mean(), within.max())):
                plan = slices[i].error / 2, slices[i].value
                slices[i] = Integral(InitialRule.of(work, int(ones[i]), *plan))
            continue
        for i in np.flatnonzero(between >= _SPLIT_SHARE * between.max())[::-1]:
            left, right, middle = slices[i], slices[i + 1], int(ones[i] + ones[i + 1]) // 2
            plan = math.sqrt(left.tol * right.tol), math.sqrt(left.value * right.value)
            slices.insert(i + 1, Integral(InitialRule.of(work, middle, *plan)))
            ones = np.insert(ones, i + 1, middle)
