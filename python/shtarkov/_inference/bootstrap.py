"""What a fit says about the noise level, by refitting labels drawn from the probit model."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._solver import Solution, minimize
from shtarkov.probit import cover_probability, noise_level

# Short rounds that move the simulation to the noise level of the data.
_PILOT_ROUNDS = (8, 12, 60)
# About sigma * target_norm(sigma). It only shapes the scale on which errors are compared.
_PRODUCT = 1.75


class NoiseEstimate(NamedTuple):
    sigma: float
    interval: tuple[float, float]
    direction_error: float


class Simulation:
    """Refits whitened features to probit labels along the fitted direction."""

    def __init__(self, data: Dataset, coef: Floats, rng: np.random.Generator) -> None:
        self._data, self._rng = data, rng
        self._size, self._rank = data.X.shape
        self._norm = math.hypot(*coef)
        self._direction = coef / self._norm if self._norm else np.eye(1, self._rank)[0]
        self._score = data.X @ self._direction

    def estimate(self, level: float) -> NoiseEstimate:
        """Sigma with its interval, for data that overlap.

        Each refit's error is taken off the observed fit, which gives one norm that could have
        produced it. The quantiles of those norms, through Lemma 3.2.1, are the result. The errors
        depend on the norm simulated, so each quantile is measured where a pilot has put it.
        """
        middle = float(self._norm * self._shrinkage(np.array(self._norm)))
        for count in _PILOT_ROUNDS:
            norms, coefs = self._simulate(middle, count)
            middle = float(np.median(norms)) if len(norms) else middle
        if len(norms) == 0:
            return NoiseEstimate(noise_level(middle), (0.0, math.inf), math.sqrt(2))
        tail = (1 - level) / 2
        below, above = (
            self._simulate(float(end), _replicates(tail))[0]
            for end in np.quantile(norms, [tail, 1 - tail])
        )
        least = below[rank - 1] if (rank := _rare(len(below), tail)) else 0.0
        most = above[-rank] if (rank := _rare(len(above), tail)) else math.inf
        middle = float(np.median(np.concatenate([below, norms, above])))
        lengths = np.linalg.norm(coefs, axis=1, keepdims=True)
        errors = np.linalg.norm(coefs / np.maximum(lengths, 1e-300) - self._direction, axis=1)
        interval = noise_level(max(most, middle)), noise_level(min(least, middle))
        return NoiseEstimate(noise_level(middle), interval, float(errors.mean()))

    def bound(self, level: float, separated: bool) -> float:
        """The least sigma, on a grid, at which labels as clean as the observed ones are rare."""
        if cover_probability(self._size, self._rank + self._data.intercept) > 1 - level:
            return math.inf
        count = _replicates(1 - level)
        rare = _rare(count, 1 - level)
        sigma = float(self._rank / self._size)
        while sigma < 100:
            mean, clean = self._latent_mean(sigma), 0
            for _ in range(count):
                refit = self._refit(mean)
                longer = np.linalg.norm(refit.w[self._data.intercept :]) >= self._norm
                clean += bool(refit.separated or (longer and not separated))
                if clean == rare:
                    break
            else:
                return sigma
            sigma *= 1.2
        return math.inf

    def _plausible_norms(self, simulated: float, coefs: Floats) -> Floats:
        coefs = coefs * self._shrinkage(np.linalg.norm(coefs, axis=1, keepdims=True))
        observed = self._norm * self._shrinkage(np.array(self._norm))
        # Error across the direction only lengthens a fit; with a weak signal it is most of it.
        along = coefs @ self._direction
        across = (coefs**2).sum(axis=1) - along**2
        observed_along = np.sqrt(np.maximum(observed**2 - across, 0))
        steady = _steady(observed_along) - (_steady(along) - _steady(np.array(simulated)))
        norms = _PRODUCT / np.tan(np.maximum(steady, 1e-9) ** 2)
        # Whitening took the score's spread in this sample for its spread in the population.
        spread = math.sqrt(max(np.mean(self._score**4) - 1, 0) / (4 * self._size))
        norms *= np.exp(spread * self._rng.standard_normal(len(norms)))
        return np.where(steady**2 < math.pi / 2, norms, 0)

    def _shrinkage(self, norm: Floats) -> Floats:
        """Undoes the first-order inflation of a fitted norm, so that what is left varies little."""
        return np.asarray(1 / (1 + self._rank / self._size * np.sqrt(1 + 0.22 * norm**2)))

    def _simulate(self, norm: float, count: int) -> tuple[Floats, Floats]:
        """Sorted plausible norms, and coefficients, of those refits that exist."""
        norm = min(norm, self._size)
        mean = self._latent_mean(noise_level(norm))
        start, found = None, []
        for _ in range(count):
            if (refit := self._refit(mean, start)).overlaps:
                start = refit.w
                found.append(refit.w[self._data.intercept :])
        coefs = np.reshape(found, (-1, self._rank))
        return np.sort(self._plausible_norms(norm, coefs)), coefs

    def _refit(self, mean: Floats, start: Floats | None = None) -> Solution:
        labels = (self._rng.standard_normal(self._size) < mean).astype(np.float64)
        return minimize(self._data.relabelled(labels), start=start, tolerance=1e-7)

    def _latent_mean(self, sigma: float) -> Floats:
        """The probit predictor, with an intercept that keeps the observed share of each class."""
        signal = self._score / sigma
        if not self._data.intercept:
            return signal
        share, reach = self._data.y.mean(), np.abs(signal).max() + 10
        return signal + brentq(lambda b: ndtr(signal + b).mean() - share, -reach, reach, xtol=1e-5)


def _steady(norm: Floats) -> Floats:
    """About the root of the share of wrong labels, whose error hardly depends on its value."""
    return np.sqrt(np.arctan2(_PRODUCT, norm))


def _replicates(tail: float) -> int:
    """Enough that four fall in the tail."""
    return max(80, math.ceil(4 / tail - 1e-6)) - 1


def _rare(count: int, tail: float) -> int:
    """The rank among ``count`` draws that one more falls short of with probability ``tail``."""
    return math.floor((count + 1) * tail + 1e-9)
