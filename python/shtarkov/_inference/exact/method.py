"""Exact inference on each coefficient, given the sufficient statistics of all the others."""

import math
from functools import cached_property

import numpy as np

from shtarkov._base.errors import LimitError
from shtarkov._inference.exact.cells import Cells
from shtarkov._inference.exact.direct import DirectCount
from shtarkov._inference.exact.inversion import Inversion, Odds
from shtarkov._inference.table import Estimates
from shtarkov._separation.separation import Findings, listed, with_coefficients

MAX_SECONDS = 60.0  # predicted, on one thread
_QUICK_SECONDS = 0.01  # a direct count this quick is not worth planning against
_UNASKED_SECONDS = 0.2  # a joint test that takes longer waits until it is asked for


class Exact:
    def __init__(self, found: Findings) -> None:
        data = with_coefficients(found.data, found.kept)
        if data.X.shape[1] == 0:
            raise ValueError(
                "method='exact' conditions the intercept away, and no column of X varies"
            )
        self._cells, self._threads = Cells.of(data), data.threads
        self._names = [found.report.columns[j] for j in found.kept]

    def estimates(self, level: float, tests: list[list[int]]) -> Estimates:
        cells, plans, seconds = self._cells, [], 0.0
        wanted = range(cells.intercept, len(self._names))
        for j in wanted:
            plans.append(self._plan(j))
            if (seconds := seconds + plans[-1].seconds) > MAX_SECONDS:
                raise self._too_large(j)
        table = np.full((5, len(self._names)), math.nan)
        for j, plan in zip(wanted, plans, strict=True):
            table[:, j] = plan.law().inference(level)
            if math.isnan(table[0, j]) and not self._is_level(j):
                raise self._uninformative(j)
        if np.isnan(table[0]).all():
            raise self._uninformative(wanted[0])
        table[:4] /= cells.spacings
        counts = (DirectCount.of(cells, coefficients) for coefficients in tests)
        return Estimates(
            table, [c.probability_test() if c.seconds < _UNASKED_SECONDS else None for c in counts]
        )

    def test(self, coefficients: list[int]) -> tuple[float, float]:
        if len(coefficients) == 1:
            if (plan := self._plan(coefficients[0])).seconds <= MAX_SECONDS:
                return plan.law().test()
        elif (count := DirectCount.of(self._cells, coefficients)).seconds <= MAX_SECONDS:
            return count.probability_test()
        names = listed([self._names[j] for j in coefficients])
        raise LimitError(
            f"the joint count of {names} is too large: test fewer, or use method='firth'"
        )

    @cached_property
    def _odds(self) -> Odds:
        return Odds.of(self._cells)

    def _plan(self, j: int) -> DirectCount | Inversion:
        if (direct := DirectCount.of(self._cells, [j])).seconds < _QUICK_SECONDS:
            return direct
        inversion = Inversion(self._cells, j, self._odds, self._threads)
        return direct if direct.seconds < _QUICK_SECONDS + inversion.seconds else inversion

    def _is_level(self, j: int) -> bool:
        """Does this dummy share no row with another? An empty stratum spoils no other estimate."""
        used = self._cells.steps != 0
        return bool(np.ptp(self._cells.steps[:, j]) == 1 and not (used[:, j] @ used).all())

    def _finest(self, columns: list[int]) -> tuple[str, int]:
        """Of some columns, the one whose grid has the most points, and that number."""
        points = np.ptp(self._cells.steps[:, columns], axis=0) + 1
        return repr(self._names[columns[int(points.argmax())]]), int(points.max())

    def _too_large(self, j: int) -> LimitError:
        name, points = self._finest([j, *self._cells.others([j]).tolist()])
        remedy = (
            f"Round {name}, whose grid has {points:,} points" if points > 2 else "Leave out columns"
        )
        return LimitError(
            f"the count for {self._names[j]!r} is too large for method='exact', whose limit is "
            f"{MAX_SECONDS:g} seconds. {remedy}, or use method='firth'"
        )

    def _uninformative(self, j: int) -> LimitError:
        name, points = self._finest(self._cells.others([j]).tolist() or [j])
        remedy = (
            f"Round {name}, whose grid has {points:,} points" if points > 2 else "Leave out columns"
        )
        return LimitError(
            f"method='exact' has no information on {self._names[j]!r}: the other columns' sums "
            f"leave its own only one value. {remedy}, or use method='firth'"
        )
