"""The regret over a range of penalties, in one run."""

import math
from collections.abc import Sequence
from typing import Any

from shtarkov._base.arguments import as_positive
from shtarkov._base.results import Estimate
from shtarkov._data.dataset import Dataset
from shtarkov._regret import choice
from shtarkov._regret.problem import Problem
from shtarkov._regret.sample import method as sample
from shtarkov._regret.sample.total import Goal
from shtarkov._run.shards import Runner

# Draws made for one penalty are also refitted under larger ones, up to this many times as large.
_REACH = 40.0


def regret_curve(
    data: Dataset,
    penalties: Sequence[float],
    method: str = "auto",
    tol: float | None = None,
    aim: float = sample.DEFAULT_TOL,
    **running: Any,
) -> list[Estimate]:
    """The regret at each penalty. They are positive and rising.

    A labeling counts for less as the penalty grows, so its weight stays bounded, and the draws for
    one penalty serve the next few at the price of a refit. With no ``tol``, sampling aims at the
    error ``aim`` within a budget of work. ``running`` is for the `Runner`.
    """
    tol = None if tol is None else as_positive(tol, "tol")
    data = Problem(data, penalties[0]).merged.data if data.X.any() else data
    choice.refuse_high_rank(Problem(data, penalties[0]))
    identity = (data.X, data.counts, data.intercept, tuple(penalties), method, tol)
    results: list[Estimate] = []
    with Runner(threads=data.threads, problem=identity, **running) as runner:
        while left := penalties[len(results) :]:
            problem = Problem(data, left[0])
            if not choice.would_sample(problem, method, tol or aim):
                results.append(choice.solve(problem, runner, method, tol or aim))
                continue
            goal = Goal.of(tol, data.size, problem.rank, 1 / math.sqrt(len(penalties)))
            factors = [penalty / left[0] for penalty in left if penalty <= _REACH * left[0]]
            first, *others = sample.reach(problem, goal._replace(tol=tol or aim), runner, factors)
            results.append(first)
            for other in others:
                if other.error > max(tol or aim, first.error):
                    break
                results.append(other)
    return results
