"""The logarithm of the mean Shtarkov sum, exactly."""

import math
from contextlib import suppress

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
# The same where T is under 2 d, from this dimension on: the integrand then decays too slowly.
_LEAST_PENALTY_OF_FEW_ROWS, _FEW_ROWS_DIMENSION = 1e-3, 4
_EASY_ROWS, _EASY_DIMENSION, _EASY_SECONDS = 100, 50, 5e-4  # too brief for threads
# Of epsilon T^2 / Var(x_1). Below it the quadrature takes seconds, and often fails; where T is
# under 2 d, that starts at the second value.
_HARD_PENALTY, _HARD_PENALTY_OF_FEW_ROWS = 0.1, 100
_MOST_SAMPLED_ROWS, _SAMPLING_SECONDS = 20, 1.5  # predicted; a tiny penalty takes several times it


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
    :math:`T^{-2}`. Where the quadrature is slow and ``T`` is small, a ``tol`` above 1e-3 is met by
    enumerating sampled designs, from a fixed seed.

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
        The largest error to accept. The quadrature never stops at an error above 1e-3.
    threads : int, optional
        The default is OpenMP's current limit. It does not change the result.

    Returns
    -------
    Estimate
        The truth lies in ``value ± error``; if it is sampled, with probability 99%.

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
    penalty = epsilon * horizon**2 / law.variance
    has_few_rows = horizon < 2 * d
    is_hard = penalty < (_HARD_PENALTY_OF_FEW_ROWS if has_few_rows else _HARD_PENALTY)
    if is_hard and tol > _LOOSEST and horizon <= _MOST_SAMPLED_ROWS:
        with suppress(LimitError):
            return _from_designs(horizon, d, epsilon, features, tol, threads)
    decays_slowly = has_few_rows and d >= _FEW_ROWS_DIMENSION
    if penalty < (_LEAST_PENALTY_OF_FEW_ROWS if decays_slowly else _LEAST_PENALTY):
        raise ToleranceError(
            f"{failure}: epsilon={epsilon:g} is too far below 1/T^2 = {horizon**-2:.2g}. "
            "Use average_regret, which serves any epsilon"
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


def _from_designs(
    T: int, d: int, epsilon: float, features: LawName, tol: float, threads: int | None
) -> Estimate:
    """The mean of S over designs from a fixed seed, if that is quick; otherwise `LimitError`."""
    from shtarkov._run.precision import Interval, draw_until
    from shtarkov._run.shards import Runner
    from shtarkov.theory._designs import FEWEST_DESIGNS, UNSEEN_DESIGNS, Designs

    designs = Designs(T, d, epsilon, features, Runner(0, threads, False))
    designs.choose_method(_LOOSEST)

    def permit(count: float) -> None:
        if count * designs.seconds_each > _SAMPLING_SECONDS:
            raise LimitError

    def interval(count: int) -> Interval:
        permit(count)
        designs.extend(count, _LOOSEST)
        return designs.log_of_mean()

    return draw_until(tol, FEWEST_DESIGNS + math.ceil(UNSEEN_DESIGNS / tol), interval, permit)
