"""The regret by importance sampling, on batches of draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats

_BATCH = 64


class _Prior(NamedTuple):
    precision: Floats
    influence: Floats
    power: int
    width: float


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

    This is the estimator of ``method="sample"`` with Laplace's approximation for the posterior.
    The prior is given, not fitted; it changes the variance of the weights and not their mean.

    Parameters
    ----------
    X : array_like, shape (T, d)
        The features.
    epsilon : float or array_like, shape (d,)
        The penalty, which must be positive.
    draws : int
        The number of weights.
    precision, influence, power, width
        The prior: ``exp(-sum(precision * w**2) / 2) * crowd ** power``, where ``crowd`` is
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
    rng = np.random.default_rng(rng)
    penalty = 2 * np.asarray(epsilon) * np.ones(X.shape[1])
    precision = penalty if precision is None else np.asarray(precision) * np.ones(X.shape[1])
    prior = _Prior(precision, np.asarray(influence) * np.ones(len(X)), power, width)
    outer = np.einsum("ti,tj->tij", X, X).reshape(len(X), -1)
    first_step = np.linalg.inv(0.16 * X.T @ X + np.diag(precision))
    logs = []
    for _ in range(0, draws, _BATCH):
        w, log_prior_weight = _draw_from_prior(X, prior, candidates, rng)
        y = (rng.logistic(size=(_BATCH, len(X))) < w @ X.T).astype(float)
        guess = (y - 0.5) @ X @ first_step
        mode, hessian, _ = _fit(X, outer, y, precision, guess, 0.1)
        least = _fit(X, outer, y, penalty, mode, 1e-3)[2]
        log_evidence = _log_evidence(X, y, prior, w, mode, hessian, points, rng)
        logs.append(log_prior_weight - least - log_evidence)
    return np.concatenate(logs)[:draws]


def _draw_from_prior(
    X: Floats, prior: _Prior, candidates: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Pick ``power`` rows in turn, and observe each to be near the boundary."""
    count, dimension = _BATCH * candidates, X.shape[1]
    # A row of zeros stands for the 1 in the crowd.
    rows, influence = np.vstack([X, np.zeros(dimension)]), np.append(prior.influence, 1)
    w = rng.standard_normal((count, dimension)) / np.sqrt(prior.precision)
    variance = np.tile(rows**2 @ (1 / prior.precision), (count, 1))
    gains, log_weight = np.zeros((count, prior.power, dimension)), np.zeros(count)
    for step in range(prior.power):
        running = np.cumsum(influence / np.sqrt(1 + variance / prior.width), axis=1)
        log_weight += np.log(running[:, -1])
        x = rows[(running < rng.random((count, 1)) * running[:, -1:]).sum(axis=1)]
        gain = x / prior.precision - (x[:, None] @ gains.transpose(0, 2, 1) @ gains)[:, 0]
        spread = np.sqrt(prior.width + (x * gain).sum(axis=1, keepdims=True))
        seen = (x * w).sum(axis=1, keepdims=True) + rng.normal(0, prior.width**0.5, (count, 1))
        gains[:, step] = gain / spread
        w -= gains[:, step] * seen / spread
        variance -= (gains[:, step] @ rows.T) ** 2
    rivals = log_weight.reshape(_BATCH, candidates)
    kept = np.argmax(rivals + rng.gumbel(size=rivals.shape), axis=1)
    return w[np.arange(_BATCH) * candidates + kept], _log_mean_exp(rivals)


def _fit(
    X: Floats, outer: Floats, y: Floats, penalty: Floats, w: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Newton's method for each row of ``y``: the minimizers, Hessians and minima."""
    for _ in range(100):
        z = w @ X.T
        p = 0.5 + 0.5 * np.tanh(z / 2)
        gradient = (p - y) @ X + penalty * w
        hessian = ((p * (1 - p)) @ outer).reshape(*w.shape, -1) + np.diag(penalty)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        decrement = (gradient * step).sum(axis=1)
        if decrement.max() < tolerance:
            return w - step, hessian, _loss(z, y) + (w**2 @ penalty - decrement) / 2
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
        crowd = 1 + np.exp(z * z / (-2 * prior.width)) @ prior.influence
        logs[:, point] += prior.power * np.log(crowd) - _loss(z, y)
    log_volume = np.log(np.sqrt(prior.precision) / np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    return _log_mean_exp(logs + log_volume[:, None])


def _loss(z: Floats, y: Floats) -> Floats:
    loss: Floats = (np.maximum(z, 0) - y * z + np.log1p(np.exp(-np.abs(z)))).sum(axis=1)
    return loss


def _log_mean_exp(logs: Floats) -> Floats:
    means: Floats = np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1])
    return means
