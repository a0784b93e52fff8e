"""Unbounded weights on distinct rows that are independent: each row is a coin of its own."""

import math

import numpy as np

from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._regret.problem import Problem

# From here on, five terms of Ramanujan's expansion are exact to rounding.
_MANY_TOSSES = 100_000


def _coin_sum(tosses: float) -> float:
    if tosses >= _MANY_TOSSES:
        root = math.sqrt(math.pi * tosses / 2)
        return root * (1 + 1 / (12 * tosses) + 1 / (288 * tosses**2)) + 2 / 3 - 4 / (135 * tosses)
    # The sum over k of n! / ((n - k)! n^k), whose terms are under 1e-21 past k = 10 sqrt(n).
    steps = np.arange(min(tosses, 10 * math.sqrt(tosses)))
    return 1 + math.fsum(np.cumprod(1 - steps / tosses))


def coin_sums(counts: Floats) -> Floats:
    """The Shtarkov sum of a coin, for each of these numbers of tosses."""
    tosses, places = np.unique(counts, return_inverse=True)
    sums: Floats = np.array([_coin_sum(count) for count in tosses.tolist()])[places]
    return sums


def saturated_regret(problem: Problem) -> Estimate | None:
    """The regret if the problem, whose rows are distinct and not zero, is saturated."""
    return (
        sum_of_coins(problem)
        if problem.epsilon == 0 and problem.rank == problem.data.size
        else None
    )


def sum_of_coins(problem: Problem) -> Estimate | None:
    """The regret of unbounded weights on independent rows; None for positives with counts."""
    data = problem.data
    if problem.positives is None:
        sums = coin_sums(np.ones(data.size) if data.counts is None else data.counts)
        value = math.fsum(np.log(sums))
    elif data.counts is None:
        value = math.log(math.comb(data.size, problem.positives))
    else:
        return None
    return Estimate(value, 1e-14 * (value + 1), "count")
