"""Conditional laws from the tables of the ``count`` method, along the observed slice of each."""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._inference.exact.cells import Cells
from shtarkov._inference.exact.law import Law
from shtarkov._regret.exact.count import MAX_TABLE, MOST_PLAIN_ROWS
from shtarkov._regret.exact.lattice import Integers, Plan, first_signs
from shtarkov._run import costs

# A plan counts half of its taps, by symmetry. Here each table is also filled once, outside the
# cache.
_TAPS_FACTOR = 5
_TIED = 1e-9  # probabilities this close are equal but for rounding


class DirectCount(NamedTuple):
    """The count of the labelings by some free statistics, given all the others."""

    steps: Integers  # the free coordinates last; each row's first nonzero entry is positive
    counts: Floats
    offsets: Floats | None
    observed: Integers  # each statistic, counted from its least value
    free: int
    seconds: float

    @staticmethod
    def of(cells: Cells, free: list[int]) -> "DirectCount":
        given = _size_reduced(cells.steps[:, cells.others(free)], cells.counts)
        # A statistic closes soonest if it has few rows. Those that open a free one come last.
        opens = cells.steps[:, free].any(axis=1) @ (given != 0)
        given = given[:, np.lexsort((cells.counts @ (given != 0), opens))]
        steps = np.hstack([given, cells.steps[:, free]])
        rows = steps.any(axis=1)
        # Negating a row swaps its labels.
        signs, counts = first_signs(steps[rows]), cells.counts[rows]
        steps, ones = (
            steps[rows] * signs[:, None],
            np.where(signs > 0, cells.ones[rows], counts - cells.ones[rows]),
        )
        observed = (ones @ steps - counts @ np.minimum(steps, 0)).astype(np.int64)
        offsets = None if cells.offsets is None else cells.offsets[rows] * signs
        plan = Plan.of(steps, counts, free=len(free), one_slice=True)
        seconds = costs.count_table(
            _TAPS_FACTOR * plan.taps, offsets is not None or counts.sum() > MOST_PLAIN_ROWS
        )
        return DirectCount(
            steps,
            counts,
            offsets,
            observed,
            len(free),
            seconds if plan.largest_table <= MAX_TABLE else math.inf,
        )

    def law(self) -> Law:
        logs = self._log_counts()
        reached = np.flatnonzero(np.isfinite(logs))
        return Law((reached - self.observed[-1]) * 1.0, logs[reached] - logs[self.observed[-1]])

    def probability_test(self) -> tuple[float, float]:
        """Under the null: the observed probability, and the sum of those no larger."""
        logs = self._log_counts()
        terms = np.exp(logs - logs.max())
        observed = terms[tuple(self.observed[-self.free :])]
        rarer = terms[terms <= observed * (1 + _TIED)]
        return float(observed / terms.sum()), min(float(rarer.sum() / terms.sum()), 1.0)

    def _log_counts(self) -> Floats:
        slices, threads = self.observed[: -self.free].tolist(), threads_for(self.seconds, 1)
        logs = core.count_conditionally(self.steps, self.counts, self.offsets, slices, threads)
        return logs.reshape((self.counts @ np.abs(self.steps[:, -self.free :]) + 1).astype(int))


def _size_reduced(steps: Integers, counts: Floats) -> Integers:
    """Shorter columns that fix the same labelings: the intercept becomes the reference's dummy.

    The LLL reduction does this too, but is slow for each of many strata.
    """
    columns = steps.astype(np.float64)
    while columns.shape[1] > 1:
        gram = (columns.T * counts) @ columns
        squares = gram.diagonal()
        multiples = np.round(gram / squares) * (2 * np.abs(gram) > squares)
        np.fill_diagonal(multiples, 0)
        gains = multiples * (2 * gram - multiples * squares)
        j, k = np.unravel_index(gains.argmax(), gains.shape)
        if gains[j, k] <= 0:
            break
        # Columns that share no rows, as the levels of a factor, can all be taken off at once.
        together = columns[:, j] - columns @ multiples[j]
        shorter = counts @ together**2 < squares[j] - gains[j, k]
        columns[:, j] = together if shorter else columns[:, j] - multiples[j, k] * columns[:, k]
    return columns.astype(np.int64)
