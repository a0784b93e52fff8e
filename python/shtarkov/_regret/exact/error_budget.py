"""What the two exact methods share: their error budget."""

import math

from shtarkov._base.errors import ToleranceError
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats

DEFAULT_TOL = 1e-9
_SHARD_ROUNDING = 1e-11  # relative; what the order of additions can change in one shard


def solver_tolerance(method: str, tol: float, rounding: float) -> float:
    """The error that each solve may leave, once rounding has had its share of ``tol``."""
    if rounding > 0.9 * tol:
        raise ToleranceError(
            f"method={method!r} could not reach tol={tol:g}: rounding alone may reach "
            f"{rounding:.2g} on this input, so ask for tol={2 * rounding:.1g} or more"
        )
    return min(0.95 * (tol - rounding), 1e-4)


def agree(first: Floats, second: Floats) -> bool:
    """Do two results of one shard overlap? Each is a sum, and a bound on its solves' errors."""
    return bool(abs(first[0] - second[0]) <= first[1] + second[1] + _SHARD_ROUNDING * first[0])


def estimate(method: str, tol: float, rounding: float, sums: Floats) -> Estimate:
    """log S from the sum of the terms, and the sum of each term times its relative error."""
    total, weighted_error = sums.tolist()
    if not math.isfinite(weighted_error):
        raise ToleranceError(
            f"method={method!r} could not reach tol={tol:g}: the fit of some labeling did not "
            "converge. Rows that nearly tie, under weights that are nearly unbounded, can cause "
            "this: use a larger epsilon or tol"
        )
    error = weighted_error / total + rounding
    if error > tol:
        raise ToleranceError(f"method={method!r} could not reach tol={tol:g}, only {error:.2g}")
    return Estimate(max(math.log(total), 0.0), error, method)
