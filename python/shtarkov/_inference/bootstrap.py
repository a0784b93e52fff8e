"""What a fit says about the noise level, by refitting labels drawn from the probit model."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs
from shtarkov._run.shards import Job, Runner
from shtarkov.probit import cover_probability, noise_level

_PILOT_ROUNDS = (8, 12, 60)  # refits in each round that moves the simulation towards the data
_IN_TAIL, _LEAST_REFITS = 4, 80  # a quantile rests on this many refits beyond it, and in all
_MOST_REDRAWS = 10
_SIGMA_STEP, _LARGEST_SIGMA = 1.2, 100  # the grid on which the bound is sought
_REFIT_TOLERANCE = 1e-7  # far below the sampling error of a refit
# These two only shape the scale on which errors are compared: the refits correct for both.
_SIGMA_TIMES_NORM = 1.75  # about sigma * target_norm(sigma), at any sigma
_INFLATION = 0.22  # a fitted norm is about 1 + (p / n) sqrt(1 + this * norm^2) times too long


@dataclass
class Bootstrap:
    """Refits whitened features to probit labels along the fitted unit ``direction``."""

    data: Dataset
    direction: Floats
    norm: float
    runner: Runner

    def __post_init__(self) -> None:
        self._size: int = round(self.data.total)
        self._rank = len(self.direction)
        counts = np.ones(self.data.size) if self.data.counts is None else self.data.counts
        self._shares = counts / self._size
        self._score = self.data.X @ self.direction
        self._rng = np.random.default_rng(self.runner.seed())

    def estimate(self, level: float) -> tuple[float, tuple[float, float], float]:
        """Sigma, its interval and the expected error of the direction, for data that overlap.

        Each refit's error is taken off the observed fit, which gives one true norm that could have
        produced it. The quantiles of those norms, through Lemma 3.2.1, are the result. The errors
        depend on the norm simulated, so each quantile is measured where a pilot has put it.
        """
        middle, tail = float(self.norm / self._inflation(self.norm)), (1 - level) / 2
        for count in _PILOT_ROUNDS:
            norms, coefs = self._true_norms(middle, count)
            middle = float(np.median(norms)) if len(norms) else middle
        if len(norms) == 0:
            return noise_level(middle), (0.0, math.inf), math.sqrt(2)
        ends = np.quantile(norms, [tail, 1 - tail]).tolist()
        below, above = (self._true_norms(end, _refits_for(tail))[0] for end in ends)
        least = below[rank - 1] if (rank := _tail_rank(len(below), tail)) else 0.0
        most = above[-rank] if (rank := _tail_rank(len(above), tail)) else math.inf
        middle = float(np.median(np.concatenate([below, norms, above])))
        lengths = np.linalg.norm(coefs, axis=1, keepdims=True)
        errors = np.linalg.norm(coefs / np.where(lengths, lengths, 1) - self.direction, axis=1)
        interval = noise_level(max(most, middle)), noise_level(min(least, middle))
        return noise_level(middle), interval, float(errors.mean())

    def bound(self, level: float, separated: bool) -> float:
        """The least sigma, on a grid, at which labels that fit as well as the data are rare."""
        if cover_probability(self._size, self._rank + self.data.intercept) > 1 - level:
            return math.inf
        count, sigma = _refits_for(1 - level), self._rank / self._size
        needed, observed = _tail_rank(count, 1 - level), math.inf if separated else self.norm
        while sigma < _LARGEST_SIGMA:
            model, as_good, done = self._probit(sigma), 0, 0
            while as_good < needed and done < count:
                refits = self._refit(*model, min(needed, count - done))
                longer = np.linalg.norm(refits[:, :-2], axis=1) >= observed
                as_good, done = as_good + np.sum(longer | (refits[:, -1] > 0)), done + len(refits)
            if as_good < needed:
                return sigma
            sigma *= _SIGMA_STEP
        return math.inf

    def _true_norms(self, simulated: float, count: int) -> tuple[Floats, Floats]:
        """For each refit that exists: a true norm that suits the data (sorted), and the refit."""
        simulated = min(simulated, self._size)
        model = self._probit(noise_level(simulated))
        refits = self._refit(*model, count)
        # A rare level often draws one class only. That says nothing of the noise, so draw again.
        for _ in range(_MOST_REDRAWS):
            if (undecided := ~refits[:, -2:].any(axis=1)).sum() <= count // 2:
                break
            refits[undecided] = self._refit(*model, int(undecided.sum()))
        coefs = refits[refits[:, -2] > 0, :-2]
        deflated = coefs / self._inflation(np.linalg.norm(coefs, axis=1, keepdims=True))
        # Error across the direction only lengthens a fit; with a weak signal it is most of it.
        along = deflated @ self.direction
        across = (deflated**2).sum(axis=1) - along**2
        observed = np.sqrt(np.maximum((self.norm / self._inflation(self.norm)) ** 2 - across, 0))
        root = _stabilized(observed) - (_stabilized(along) - _stabilized(simulated))
        norms = _SIGMA_TIMES_NORM / np.tan(np.maximum(root, 1e-9) ** 2)
        # Whitening took the score's spread in this sample for its spread in the population.
        spread = math.sqrt(max(float(self._shares @ self._score**4) - 1, 0) / (4 * self._size))
        norms *= np.exp(spread * self._rng.standard_normal(len(norms)))
        return np.sort(np.where(root**2 < math.pi / 2, norms, 0)), coefs

    def _inflation(self, norm: Floats | float) -> Floats:
        return np.asarray(1 + self._rank / self._size * np.sqrt(1 + _INFLATION * norm**2))

    def _probit(self, sigma: float) -> tuple[Floats, Floats]:
        """Probabilities that keep the observed share of each class, and a start for their fits."""
        signal, share, intercept = self._score / sigma, self._shares @ self.data.y, []
        if self.data.intercept:
            end = np.abs(signal).max() + 10  # where every probability rounds to 0 or 1
            intercept = [
                brentq(lambda b: self._shares @ ndtr(signal + b) - share, -end, end, xtol=1e-5)
            ]
        start = _SIGMA_TIMES_NORM * np.append(intercept, self.direction / sigma)
        return ndtr(signal + sum(intercept)), start

    def _refit(self, probabilities: Floats, start: Floats, count: int) -> Floats:
        """Rows of coefficients, then whether the labels overlap, and whether they separate."""
        seconds = count * costs.fit(self.data.size, len(start))
        arguments = (
            self.data,
            probabilities,
            start,
            _REFIT_TOLERANCE,
            int(self._rng.integers(2**63)),
        )
        return self.runner.stack(Job("refit", arguments, count, seconds))[:, self.data.intercept :]


def _stabilized(norm: Floats | float) -> Floats:
    """About the root of the share of wrong labels, whose variance hardly depends on its value."""
    return np.asarray(np.sqrt(np.arctan2(_SIGMA_TIMES_NORM, norm)))


def _refits_for(tail: float) -> int:
    return max(_LEAST_REFITS, math.ceil(_IN_TAIL / tail - 1e-6)) - 1


def _tail_rank(count: int, tail: float) -> int:
    """The rank among ``count`` draws that one more falls short of with probability ``tail``."""
    return math.floor((count + 1) * tail + 1e-9)
