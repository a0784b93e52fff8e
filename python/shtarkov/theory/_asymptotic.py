"""The asymptotic formulas: Theorems 1 and 2, and Propositions 1 and 2."""

import math

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.arguments import as_numbers
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._run import costs
from shtarkov.theory._arrays import Numbers, unwrapped
from shtarkov.theory._law import Law, LawName

# In one dimension C_1(epsilon) is within epsilon^(1/4) of its limit at zero.
_NO_PENALTY = 1e-64


def asymptotic_regret(
    T: ArrayLike, d: int, epsilon: ArrayLike, features: LawName = "ball"
) -> Numbers:
    r"""Theorem 1: :math:`\frac d2 \log\frac{T}{2\pi} + \log C_d(\epsilon)`, in nats.

    Both the average regret and `log_expected_sum` approach it as ``T`` grows. That is proved for
    :math:`\epsilon \gg T^{-1/2}`. It is no bound, and is negative when ``epsilon`` is large beside
    ``T``.

    Parameters
    ----------
    T : float or array_like
        The number of rows, one or more.
    d : int
        The number of features.
    epsilon : float or array_like
        The penalty, above zero. It is broadcast with ``T``.
    features : {"ball", "sphere", "gaussian"}
        The law of a row.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> from shtarkov import theory
    >>> round(theory.asymptotic_regret(1000, 3, 0.03), 6)
    8.691393
    >>> theory.asymptotic_regret([1e3, 1e6], 3, 0.03).round(3)
    array([ 8.691, 19.053])
    """
    law, horizons, penalties = _checked(T, d, epsilon, features)
    return unwrapped(_leading_term(horizons, law) + _log_integrals(law, penalties, math.inf))


def log_information_integral(d: int, epsilon: ArrayLike, features: LawName = "ball") -> Numbers:
    r"""The logarithm of :math:`C_d(\epsilon) = \int \sqrt{\det \bar B(w)}\, e^{-\epsilon|w|^2} dw`.

    Parameters
    ----------
    d, epsilon, features
        As in `asymptotic_regret`.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> from shtarkov import theory
    >>> round(theory.log_information_integral(3, 0.03), 6)
    1.086576
    """
    law, penalties = Law.checked(d, features), as_numbers(epsilon, "epsilon", above=0)
    return unwrapped(_log_integrals(law, penalties, math.inf))


def refined_regret(T: ArrayLike, d: int, epsilon: ArrayLike, features: LawName = "ball") -> Numbers:
    r"""Propositions 1 and 2, in nats.

    This is `asymptotic_regret` with the factor :math:`\exp(-2\epsilon^2 w^\top \bar B^{-1} w / T)`
    in the integral. It holds one of several corrections of the same order, so it is no closer to
    the exact value in general.

    Parameters
    ----------
    T, d, epsilon, features
        As in `asymptotic_regret`.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> from shtarkov import theory
    >>> round(theory.refined_regret(1000, 3, 0.03), 6)
    8.680316
    """
    law, horizons, penalties = _checked(T, d, epsilon, features)
    return unwrapped(_leading_term(horizons, law) + _log_integrals(law, penalties, horizons))


def small_epsilon_regret(
    T: ArrayLike, d: int, epsilon: ArrayLike, features: LawName = "ball"
) -> Numbers:
    r"""Theorem 2: the leading term of `asymptotic_regret` as ``epsilon`` falls, in nats.

    :math:`C_d(\epsilon)` tends to a constant for ``d=1``, grows as :math:`\log(1/\epsilon)` for
    ``d=2``, and as :math:`\epsilon^{-(d-2)/4}` for ``d>=3``.

    Parameters
    ----------
    T, d, epsilon, features
        As in `asymptotic_regret`. For ``d=2``, ``epsilon`` must be below one.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> import math
    >>> from shtarkov import theory
    >>> round(math.exp(theory.small_epsilon_regret(300, 2, math.exp(-5))), 9)  # (T / 3) * 5
    500.0
    """
    law, horizons, penalties = _checked(T, d, epsilon, features)
    return unwrapped(_leading_term(horizons, law) + _log_limit_of_integral(law, penalties))


def regret_exponent(d: int, alpha: ArrayLike) -> Numbers:
    r"""The coefficient of :math:`\log T` in the average regret at :math:`\epsilon = T^{-\alpha}`.

    Equation (26) gives :math:`d/2 + \alpha (d - 2)/4` for ``d>=3``; by Theorem 2 it is
    :math:`d/2` for smaller ``d``. That is proved for ``alpha`` up to 1/2. Up to 2 it is what
    `log_expected_sum` shows.

    Parameters
    ----------
    d : int
        The number of features.
    alpha : float or array_like
        From 0 to 2.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> from shtarkov import theory
    >>> theory.regret_exponent(6, [0, 0.5, 2])
    array([3. , 3.5, 5. ])
    """
    dimension = Law.checked(d, "ball").dimension
    alphas = as_numbers(alpha, "alpha", at_least=0, at_most=2)
    return unwrapped(dimension / 2 + alphas * max(dimension - 2, 0) / 4)


def _checked(T: object, d: object, epsilon: object, features: object) -> tuple[Law, Floats, Floats]:
    horizons, penalties = as_numbers(T, "T", at_least=1), as_numbers(epsilon, "epsilon", above=0)
    try:
        np.broadcast(horizons, penalties)
    except ValueError:
        raise ValueError(
            f"T has shape {horizons.shape} and epsilon {penalties.shape}, which do not broadcast"
        ) from None
    return Law.checked(d, features), horizons, penalties


def _leading_term(horizons: Floats, law: Law) -> Floats:
    return law.dimension / 2 * np.log(horizons / (2 * np.pi))


def _log_integrals(law: Law, penalties: Numbers, horizons: Numbers) -> Floats:
    shape = np.broadcast(penalties, horizons).shape
    epsilon, T = np.full(shape, penalties), np.full(shape, horizons)
    threads = threads_for(costs.information_integrals(epsilon.size))
    logs: Floats = core.log_information_integrals(*law, epsilon, T, threads)
    return logs.reshape(shape)


def _log_limit_of_integral(law: Law, penalties: Floats) -> Floats:
    d = law.dimension
    if d == 1:
        return np.full_like(penalties, _log_integrals(law, _NO_PENALTY, math.inf))
    # The area of the sphere times sqrt(K_d), times the integral of r^(d/2 - 2) exp(-epsilon r^2).
    along, across = law.log_large_norm_factors()
    log_factor = d / 2 * math.log(math.pi) - math.lgamma(d / 2) + (along + (d - 1) * across) / 2
    if d > 2:
        return log_factor + math.lgamma((d - 2) / 4) - (d - 2) / 4 * np.log(penalties)
    if (penalties >= 1).any():
        raise ValueError(
            "epsilon must be below 1 for d=2, where the formula is a multiple of log(1 / epsilon), "
            f"not {penalties.max()}"
        )
    return log_factor + np.log(-np.log(penalties))
