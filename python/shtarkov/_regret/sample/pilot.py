"""Pilot draws that fit the prior of the sampling method and choose its effort.

They are thrown away afterwards, so nothing here can bias the estimate.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._regret.sample.draws import Draws, Effort, Prior, Records

_MOST_ROUNDS = 7
# Fewer effective draws than this say nothing about the variance.
_FEWEST_EFFECTIVE = 16
# Stages of tempering, number of draws, and the most seconds that they may take unasked.
_TAMING = ((1, 512, 600), (1, 2048, 120), (1, 16_384, 20), (64, 128, 20), (512, 128, 20))
_START_SECONDS, _FITTING_SECONDS = 20, 240
# Bounds on the variance of a linear predictor, under the prior and under the class of weights,
# for which single precision is enough; and on the first for which double precision is.
_SINGLE_PRIOR, _SINGLE_CLASS, _DOUBLE_PRIOR = 3e5, 1e8, 1e13
SINGLE_ROWS = 10_000


class Trial(NamedTuple):
    """A way to draw, and draws made that way."""

    prior: Prior
    effort: Effort
    records: Records

    @property
    def log_mean(self) -> float:
        return log_mean_exp(self.records.log_weight)

    @property
    def variance(self) -> float:
        """The relative variance of one weight."""
        return relative_variance(self.records.log_weight)

    @property
    def is_reliable(self) -> bool:
        return len(self.records.log_weight) >= _FEWEST_EFFECTIVE * (1 + self.variance)

    @property
    def score(self) -> tuple[float, float]:
        """``2 log E sqrt(weight)``, less and plus its standard error.

        It is below log S by a Renyi divergence, so it ranks priors; and unlike the variance, it is
        well estimated however heavy the tail.
        """
        halves = self.records.log_weight / 2
        noise = 2 * math.sqrt(relative_variance(halves) / len(halves))
        return 2 * log_mean_exp(halves) - noise, 2 * log_mean_exp(halves) + noise


def log_mean_exp(logs: Floats) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))


def relative_variance(logs: Floats) -> float:
    return float(np.exp(logs - log_mean_exp(logs)).var())


def _predictor_variances(design: Design, precision: Floats) -> Floats:
    variances: Floats = np.einsum("tj,tj,j->t", design.rows, design.rows, 1 / precision)
    return variances


def _class_precision(design: Design) -> Floats:
    """The penalty itself, or a penalty under which the maximizers are as large as the ball."""
    if not design.ball:
        return design.metric
    held = design.metric[design.metric > 0]
    # With Fisher information 1/4, a maximizer has the variance 1/p - 1/(p + 1/4) at precision p.
    multipliers = np.geomspace(1e-20, 1e3, 200)[:, None]
    sizes = (1 / (multipliers * (1 + 4 * multipliers * held))).sum(axis=1)
    return float(multipliers[np.argmax(sizes <= 2), 0]) * design.metric


def _softness(design: Design, curvature: float) -> float:
    """Half the posterior's deviation in ``|w|^2`` at the edge of a ball, if that edge is sharp."""
    if not design.ball:
        return 0
    held = design.metric[design.metric > 0]
    softness = math.sqrt(held.mean() / curvature)
    return max(softness, 1e-3) if softness < 0.3 / math.sqrt(len(held)) else 0


def _separating_precision(size: int, held: Floats) -> float:
    """The precision at which the labels separate: predictors of size T / d leave d rows in doubt.

    Only loosely held weights count towards d. Counting all of them would cut off the far labelings
    of a table with a few huge columns, and leave the weights with infinite variance.
    """
    loose = np.arange(len(held), 0, -1)
    precisions = (loose / size) ** 3 / 4
    enough = np.searchsorted(held, 100 * precisions) >= loose
    return float(precisions[np.argmax(enough) if enough.any() else -1])


def _first_priors(design: Design) -> Iterator[Prior]:
    """The class's own precision plus a floor, from the widest prior of any use to a narrow one."""
    size, rank = design.rows.shape
    held = _class_precision(design)
    least = held.min()
    if rank > 1 and least == 0 and np.ptp(design.rows[:, 0]) == 0:
        # A free intercept matters only as far as the other weights reach, or a few units.
        least = min(held[1:].min(), 0.25 / size)
    floor = max(_separating_precision(size, held), least / 16)
    floor = max(floor, max(design.rows.max(), -design.rows.min()) ** 2 / _DOUBLE_PRIOR)
    while True:
        precision = held + floor
        # About the mean of p (1 - p) over the rows and the prior's Gaussian factor.
        variances = _predictor_variances(design, precision)
        curvature = float(np.mean(0.25 / np.sqrt(1 + variances / 2.5)))
        # What a row adds to log det H when it lies on the boundary.
        influence = np.log1p(_predictor_variances(design, precision + curvature) / 4) + 1e-300
        freedom = float(np.sum(curvature / (curvature + precision)))
        log_influence = np.log(np.maximum(influence / influence.mean(), 1e-6))
        power = round(min(0.45 * freedom + 1, 2 * freedom))
        yield Prior(precision, log_influence, 1.3, power, 3.5, _softness(design, curvature))
        floor *= 16
        if floor > rank / size / 8:
            return


def _allows_single(draws: Draws, prior: Prior) -> bool:
    design = draws.design
    if (
        len(design.rows) > SINGLE_ROWS
        or draws.tolerance < 2e-4
        or not 0 < design.metric.max() < 1e12
    ):
        return False
    held = _class_precision(design)
    # A free intercept runs off for the two constant labelings only.
    if np.ptp(design.rows[:, 0]) == 0:
        held = np.append(prior.precision[0], held[1:])
    return bool(
        held.min() > 0
        and _predictor_variances(design, held).max() < _SINGLE_CLASS
        and _predictor_variances(design, prior.precision).max() < _SINGLE_PRIOR
    )


def _refit(prior: Prior, records: Records, boldness: float) -> Prior:
    """One Gauss-Newton step on the variance of the log ratio, among the draws that count most."""
    flattening = 1.0
    while flattening > 0.1 and relative_variance(flattening * records.log_weight) > 4:
        flattening *= 0.8
    shares = np.exp(flattening * (records.log_weight - records.log_weight.max()))
    shares /= shares.sum()
    rank = len(prior.precision)
    # The last column moves all the precisions together.
    slopes = np.column_stack([records.derivatives, records.derivatives[:, 3:].sum(axis=1)])
    slopes -= shares @ slopes
    excess = records.log_ratio - shares @ records.log_ratio
    ridge = (shares @ excess**2) * (shares @ shares) + 1e-12
    trust = np.concatenate([[1 + 0.2 * prior.power, 0.3, 0.2], np.full(rank, 0.15), [0.3]])

    def regress(target: Floats) -> Floats:
        scaled = slopes * trust
        gram = (scaled.T * shares) @ scaled + ridge * np.eye(len(trust))
        # Rounding hides the last bits, which can depend on the threads of the linear algebra.
        step: Floats = np.round(trust * np.linalg.solve(gram, scaled.T @ (shares * target)), 4)
        return step

    change = boldness * np.clip(regress(excess)[0], -trust[0], trust[0])
    power = min(max(round(prior.power + change), min(prior.power, 1)), rank + 2)
    if prior.softness:
        power = max(power, prior.power)
    trust[0] = 0
    step = regress(excess - (power - prior.power) * slopes[:, 0])
    step *= boldness / max(1, np.abs(step).max() / 0.8)
    if prior.softness:
        # The step would flatten the prior inside the ball, blind to how many draws land outside.
        wasteful = (records.log_weight - records.log_ratio).var() > 0.1
        step[-1] = max(step[-1], (0 if wasteful else -1.2 / math.sqrt(rank)) - step[3:-1].mean())
    return prior._replace(
        precision=prior.precision * np.exp(step[3:-1] + step[-1]),
        exponent=min(max(prior.exponent + float(step[2]), 0), 2),
        power=power,
        width=min(max(prior.width * math.exp(step[1]), 1.5), 30),
    )


def _adjust(effort: Effort, records: Records, draws: Draws) -> Effort:
    """Spend on each source of variance in proportion to what it adds."""
    from_prior = effort.candidates * relative_variance(records.log_weight - records.log_ratio)
    from_ratio = relative_variance(records.log_ratio) + 0.01
    rest, whole = (draws.seconds(effort._replace(candidates=count)) for count in (0, 1))
    ideal = math.sqrt(from_prior / from_ratio * rest / (whole - rest))
    effort = effort._replace(candidates=min(max(round(ideal), 1), 16))
    overlap = float(records.overlap.mean())
    if records.overlap.min() > 0.95:
        return effort._replace(sweeps=0, points=4)
    if overlap > 0.7 and records.overlap.min() > 0.2:
        points = max(effort.points // 2, 4) if overlap > 0.9 else effort.points
        return effort._replace(sweeps=max(effort.sweeps - 1, 0), points=points)
    if overlap < 0.3:
        return effort._replace(sweeps=min(effort.sweeps + 1, 4), points=min(effort.points * 2, 64))
    return effort


def _try(draws: Draws, prior: Prior, effort: Effort, count: float) -> Trial:
    effort = effort._replace(single=_allows_single(draws, prior))
    return Trial(prior, effort, draws.record(prior, effort, int(count)))


def _start(draws: Draws) -> Trial:
    """The widest of the first priors that is not far worse than a narrower one.

    Too wide a prior wastes draws, but too narrow a one hides part of the sum from the interval.
    """
    effort = Effort(candidates=2, sweeps=2, points=16, stages=1, single=False)
    count = min(max(0.1 / draws.seconds(effort), 32), 128)
    trials: list[Trial] = []
    best = -math.inf
    for prior in _first_priors(draws.design):
        trials.append(_try(draws, prior, effort, count))
        low, high = trials[-1].score
        out_of_time = draws.seconds(effort, draws.made) > _START_SECONDS
        if high < best - 0.5 or (out_of_time and low < best + 0.2):
            break
        best = max(best, low)
    return next(trial for trial in trials if trial.score[1] > best - 0.25)


def _tame(draws: Draws, best: Trial) -> Trial:
    """While a few weights carry the trial, try more draws, and then more stages of tempering.

    Tempering comes last because it costs more than it saves wherever the variance can be measured.
    """
    for stages, count, seconds in _TAMING:
        effort = best.effort._replace(stages=stages)
        too_long = draws.seconds(effort, count) > seconds and not draws.runner.allows_long_run
        if best.is_reliable or too_long:
            break
        if stages > 1 or count > len(best.records.log_weight):
            best = _try(draws, best.prior, effort, count)
    return best


def run_pilot(draws: Draws, worth: Callable[[Trial], float]) -> Trial:
    """Fit the prior. ``worth(trial)`` is the number of draws that a better fit is worth."""
    rank = draws.design.rows.shape[1]
    best, boldness = _start(draws), 1.0
    for finished in range(_MOST_ROUNDS):
        budget = min(worth(best), _FITTING_SECONDS / draws.seconds(best.effort))
        if finished > (best.variance > 0.02) and budget < draws.made:
            break
        largest = max(300 + 6 * rank, min(4000, 0.5 / draws.seconds(best.effort)))
        prior = _refit(best.prior, best.records, boldness)
        effort = _adjust(best.effort, best.records, draws)
        trial = _try(draws, prior, effort, min(max(budget / _MOST_ROUNDS, 64), largest))
        if trial.score[1] < best.score[0]:
            boldness /= 2
        else:
            best = trial
    return best if draws.skip_separable else _tame(draws, best)
