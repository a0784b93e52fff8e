"""The Shtarkov sum by solving for every labeling."""

import math

from shtarkov._base.errors import YEAR
from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._regret.exact import error_budget
from shtarkov._regret.problem import Problem
from shtarkov._run import costs
from shtarkov._run.shards import Job, Runner

DEFAULT_TOL = error_budget.DEFAULT_TOL
MAX_ROWS = 62

_LEAST_BITS_IN_SHARD = 14
# Adding up this many shards in order loses at most 3e-11.
_MOST_SHARD_BITS = 18


def obstacle(problem: Problem) -> str | None:
    size = _live_size(problem)
    if size <= MAX_ROWS:
        return None
    years = (size - 1) * math.log10(2) + math.log10(_seconds_each(problem, size) / YEAR)
    return f"T={size} is past its limit of {MAX_ROWS} rows, and would take 1e{years:.0f} years"


def predicted_seconds(problem: Problem, tol: float) -> float:
    size = _live_size(problem)
    return math.ldexp(_seconds_each(problem, size), size - 1)


def compute(problem: Problem, tol: float, runner: Runner) -> Estimate:
    design = problem.design
    if _live_size(problem) < problem.data.size:
        design = design._replace(rows=design.rows[problem.data.X.any(axis=1)])
    bits, rounding = _shard_bits(design), _rounding(problem, design)
    arguments = (design, bits, error_budget.solver_tolerance("enumerate", tol, rounding))
    seconds = predicted_seconds(problem, tol)
    sums = runner.sum(Job("enumerate", arguments, 1 << bits, seconds, error_budget.agree))
    return error_budget.estimate("enumerate", tol, rounding, 2 * sums)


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
    return problem.data.size if problem.data.intercept else problem.nonzero_rows


def _shard_bits(design: Design) -> int:
    return min(max(len(design.rows) - 1 - _LEAST_BITS_IN_SHARD, 0), _MOST_SHARD_BITS)


def _rounding(problem: Problem, design: Design) -> float:
    """Rounding in the reduction, in each loss, and in the sums within and across shards."""
    additions = 2 ** _shard_bits(design) + min(2 ** len(design.rows) / 16, 2048)
    return problem.rounding + 1e-15 * len(design.rows) + 1.2e-16 * float(additions)


def _seconds_each(problem: Problem, size: int) -> float:
    """Time for one labeling on one thread."""
    d = problem.rank
    seconds = costs.enumerate_labeling(size, d)
    barely_held = problem.design.metric[-1] < 1e-3 and 4 * d > size
    return seconds * (1.6 if problem.design.ball else 1) * (4 if barely_held else 1)
