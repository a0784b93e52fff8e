"""The conditional law of one sufficient statistic, and the inference that follows from it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats

# Newton's last step is this short, in units of the function, and its error is far smaller.
_SHORT_STEP = 1e-7
_MOST_STEPS = 200


class Law(NamedTuple):
    """At the coefficient b, probabilities are in proportion to ``exp(log_counts + b * values)``."""

    values: Floats  # less the observed one
    log_counts: Floats
    # If only the values near zero are listed: the log of that sum over all of them, for a given b.
    log_total: Callable[[float], float] | None = None
    start: float = 0.0  # near the estimate

    def inference(self, level: float) -> list[float]:
        """The estimate, its standard error, the ends of the interval, and the p-value."""
        has_lower, has_higher = self.values.min() < 0, self.values.max() > 0
        if has_lower and has_higher:
            estimate = _increasing_root(lambda b: self._moments(b)[1:], self.start)
            error = 1 / math.sqrt(self._moments(estimate)[2])
        elif has_lower or has_higher:
            estimate, error = self._where_tail(1 if has_lower else -1, 0.5, self.start), math.nan
        else:
            return [math.nan, math.nan, -math.inf, math.inf, 1.0]
        low = self._where_tail(1, (1 - level) / 2, estimate) if has_lower else -math.inf
        high = self._where_tail(-1, (1 - level) / 2, estimate) if has_higher else math.inf
        return [estimate, error, low, high, self.test()[1]]

    def test(self) -> tuple[float, float]:
        """At b = 0: the probability of the observed value, and twice that of the smaller tail."""
        log_total, mean, _ = self._moments(0.0)
        side = 1 if mean < 0 else -1
        if self.log_total:  # the listed values hold the whole of the tail away from b = 0
            log_total, side = self.log_total(0.0), 1 if self.start > 0 else -1
        tail = math.exp(self._tail(side)._moments(0.0)[0] - log_total)
        observed = math.exp(self.log_counts[self.values == 0][0] - log_total)
        return observed, min(2 * tail, 2 * (1 - tail + observed), 1.0)

    def _tail(self, side: int) -> "Law":
        chosen = side * self.values >= 0
        return Law(self.values[chosen], self.log_counts[chosen])

    def _moments(self, b: float) -> tuple[float, float, float]:
        """The log of the listed terms' sum, and their mean and variance."""
        logs = self.log_counts + b * self.values
        terms = np.exp(logs - (top := logs.max()))
        total = terms.sum()
        mean = terms @ self.values / total
        return top + math.log(total), mean, terms @ (self.values - mean) ** 2 / total

    def _where_tail(self, side: int, size: float, start: float) -> float:
        """The b at which the observed value, and those on one side of it, have this probability."""
        tail = self._tail(side)

        def excess(
            b: float, log_total: Callable[[float], float] | None = None
        ) -> tuple[float, float]:
            (log_tail, tail_mean, _), (log_listed, mean, _) = tail._moments(b), self._moments(b)
            log_size = log_tail - (log_total(b) if log_total else log_listed)
            return side * (log_size - math.log(size)), side * (tail_mean - mean)

        root = _increasing_root(excess, start)
        return (
            _increasing_root(lambda b: excess(b, self.log_total), root) if self.log_total else root
        )


def _increasing_root(function: Callable[[float], tuple[float, float]], b: float) -> float:
    """Newton's method within a bracket. ``function`` gives its value and about its slope."""
    low, high, longest, last = -math.inf, math.inf, 2.0, math.inf
    for _ in range(_MOST_STEPS):
        value, slope = function(b)
        step = -value / slope if slope > 0 else -math.copysign(math.inf, value)
        if (abs(value) < _SHORT_STEP * min(slope, 1) and slope > 0) or high - low < 1e-14 * abs(b):
            return b + (step if math.isfinite(step) else 0)
        low, high = (b, high) if value < 0 else (low, b)
        b += min(max(step, -longest), longest)
        if math.isfinite(high - low) and not (low < b < high and abs(value) < last / 2):
            b = (low + high) / 2
        longest, last = 2 * longest, abs(value)
    raise ToleranceError("the exact interval could not be found in double precision")
