"""A mixture of Gaussian priors of many widths, each followed by expectation propagation."""

import math

import numpy as np

from shtarkov._base.arguments import as_generator
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats, Seed
from shtarkov._data.basis import Design
from shtarkov._predict.mixing import clipped, least_probability, with_least_penalty

MAX_RANK = 200

_PRIORS = 16
_SEQUENCES_EACH = 4
_SEPARABLE_SEQUENCES = 8
_SIMULATION_SECONDS = 3
_SHARPNESS = 6


class Propagation:
    """The priors are weighted so as to even out the regret on a set of simulated sequences."""

    method = "propagation"

    def __init__(self, design: Design, intercept: bool, rng: Seed) -> None:
        size, rank = design.rows.shape
        self._design = design = with_least_penalty(design, intercept, 10.0 * size)
        self._least = least_probability(size)
        # A site goes stale as the posterior drifts. With r refits a round, that costs O(T / r^2).
        self._refits = math.ceil(2 * math.sqrt(size))
        variances = 1 / (design.metric[:, None] + _added_precisions(design))
        self._prior = core.start_posteriors(design, variances)

        sequences = _sequences(design, variances, as_generator(rng))
        # These labels are not adversarial, so they need few refits.
        seconds = 1e-9 * (150 + rank**2) * sequences.size
        refits = min(math.ceil(self._refits / 16), math.ceil(_SIMULATION_SECONDS / seconds))
        threads = threads_for(seconds * refits)
        evidence = core.play_sequences(design, sequences, refits, self._prior, threads)
        losses = [core.least_loss(design, labels, 0)[0] for labels in sequences]
        self._prior[0] = np.log(_even_weights(evidence + np.array(losses)[:, None]))
        self.reset()

    def reset(self) -> None:
        self._posteriors = self._prior.copy()

    def predict(self, labels: Floats) -> float:
        one = core.predict_posteriors(self._design, len(labels), self._posteriors)
        return clipped(one, self._least)

    def observe(self, labels: Floats) -> None:
        core.observe_posteriors(self._design, labels, self._refits, self._posteriors)


def _added_precisions(design: Design) -> Floats:
    """What each prior adds to the penalty: from the curvature of Jeffreys' prior at zero, down."""
    size, rank = design.rows.shape
    held = design.metric[design.metric > 0]
    highest = (rank + 2) / 4
    # Past |w| = 10 T / d nearly all labelings drawn are separable, and any wider prior suits them.
    lowest = min(max(held.min() / 3, rank**3 / (10 * size) ** 2), highest / 100)
    # The last prior is the penalty itself, which reaches every maximizer.
    last = min(1 / (np.sum(1 / held) + 100), held.min() / size)
    return np.append(np.geomspace(highest, lowest, _PRIORS - 1), last)


def _sequences(design: Design, variances: Floats, rng: np.random.Generator) -> Floats:
    """Labels drawn under each prior, some with less noise and some with none."""
    priors = np.append(np.arange(_PRIORS).repeat(_SEQUENCES_EACH), [-2] * _SEPARABLE_SEQUENCES)
    weights = rng.standard_normal((len(priors), len(variances))) * np.sqrt(variances.T[priors])
    noise = rng.logistic(size=(len(priors), len(design.rows)))
    noise *= np.where(priors < 0, 0, rng.lognormal(sigma=0.5, size=len(priors)))[:, None]
    return np.where(weights @ design.rows.T > noise, 1.0, 0.0)


def _even_weights(log_ratios: Floats) -> Floats:
    """Weights that minimize the sum of exp(_SHARPNESS * regret), from minus each prior's regrets.

    The steps are multiplicative and each lowers the sum. The largest regret itself would be a
    worse target: its optimum leaves gaps between the simulated sequences.
    """
    best = log_ratios.max(axis=1)
    ratios, needs = np.exp(log_ratios - best[:, None]), np.exp(_SHARPNESS * (best.min() - best))
    weights = np.full(_PRIORS, 1 / _PRIORS)
    for _ in range(100):
        weights *= (needs / (ratios @ weights) ** (_SHARPNESS + 1) @ ratios) ** (
            1 / (_SHARPNESS + 1)
        )
        weights = 0.998 * weights / weights.sum() + 0.002 / _PRIORS
    return weights
