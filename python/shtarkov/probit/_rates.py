"""What a number of rows can achieve: rates of convergence, and the onset of separation."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shtarkov._base.arguments import as_count, as_nonnegative, as_positive
from shtarkov._base.migrations import Stored
from shtarkov._base.types import Floats
from shtarkov.probit._half_normal import ROOT_2PI, expect


@dataclass(frozen=True)
class Rates(Stored):
    """Orders of magnitude that hold, up to unstated constants, with the given probability.

    Attributes
    ----------
    direction : float
        Upper bound on the distance between the fitted and the true unit direction.
    norm : float
        In large noise, an upper bound on the error of the fitted norm. In small noise, a lower
        bound on the fitted norm.
    probability : float
        The probability with which both hold.

    Examples
    --------
    >>> small_noise_rates(1000, 5, t=5).probability > 0.95
    True
    """

    direction: float
    norm: float
    probability: float


def large_noise_rates(n: int, p: int, sigma: float, t: float = 0.0) -> Rates:
    """Return the rates ``sqrt(sigma rho)`` and ``sqrt(rho / sigma^3)`` of Corollary 2.1.1.

    Here ``rho = (p log n + t) / n``. They are proved for ``rho <~ sigma <= 0.466533``.

    Examples
    --------
    >>> round(large_noise_rates(10_000, 5, sigma=0.25).direction, 4)
    0.0339
    """
    sigma = as_positive(sigma, "sigma")
    rho = _complexity_per_row(n, p, t)
    return Rates(math.sqrt(sigma * rho), math.sqrt(rho / sigma) / sigma, _confidence(4, t))


def small_noise_rates(n: int, p: int, t: float = 0.0) -> Rates:
    """Return the rates ``rho`` and ``1 / rho`` of Corollary 2.2.1.

    Here ``rho = (p log n + t) / n``. They are proved for ``sigma <~ rho <~ 1``.

    Examples
    --------
    >>> round(small_noise_rates(10_000, 5).direction, 4)
    0.0046
    """
    rho = _complexity_per_row(n, p, t)
    return Rates(rho, 1 / rho if rho > 0 else math.inf, _confidence(5, t))


def cover_probability(n: int, p: int) -> float:
    """Return the probability that n labels with no signal are separable by p features (Cover).

    It is ``2^(1 - n) sum_{k < p} C(n - 1, k)``. An intercept counts as a feature.

    Examples
    --------
    >>> round(cover_probability(20, 10), 12)
    0.5
    """
    from scipy.special import betainc

    n, p = as_count(n, "n"), as_count(p, "p")
    return 1.0 if p >= n else float(betainc(n - p, p, 0.5))


def separation_boundary(signal: float, link: Literal["logistic", "probit"] = "logistic") -> float:
    """Return the ratio p/n above which large samples are separable (Candès and Sur).

    Parameters
    ----------
    signal : float
        Standard deviation of the true linear predictor. For probit labels it is ``1 / sigma``.
    link : {"logistic", "probit"}
        How the labels are drawn. There is no intercept.

    Examples
    --------
    >>> round(separation_boundary(4.550), 4)
    0.2
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import expit, ndtr

    if link not in ("logistic", "probit"):
        raise ValueError(f"link must be 'logistic' or 'probit', not {link!r}")
    cdf = expit if link == "logistic" else ndtr
    signal = as_nonnegative(signal, "signal")
    if math.isinf(signal):
        return 0.0

    def shortfall(m: Floats) -> Floats:  # E (z - m)_+^2
        return np.asarray((1 + m * m) * ndtr(-m) - m * np.exp(-m * m / 2) / ROOT_2PI)

    # The ratio is min_t E (z - t y x)_+^2, and the best t is below `signal`.
    def ratio(fraction: float) -> float:
        return expect(
            lambda u: cdf(u) * shortfall(fraction * u) + cdf(-u) * shortfall(-fraction * u), signal
        )

    return float(minimize_scalar(ratio, bounds=(0.2, 1.0), options={"xatol": 1e-8}).fun)


def _complexity_per_row(n: int, p: int, t: float) -> float:
    n, p = as_count(n, "n"), as_count(p, "p")
    return (p * math.log(n) + as_nonnegative(t, "t")) / n


def _confidence(events: int, t: float) -> float:
    return max(0.0, 1 - events * math.exp(-t))
