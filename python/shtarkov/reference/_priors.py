"""The sampler's two priors. Each is a Gaussian times a factor that favours rows near the boundary.

``draw`` gives weights w with the logs of their importance, ``log_factor`` takes the predictors
``w @ X.T``, and ``summary`` is the precision of a Gaussian with about the prior's covariance.
"""

import numpy as np

from shtarkov._base.types import Floats, Positions

_BUMP_VARIANCE = 8 / np.pi


class _Observed:
    """Gaussian draws, each conditioned in turn on noisy zeros for the predictors of some rows."""

    def __init__(
        self, precision: Floats, width: float, count: int, steps: int, rng: np.random.Generator
    ) -> None:
        self.w = rng.standard_normal((count, len(precision))) / np.sqrt(precision)
        self.gains = np.zeros((count, steps, len(precision)))
        self._precision, self._width, self._rng = precision, width, rng

    def observe(self, step: int, x: Floats) -> Floats:
        """Return the deviation that each observation had beforehand."""
        gains = self.gains
        gain = x / self._precision - (x[:, None] @ gains.transpose(0, 2, 1) @ gains)[:, 0]
        spread: Floats = np.sqrt(self._width + (x * gain).sum(axis=1))
        seen = (x * self.w).sum(axis=1) + self._rng.normal(0, self._width**0.5, len(x))
        gains[:, step] = gain / spread[:, None]
        self.w -= gains[:, step] * (seen / spread)[:, None]
        return spread


def _pick(running: Floats, rng: np.random.Generator) -> Positions:
    """One position for each row of cumulative chances."""
    picks: Positions = (running < rng.random((len(running), 1)) * running[:, -1:]).sum(axis=1)
    return picks


class PowerPrior:
    """The factor is ``(1 + sum(influence * exp(-z**2 / (2 * width)))) ** power``."""

    def __init__(
        self, X: Floats, precision: Floats, influence: Floats, power: int, width: float
    ) -> None:
        self.precision, self.summary = precision, np.diag(precision)
        self._X, self._influence, self._power, self._width = X, influence, power, width

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        # A row of zeros stands for the 1 in the sum.
        rows = np.vstack([self._X, np.zeros(len(self.precision))])
        influence = np.append(self._influence, 1)
        draws = _Observed(self.precision, self._width, count, self._power, rng)
        variance, log_weight = np.tile(rows**2 @ (1 / self.precision), (count, 1)), np.zeros(count)
        for step in range(self._power):
            running = np.cumsum(influence / np.sqrt(1 + variance / self._width), axis=1)
            log_weight += np.log(running[:, -1])
            draws.observe(step, rows[_pick(running, rng)])
            variance -= (draws.gains[:, step] @ rows.T) ** 2
        return draws.w, log_weight

    def log_factor(self, z: Floats) -> Floats:
        logs: Floats = self._power * np.log1p(np.exp(z * z / (-2 * self._width)) @ self._influence)
        return logs


class DeterminantalPrior:
    """The factor is ``det(base + sum of bump(z) x x' / 4) / det(base)``, for a mean-field base."""

    def __init__(self, X: Floats, penalty: Floats, precision: Floats) -> None:
        self._X, self.precision, self.summary = X, precision, np.diag(precision)
        for _ in range(5):
            spread = _BUMP_VARIANCE + (X @ np.linalg.inv(self.summary) * X).sum(axis=1)
            self._odds = np.sqrt(_BUMP_VARIANCE / spread) / 4
            mean = (X.T * self._odds) @ X
            picked = self._odds * (X @ np.linalg.inv(2 * (np.diag(penalty) + mean)) * X).sum(axis=1)
            self.summary = np.diag(precision) + (X.T * (picked / spread)) @ X
        self._base = 2 * np.diag(penalty) + mean
        self._outer = np.einsum("ti,tj->tij", X, X).reshape(len(X), -1)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The rows that are observed come from a determinantal point process."""
        X, odds = self._X, self._odds
        whitened = np.sqrt(odds)[:, None] * X @ np.linalg.inv(np.linalg.cholesky(self._base)).T
        vectors, roots, _ = np.linalg.svd(whitened, full_matrices=False)
        kept = rng.random((count, len(roots))) < roots**2 / (1 + roots**2)
        sizes, chances = kept.sum(axis=1), kept @ vectors.T**2
        units = np.zeros((count, sizes.max(), len(roots)))
        draws = _Observed(self.precision, _BUMP_VARIANCE, count, sizes.max(), rng)
        log_weight = np.full(count, np.log1p(roots**2).sum())
        for step in range(sizes.max()):
            live, t = (step < sizes)[:, None], _pick(np.cumsum(chances.clip(0), axis=1), rng)
            unit = vectors[t] * kept
            unit -= (unit[:, None] @ units.transpose(0, 2, 1) @ units)[:, 0]
            units[:, step] = live * unit / (np.linalg.norm(unit, axis=1, keepdims=True) + 1e-100)
            chances -= (units[:, step] @ vectors.T) ** 2
            spread = draws.observe(step, live * X[t])
            log_weight += live[:, 0] * np.log(_BUMP_VARIANCE**0.5 / spread / (4 * odds[t]))
        return draws.w, log_weight

    def log_factor(self, z: Floats) -> Floats:
        bumps = np.exp(z * z / (-2 * _BUMP_VARIANCE)) / 4 @ self._outer
        whole = self._base + bumps.reshape(len(z), *self._base.shape)
        logs: Floats = np.linalg.slogdet(whole)[1] - np.linalg.slogdet(self._base)[1]
        return logs
