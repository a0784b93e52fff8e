"""Samples from the probit model, and the errors and the risk of a fit to it."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shtarkov._base.arguments import as_count, as_generator, as_nonnegative, as_numbers, as_positive
from shtarkov._base.types import Floats, Seed
from shtarkov.probit._half_normal import ROOT_2PI, expect, logistic_density, rule
from shtarkov.probit._noise import target_norm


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
    return bounded + norm * 2 * math.sin(half_angle) ** 2 / ROOT_2PI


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
    slope = 1 / (math.hypot(1, as_nonnegative(sigma, "sigma")) * ROOT_2PI * cosine)
    z, weights = rule(norm)
    hessian = np.empty((h.size + 1, h.size + 1))
    hessian[0, 0] = weights @ (z * z * logistic_density(norm * z))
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
