"""The Shtarkov sum by solving for every labeling."""

import math

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._regret.exact import error_budget
from shtarkov._regret.problem import Problem
from shtarkov._run import costs
from shtarkov._run.shards import Job, Runner

MAX_ROWS = 62

_LEAST_BITS_IN_SHARD = 14
# Adding up this many shards in order loses at most 3e-11.
_MOST_SHARD_BITS = 18
# A shard of a slice takes a few milliseconds, and gives each lane several labelings.
_SLICE_ROWS_IN_SHARD, _LEAST_SLICE_SHARD = 1 << 17, 64
_SLICE_COST = 4  # a labeling of a slice, over one that the Gray code reaches
# With nearly free weights, a few ones are almost always separated in part, far down a tail.
_FREE_SLICE_COST, _NEARLY_FREE = 150, 0.01
_ROUNDING_PER_ROW, _ROUNDING_PER_ADDITION = 1e-15, 1.2e-16
_LEAST_LANES = 4


def obstacle(problem: Problem) -> str | None:
    if _log2_labelings(problem) < MAX_ROWS:
        return None
    if problem.positives is None:
        return f"its {_live_size(problem):,} rows are past the limit of {MAX_ROWS} rows"
    return f"more than 2^{MAX_ROWS} labelings have {problem.positives:,} ones"


def default_tol(problem: Problem) -> float:
    return error_budget.default_tol(problem.rounding + _ROUNDING_PER_ROW * problem.data.total)


def predicted_seconds(problem: Problem, tol: float) -> float:
    size = _live_size(problem)
    each = _seconds_each(problem, size)
    if problem.positives is not None:
        nearly_free = size * float(problem.design.metric[-1]) < _NEARLY_FREE
        each *= _FREE_SLICE_COST if nearly_free else _SLICE_COST
    return each * 2 ** _log2_labelings(problem)


def compute(problem: Problem, tol: float, runner: Runner) -> Estimate:
    design, seconds = _single_rows(problem), predicted_seconds(problem, tol)
    if problem.positives is None:
        bits, rounding = _shard_bits(design), _rounding(problem, design)
        arguments = (design, bits, error_budget.solver_tolerance("enumerate", tol, rounding))
        sums = runner.sum(Job("enumerate", arguments, 1 << bits, seconds, error_budget.agree))
        return error_budget.estimate("enumerate", tol, rounding, 2 * sums)

    # Flipping every label leaves a term unchanged.
    size = len(design.rows)
    ones = min(problem.positives, size - problem.positives)
    labelings = math.comb(size, ones)
    shard_size = max(
        _SLICE_ROWS_IN_SHARD // size, _LEAST_SLICE_SHARD, labelings >> _MOST_SHARD_BITS
    )
    shards = -(-labelings // shard_size)
    rounding = problem.rounding + _ROUNDING_PER_ROW * size
    rounding += _ROUNDING_PER_ADDITION * (shards + min(labelings, shard_size) / _LEAST_LANES)
    tolerance = error_budget.solver_tolerance("enumerate", tol, rounding)
    log_scale = error_budget.log_scale(problem)
    slice_arguments = (design, ones, labelings, shard_size, tolerance, log_scale)
    sums = runner.sum(Job("enumerate_slice", slice_arguments, shards, seconds, error_budget.agree))
    return error_budget.estimate("enumerate", tol, rounding, sums, log_scale)


def terms(problem: Problem, runner: Runner) -> Floats:
    """exp F of each labeling whose last label is 0; bit t of the index is label t."""
    design, rounding = problem.design, _rounding(problem, problem.design)
    tol = 2e-10 + 2 * rounding
    sums, each = core.enumerate_terms(
        design,
        _shard_bits(design),
        error_budget.solver_tolerance("enumerate", tol, rounding),
        threads_for(
            math.ldexp(_seconds_each(problem, problem.data.size), problem.data.size), runner.threads
        ),
    )
    error_budget.estimate("enumerate", tol, rounding, sums.sum(axis=0))
    result: Floats = each
    return result


def _live_size(problem: Problem) -> int:
    """Rows that matter: the two labels of a zero row have probability 1/2 each."""
    every_row = problem.data.intercept or problem.positives is not None
    return round(problem.data.total) if every_row else problem.nonzero_rows


def _single_rows(problem: Problem) -> Design:
    """The rows that matter, each written out as often as it is counted."""
    data, size = problem.data, _live_size(problem)
    if data.counts is None and size == data.size:
        return problem.design
    copies = np.ones(data.size) if data.counts is None else data.counts
    if size < data.total:
        copies = copies * data.X.any(axis=1)
    return problem.design.take(np.arange(data.size).repeat(copies.astype(np.intp)))


def _log2_labelings(problem: Problem) -> float:
    """Of the number that are solved."""
    size, ones = _live_size(problem), problem.positives
    if ones is None:
        return size - 1
    ways = math.lgamma(size + 1) - math.lgamma(ones + 1) - math.lgamma(size - ones + 1)
    return ways / math.log(2)


def _shard_bits(design: Design) -> int:
    return min(max(len(design.rows) - 1 - _LEAST_BITS_IN_SHARD, 0), _MOST_SHARD_BITS)


def _rounding(problem: Problem, design: Design) -> float:
    """Rounding in the reduction, in each loss, and in the sums within and across shards."""
    additions = 2 ** _shard_bits(design) + min(2 ** len(design.rows) / 16, 2048)
    return (
        problem.rounding
        + _ROUNDING_PER_ROW * len(design.rows)
        + _ROUNDING_PER_ADDITION * float(additions)
    )


def _seconds_each(problem: Problem, size: int) -> float:
    """Time for one labeling on one thread."""
    d = problem.rank
    seconds = costs.enumerate_labeling(size, d)
    barely_held = problem.design.metric[-1] < 1e-3 and 4 * d > size
    return seconds * (1.6 if problem.design.ball else 1) * (4 if barely_held else 1)
