"""The mean Shtarkov sum and Theorem 1, on fixed grids."""

import math
from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from shtarkov._base.types import Floats


def log_expected_sum(
    T: int, d: int, epsilon: float, features: str = "ball", nodes: int = 40
) -> float:
    """log E[S] by equation (19), for ``T`` well above ``d`` and ``epsilon`` well above ``T**-2``.

    ``nodes`` sets the size of every grid. The sphere needs ``d`` of at least two.

    Examples
    --------
    >>> from shtarkov import reference
    >>> round(reference.log_expected_sum(1000, 3, 0.03), 5)
    8.6966
    """
    # Beside the penalty, the fit must overcome its gradient, which holds the norm down further.
    hold = epsilon + 8 * epsilon**2 / T * (1 if features == "gaussian" else d)
    norms, weights = _norms(d, epsilon, hold, features, 2 * nodes)
    shells = [_log_shell(T, d, epsilon, features, norm, nodes) for norm in norms]
    logs, signs = np.transpose(shells)
    return float(special.logsumexp(logs + weights, b=signs)) - d * math.log(2 * math.pi)


def asymptotic_regret(
    T: float, d: int, epsilon: float, features: str = "ball", nodes: int = 64
) -> float:
    """Theorem 1. The sphere needs ``d`` of at least two.

    Examples
    --------
    >>> from shtarkov import reference
    >>> round(reference.asymptotic_regret(1000, 3, 0.03), 6)
    8.691393
    """
    norms, weights = _norms(d, epsilon, epsilon, features, 2 * nodes)
    s, mass, variance = _coordinate(d, features, norms[:, None], nodes)
    curvature = mass * special.expit(norms[:, None] * s) * special.expit(-norms[:, None] * s)
    along, across = (curvature * s**2).sum(axis=1), (curvature * variance).sum(axis=1)
    log_volumes = (np.log(along) + (d - 1) * np.log(across)) / 2
    return d / 2 * math.log(T / (2 * math.pi)) + float(special.logsumexp(log_volumes + weights))


def _log_area(d: int) -> float:
    return math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)


@cache
def _legendre(count: int) -> tuple[Floats, Floats]:
    """A rule on (0, 1)."""
    points, weights = special.roots_legendre(count)
    return (points + 1) / 2, weights / 2


def _norms(d: int, epsilon: float, hold: float, features: str, count: int) -> tuple[Floats, Floats]:
    """A rule in |w|, with the logarithms of its weights, which hold the area and the penalty."""
    knee = min(1.0 if features == "gaussian" else math.sqrt(d + 2), 1 / math.sqrt(hold))
    end = math.asinh(math.sqrt((20 + 1.5 * d) / hold) / knee)
    t, widths = _legendre(count)
    norms, widths = knee * np.sinh(end * t), knee * np.cosh(end * t) * end * widths
    return norms, _log_area(d) + np.log(widths) + (d - 1) * np.log(norms) - epsilon * norms**2


def _coordinate(d: int, features: str, norm: float | Floats, count: int) -> tuple[Floats, ...]:
    """A rule in the coordinate s along w, and the variance of a coordinate across w given s."""
    t, widths = _legendre(count)
    t, widths = np.concatenate((-t, t)), np.concatenate((widths, widths))
    if features == "gaussian":
        end = np.minimum(8, 30 / norm)
        s = end * t
        return s, end * widths * np.exp(-(s**2) / 2) / math.sqrt(2 * math.pi), np.ones_like(s)
    ambient = d + 2 if features == "ball" else d
    end = np.arcsin(np.minimum(min(1, 8 / math.sqrt(ambient)), 30 / norm))
    height = np.cos(end * t)
    mass = end * widths * height ** (ambient - 2) / special.beta(0.5, (ambient - 1) / 2)
    return np.sin(end * t), mass, height**2 / (ambient - 1)


def _log_shell(
    T: int, d: int, epsilon: float, features: str, norm: float, nodes: int
) -> tuple[float, float]:
    """The logarithm and sign of the integral over z = (a along w, b across it) at one norm."""
    s, mass, variance = _coordinate(d, features, norm, nodes)
    p, residual = special.expit(norm * s), special.expit(-norm * s)
    mass = 2 * mass * p  # the label 1; the label 0 is its mirror image
    curvature = mass * p * residual
    reach, (t, widths) = 1.5 * math.sqrt(nodes), _legendre(nodes // 2 + d)

    a_end = reach / math.sqrt(T * curvature @ s**2)
    a, a_weights = a_end * t[:, None], 2 * a_end * widths[:, None]
    waves = np.expm1(1j * a * residual * s)
    b_end = (reach + math.sqrt(d)) / math.sqrt(T * curvature @ variance)
    b = b_end * t if d > 1 else np.zeros(1)
    log_b_weights = _log_area(d - 1) + np.log(b_end * widths) + (d - 2) * np.log(b) if d > 1 else b

    # The mean across w of exp(i residual b x), as a function of y, and its two derivatives.
    frequency = residual[:, None] * b
    y = frequency**2 * variance[:, None] / 2
    if features == "gaussian":
        mean = slope = bend = np.exp(-y)
    else:
        order = (d + 1) / 2 if features == "ball" else (d - 1) / 2
        mean, slope, bend = (special.hyp0f1(order + k, -order * y) for k in range(3))
        bend = bend * order / (order + 1)
    excess = (waves * mass) @ mean + mass @ np.where(y < 1e-6, -y * (1 + slope) / 2, mean - 1)
    along = (waves + 1) * curvature * s**2 @ mean
    mixed = (waves + 1) * curvature * s * variance @ (1j * frequency * slope)
    in_plane = (waves + 1) * curvature * variance @ (slope - 2 * y * bend)
    out_of_plane = (waves + 1) * curvature * variance @ slope

    # T B / f is a 2 x 2 block and one repeated eigenvalue, which gives its symmetric polynomials.
    scale, repeats = T / (1 + excess), np.arange(max(d - 1, 1))
    block = [scale * (along + in_plane), scale**2 * (along * in_plane - mixed**2)]
    factors = np.cumprod([1, *(1 - np.arange(d) / T)]) * (2 * epsilon) ** np.arange(d, -1, -1.0)
    choices = special.comb(repeats[-1], repeats)
    determinant = sum(
        term * polyval(scale * out_of_plane, choices * factors[repeats + k])
        for k, term in enumerate([1, *(block if d > 1 else [scale * along])])
    )
    exponent = T * special.log1p(excess) - 2j * epsilon * norm * a + log_b_weights
    shift = log_b_weights.max()
    total = float((a_weights * determinant * np.exp(exponent - shift)).real.sum())
    return math.log(abs(total)) + shift, math.copysign(1, total)
