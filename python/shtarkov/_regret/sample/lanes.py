"""Cheap draws, for weights that have one scale, and the pilot that fits them.

See cpp/methods/sample/lane_sample.hpp. The pilot's draws are thrown away, so nothing here can bias
the estimate. Where its weights stay uneven, the caller turns to a mixture of components.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._regret.sample.draws import Labelings
from shtarkov._regret.sample.interval import LOG_ZERO, log_mean_exp, relative_variance
from shtarkov._regret.sample.scales import Scales
from shtarkov._regret.sample.total import Part

_WIDEST_PACK = 16
# A thread holds 16 copies of four numbers for each row, and of two triangles of the rank's size.
_MOST_ROWS, _HIGHEST_RANK = 200_000, 200
# What single precision can serve: the rows with their counts, the tolerance of a fit, and the
# variance of a predictor under the prior.
_MOST_TOTAL, _LEAST_TOLERANCE, _MOST_PRIOR_VARIANCE = 1e6, 1e-4, 3e5
_OPERATION_WORK = 1.1e-11  # of one multiplication in one lane

# The first prior. The power is about half the degrees of freedom, as Jeffreys' factor is a root.
_POWER_SHARE, _WIDTH, _INFLUENCE_EXPONENT = 0.45, 3.0, 1.3
_FEWEST_DRAWS, _MOST_DRAWS, _MOST_ROUNDS = 64, 512, 6
_MOST_CANDIDATES, _MOST_PAIRS = 16, 16
_PAIR_SHARE = 0.2  # the variance of a pair of opposite points, over that of one point
# A round of the pilot takes this much work apart from its draws, and all the rounds may take this
# share of what an ideal prior would save.
_ROUND_WORK, _PILOT_SHARE = 4e-4, 0.15
# How far a step of the fit may trust its slope in the log of the width, of one precision, and of
# all the precisions together; and the longest step in any of them.
_WIDTH_TRUST, _PRECISION_TRUST, _COMMON_TRUST, _LONGEST_STEP = 0.3, 0.15, 0.3, 0.8
# Relative variances of a weight: past the first, over the number of rounds so far, a prior is not
# worth fitting, and past the second a fitted one is not trusted to have seen the whole sum.
_HOPELESS_VARIANCE, _MOST_VARIANCE = 16.0, 1.5
_PLAIN_VARIANCE = 0.6  # above it, a short trial may have been lucky, and a long one decides
_WASTEFUL_VARIANCE = 0.1  # of the log weight that comes with w
_BALL_WIDENING = 2  # the rows near the boundary draw the weights in from the edge of a ball
# The edge of a ball is sharp if the squared softness is under this share of 1 / rank.
_SHARP_EDGE, _LEAST_SOFTNESS = 0.09, 1e-3
# Expectation propagation serves where the curvature for each weight is under this. It is taken up
# at a poor effective share of the points, and dropped at a good one.
_SWEEPS, _SEPARATING_CURVATURE, _POOR_SHARE, _GOOD_SHARE = 2, 0.5, 0.45, 0.8
# Lanes are wasted on labelings that weigh nothing, and on those that must be refitted.
_LEAST_LIVE, _MOST_REFITTED = 0.2, 0.25
# The weights' variance is infinite once a precision is twice the penalty's, and the draws can then
# miss a part of the sum with no sign of it. So a fit may raise a precision only by this factor.
_MOST_NARROWING = 1.5


class _Plan(NamedTuple):
    """The prior, and what one draw may spend."""

    precision: Floats
    influences: Floats
    power: int
    width: float
    softness: float
    candidates: int = 2
    pairs: int = 4
    sweeps: int = 0


class _Trial(NamedTuple):
    """A plan, and the labelings that it drew, apart from those that weigh nothing."""

    plan: _Plan
    log_mean: float
    variance: float
    spread: float  # the variance among those labelings; infinite if single precision serves too few
    log_weights: Floats
    log_prior_weights: Floats
    effective_share: float
    fit_operations: float
    slopes: Floats  # of the log of the evidence


def part_in_lanes(
    scales: Scales, worth: Callable[[float, float], float], factors: Floats
) -> Part | None:
    """``worth(log_mean, variance)`` is the number of draws that the sum will need. The pilot
    leaves out the ``factors`` of the metric."""
    labelings = scales.labelings
    size, rank = labelings.design.rows.shape
    if (
        labelings.positives is not None
        or size > _MOST_ROWS
        or rank > _HIGHEST_RANK
        or scales.data.total > _MOST_TOTAL
        or labelings.tolerance < _LEAST_TOLERANCE
        or scales.has_far_scales
    ):
        return None
    draws = _Draws(labelings, worth(math.inf, 0) / worth(math.inf, 1))
    if not draws.allows(first := _first_plan(scales)):
        return None
    best = _run_pilot(draws, first, worth)
    if _PLAIN_VARIANCE < best.spread <= _MOST_VARIANCE and len(best.log_weights) < _MOST_DRAWS / 2:
        best = draws.trial(_with_effort(best, draws), _MOST_DRAWS)
    if not best.spread <= _MOST_VARIANCE:
        return None
    plan, labelings.factors = _with_effort(best, draws), factors
    work = draws.work(plan, best.fit_operations)
    return Part(partial(draws.records, plan, work, False), work, best.log_mean, best.variance)


@dataclass
class _Draws:
    labelings: Labelings
    negligible: float  # a variance at which the fewest draws reach the error

    def allows(self, plan: _Plan) -> bool:
        variances = _variances(self.labelings.design.rows, plan.precision)
        return bool(variances.max() < _MOST_PRIOR_VARIANCE)

    def operations(self, plan: _Plan) -> tuple[float, float]:
        """Of one candidate, and of one pair of points."""
        size, rank = self.labelings.design.rows.shape
        pick = size * (rank + 10) + rank * (plan.power + 80) + 1500
        attempts = min(max(size // 32, 4), 512) if plan.softness else 1
        draw = 200 * (rank + plan.power) + 2 * rank * plan.power
        return plan.power * pick + attempts * draw, size * (rank + 50) + rank * (rank + 220)

    def work(self, plan: _Plan, fit_operations: float) -> float:
        """Of one draw."""
        size, rank = self.labelings.design.rows.shape
        labels = 2 * size * rank + 50 * self.labelings.label_steps
        candidate, pair = self.operations(plan)
        fits = fit_operations * (1 + (len(self.labelings.factors) - 1) / 2)
        fits += plan.sweeps * (size * (1.7 * rank * (rank + 3) + 300) + rank**3)
        total = plan.candidates * candidate + plan.pairs * pair + labels + fits + 10_000
        return _OPERATION_WORK * float(total)

    def records(self, plan: _Plan, work: float, described: bool, count: int, group: int) -> Floats:
        labelings = self.labelings
        options = (labelings.factors, int(labelings.counted), labelings.tolerance)
        sampling = (tuple(labelings.design), *plan, *options)
        return labelings.ledger.records(
            "draw_in_lanes",
            lambda *streams: ((*sampling, *streams), described),
            count,
            group,
            work,
            _WIDEST_PACK,
        )

    def trial(self, plan: _Plan, count: float) -> _Trial:
        size, rank = self.labelings.design.rows.shape
        work = self.work(plan, size * (rank + 20) * (rank + 20))
        table = self.records(plan, work, True, int(min(max(count, _FEWEST_DRAWS), _MOST_DRAWS)), 1)
        logs, live = table[:, 0], table[table[:, 0] > LOG_ZERO]
        usable = len(live) > _LEAST_LIVE * len(logs) and table[:, 5].mean() <= _MOST_REFITTED
        return _Trial(
            plan,
            log_mean_exp(logs),
            relative_variance(logs),
            relative_variance(live[:, 0]) if usable else math.inf,
            live[:, 0],
            live[:, 2],
            float(live[:, 3].mean()) if usable else 0,
            float(table[:, 4].mean()),
            live[:, 6:],
        )


def _run_pilot(draws: _Draws, first: _Plan, worth: Callable[[float, float], float]) -> _Trial:
    ledger = draws.labelings.ledger
    start, boldness = ledger.work, 1.0
    best = draws.trial(first, _FEWEST_DRAWS)
    for rounds in range(1, _MOST_ROUNDS + 1):
        if not best.spread < _HOPELESS_VARIANCE / rounds:
            break
        # A better fit can save only what the variance adds to the fewest draws.
        saving = worth(best.log_mean, best.variance) - worth(best.log_mean, 0)
        spent = ledger.work - start + rounds * _ROUND_WORK
        is_paid = spent > _PILOT_SHARE * saving * draws.work(best.plan, best.fit_operations)
        if is_paid and best.spread < _MOST_VARIANCE / 2:
            break
        plan = _refit(_with_effort(best, draws), best, boldness)
        plan = plan._replace(
            precision=np.minimum(plan.precision, _MOST_NARROWING * first.precision)
        )
        if not draws.allows(plan):
            plan = plan._replace(precision=np.maximum(plan.precision, best.plan.precision))
        trial = draws.trial(plan, saving * _PILOT_SHARE / _MOST_ROUNDS)
        if trial.spread < 2 * best.spread:
            best = trial
        else:
            boldness /= 2
    return best


def _variances(rows: Floats, precision: Floats) -> Floats:
    variances: Floats = np.einsum("tj,tj,j->t", rows, rows, 1 / precision)
    return variances


def _first_plan(scales: Scales) -> _Plan:
    """The widest prior of any use: that of the class of weights, out to where labels separate."""
    design, total = scales.labelings.design, scales.data.total
    rows, counts = design.rows, design.counts
    held = scales.precision / (_BALL_WIDENING if design.ball else 1)
    # Predictors of size T / d leave d rows in doubt. Only weights that the class leaves loose count
    # towards d.
    loose = max(int(np.count_nonzero(held < (len(held) / total) ** 3 / 4)), 1)
    precision = held + (loose / total) ** 3 / 4
    # About the mean of p (1 - p) over the rows and the prior's Gaussian factor.
    curvatures = 0.25 / np.sqrt(1 + _variances(rows, precision) / 2.5)
    curvature = float(np.average(curvatures, weights=counts))
    # What a row adds to log det H when it lies on the boundary.
    gains = np.log1p(_variances(rows, precision + curvature) / 4) + 1e-100
    copies = 1 if counts is None else counts
    influences = copies * (gains / np.average(gains, weights=counts)) ** _INFLUENCE_EXPONENT
    freedom = float(np.sum(curvature / (curvature + precision)))
    power = round(min(_POWER_SHARE * freedom + 1, 2 * freedom))
    separates = curvature * total < _SEPARATING_CURVATURE * freedom
    # Where labels separate, Jeffreys' factor falls as |w| to the power -(d + 2) / 2.
    power = math.ceil(freedom / 2 + 1) if separates else power
    return _Plan(
        precision,
        influences,
        power,
        _WIDTH,
        _softness(scales, curvature),
        sweeps=_SWEEPS * separates,
    )


def _softness(scales: Scales, curvature: float) -> float:
    """Half the posterior's deviation in the squared norm of a ball, if that makes a sharp edge."""
    design = scales.labelings.design
    if not design.ball:
        return 0
    held = design.metric[design.metric > 0]
    softness = math.sqrt(held.mean() / curvature)
    return max(softness, _LEAST_SOFTNESS) if softness**2 * len(held) < _SHARP_EDGE else 0


def _with_effort(trial: _Trial, draws: _Draws) -> _Plan:
    """Spend on each source of variance in proportion to what it adds."""
    plan = trial.plan
    from_candidate = plan.candidates * relative_variance(trial.log_prior_weights)
    from_pair = max(1 / trial.effective_share - 1, 0) * _PAIR_SHARE
    from_labels = max(trial.variance - from_candidate / plan.candidates, trial.variance / 2)
    rest = max(from_labels - from_pair / plan.pairs, from_labels / 2, draws.negligible)
    spent = draws.work(plan._replace(candidates=0, pairs=0), trial.fit_operations) / _OPERATION_WORK
    candidates, pairs = (
        max(round(math.sqrt(variance / rest * spent / operations)), 1)
        for variance, operations in zip(
            (from_candidate, from_pair), draws.operations(plan), strict=True
        )
    )
    # With a single pair, the weights' tail is as heavy as the posterior's is against a Gaussian.
    return plan._replace(
        candidates=min(candidates, _MOST_CANDIDATES),
        pairs=min(max(pairs, 2), _MOST_PAIRS),
        sweeps=_SWEEPS
        if trial.effective_share < _POOR_SHARE
        else plan.sweeps * (trial.effective_share < _GOOD_SHARE),
    )


def _refit(plan: _Plan, trial: _Trial, boldness: float) -> _Plan:
    """One Gauss-Newton step on the variance of the log weight, among the draws that count most."""
    shares = np.exp((trial.log_weights - trial.log_weights.max()) / max(trial.spread / 2, 1))
    shares /= shares.sum()
    rank = len(plan.precision)
    slopes = np.column_stack([trial.slopes, trial.slopes[:, 2:].sum(axis=1)])
    slopes -= shares @ slopes
    excess = trial.log_weights - trial.log_prior_weights
    excess -= shares @ excess
    ridge = (shares @ excess**2) * (shares @ shares) + 1e-12
    trust = np.array([1 + plan.power / 5, _WIDTH_TRUST, *[_PRECISION_TRUST] * rank, _COMMON_TRUST])

    def regress(target: Floats) -> Floats:
        scaled = slopes * trust
        gram = (scaled.T * shares) @ scaled + ridge * np.eye(len(trust))
        # Rounding hides the last bits, which can depend on the threads of the linear algebra.
        step: Floats = np.round(trust * np.linalg.solve(gram, scaled.T @ (shares * target)), 3)
        return step

    change = boldness * min(max(regress(excess)[0], -trust[0]), trust[0])
    power = min(
        max(round(plan.power + change), plan.power if plan.softness else min(plan.power, 1)),
        rank + 2,
    )
    trust[0] = 0
    step = regress(excess - (power - plan.power) * slopes[:, 0])
    step *= boldness / max(1, np.abs(step).max() / _LONGEST_STEP)
    if plan.softness:
        # The step would flatten the prior inside the ball, blind to how many draws land outside.
        least = 0 if trial.log_prior_weights.var() > _WASTEFUL_VARIANCE else -1.2 / math.sqrt(rank)
        step[-1] = max(step[-1], least - step[2:-1].mean())
    return plan._replace(
        precision=plan.precision * np.exp(step[2:-1] + step[-1]),
        power=power,
        width=min(max(plan.width * math.exp(step[1]), _WIDTH / 2), 10 * _WIDTH),
    )
