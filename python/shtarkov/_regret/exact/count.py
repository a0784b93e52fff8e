"""The Shtarkov sum with one solve for each value of X'y, weighted by its number of labelings."""

import math
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.errors import ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._data.basis import Basis, Design
from shtarkov._data.dataset import distinct_rows
from shtarkov._regret.exact import error_budget, lattice
from shtarkov._regret.problem import Problem
from shtarkov._run import costs
from shtarkov._run.shards import Job, Runner

MAX_RANK = 30
MAX_DISTINCT_ROWS = 2000
MAX_TABLE = 2**25

# The core keeps logarithms of the counts past this many rows.
MOST_PLAIN_ROWS = 1000
_SHARD_SECONDS = 0.005
# How far a row may lie off a lattice: for each rounding of the basis, and at most.
_OFF_LATTICE, _MOST_OFF_LATTICE = 2e-14, 1e-11
_MOST_OFF_SMALL_ENTRY = 1e-9  # of itself, whatever rounding larger entries bring
# A second try, with a coordinate for each row, may solve this many more statistics.
_MOST_SLOWDOWN, _FEW_POINTS = 10, 1e6
_LABEL_ROUNDING = 4e-16  # of a fractional label, for each row that it counts
# Checkpoints rest on the division into shards, so it follows costs that are never refitted.
_SHARD_COSTS = (
    costs.count_statistic._replace(nanoseconds=(2, 0.5, 0.05, 3)),
    costs.count_table._replace(nanoseconds=(0.06, 0.5)),
)


class _Groups(NamedTuple):
    """The distinct rows with their counts, and the plan for counting their labelings."""

    design: Design
    counts: Floats
    plan: lattice.Plan
    steps: NDArray[np.int64]  # those of the plan, each with its first nonzero entry positive
    spread: Floats  # the labels counts / 2 + spread @ (s - mean s), fractional, have the sum s
    label_errors: Floats | None  # None where s determines the labels
    off_lattice: float  # the rows' distance from the lattice, relative to the largest


_found: WeakKeyDictionary[Problem, _Groups | str] = WeakKeyDictionary()


def obstacle(problem: Problem) -> str | None:
    if problem not in _found:
        _found[problem] = _find_groups(problem)
    found = _found[problem]
    return found if isinstance(found, str) else None


def default_tol(problem: Problem) -> float:
    return error_budget.default_tol(
        0 if obstacle(problem) else _rounding(problem, _groups(problem))
    )


def predicted_seconds(problem: Problem, tol: float) -> float:
    return _seconds(_groups(problem), problem.rank, costs.count_statistic, costs.count_table)


def compute(problem: Problem, tol: float, runner: Runner) -> Estimate:
    groups = _groups(problem)
    plan = None if groups.label_errors is None else lattice.plan_by_rows(groups.counts)
    if plan is None or plan.points > _MOST_SLOWDOWN * groups.plan.points + _FEW_POINTS:
        return _sum(problem, groups, tol, runner)
    with suppress(ToleranceError):
        if (result := _sum(problem, groups, tol, runner)).error <= tol:
            return result
    # Weights large enough to split a near tie magnify the rounding of fractional labels.
    return _sum(problem, _with_labels(groups.design, groups.counts, plan), tol, runner)


def _sum(problem: Problem, groups: _Groups, tol: float, runner: Runner) -> Estimate:
    steps, counts, rounding = groups.steps, groups.counts, _rounding(problem, groups)
    tolerance = error_budget.solver_tolerance("count", tol, rounding)

    seconds = _seconds(groups, problem.rank, costs.count_statistic, costs.count_table)
    threads = threads_for(costs.count_table(groups.plan.taps, counts.sum() > MOST_PLAIN_ROWS), 1)
    table = core.count_first_table(steps, counts, threads)
    values = int(counts @ steps[:, 0]) // 2 + 1
    shards = _seconds(groups, problem.rank, *_SHARD_COSTS) / _SHARD_SECONDS
    width = math.ceil(values / max(1, min(values, shards)))
    log_scale, ones = error_budget.log_scale(problem), problem.positives
    imbalance = -1.0 if ones is None else abs(ones - problem.data.total / 2)
    arguments = (groups.design, steps, groups.spread, groups.label_errors, table, width, tolerance)
    job = Job(
        "count",
        (*arguments, log_scale or 0.0, imbalance),
        math.ceil(values / width),
        seconds,
        error_budget.agree,
    )
    return error_budget.estimate("count", tol, rounding, runner.sum(job), log_scale)


def _rounding(problem: Problem, groups: _Groups) -> float:
    """The rounding of the reduction, the losses, the counts, their sum, and the lattice."""
    size = float(groups.counts.sum())
    logarithms = len(groups.counts) if size > MOST_PLAIN_ROWS else 0
    roundings = size * (5 + math.sqrt(logarithms)) + 2000 + math.sqrt(groups.plan.points)
    return problem.rounding + 1e-16 * roundings + 10 * math.sqrt(size) * groups.off_lattice


def _groups(problem: Problem) -> _Groups:
    obstacle(problem)
    groups = _found[problem]
    assert isinstance(groups, _Groups)
    return groups


def _seconds(groups: _Groups, rank: int, statistic: costs.Cost, table: costs.Cost) -> float:
    plan, in_logs = groups.plan, groups.counts.sum() > MOST_PLAIN_ROWS
    each = statistic(len(groups.counts), rank, plan.steps.shape[1])
    return plan.points * each + table(plan.taps, in_logs)


def _find_groups(problem: Problem) -> _Groups | str:
    data, basis = problem.data, problem.data.basis
    if data.rank > MAX_RANK:
        return f"its rank, {data.rank}, is past the limit of {MAX_RANK}"
    # A look at the first rows spares a long table of measurements from being sorted.
    for size in sorted({min(2 * MAX_DISTINCT_ROWS, data.size), data.size}):
        firsts, counts = distinct_rows(data.X[:size], data.counts if size == data.size else None)
        if len(firsts) > MAX_DISTINCT_ROWS:
            return f"it has more than {MAX_DISTINCT_ROWS} distinct rows"
    live = data.X[firsts].any(axis=1) | data.intercept | (problem.positives is not None)
    firsts, counts = firsts[live], counts[live]
    rows, design = basis.rows[firsts], problem.design.take(firsts, counts)
    resolution = min(_OFF_LATTICE * float(basis.amplification.max()), _MOST_OFF_LATTICE)
    if problem.positives is not None and not data.intercept:
        # The lattice must hold the number of ones too.
        rows = Basis.of(data.X[firsts], True, counts=counts).rows

    plan = lattice.plan(rows, counts, resolution)
    groups = None if plan is None else _with_labels(design, counts, plan)
    if groups and not design.resolves_ties and not _holds_in_source(groups):
        plan = lattice.plan_by_rows(counts)
        groups = None if plan is None else _with_labels(design, counts, plan)
    if groups is None:
        return "its rows neither repeat nor lie on a lattice"
    if (largest := groups.plan.largest_table) > MAX_TABLE:
        return f"it needs a table of {largest:.2g} counts, past the limit of {MAX_TABLE}"
    return groups


def _with_labels(design: Design, counts: Floats, plan: lattice.Plan) -> _Groups:
    steps, roots = plan.steps, np.sqrt(counts)[:, None]
    # Sharing s among the rows in proportion to their counts keeps the labels near their range.
    spread = roots * np.linalg.pinv(roots * steps).T
    # A row whose label s determines has whole entries there, and its label comes out exact.
    determined = np.einsum("ij,ij->i", spread, steps) > 1 - 1e-9
    whole = determined & (np.abs(spread - spread.round()) < 1e-9).all(axis=1)
    spread[whole] = spread[whole].round()
    # A coordinate that one row has to itself moves no other label, not even by a rounding.
    alone = (np.count_nonzero(steps, axis=0) == 1) & steps[
        np.count_nonzero(steps, axis=1) == 1
    ].any(axis=0)
    spread[:, alone] *= steps[:, alone] != 0
    rows = design.rows
    off_lattice = float(np.abs(rows - steps @ (spread.T @ rows)).max() / np.abs(rows).max())
    errors = None if whole.all() else counts * ~whole * (_LABEL_ROUNDING + off_lattice)
    # Negating a row's step swaps its labels, which leaves s - mean s the same.
    signs = lattice.first_signs(steps)[:, None]
    return _Groups(design, counts, plan, signs * steps, spread, errors, off_lattice)


def _holds_in_source(groups: _Groups) -> bool:
    """Do the caller's rows lie on the lattice, small entries too? The basis cannot tell."""
    if groups.label_errors is None:
        return True
    if groups.design.source is None:
        return False
    X, steps, spread = groups.design.source.X, groups.plan.steps, groups.spread
    sizes = np.abs(steps) @ (np.abs(spread.T) @ np.abs(X))
    least = np.abs(X).min(axis=0, where=X != 0, initial=np.inf)
    allowed = np.minimum(_OFF_LATTICE * sizes, _MOST_OFF_SMALL_ENTRY * np.maximum(np.abs(X), least))
    return bool((np.abs(X - steps @ (spread.T @ X)) <= allowed).all())
