"""The regret by importance sampling, at any size, with a 99% interval. See docs/sample.md."""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import LONGEST_UNASKED, ToleranceError, duration
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._regret.problem import Problem
from shtarkov._regret.sample.draws import Draws, Effort, draw_seconds
from shtarkov._regret.sample.pilot import SINGLE_ROWS, Trial, run_pilot
from shtarkov._regret.sample.separable import count_separable
from shtarkov._run.shards import Runner

DEFAULT_TOL = 0.02
MOST_ROWS = 1_000_000
HIGHEST_RANK = 200

_QUANTILE = 2.5758  # of the normal law, for 99% on two sides
# No interval is trusted on fewer equally weighted draws than this.
_FEWEST_EFFECTIVE = 256
_WITHIN_REACH = 600.0
_DELICATE_TOLERANCE = 1e-9


class _Moments(NamedTuple):
    """What the sums of `Draws.sum` say about the mean weight, once ``known`` is added to each."""

    draws: float
    log_mean: float
    variance: float  # of one weight, over the squared mean
    skewness: float  # of the mean
    solve_error: float

    @staticmethod
    def of(sums: Floats, known: float) -> "_Moments":
        count = float(sums[0])
        first, second, third, error = (sums[1:] / count).tolist()
        mean = max(known + 1 + first, 1e-300)
        variance = max(second - first**2, 1e-100)
        skewness = (third - 3 * first * second + 2 * first**3) / variance**1.5 / math.sqrt(count)
        return _Moments(
            count, math.log(mean), variance / mean / mean, min(abs(skewness), 1), error / mean
        )

    @property
    def spread(self) -> float:
        """The half-width of the interval for the mean weight, over that mean.

        The second term is the Cornish-Fisher correction of a studentized mean: a sample that has
        missed its share of large weights is low in both mean and variance. The last
        factor is an empirical margin for tails so heavy that the skewness is underestimated too.
        """
        quantile = _QUANTILE + (2 * _QUANTILE**2 + 1) / 6 * self.skewness
        margin = 1 + math.log10(max(self.variance / 10, 1)) / 2
        return quantile * math.sqrt(self.variance / self.draws) * margin


def default_tol(problem: Problem) -> float:
    return max(DEFAULT_TOL, 4 * problem.rounding)


def obstacle(problem: Problem) -> str | None:
    if problem.data.size > MOST_ROWS:
        return f"it has {problem.data.size:,} rows, and the limit is {MOST_ROWS:,}"
    if problem.rank > HIGHEST_RANK:
        return f"its rank is {problem.rank}, and the limit is {HIGHEST_RANK}"
    return None


def predicted_seconds(problem: Problem, tol: float) -> float:
    """Before any draw, only a guess at the variance is possible; the pilot replaces it."""
    size, metric = problem.data.size, problem.design.metric
    freedom = float(np.sum(1 / (1 + 4 * metric)))
    variance = min(freedom / 60, 8 * freedom / size + 0.005)
    if problem.design.ball or not metric.any():
        variance = max(variance, 0.2)
    effort = Effort(candidates=2, sweeps=1, points=8, stages=1, single=size <= SINGLE_ROWS)
    count = 1.3 * _draws_needed(variance, tol) + 300
    return 2e-3 + count * draw_seconds(size, len(metric), effort)


def _draws_needed(variance: float, spread: float) -> float:
    ratio = _QUANTILE / max(spread, 1e-100)
    return max(variance * ratio * ratio, _FEWEST_EFFECTIVE * (1 + variance))


def _refusal(tol: float, reason: str) -> ToleranceError:
    return ToleranceError(f"method='sample' could not reach tol={tol:g}: {reason}")


def _check_duration(tol: float, seconds_each: float, needed: float, variance: float) -> None:
    if needed * seconds_each <= LONGEST_UNASKED:
        return
    affordable = _WITHIN_REACH / seconds_each
    reach = 1.1 * _QUANTILE * math.sqrt(variance / affordable)
    advice = (
        f"tol={reach:.2g} is within reach in about {duration(_WITHIN_REACH)}"
        if affordable >= _draws_needed(variance, math.inf)
        else "a looser tol would not shorten it to minutes"
    )
    raise _refusal(
        tol,
        f"the first draws show that it would take about {duration(needed * seconds_each)} on one "
        f"thread; {advice}. Pass checkpoint= or executor= to run it all the same",
    )


def _without_zero_rows(design: Design) -> Design:
    kept = design.rows.any(axis=1)
    return design if kept.all() else design.take(np.flatnonzero(kept))


def _is_delicate(design: Design, intercept: bool) -> bool:
    """Can a loose solve stop before it sees what huge weights gain on a tiny row or a near tie?

    That takes a weight that is all but free, and so few rows that many labelings nearly separate.
    """
    held = design.metric[int(intercept) :]
    if len(held) == 0 or held[0] > 1e-6 or len(design.rows) > 10 * len(design.metric):
        return False
    loose = np.unique(design.rows[:, design.metric <= 1e-6], axis=0)
    gram = loose @ loose.T
    squares = gram.diagonal()
    near = 1e-6 * squares.max()
    # The Gram matrix finds the pairs that are near up to sign, but cannot tell them from ties.
    rows, others = np.nonzero(squares[:, None] + squares - 2 * np.abs(gram) < near)
    signs = np.sign(gram[rows, others])[:, None]
    distances = np.append(np.square(loose[rows] - signs * loose[others]).sum(axis=1), squares)
    return bool(((distances > 1e-26) & (distances < near)).any())


def _sampled_share(trial: Trial, log_known: float) -> float:
    return math.exp(-np.logaddexp(0, log_known - trial.log_mean))


def _doubt(trial: Trial, log_known: float) -> float:
    """A large variance may hide a larger one, so it earns draws whatever the tolerance."""
    return min(trial.variance, 10) * min(0.1 + 30 * _sampled_share(trial, log_known), 1)


def compute(problem: Problem, tol: float, runner: Runner) -> Estimate:
    design = _without_zero_rows(problem.design)
    separable = None if design.metric.any() else count_separable(design.rows, tol / 4, runner)
    # With an intercept the two constant labelings add exactly 1 each, and draws rarely reach them.
    constant = problem.data.intercept and separable is None
    log_known, known_error = separable or (math.log(2) if constant else -math.inf, 0.0)
    delicate = _is_delicate(design, problem.data.intercept)
    tolerance = _DELICATE_TOLERANCE if delicate else min(max(tol / 20, 1e-8), 2e-3)
    draws = Draws(design, separable is not None, tolerance, runner, constant)

    def worth(trial: Trial) -> float:
        needed = _draws_needed(trial.variance * _sampled_share(trial, log_known) ** 2, tol)
        return max(needed / 4, min(600 * _doubt(trial, log_known), 2500))

    pilot = run_pilot(draws, worth)
    if delicate:
        pilot = pilot._replace(effort=pilot.effort._replace(single=False))
    if not (separable or pilot.is_reliable or runner.allows_long_run):
        raise _refusal(
            tol,
            "a few of the first draws outweigh all the rest, as happens when the weights are held "
            "so loosely that most labelings nearly separate; no tol is within quick reach. Raise "
            "epsilon or lower radius, or pass checkpoint= or executor= to run it all the same",
        )
    rounding = problem.rounding + (problem.data.size + 10) * (
        1e-7 if pilot.effort.single else 1e-14
    )
    value, error = _draw_to_tolerance(draws, pilot, tol, log_known, known_error + rounding)
    return Estimate(min(max(value, 0.0), problem.data.size * math.log(2)), error, "sample")


def _draw_to_tolerance(
    draws: Draws, pilot: Trial, tol: float, log_known: float, fixed_error: float
) -> tuple[float, float]:
    """The log of the known part plus the mean weight, and its error."""
    reference = float(np.logaddexp(pilot.log_mean, log_known))
    sums, variance = np.zeros(5), pilot.variance * _sampled_share(pilot, log_known) ** 2
    needed = _draws_needed(variance, -math.expm1(-tol))
    # The pilot's variance is rough, so the first stage stops short of the number it calls for.
    target = max(needed / 2, _draws_needed(_doubt(pilot, log_known), math.inf))
    # Rare weights show in more draws, so take those that cost next to nothing.
    target = max(target, min(2048, 0.01 / draws.seconds(pilot.effort)))
    while True:
        if not draws.runner.allows_long_run:
            _check_duration(tol, draws.seconds(pilot.effort), needed, variance)
        sums += draws.sum(pilot.prior, pilot.effort, math.ceil(target - sums[0]), reference)
        moments = _Moments.of(sums, math.exp(log_known - reference))
        floor = fixed_error + moments.solve_error
        if not floor < 0.9 * tol:
            raise _refusal(tol, f"rounding and the solves alone allow an error of {floor:.2g}")
        variance, allowed = moments.variance, -math.expm1(floor - tol)
        needed = _draws_needed(variance, math.inf)
        if moments.spread <= allowed and moments.draws >= needed:
            return reference + moments.log_mean, floor - math.log1p(-moments.spread)
        needed = max(needed, moments.draws * (moments.spread / allowed) ** 2)
        target = min(1.04 * needed, 4 * moments.draws)
