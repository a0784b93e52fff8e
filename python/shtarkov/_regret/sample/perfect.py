"""The labelings that unbounded weights fit perfectly, which are counted with no fit.

They are most of the sum above a few dimensions, and draws of weights find them badly, because
their regions differ enormously in volume. See cpp/methods/sample/perfect.hpp.
"""

import math
from dataclasses import dataclass

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats
from shtarkov._regret.exact.saturated import coin_sums
from shtarkov._regret.problem import Problem
from shtarkov._regret.sample.draws import Ledger, hessian_work
from shtarkov._regret.sample.interval import log_mean_exp, relative_variance
from shtarkov._regret.sample.total import Goal, Part, Total, sum_blocks
from shtarkov._run.shards import Runner

_BALANCING_HESSIANS = 30
# An exact count takes a step for each entry of each set of independent rows. This is a second.
_MOST_EXACT_STEPS = 1e9
_PILOT_DRAWS = (64, 1024)  # the fewest and the most
# The part of the law of the number of mixed rows that is spread evenly.
_EVEN_SHARE = 0.05


def perfect_part(problem: Problem, counts: Floats | None, goal: Goal, ledger: Ledger) -> Part:
    """For a problem whose rows are distinct and not zero, with these counts."""
    sequences = _Sequences.of(_balanced_rows(problem), counts, ledger)
    log_mean, variance, allowance = sequences.run_pilot(goal.budget() / 100)
    return Part(sequences.draw, sequences.work, log_mean, variance, allowance)


def count_separable(blocks: list[Problem], tol: float | None, runner: Runner) -> Estimate:
    """The log of the number of separable labelings of independent blocks of distinct rows."""
    value, large = 0.0, []
    for block in blocks:
        size, rank = block.data.size, block.rank
        steps = rank * sum(math.comb(size, k) for k in range(min(rank, 64) + 1))
        if steps > _MOST_EXACT_STEPS / math.sqrt(len(blocks)):
            large.append(block)
            continue
        value += math.log(core.count_separable(_balanced_rows(block), threads_for(2e-9 * steps, 1)))
    if not large:
        return Estimate(value, 1e-15 * value, "count")
    sampled = sum_blocks(large, tol, runner, _sample_separable)
    return Estimate(value + sampled.value, sampled.error, "sample")


def _sample_separable(problem: Problem, goal: Goal, runner: Runner) -> Estimate:
    ledger = Ledger(runner, runner.next_seed())
    bounds = (0, problem.data.size * math.log(2))
    return Total([perfect_part(problem, None, goal, ledger)], -math.inf, 1e-12, bounds, ledger).run(
        goal
    )


def _balanced_rows(problem: Problem) -> Floats:
    """The caller's own columns keep ties that the orthonormal basis blurs."""
    data, source = problem.data, problem.design.source
    rows = data.X if source is None else source.X
    if rows.shape[1] + data.intercept > problem.rank and len(data.basis.pivots):
        rows = data.X[:, data.basis.pivots]
    if data.intercept:
        rows = np.column_stack([np.ones(data.size), rows])
    if rows.shape[1] != problem.rank:
        rows = problem.design.rows
    # Powers of two round nothing, and keep the squares in range.
    rows = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=0))[1])
    return core.balance_rows(rows, threads_for(_BALANCING_HESSIANS * hessian_work(*rows.shape), 1))


@dataclass
class _Sequences:
    """Draws of sequences of rows, whose weights have the perfect labelings' sum as their mean."""

    rows: Floats
    mixed_sums: Floats
    mixed_law: Floats
    ledger: Ledger

    @staticmethod
    def of(rows: Floats, counts: Floats | None, ledger: Ledger) -> "_Sequences":
        """From balanced rows that are distinct and not zero."""
        size, rank = len(rows), rows.shape[1] - 1
        mixed_sums = np.zeros(size) if counts is None else coin_sums(counts) - 2
        # In general position, each pick is a mixed row with these odds.
        odds = float(np.einsum("tj,tj,t->", rows[:, :rank], rows[:, :rank], mixed_sums)) / rank
        law = _law_of_count(rank, int(np.count_nonzero(mixed_sums)), rank * odds / (1 + odds))
        return _Sequences(rows, mixed_sums, law, ledger)

    @property
    def work(self) -> float:
        """Of one draw."""
        size, rank = map(int, self.rows.shape)
        return 1e-9 * rank * (size * (7 + 0.1 * rank) + rank * (3 + 0.3 * rank) + 150)

    def draw(self, count: int, group: int) -> Floats:
        """See ``perfect_record_size`` in cpp/methods/sample/perfect.hpp."""
        arrays = (self.rows, self.mixed_sums, self.mixed_law)
        return self.ledger.records(
            "count_perfect", lambda *streams: (*arrays, *streams), count, group, self.work
        )

    def run_pilot(self, work: float) -> tuple[float, float, float]:
        """Refit the law of the number of mixed rows. Returns the log of the mean weight, its
        relative variance, and the allowance for the other labelings as a multiple of the mean."""
        repeated = int(np.count_nonzero(self.mixed_sums))
        count = int(min(max(work / self.work / 2, _PILOT_DRAWS[0]), _PILOT_DRAWS[1]))
        for _ in range(2 if repeated else 1):
            logs, _, allowances, mixed = self.draw(count, 1).T
            weights = np.exp(logs - logs.max())
            mean = float(np.average(mixed, weights=weights))
            self.mixed_law = _law_of_count(len(self.mixed_law) - 1, repeated, mean)
        return (
            log_mean_exp(logs),
            relative_variance(logs),
            float(np.average(allowances, weights=weights)),
        )


def _law_of_count(rank: int, repeated: int, mean: float) -> Floats:
    """A flattened binomial law with about this mean, on the possible numbers of mixed rows."""
    most = min(rank, repeated)
    share = min(max(mean / rank, 1e-4), 0.95)
    ways = np.array([math.log(math.comb(rank, k)) for k in range(most + 1)])
    logs = 0.7 * (ways + np.arange(most + 1) * math.log(share / (1 - share)))
    weights = np.exp(logs - logs.max())
    law = np.zeros(rank + 1)
    # Rounding hides the last bits, which can depend on the processor.
    law[: most + 1] = np.ceil(2**16 * (weights / weights.sum() + _EVEN_SHARE / (most + 1)))
    normalized: Floats = law / law.sum()
    return normalized
