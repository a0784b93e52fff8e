"""The regret by importance sampling, on batches of draws."""

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats
from shtarkov.reference._priors import DeterminantalPrior, PowerPrior

_BATCH = 64

_Prior = PowerPrior | DeterminantalPrior


def sample_log_weights(
    X: ArrayLike,
    epsilon: ArrayLike,
    draws: int,
    *,
    precision: ArrayLike | None = None,
    influence: ArrayLike = 1.0,
    power: int = 1,
    width: float = 3.0,
    candidates: int = 2,
    points: int = 8,
    rng: np.random.Generator | int | None = None,
) -> Floats:
    """Logs of independent weights, each with the Shtarkov sum as its mean.

    This is the estimator of ``method="sample"`` for weights of one scale, with Laplace's
    approximation for the posterior. The prior is given, not fitted; it changes the variance of the
    weights and not their mean.

    Parameters
    ----------
    X : array_like, shape (T, d)
        The features.
    epsilon : float or array_like, shape (d,)
        The penalty, which must be positive.
    draws : int
        The number of weights.
    precision, influence, power, width
        The prior: ``exp(-sum(precision * w**2) / 2) * bumps ** power``, where ``bumps`` is
        ``1 + sum(influence * exp(-(X @ w)**2 / (2 * width)))``. ``precision`` defaults to
        ``2 * epsilon``.
    candidates : int
        Draws from the prior for each one that is kept.
    points : int
        Points that estimate the evidence of each labeling.
    rng : Generator, int or None
        The source of randomness.

    Returns
    -------
    ndarray, shape (draws,)

    Examples
    --------
    >>> import numpy as np, shtarkov
    >>> logs = shtarkov.reference.sample_log_weights([[1.0], [2.0], [3.0]], 0.5, 4000, rng=0)
    >>> print(f"{np.log(np.exp(logs).mean()):.1f}")
    0.5
    """
    X = np.asarray(X, dtype=float)
    penalty = 2 * np.asarray(epsilon) * np.ones(X.shape[1])
    precision = penalty if precision is None else np.asarray(precision) * np.ones(X.shape[1])
    prior = PowerPrior(X, precision, np.asarray(influence) * np.ones(len(X)), power, width)
    return _log_weights(X, penalty, prior, draws, candidates, points, np.random.default_rng(rng))


def determinantal_log_weights(
    X: ArrayLike,
    epsilon: ArrayLike,
    draws: int,
    *,
    precision: ArrayLike | None = None,
    candidates: int = 2,
    points: int = 8,
    rng: np.random.Generator | int | None = None,
) -> Floats:
    """Like `sample_log_weights`, with one component of the sampler's mixture as the prior.

    Parameters
    ----------
    X, epsilon, draws, precision, candidates, points, rng
        As in `sample_log_weights`.

    Returns
    -------
    ndarray, shape (draws,)

    Examples
    --------
    >>> import numpy as np, shtarkov
    >>> X = [[1.0], [2.0], [3.0]]
    >>> logs = shtarkov.reference.determinantal_log_weights(X, 0.5, 4000, rng=0)
    >>> print(f"{np.log(np.exp(logs).mean()):.1f}")
    0.5
    """
    X = np.asarray(X, dtype=float)
    penalty = 2 * np.asarray(epsilon) * np.ones(X.shape[1])
    precision = penalty if precision is None else np.asarray(precision) * np.ones(X.shape[1])
    prior = DeterminantalPrior(X, penalty, precision)
    return _log_weights(X, penalty, prior, draws, candidates, points, np.random.default_rng(rng))


def separable_weights(
    X: ArrayLike, draws: int, rng: np.random.Generator | int | None = None
) -> Floats:
    """Independent weights, each with the number of separable labelings as its mean.

    This is the estimator of `shtarkov.theory.separable_labelings`, with every pick uniform.

    Parameters
    ----------
    X : array_like, shape (T, d)
        Rows of similar lengths, none of them zero.
    draws : int
        The number of weights.
    rng : Generator, int or None
        The source of randomness.

    Returns
    -------
    ndarray, shape (draws,)

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.reference.separable_weights([[1, 0], [0, 1], [1, 1]], 2, rng=0)
    array([6., 6.])
    """
    X, rng = np.asarray(X, dtype=float), np.random.default_rng(rng)
    weights = np.ones(draws)
    for draw in range(draws):
        left, term = X, 1.0  # what is left of the rows outside the span of the picks
        while len(left):
            pick, choices = rng.choice(left), len(left)
            left = left - np.outer(left @ pick, pick / (pick @ pick))
            left = left[np.linalg.norm(left, axis=1) > 1e-9 * np.abs(X).max()]
            term *= choices / (len(X) - len(left))
            weights[draw] += term
    return weights


def _log_weights(
    X: Floats,
    penalty: Floats,
    prior: _Prior,
    draws: int,
    candidates: int,
    points: int,
    rng: np.random.Generator,
) -> Floats:
    outer = np.einsum("ti,tj->tij", X, X).reshape(len(X), -1)
    first_step = np.linalg.inv(0.16 * X.T @ X + prior.summary)
    logs = []
    for _ in range(0, draws, _BATCH):
        w, rivals = prior.draw(_BATCH * candidates, rng)
        rivals = rivals.reshape(_BATCH, candidates)
        kept = np.argmax(rivals + rng.gumbel(size=rivals.shape), axis=1)
        w = w[np.arange(_BATCH) * candidates + kept]
        y = (rng.logistic(size=(_BATCH, len(X))) < w @ X.T).astype(float)
        mode, hessian, _ = _fit(X, outer, y, prior.summary, (y - 0.5) @ X @ first_step, 0.1)
        least = _fit(X, outer, y, np.diag(penalty), mode, 1e-3)[2]
        log_evidence = _log_evidence(X, y, prior, w, mode, hessian, points, rng)
        logs.append(_log_mean_exp(rivals) - least - log_evidence)
    return np.concatenate(logs)[:draws]


def _fit(
    X: Floats, outer: Floats, y: Floats, penalty: Floats, w: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Newton's method for each row of ``y``: the minimizers, Hessians and minima."""
    for _ in range(100):
        z = w @ X.T
        p = 0.5 + 0.5 * np.tanh(z / 2)
        gradient = (p - y) @ X + w @ penalty
        hessian = ((p * (1 - p)) @ outer).reshape(*w.shape, -1) + penalty
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        decrement = (gradient * step).sum(axis=1)
        if decrement.max() < tolerance:
            return w - step, hessian, _loss(z, y) + (w**2 @ penalty.diagonal() - decrement) / 2
        w = w - step
    raise RuntimeError("Newton's method did not converge; epsilon is too small for this reference")


def _log_evidence(
    X: Floats,
    y: Floats,
    prior: _Prior,
    source: Floats,
    mode: Floats,
    hessian: Floats,
    points: int,
    rng: np.random.Generator,
) -> Floats:
    """Importance sampling from Normal(mode, hessian^-1), with ``source`` as the first point."""
    root = np.linalg.cholesky(hessian)
    normal = rng.standard_normal((_BATCH, points, X.shape[1]))
    normal[:, :1] = (source - mode)[:, None] @ root
    w = mode[:, None] + normal @ np.linalg.inv(root)
    logs = ((normal**2).sum(axis=2) - w**2 @ prior.precision) / 2
    for point in range(points):
        z = w[:, point] @ X.T
        logs[:, point] += prior.log_factor(z) - _loss(z, y)
    log_volume = np.log(np.sqrt(prior.precision) / np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    log_evidence: Floats = _log_mean_exp(logs) + log_volume
    return log_evidence


def _loss(z: Floats, y: Floats) -> Floats:
    loss: Floats = (np.maximum(z, 0) - y * z + np.log1p(np.exp(-np.abs(z)))).sum(axis=1)
    return loss


def _log_mean_exp(logs: Floats) -> Floats:
    means: Floats = np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1])
    return means
