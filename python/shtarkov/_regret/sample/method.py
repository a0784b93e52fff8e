"""The regret by importance sampling, at any size, with a 99% interval. See docs/sample.md."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from shtarkov._base.results import Estimate
from shtarkov._regret.problem import Problem
from shtarkov._regret.rank_bound import HIGHEST_RANK
from shtarkov._regret.sample.draws import TYPICAL_HESSIANS, Counted, Labelings, Ledger, hessian_work
from shtarkov._regret.sample.lanes import part_in_lanes
from shtarkov._regret.sample.perfect import perfect_part
from shtarkov._regret.sample.pilot import Plan, choose_proposal
from shtarkov._regret.sample.scales import Scales
from shtarkov._regret.sample.total import DEFAULT_TOL as DEFAULT_TOL
from shtarkov._regret.sample.total import Goal, Part, Total, draws_needed, sum_blocks
from shtarkov._run.shards import Runner

MOST_ROWS = 1_000_000

# The pilot may spend this share of the work that the draws after it should take.
_PILOT_SHARE = 0.3
_PILOT_DRAWS = 300


def default_tol(problem: Problem) -> float:
    return DEFAULT_TOL


def obstacle(problem: Problem) -> str | None:
    if problem.data.size > MOST_ROWS and (size := problem.merged.data.size) > MOST_ROWS:
        return f"it has {size:,} distinct rows, and the limit is {MOST_ROWS:,}"
    if problem.rank > HIGHEST_RANK:
        return f"its rank is {problem.rank:,}, and the limit is {HIGHEST_RANK:,}"
    return None


def predicted_seconds(problem: Problem, tol: float | None) -> float:
    """Before any draw, only a guess at the variance is possible; the pilot replaces it."""
    size, metric = problem.data.size, problem.design.metric
    freedom = float(np.sum(1 / (1 + 4 * metric)))
    variance = min(freedom / 60, 8 * freedom / problem.data.total + 0.005)
    if problem.design.ball or not metric.any() or problem.positives is not None:
        variance = max(variance, 0.2)
    goal, each = Goal.of(tol, size, len(metric)), TYPICAL_HESSIANS * hessian_work(size, len(metric))
    work = 2e-3 + (draws_needed(variance, goal.tol) + _PILOT_DRAWS) * each
    return work if goal.is_strict else min(work, goal.budget())


def compute(problem: Problem, tol: float | None, runner: Runner) -> Estimate:
    """With no ``tol``, the error that the default budget of work reaches."""
    return sum_blocks([problem.merged], tol, runner, reach_one)


def reach_one(problem: Problem, goal: Goal, runner: Runner) -> Estimate:
    return reach(problem, goal, runner, [1.0])[0]


def reach(problem: Problem, goal: Goal, runner: Runner, factors: Sequence[float]) -> list[Estimate]:
    """The regret at each of these multiples of the penalty, on rows that are distinct.

    The first factor is 1, and the goal is for it; the others get what its draws give.
    """
    data, design = problem.data, problem.design
    if problem.positives in (0, data.total):
        loss, error = problem.least_loss(np.full(data.size, float(problem.positives != 0)))
        return [Estimate(-loss, error, "sample")]
    ledger = Ledger(runner, runner.next_seed())
    runner.expect(goal.budget())
    parts: list[Part] = []
    counted, log_known, log_others = Counted.NONE, -math.inf, -math.inf
    # Where a penalty has pinned some columns, rows may coincide or vanish on the others.
    is_free = not design.metric.any() and problem.rank == data.rank
    if problem.positives is None and is_free:
        parts.append(perfect_part(problem, data.counts, goal, ledger))
        counted, log_others = Counted.PERFECT, parts[0].log_guess
    elif problem.positives is None and data.intercept:
        # The two constant labelings add exactly 1 each, and draws rarely reach them.
        counted, log_known, log_others = Counted.CONSTANT, math.log(2), math.log(2)
    labelings = Labelings(design, counted, problem.positives, _fit_tolerance(goal), ledger)
    scales = Scales(labelings, data)
    part = part_in_lanes(scales, partial(_draws_for_part, goal, log_others), np.array(factors))
    if part is None:
        allowance = (parts and parts[0].allowance) or 0
        plan = choose_proposal(scales, partial(_pilot_work, labelings, goal, log_others, allowance))
        draw = partial(labelings.draw, plan.proposal)
        labelings.factors = np.array(factors)
        part = Part(draw, labelings.work(plan.proposal), plan.log_mean, plan.variance)
    parts.append(part)
    most = data.total * math.log(2)
    bounds = (0 if problem.positives is None else -most, most)
    total = Total(parts, log_known, problem.rounding + 1e-14 * data.total, bounds, ledger)
    results = [total.run(goal)]
    records = parts[-1].records
    for place in range(1, len(factors)):
        parts[-1].keep(records[:, 2 * place : 2 * place + 2])
        results.append(total.interval()[0])
    return results


def _fit_tolerance(goal: Goal) -> float:
    return min(max(goal.tol / 10, 1e-8), 5e-3)


def _share(log_part: float, log_others: float) -> float:
    return math.exp(-np.logaddexp(0, log_others - log_part))


def _draws_for_part(goal: Goal, log_others: float, log_mean: float, variance: float) -> float:
    return draws_needed(variance * _share(log_mean, log_others) ** 2, goal.tol)


def _pilot_work(
    labelings: Labelings, goal: Goal, log_others: float, allowance: float, plan: Plan
) -> float:
    """``log_others`` is the rest of the sum. Until draws do better, the allowance is the error."""
    share = max(_share(plan.log_mean, log_others), min(allowance / 2, 1))
    needed = draws_needed(plan.variance * share**2, goal.tol) * labelings.work(plan.proposal)
    # A plan that the first stop will not satisfy has the later stops' work to save.
    hard = plan.variance * share**2 > 5
    return _PILOT_SHARE * min(needed, goal.budget() * (2 if hard else 1))
