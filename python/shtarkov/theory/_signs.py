"""Rows of ±1. Every such design has the same Shtarkov sum: a sum over the count k of agreements."""

import math
from typing import Any

import numpy as np
from scipy import optimize, special

from shtarkov._base.types import Floats

_EDGE, _TAPER = 120.0, 15.0  # the sum over k gives way to an integral here, over this width


def log_sum_of_signs(horizon: int, epsilon: float) -> float:
    """log S for ``horizon`` rows of ±1, at a cost that does not grow with their number."""
    counts, weights = _half_of_the_counts(horizon)
    others = horizon - counts

    def gradient(w: Any) -> Any:
        return horizon * special.expit(w) + 2 * epsilon * w - counts

    def curvature(w: Any) -> Any:
        return horizon * special.expit(w) * special.expit(-w) + 2 * epsilon

    # The gradient is convex for w < 0, so Newton's method from zero is safe.
    w = optimize.newton(gradient, np.zeros_like(counts), curvature, tol=1e-11, maxiter=1000)
    # The binomial probability is written as its peak and a divergence, neither of which cancels.
    expected = horizon * special.expit(w)
    excess = counts - expected
    divergence = special.xlog1py(counts, excess / np.maximum(expected, 1e-300))
    divergence += others * np.log1p(-excess / (horizon - expected))
    log_peaks = np.zeros_like(counts)
    log_peaks[1:] = _log_scaled_factorial(np.array([float(horizon)]))
    log_peaks[1:] -= _log_scaled_factorial(counts[1:]) + _log_scaled_factorial(others[1:])
    return math.log(weights @ np.exp(log_peaks - divergence - epsilon * w**2))


def _half_of_the_counts(horizon: int) -> tuple[Floats, Floats]:
    """Nodes k <= T / 2, from zero on, with weights that stand for the sum over 0 <= k <= T."""
    if horizon <= 4000:
        counts = np.arange(horizon // 2 + 1.0)
        return counts, np.where(2 * counts == horizon, 1.0, 2.0)
    # Away from k = 0 the terms are smooth, and their sum equals their integral.
    whole = np.arange(2 * _EDGE)
    step, width = 0.0015, 2 / math.sqrt(horizon)
    t = np.arange(step / 2, math.asinh(math.log(horizon / 20) / width), step)
    logit = width * np.sinh(t)
    real = horizon * special.expit(-logit)
    spacing = real * special.expit(logit) * width * np.cosh(t) * step
    weights = (
        special.erfc((whole - _EDGE) / _TAPER),
        special.erfc((_EDGE - real) / _TAPER) * spacing,
    )
    return np.concatenate((whole, real)), np.concatenate(weights)


def _log_scaled_factorial(k: Floats) -> Floats:
    """log(k! e^k / k^k)."""
    series = np.log(2 * np.pi * k) / 2 + 1 / (12 * k) - 1 / (360 * k**3) + 1 / (1260 * k**5)
    return np.where(k < 50, special.gammaln(k + 1) + k - k * np.log(k), series)
