"""The logarithm of the mean Shtarkov sum, exactly."""

import math

from shtarkov._base.arguments import as_count, as_positive, as_threads
from shtarkov._base.errors import LimitError, ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov.theory._law import Law, LawName

_LONGEST = 10**12
# Rules that differ by more than this have not begun to converge, and understate their error.
_LOOSEST = 1e-3
_LEAST_ERROR = 1e-10
# Of epsilon T^2 / Var(x_1). Below it the terms of the integral cancel to rounding noise.
_LEAST_PENALTY = 1e-9
_EASY_ROWS, _EASY_DIMENSION, _EASY_SECONDS = 100, 50, 5e-4  # too brief for threads


def log_expected_sum(
    T: float,
    d: int,
    epsilon: float,
    features: LawName = "ball",
    *,
    tol: float = 1e-6,
    threads: int | None = None,
) -> Estimate:
    r"""The exact :math:`\log E[S]` over designs of ``T`` independent rows, in nats.

    This is equation (19), and (29) for ``d=1``, with every term of the determinant. The cost does
    not grow with ``T``: about a millisecond, rising to a second as ``epsilon`` falls to
    :math:`T^{-2}`.

    Parameters
    ----------
    T : int
        The number of rows, up to 1e12.
    d : int
        The number of features.
    epsilon : float
        The penalty, above zero.
    features : {"ball", "sphere", "gaussian"}
        The law of a row.
    tol : float
        The largest error to accept. An error above 1e-3 is never accepted.
    threads : int, optional
        The default is OpenMP's current limit. It does not change the result.

    Returns
    -------
    Estimate
        The truth lies in ``value ± error``.

    Raises
    ------
    ToleranceError
        If the quadrature cannot reach ``tol``. That happens when ``T`` is near or below ``d``, or
        ``epsilon`` is far below :math:`T^{-2}`; `average_regret` still serves there.

    Examples
    --------
    >>> from shtarkov import theory
    >>> round(theory.log_expected_sum(1000, 3, 0.03).value, 6)
    8.6966
    """
    law, horizon = Law.checked(d, features), as_count(T, "T")
    epsilon, tol = as_positive(epsilon, "epsilon"), as_positive(tol, "tol")
    threads = as_threads(threads)
    if horizon > _LONGEST:
        raise LimitError(f"T must be at most {_LONGEST:.0e}; asymptotic_regret serves any T")
    failure = f"log_expected_sum could not reach tol={tol:g}"
    if tol < _LEAST_ERROR:
        raise ToleranceError(f"{failure}: rounding allows no less than {_LEAST_ERROR:g}")

    # 1 <= S <= det(I + X'X / (8 epsilon))^(1/2), which settles the case of a huge penalty.
    ceiling = law.dimension / 2 * math.log1p(horizon * law.variance / 8 / epsilon)
    if ceiling < _LEAST_ERROR:
        return Estimate(ceiling, ceiling, "quadrature")
    if law.signs:
        from shtarkov.theory._signs import log_sum_of_signs

        return Estimate(max(log_sum_of_signs(horizon, epsilon), 0.0), _LEAST_ERROR, "quadrature")
    if epsilon * horizon**2 / law.variance < _LEAST_PENALTY:
        raise ToleranceError(
            f"{failure}: epsilon={epsilon:g} is too far below 1/T^2 = {horizon**-2:.2g}. "
            "average_regret serves any epsilon"
        )
    # With many rows near the boundary at every norm that matters, the integrand is near Gaussian.
    near_boundary = horizon * min(math.sqrt(epsilon / law.variance / law.dimension), 1)
    seconds = (
        _EASY_SECONDS if near_boundary > _EASY_ROWS and law.dimension <= _EASY_DIMENSION else 1.0
    )
    tol = min(tol, _LOOSEST)
    value, error = core.log_mean_sum(*law, horizon, epsilon, tol, threads_for(seconds, threads))
    if not error <= tol:
        reached = f", only {error:.2g}" if error <= _LOOSEST else ""
        remedy = "Ask for a larger tol, or use" if reached else "Use"
        raise ToleranceError(
            f"{failure}{reached}: it converges slowly when T is near or below d, or epsilon is far "
            f"below 1/T^2. {remedy} average_regret"
        )
    return Estimate(max(value, 0.0), error, "quadrature")
