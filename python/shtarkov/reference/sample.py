"""The regret by importance sampling, on batches of draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats

_BATCH = 64
_BUMP_VARIANCE = 8 / np.pi


class _Prior(NamedTuple):
    precision: Floats  # Lambda
    base: Floats  # D
    odds: Floats
    summary: Floats  # the precision of a Gaussian with the prior's covariance


def sample_log_weights(
    X: ArrayLike,
    epsilon: ArrayLike,
    draws: int,
    *,
    precision: ArrayLike | None = None,
    candidates: int = 2,
    points: int = 8,
    rng: np.random.Generator | int | None = None,
) -> Floats:
    """Logs of independent weights, each with the Shtarkov sum as its mean.

    This is the estimator of ``method="sample"`` with one component in the prior, and Laplace's
    approximation for the posterior.

    Parameters
    ----------
    X : array_like, shape (T, d)
        The features.
    epsilon : float or array_like, shape (d,)
        The penalty, which must be positive.
    draws : int
        The number of weights.
    precision : float or array_like, shape (d,), optional
        Of the prior's Gaussian factor; by default ``2 * epsilon``. It changes the variance of the
        weights and not their mean.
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
    penalty = np.diag(2 * np.asarray(epsilon) * np.ones(X.shape[1]))
    held = penalty if precision is None else np.diag(np.asarray(precision) * np.ones(X.shape[1]))
    prior = _mean_field(X, penalty, held)
    outer = np.einsum("ti,tj->tij", X, X).reshape(len(X), -1)
    first_step = np.linalg.inv(0.16 * X.T @ X + prior.summary)
    logs = []
    for _ in range(0, draws, _BATCH):
        w, log_prior_weight = _draw_from_prior(X, prior, candidates, rng)
        y = (rng.logistic(size=(_BATCH, len(X))) < w @ X.T).astype(float)
        mode, hessian, _ = _fit(X, outer, y, prior.summary, (y - 0.5) @ X @ first_step, 0.1)
        least = _fit(X, outer, y, penalty, mode, 1e-3)[2]
        log_evidence = _log_evidence(X, outer, y, prior, w, mode, hessian, points, rng)
        logs.append(log_prior_weight - least - log_evidence)
    return np.concatenate(logs)[:draws]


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


def _mean_field(X: Floats, penalty: Floats, precision: Floats) -> _Prior:
    summary = precision
    for _ in range(5):
        spread = _BUMP_VARIANCE + (X @ np.linalg.inv(summary) * X).sum(axis=1)
        odds = np.sqrt(_BUMP_VARIANCE / spread) / 4
        mean = (X.T * odds) @ X
        picked = odds * (X @ np.linalg.inv(2 * (penalty + mean)) * X).sum(axis=1)
        summary = precision + (X.T * (picked / spread)) @ X
    return _Prior(precision, 2 * penalty + mean, odds, summary)


def _draw_from_prior(
    X: Floats, prior: _Prior, candidates: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Pick rows by a determinantal process, and observe each to be near the boundary."""
    count, dimension = _BATCH * candidates, X.shape[1]
    whitened = np.sqrt(prior.odds)[:, None] * X @ np.linalg.inv(np.linalg.cholesky(prior.base)).T
    vectors, roots, _ = np.linalg.svd(whitened, full_matrices=False)
    kept = rng.random((count, len(roots))) < roots**2 / (1 + roots**2)
    sizes, chances = kept.sum(axis=1), kept @ vectors.T**2
    units = np.zeros((count, sizes.max(), len(roots)))
    gains = np.zeros((count, sizes.max(), dimension))
    w = rng.standard_normal((count, dimension)) / np.sqrt(prior.precision.diagonal())
    log_weight = np.full(count, np.log1p(roots**2).sum())
    for step in range(sizes.max()):
        live, running = (step < sizes)[:, None], np.cumsum(chances.clip(0), axis=1)
        t = (running < rng.random((count, 1)) * running[:, -1:]).sum(axis=1)
        unit = vectors[t] * kept
        unit -= (unit[:, None] @ units.transpose(0, 2, 1) @ units)[:, 0]
        units[:, step] = live * unit / (np.linalg.norm(unit, axis=1, keepdims=True) + 1e-100)
        chances -= (units[:, step] @ vectors.T) ** 2
        x = live * X[t]
        gain = (
            x / prior.precision.diagonal() - (x[:, None] @ gains.transpose(0, 2, 1) @ gains)[:, 0]
        )
        spread = np.sqrt(_BUMP_VARIANCE + (x * gain).sum(axis=1, keepdims=True))
        seen = (x * w).sum(axis=1, keepdims=True) + rng.normal(0, _BUMP_VARIANCE**0.5, (count, 1))
        gains[:, step] = gain / spread
        w -= gains[:, step] * seen / spread
        log_weight += live[:, 0] * np.log(_BUMP_VARIANCE**0.5 / spread[:, 0] / (4 * prior.odds[t]))
    rivals = log_weight.reshape(_BATCH, candidates)
    best = np.argmax(rivals + rng.gumbel(size=rivals.shape), axis=1)
    return w[np.arange(_BATCH) * candidates + best], _log_mean_exp(rivals)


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
    outer: Floats,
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
    logs = ((normal**2).sum(axis=2) - w**2 @ prior.precision.diagonal()) / 2
    for point in range(points):
        z = w[:, point] @ X.T
        bumps = (np.exp(z * z / (-2 * _BUMP_VARIANCE)) / 4 @ outer).reshape(hessian.shape)
        logs[:, point] += np.linalg.slogdet(prior.base + bumps)[1] - _loss(z, y)
    log_volume = np.log(
        np.sqrt(prior.precision.diagonal()) / np.diagonal(root, axis1=1, axis2=2)
    ).sum(axis=1)
    log_evidence: Floats = _log_mean_exp(logs) + log_volume - np.linalg.slogdet(prior.base)[1]
    return log_evidence


def _loss(z: Floats, y: Floats) -> Floats:
    loss: Floats = (np.maximum(z, 0) - y * z + np.log1p(np.exp(-np.abs(z)))).sum(axis=1)
    return loss


def _log_mean_exp(logs: Floats) -> Floats:
    means: Floats = np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1])
    return means
