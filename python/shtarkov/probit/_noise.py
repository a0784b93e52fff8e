"""The noise level, and the norm of the logistic fit that it leads to."""

import math

import numpy as np

from shtarkov._base.arguments import as_nonnegative, as_positive
from shtarkov.probit._half_normal import ROOT_2PI, expect, logistic_density

# sigma * target_norm(sigma) at its two ends, which it meets to 1e-18 beyond these values of sigma.
_SMALL_NOISE_PRODUCT, _SMALL_NOISE = math.pi / math.sqrt(3), 1e-9
_LARGE_NOISE_PRODUCT, _LARGE_NOISE = math.sqrt(8 / math.pi), 1e9


def target_norm(sigma: float) -> float:
    """Return the norm ``tau`` of the coefficients that logistic regression converges to.

    It solves ``E |z| / (1 + exp(tau |z|)) = (1 - 1/s) / sqrt(2 pi)`` (Lemma 3.2.1).

    Examples
    --------
    >>> round(target_norm(1.0), 10)
    1.6989831991
    """
    sigma = as_nonnegative(sigma, "sigma")
    if sigma == 0:
        return math.inf
    # sigma * tau varies so little that this fixed point gains a digit a step.
    product = _SMALL_NOISE_PRODUCT
    for _ in range(30):
        previous, product = product, _noise_times_norm(product / sigma)
        if abs(product - previous) < 1e-15:
            break
    return product / sigma


def noise_level(norm: float) -> float:
    """Return the ``sigma`` whose `target_norm` is ``norm``.

    Examples
    --------
    >>> round(noise_level(target_norm(0.25)), 12)
    0.25
    """
    norm = as_nonnegative(norm, "norm")
    return _noise_times_norm(norm) / norm if norm > 0 else math.inf


def h1(t: float) -> float:
    """Return the paper's ``h1``, which is `noise_level`.

    Examples
    --------
    >>> round(h1(math.sqrt(6)), 4)
    0.7079
    """
    return noise_level(as_nonnegative(t, "t"))


def h2(k: float) -> float:
    """Return a noise level up to which ``sigma * target_norm(sigma) >= k``, for 0 < k < sqrt(2).

    Examples
    --------
    >>> h2(1.0) * target_norm(h2(1.0)) >= 1.0
    True
    """
    if as_positive(k, "k") >= math.sqrt(2):
        raise ValueError(f"k must lie strictly between 0 and sqrt(2), not {k!r}")
    return noise_level(math.sqrt(6 / (2 - k * k)))


def h3(k: float) -> float:
    """Return a noise level up to which ``sigma * target_norm(sigma) <= k``, for k > 2.

    Examples
    --------
    >>> round(h3(math.sqrt(12)) ** 2, 12)
    3.0
    """
    if as_nonnegative(k, "k") <= 2:
        raise ValueError(f"k must be above 2, not {k!r}")
    s = math.hypot(0.5, k / math.sqrt(2)) - 0.5
    return math.sqrt(s - 1) * math.sqrt(s + 1)


def wrong_label_probability(sigma: float) -> float:
    """Return the probability that the noise flips a label, ``arctan(sigma) / pi``.

    Examples
    --------
    >>> wrong_label_probability(1.0)
    0.25
    """
    return math.atan(as_nonnegative(sigma, "sigma")) / math.pi


def _noise_times_norm(norm: float) -> float:
    """Return ``sigma * tau`` at ``tau = norm``, from ``1/s = sqrt(2 pi) tau E expit'(tau z)``."""
    if norm > 1 / _SMALL_NOISE:
        return _SMALL_NOISE_PRODUCT
    if norm < 1 / _LARGE_NOISE:
        return _LARGE_NOISE_PRODUCT
    # Each of 1/s and 1 - 1/s has its own integral, since either can be tiny.
    inverse_s = ROOT_2PI * norm * expect(logistic_density, norm)
    complement = ROOT_2PI / norm * expect(lambda u: u * np.exp(-np.logaddexp(0, u)), norm)
    return norm * math.sqrt(complement * (1 + inverse_s)) / inverse_s
