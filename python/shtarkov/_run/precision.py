"""Drawing until the error of a Monte Carlo estimate is small enough."""

import math
from collections.abc import Callable
from typing import NamedTuple

from shtarkov._base.errors import ToleranceError
from shtarkov._base.results import Estimate

_LARGEST_FIXED_SHARE = 0.7  # of tol; what it leaves would take ten times the usual draws
_SURPLUS = 1.15  # aiming past the need usually saves a further stage
_MOST_GROWTH = 4  # a variance from few draws is too rough to plan further ahead


class Interval(NamedTuple):
    """An estimate from the draws so far. Its error is ``sampling_error + fixed_error``."""

    value: float
    sampling_error: float
    fixed_error: float  # what more draws would not remove
    margin_share: float = 0.0  # the part of the variance that falls as 1 / draws^2


def draw_until(
    tol: float, count: int, interval: Callable[[int], Interval], permit: Callable[[float], None]
) -> Estimate:
    """Call ``interval`` with ever larger totals of draws, from ``count`` on, until it meets tol.

    ``permit`` is told how many draws seem to be needed, and raises if they are too many.
    """
    while True:
        value, sampling_error, fixed_error, margin_share = interval(count)
        if sampling_error + fixed_error <= tol:
            return Estimate(max(value, 0.0), sampling_error + fixed_error, "sample")
        if fixed_error > _LARGEST_FIXED_SHARE * tol:
            raise ToleranceError(f"sampling could not reach tol={tol:g}, only {fixed_error:.2g}")
        excess = sampling_error / (tol - fixed_error)
        needed = count * max(excess, excess**2 * (1 - margin_share))
        permit(needed)
        count = math.ceil(min(_SURPLUS * needed, _MOST_GROWTH * count))
