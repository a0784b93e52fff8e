"""The labelings that unbounded weights fit perfectly, which are counted with no fit.

They are most of the sum above a few dimensions, and draws of weights find them badly, because
their regions differ enormously in volume. See cpp/methods/sample/perfect.hpp.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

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
# Even picks are kept if they show no more than this relative variance.
_EVEN_VARIANCE = 1e-3
# The part of the law of the number of mixed rows that is spread evenly.
_EVEN_SHARE = 0.05


def perfect_part(problem: Problem, counts: Floats | None, goal: Goal, ledger: Ledger) -> Part:
    """For a problem whose rows are distinct and not zero, with these counts."""
    sequences = _Sequences.of(_Arrangement.of(problem), counts, ledger)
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
        rows = tuple(_Arrangement.of(block))
        value += math.log(core.count_separable(rows, threads_for(2e-9 * steps, 1)))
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


class _Arrangement(NamedTuple):
    """See cpp/methods/sample/perfect.hpp."""

    balanced: Floats
    own: Floats
    resolves_ties: bool

    @staticmethod
    def of(problem: Problem) -> "_Arrangement":
        """The caller's own columns keep ties that the orthonormal basis blurs."""
        data, design, source = problem.data, problem.design, problem.design.source
        rows = data.X if source is None else source.X
        if rows.shape[1] + data.intercept > problem.rank and len(data.basis.pivots):
            rows = data.X[:, data.basis.pivots]
        resolves_ties = source is None or (design.resolves_ties and not source.nearly_redundant)
        if rows.shape[1] + data.intercept != problem.rank:
            rows, resolves_ties = design.rows, True
        whole = np.column_stack([np.ones((data.size, problem.rank - rows.shape[1])), rows])
        # Powers of two round nothing, and keep the squares in range.
        whole = np.ldexp(whole, -np.frexp(np.abs(whole).max(axis=0))[1])
        threads = threads_for(_BALANCING_HESSIANS * hessian_work(*whole.shape), 1)
        return _Arrangement(core.balance_rows(whole, threads), rows, resolves_ties)


@dataclass
class _Sequences:
    """Draws of sequences of rows, whose weights have the perfect labelings' sum as their mean."""

    arrangement: _Arrangement
    mixed_sums: Floats
    mixed_law: Floats
    ledger: Ledger
    is_even: bool = False

    @staticmethod
    def of(arrangement: _Arrangement, counts: Floats | None, ledger: Ledger) -> "_Sequences":
        rows = arrangement.balanced
        size, rank = len(rows), rows.shape[1] - 1
        mixed_sums = np.zeros(size) if counts is None else coin_sums(counts) - 2
        # In general position, each pick is a mixed row with these odds.
        odds = float(np.einsum("tj,tj,t->", rows[:, :rank], rows[:, :rank], mixed_sums)) / rank
        law = _law_of_count(rank, int(np.count_nonzero(mixed_sums)), rank * odds / (1 + odds))
        return _Sequences(arrangement, mixed_sums, law, ledger)

    @property
    def work(self) -> float:
        """Of one draw."""
        size, rank = map(int, self.arrangement.balanced.shape)
        return 1e-9 * rank * (size * (7 + 0.1 * rank) + rank * (3 + 0.3 * rank) + 150)

    def draw(self, count: int, group: int) -> Floats:
        """See ``perfect_record_size`` in cpp/methods/sample/perfect.hpp."""
        arrays = (tuple(self.arrangement), self.mixed_sums, self.mixed_law, self.is_even)
        return self.ledger.records(
            "count_perfect", lambda *streams: (*arrays, *streams), count, group, self.work
        )

    def run_pilot(self, work: float) -> tuple[float, float, float]:
        """Refit the law of the number of mixed rows. Returns the log of the mean weight, its
        relative variance, and the allowance for the other labelings as a multiple of the mean."""
        repeated = int(np.count_nonzero(self.mixed_sums))
        count = int(min(max(work / self.work / 2, _PILOT_DRAWS[0]), _PILOT_DRAWS[1]))
        if not repeated:
            self.is_even = True
            self.is_even = relative_variance(self.draw(_PILOT_DRAWS[0], 1)[:, 0]) < _EVEN_VARIANCE
            count = _PILOT_DRAWS[0] if self.is_even else count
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
