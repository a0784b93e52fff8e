"""Logistic regression on probit labels: the model's data and its formulas.

The model is that of Kuchelmeister and van de Geer, *Finite sample rates for logistic
regression with small noise or few samples* (arXiv 2305.15991v1), whose numbering is used:
``x ~ N(0, I_p)`` and ``y = sign(x . direction + sigma * noise)``, with a unit ``direction``,
standard normal noise and no intercept. Below, ``z`` is standard normal and
``s = sqrt(1 + sigma^2)``.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shtarkov._base.arguments import as_count, as_generator, as_nonnegative, as_numbers, as_positive
from shtarkov._base.migrations import Stored
from shtarkov._base.types import Floats, Seed
from shtarkov.probit._half_normal import expect, rule

__all__ = [
    "Rates",
    "classification_error",
    "cover_probability",
    "disagreement_probability",
    "h1",
    "h2",
    "h3",
    "large_noise_rates",
    "noise_level",
    "risk",
    "risk_hessian",
    "sample",
    "separation_boundary",
    "small_noise_rates",
    "star_distance",
    "target_norm",
    "wrong_label_probability",
]

_ROOT_2PI = math.sqrt(2 * math.pi)
# sigma * target_norm(sigma) at its two ends, which it meets to 1e-18 beyond these values of sigma.
_SMALL_NOISE_PRODUCT, _SMALL_NOISE = math.pi / math.sqrt(3), 1e-9
_LARGE_NOISE_PRODUCT, _LARGE_NOISE = math.sqrt(8 / math.pi), 1e9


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


def sample(
    n: int,
    p: int,
    sigma: float,
    *,
    direction: ArrayLike | None = None,
    rng: Seed = None,
) -> tuple[Floats, NDArray[np.int64]]:
    """Draw ``X`` of shape (n, p) and labels ``y`` in {0, 1} from the model.

    Parameters
    ----------
    n, p : int
        Rows and features.
    sigma : float
        Noise level, from 0 to infinity.
    direction : array_like of shape (p,), optional
        The true direction, of any length. By default the first axis.
    rng : Generator or int, optional
        Source of randomness.

    Examples
    --------
    >>> X, y = sample(100, 3, sigma=0, rng=0)
    >>> bool(np.all(y == (X[:, 0] > 0)))
    True
    """
    n, p = as_count(n, "n"), as_count(p, "p")
    angle = math.atan(as_nonnegative(sigma, "sigma"))
    generator = as_generator(rng)
    X = generator.standard_normal((n, p))
    signal = X[:, 0] if direction is None else X @ _polar("direction", direction, p)[1]
    latent = math.cos(angle) * signal + math.sin(angle) * generator.standard_normal(n)
    return X, (latent > 0).astype(np.int64)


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


def disagreement_probability(
    a: ArrayLike, b: ArrayLike, covariance: ArrayLike | None = None
) -> float:
    """Return the probability that ``x . a`` and ``x . b`` differ in sign: their angle over pi.

    ``x`` is centred Gaussian with the given covariance, by default the identity.

    Examples
    --------
    >>> round(disagreement_probability([1, 0], [1, 1]), 12)
    0.25
    """
    first = _polar("a", a)[1]
    second = _polar("b", b, first.size)[1]
    if covariance is not None:
        root = _square_root(covariance, first.size)
        first = _polar("covariance @ a", root @ first)[1]
        second = _polar("covariance @ b", root @ second)[1]
    # Unlike arccos, this keeps its digits at small angles.
    return 2 * math.atan2(math.hypot(*(first - second)), math.hypot(*(first + second))) / math.pi


def classification_error(coef: ArrayLike, direction: ArrayLike, sigma: float) -> float:
    """Return the probability that ``sign(x . coef)`` is not the noisy label.

    Examples
    --------
    >>> round(classification_error([3, 0], [1, 0], sigma=1.0), 12)
    0.25
    """
    fitted = _polar("coef", coef)[1]
    truth = _polar("direction", direction, fitted.size)[1]
    angle = math.atan(as_nonnegative(sigma, "sigma"))
    # The noise is one more Gaussian feature, which the classifier does not see.
    return disagreement_probability([*fitted, 0], [*(math.cos(angle) * truth), math.sin(angle)])


def risk(coef: ArrayLike, direction: ArrayLike, sigma: float) -> float:
    """Return the expected logistic loss of ``coef`` on a new row, in nats.

    Examples
    --------
    >>> round(risk([target_norm(1.0), 0], [1, 0], sigma=1.0), 4)
    0.5003
    """
    sigma = as_nonnegative(sigma, "sigma")
    if not np.any(coef):
        return math.log(2)
    norm = _polar("coef", coef)[0]
    bounded = expect(lambda u: np.log1p(np.exp(-u)), norm)
    half_angle = math.pi * classification_error(coef, direction, sigma) / 2
    return bounded + norm * 2 * math.sin(half_angle) ** 2 / _ROOT_2PI


def risk_hessian(norm: float, tilt: ArrayLike, sigma: float) -> Floats:
    """Return the (p, p) Hessian of `risk` in the coordinates (norm, tilt) of Section 6.1.2.

    The coefficients are ``norm * (sqrt(1 - |tilt|^2) * direction + V @ tilt)``, where the
    p - 1 columns of ``V`` complete ``direction`` to an orthonormal basis, and ``|tilt| < 1``.
    Away from ``tilt = 0`` the Hessian can be indefinite.

    Examples
    --------
    >>> risk_hessian(2.0, [0.0], sigma=0.0).round(4)
    array([[0.0605, 0.    ],
           [0.    , 0.7979]])
    """
    norm = as_nonnegative(norm, "norm")
    h = np.atleast_1d(as_numbers(tilt, "tilt"))
    if h.ndim != 1 or not h @ h < 1 or math.isinf(norm):
        raise ValueError("norm must be finite, and tilt a vector shorter than 1")
    cosine = math.sqrt(1 - h @ h)
    slope = 1 / (math.hypot(1, as_nonnegative(sigma, "sigma")) * _ROOT_2PI * cosine)
    z, weights = rule(norm)
    hessian = np.empty((h.size + 1, h.size + 1))
    hessian[0, 0] = weights @ (z * z * _logistic_density(norm * z))
    hessian[0, 1:] = hessian[1:, 0] = slope * h
    hessian[1:, 1:] = norm * slope * (np.eye(h.size) + np.outer(h, h) / cosine**2)
    return hessian


def star_distance(coef: ArrayLike, direction: ArrayLike, sigma: float) -> float:
    """Return the distance from ``coef`` to its target in which the excess risk is quadratic.

    Its square is ``(|coef| - tau)^2 / tau^3 + tau |coef / |coef| - direction|^2``, with
    ``tau = target_norm(sigma)``.

    Examples
    --------
    >>> star_distance([target_norm(0.5), 0], [1, 0], sigma=0.5)
    0.0
    """
    sigma = as_positive(sigma, "sigma")
    norm, fitted = _polar("coef", coef)
    truth = _polar("direction", direction, fitted.size)[1]
    tau = target_norm(sigma)
    return math.hypot((norm / tau - 1) / math.sqrt(tau), *(math.sqrt(tau) * (fitted - truth)))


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
        return np.asarray((1 + m * m) * ndtr(-m) - m * np.exp(-m * m / 2) / _ROOT_2PI)

    # The ratio is min_t E (z - t y x)_+^2, and the best t is below `signal`.
    def ratio(fraction: float) -> float:
        return expect(
            lambda u: cdf(u) * shortfall(fraction * u) + cdf(-u) * shortfall(-fraction * u), signal
        )

    return float(minimize_scalar(ratio, bounds=(0.2, 1.0), options={"xatol": 1e-8}).fun)


def _noise_times_norm(norm: float) -> float:
    """Return ``sigma * tau`` at ``tau = norm``, from ``1/s = sqrt(2 pi) tau E expit'(tau z)``."""
    if norm > 1 / _SMALL_NOISE:
        return _SMALL_NOISE_PRODUCT
    if norm < 1 / _LARGE_NOISE:
        return _LARGE_NOISE_PRODUCT
    # Each of 1/s and 1 - 1/s has its own integral, since either can be tiny.
    inverse_s = _ROOT_2PI * norm * expect(_logistic_density, norm)
    complement = _ROOT_2PI / norm * expect(lambda u: u * np.exp(-np.logaddexp(0, u)), norm)
    return norm * math.sqrt(complement * (1 + inverse_s)) / inverse_s


def _logistic_density(u: Floats) -> Floats:
    tail = np.exp(-np.abs(u))
    return np.asarray(tail / (1 + tail) ** 2)


def _complexity_per_row(n: int, p: int, t: float) -> float:
    n, p = as_count(n, "n"), as_count(p, "p")
    return (p * math.log(n) + as_nonnegative(t, "t")) / n


def _confidence(events: int, t: float) -> float:
    return max(0.0, 1 - events * math.exp(-t))


def _polar(name: str, vector: ArrayLike, size: int | None = None) -> tuple[float, Floats]:
    """Return the length and direction of a vector, or of a one-row matrix such as ``coef_``."""
    values = np.atleast_1d(np.squeeze(as_numbers(vector, name)))
    if values.ndim != 1 or size not in (None, values.size):
        expected = "a vector" if size is None else f"a vector of length {size}"
        raise ValueError(f"{name} must be {expected}, not of shape {values.shape}")
    length = math.hypot(*values)
    if not 0 < length < math.inf:
        raise ValueError(f"{name} must be finite and not zero")
    return length, values / length


def _square_root(covariance: ArrayLike, size: int) -> Floats:
    """Return ``R`` with ``R.T @ R = covariance``."""
    matrix = as_numbers(covariance, "covariance")
    if matrix.shape != (size, size):
        raise ValueError(f"covariance must be a matrix of shape {(size, size)}")
    values, vectors = np.linalg.eigh(matrix)
    if max(-values[0], np.abs(matrix - matrix.T).max()) > 1e-10 * values[-1]:
        raise ValueError("covariance must be symmetric and positive semidefinite")
    return np.asarray((vectors * np.sqrt(values.clip(0))).T)
