"""The choice of a method for a regret problem."""

import math
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, Protocol, cast

from shtarkov._base.arguments import as_positive
from shtarkov._base.errors import (
    LONGEST_UNASKED,
    LimitError,
    ToleranceError,
    duration,
    long_run_advice,
)
from shtarkov._base.results import Estimate
from shtarkov._regret.blocks import independent_blocks, may_split
from shtarkov._regret.exact.saturated import saturated_regret, sum_of_coins
from shtarkov._regret.problem import Problem
from shtarkov._regret.rank_bound import HIGHEST_RANK, has_independent_rows, rank_exceeds
from shtarkov._run.shards import Runner

_MODULES = {
    "enumerate": "exact.enumerate",
    "count": "exact.count",
    "fourier": "fourier.method",
    "sample": "sample.method",
}
# From the most accurate down.
_TIERS = (("enumerate", "count"), ("fourier",), ("sample",))
METHODS = tuple(name for tier in _TIERS for name in tier)
# Asked for this much error, fourier gives no more accuracy than sampling, and cost decides.
_LOOSE, _LOOSE_TIERS = 0.02, (_TIERS[0], _TIERS[1] + _TIERS[2])

# Predicted seconds on one thread. They ignore the machine, so that the choice is reproducible.
_AT_ONCE = 0.02
_A_FEW_SECONDS = 5.0
_LONGEST_UNPREPARED = 86_400.0


class _Method(Protocol):
    def default_tol(self, problem: Problem) -> float: ...
    def obstacle(self, problem: Problem) -> str | None: ...
    def predicted_seconds(self, problem: Problem, tol: Any) -> float: ...
    def compute(self, problem: Problem, tol: Any, runner: Runner) -> Estimate: ...


def solve(
    problem: Problem, runner: Runner, method: str = "auto", tol: float | None = None
) -> Estimate:
    """The regret of a checked problem."""
    if method != "auto" and method not in METHODS:
        raise ValueError(f"method must be 'auto' or one of {METHODS}, not {method!r}")
    tol = None if tol is None else as_positive(tol, "tol")
    is_free = method == "auto" and problem.epsilon == 0
    if is_free and has_independent_rows(problem.data) and (result := sum_of_coins(problem)):
        return result
    refuse_high_rank(problem)
    if problem.rank == 0:
        return _without_weights(problem, METHODS[0] if method == "auto" else method)
    if method == "auto":
        enumeration = _Candidate("enumerate", problem, tol)
        if enumeration.seconds > _AT_ONCE and (result := _solve_by_structure(problem, runner, tol)):
            return result
        return _solve_by_best_method(problem, runner, tol, enumeration)
    try:
        return _Candidate(method, problem, tol).compute(runner, _LONGEST_UNPREPARED)
    except (LimitError, ToleranceError) as error:
        raise type(error)(f"{error}. {_advice(problem, method, tol)}") from None


def predicted_seconds(problem: Problem, tol: float) -> dict[str, float]:
    """What each method should take on one thread; infinity where it cannot serve."""
    return {candidate.name: candidate.seconds for candidate in _by_preference(problem, tol)}


def refuse_high_rank(problem: Problem) -> None:
    """Before the reduction, which would take long."""
    if rank_exceeds(problem, HIGHEST_RANK):
        raise LimitError(
            f"no method serves this input: its rank passes the limit of {HIGHEST_RANK:,}"
        )


def would_sample(problem: Problem, method: str, tol: float | None) -> bool:
    """Is sampling the first method that `solve` would try on the whole of this problem?"""
    if problem.rank == 0 or method not in ("auto", "sample"):
        return False
    first = (
        next(_by_preference(problem, tol)) if method == "auto" else _Candidate(method, problem, tol)
    )
    return first.name == "sample" and not first.obstacle


def _without_weights(problem: Problem, method: str) -> Estimate:
    """Every labeling has the probability 2^-T."""
    if problem.positives is None:
        return Estimate(0.0, problem.rounding, method)
    size, ones = problem.data.total, problem.positives
    ways = math.lgamma(size + 1) - math.lgamma(ones + 1) - math.lgamma(size - ones + 1)
    return Estimate(ways - size * math.log(2), problem.rounding + 2e-14 * size, method)


def _solve_by_structure(problem: Problem, runner: Runner, tol: float | None) -> Estimate | None:
    """The regret of a saturated problem or of one that splits."""
    if runner.resumes_0_1 or not may_split(problem):
        return None
    if (result := saturated_regret(problem.merged)) and result.error <= (tol or math.inf):
        return result
    blocks = independent_blocks(problem.merged)
    if len(blocks) == 1:
        return None
    share = None if tol is None else tol / len(blocks)
    results, sampled = [], []
    for block in blocks:
        if exact := saturated_regret(block):
            results.append(exact)
        elif would_sample(block, "auto", share and share * math.sqrt(len(blocks))):
            sampled.append(block)
        else:
            results.append(solve(block, runner, "auto", share))
    if sampled:
        from shtarkov._regret.sample import method as sample
        from shtarkov._regret.sample.total import sum_blocks

        spent = sum(result.error for result in results)
        results.append(sum_blocks(sampled, tol and tol - spent, runner, sample.reach_one))
    value, error = math.fsum(r.value for r in results), sum(r.error for r in results)
    return Estimate(value, error, max((r.method for r in results), key=METHODS.index))


@cache
def _method(name: str) -> _Method:
    return cast(_Method, import_module(f"shtarkov._regret.{_MODULES[name]}"))


class _Candidate:
    """One method applied to one problem."""

    def __init__(self, name: str, problem: Problem, tol: float | None) -> None:
        self.name, self.problem = name, problem
        self.method = _method(name)
        self.tol = tol or self.method.default_tol(problem)
        self.tol_given = tol is not None
        # Sampling treats its default as an aim, which a budget of work may cut short.
        self._asked = tol if name == "sample" else self.tol
        self.obstacle = self.method.obstacle(problem)
        self.seconds = (
            float("inf") if self.obstacle else self.method.predicted_seconds(problem, self._asked)
        )

    def compute(self, runner: Runner, longest: float) -> Estimate:
        if self.obstacle:
            raise LimitError(f"method={self.name!r} cannot serve this input: {self.obstacle}")
        if self.seconds > longest and self._asked and not runner.allows_long_run:
            raise LimitError(
                f"method={self.name!r} would take about {duration(self.seconds)} on one thread to "
                f"reach tol={self.tol:g}{long_run_advice(self.seconds)}"
            )
        result = self.method.compute(self.problem, self._asked, runner)
        if self.tol_given and result.error > self.tol:
            raise ToleranceError(
                f"method={self.name!r} could not reach tol={self.tol:g}, only {result.error:.2g}"
            )
        return result


def _by_preference(
    problem: Problem, tol: float | None, known: _Candidate | None = None
) -> Iterator[_Candidate]:
    """The quick methods from the most accurate down, then the others from the cheapest up."""
    slow: list[_Candidate] = []
    for tier in _LOOSE_TIERS if tol is not None and tol >= _LOOSE else _TIERS:
        waiting = []
        for name in tier:
            candidate = known if known and known.name == name else _Candidate(name, problem, tol)
            if candidate.seconds <= _AT_ONCE:
                yield candidate
            else:
                waiting.append(candidate)
        waiting.sort(key=lambda candidate: candidate.seconds)
        yield from (candidate for candidate in waiting if candidate.seconds <= _A_FEW_SECONDS)
        slow += (candidate for candidate in waiting if candidate.seconds > _A_FEW_SECONDS)
    yield from sorted(slow, key=lambda candidate: candidate.seconds)


def _solve_by_best_method(
    problem: Problem, runner: Runner, tol: float | None, known: _Candidate
) -> Estimate:
    failures: list[ValueError] = []
    for candidate in _by_preference(problem, tol, known):
        try:
            return candidate.compute(runner, LONGEST_UNASKED)
        except (LimitError, ToleranceError) as error:
            failures.append(error)
    reasons = "".join(f"\n- {failure}" for failure in failures)
    if tol is None:
        raise LimitError(f"no method serves this input:{reasons}")
    raise ToleranceError(
        f"no method reaches tol={tol:g} on this input; try a larger tol, or none.{reasons}"
    )


def _advice(problem: Problem, failed: str, tol: float | None) -> str:
    for other in _by_preference(problem, None):
        if other.name != failed and other.seconds <= _LONGEST_UNPREPARED:
            return f"method={other.name!r} serves this input, to tol={other.tol:g}."
    return "No other method serves this input." + " Try a larger tol, or none." * (tol is not None)
