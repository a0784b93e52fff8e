"""The Shtarkov sum with one solve for each value of X'y, weighted by its number of labelings."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._data.dataset import distinct_rows
from shtarkov._regret.exact import error_budget, lattice
from shtarkov._regret.problem import Problem
from shtarkov._run import costs
from shtarkov._run.shards import Job, Runner

DEFAULT_TOL = error_budget.DEFAULT_TOL
MAX_RANK = 30
MAX_DISTINCT_ROWS = 2000
MAX_TABLE = 2**25

# The core keeps logarithms of the counts past this many rows.
_MOST_PLAIN_ROWS = 1000
_SHARD_SECONDS = 0.005
# Checkpoints rest on the division into shards, so it follows costs that are never refitted.
_SHARD_COSTS = (
    costs.count_statistic._replace(nanoseconds=(2, 0.5, 0.05, 3)),
    costs.count_table._replace(nanoseconds=(0.06, 0.5)),
)


class _Groups(NamedTuple):
    """The distinct rows of the basis, how often each occurs, and the plan for counting them."""

    rows: Floats
    counts: Floats
    plan: lattice.Plan


_found: WeakKeyDictionary[Problem, _Groups | str] = WeakKeyDictionary()


def obstacle(problem: Problem) -> str | None:
    if problem not in _found:
        _found[problem] = _find_groups(problem)
    found = _found[problem]
    return found if isinstance(found, str) else None


def predicted_seconds(problem: Problem, tol: float) -> float:
    return _seconds(_groups(problem), problem.rank, costs.count_statistic, costs.count_table)


def compute(problem: Problem, tol: float, runner: Runner) -> Estimate:
    groups = _groups(problem)
    steps, counts = groups.plan.steps, groups.counts
    # Negating a row swaps its labels, and makes its first step positive as the core needs.
    signs = np.sign(steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)])[:, None]
    steps, rows = signs * steps, signs * groups.rows[:, : problem.rank]

    # Sharing s among the rows in proportion to their counts keeps the labels near their range.
    roots = np.sqrt(counts)[:, None]
    spread = roots * np.linalg.pinv(roots * steps).T
    if steps.shape[0] == steps.shape[1]:
        spread = spread.round()  # s determines the labels, and they come out exact
    off_lattice = np.abs(rows - steps @ (spread.T @ rows)).max() / np.abs(rows).max()
    size = float(counts.sum())
    logarithms = len(counts) if size > _MOST_PLAIN_ROWS else 0
    rounding = float(
        problem.rounding
        + 1e-16 * (size * (5 + math.sqrt(logarithms)) + 2000 + math.sqrt(groups.plan.points))
        + 10 * math.sqrt(size) * off_lattice
    )
    tolerance = error_budget.solver_tolerance("count", tol, rounding)

    seconds = predicted_seconds(problem, tol)
    threads = threads_for(costs.count_table(groups.plan.taps, logarithms), 1)
    table = core.count_first_table(steps, counts, threads)
    values = int(counts @ steps[:, 0]) // 2 + 1
    shards = _seconds(groups, problem.rank, *_SHARD_COSTS) / _SHARD_SECONDS
    width = math.ceil(values / max(1, min(values, shards)))
    noise = float(size * (4e-16 + off_lattice))
    design = problem.design._replace(rows=np.ascontiguousarray(rows), counts=counts)
    arguments = (design, steps, spread, table, width, tolerance, noise)
    sums = runner.sum(
        Job("count", arguments, math.ceil(values / width), seconds, error_budget.agree)
    )
    return error_budget.estimate("count", tol, rounding, sums)


def _groups(problem: Problem) -> _Groups:
    obstacle(problem)
    groups = _found[problem]
    assert isinstance(groups, _Groups)
    return groups


def _seconds(groups: _Groups, rank: int, statistic: costs.Cost, table: costs.Cost) -> float:
    plan, in_logs = groups.plan, groups.counts.sum() > _MOST_PLAIN_ROWS
    each = statistic(len(groups.rows), rank, plan.steps.shape[1])
    return plan.points * each + table(plan.taps, in_logs)


def _find_groups(problem: Problem) -> _Groups | str:
    basis = problem.data.basis
    if len(basis.scales) > MAX_RANK:
        return f"its rank, {len(basis.scales)}, is past the limit of {MAX_RANK}"
    # A look at the first rows spares a long table of measurements from being sorted.
    for size in sorted({min(2 * MAX_DISTINCT_ROWS, problem.data.size), problem.data.size}):
        firsts, counts = distinct_rows(problem.data.X[:size])
        if len(firsts) > MAX_DISTINCT_ROWS:
            return f"it has more than {MAX_DISTINCT_ROWS} distinct rows"
    live = problem.data.X[firsts].any(axis=1) | problem.data.intercept
    rows, counts = basis.rows[firsts[live]], counts[live]
    plan = lattice.plan(rows, counts, min(2e-14 * float(basis.amplification.max()), 1e-11))
    if plan is None:
        return "its rows neither repeat nor lie on a lattice"
    if plan.largest_table > MAX_TABLE:
        return f"it needs a table of {plan.largest_table:.2g} counts, past the limit of {MAX_TABLE}"
    return _Groups(rows, counts, plan)
