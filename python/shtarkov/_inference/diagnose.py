"""Whether a logistic fit can be trusted: separation, the noise regime and the noise level."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shtarkov._base.arguments import as_positive
from shtarkov._base.migrations import Stored
from shtarkov._base.types import Floats, Seed
from shtarkov._data.dataset import Dataset
from shtarkov._fit.fit import fit_or_bound
from shtarkov._inference.bootstrap import Bootstrap
from shtarkov._run.shards import Runner
from shtarkov._separation.separation import Separation, examine

_MODEL = """\
Sigma assumes the model y = sign(score + sigma * noise), with Gaussian noise and a linear score
that is scaled to a standard deviation of 1. The regime's rule assumes Gaussian features too."""


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Stored):
    """What the data can support about a logistic fit. Printing it gives a short report.

    Attributes
    ----------
    separation : Separation
    regime : {"large-noise", "small-noise"}
        In large noise the size of the coefficients can be estimated. In small noise, which
        includes all separated data, at most their direction can.
    sigma : float or None
        The noise level, relative to the standard deviation of the true score, corrected for the
        inflation of a fitted norm. It is infinite if no signal shows, and None in small noise.
    sigma_interval : tuple of float, or None
        A confidence interval for sigma. None in small noise.
    direction_error : float or None
        The expected distance between the fitted and the true unit direction, for whitened
        features. None in small noise.
    sigma_bound : float or None
        In small noise, an upper confidence bound on sigma, which may be infinite. None in large
        noise and under quasi-complete separation.
    level : float
        The confidence level of the interval or bound.
    n_rows, n_features : int
        ``n_features`` is the rank of X, not counting the intercept.
    norm : float
        The norm of the maximum-likelihood coefficients of the whitened features, or infinity.
    margins : ndarray of shape (n_rows,)
        Each row's distance to the fitted boundary in standard deviations of the score, negative
        on the wrong side.

    Examples
    --------
    >>> import shtarkov
    >>> report = shtarkov.diagnose(*shtarkov.probit.sample(200, 5, sigma=0, rng=0), rng=0)
    >>> report.regime, report.sigma, report.sigma_bound < 0.2
    ('small-noise', None, True)
    """

    separation: Separation
    regime: Literal["large-noise", "small-noise"]
    sigma: float | None
    sigma_interval: tuple[float, float] | None
    direction_error: float | None
    sigma_bound: float | None
    level: float
    n_rows: int
    n_features: int
    norm: float
    margins: Floats

    def __repr__(self) -> str:
        features = f"{self.n_features} independent feature{'s' * (self.n_features != 1)}"
        findings = self._in_large_noise() if self.sigma_interval else self._in_small_noise()
        lines = [f"{self.n_rows} rows, {features}", repr(self.separation), *findings, _MODEL]
        return "\n".join(lines)

    def _in_large_noise(self) -> list[str]:
        assert self.sigma is not None and self.sigma_interval and self.direction_error is not None
        low, high = self.sigma_interval
        degrees = math.degrees(2 * math.asin(min(self.direction_error / 2, 1)))
        verdict = "The size of the coefficients can be estimated."
        if math.isinf(high):
            verdict = "The labels could be pure noise."
        return [
            f"Regime: large-noise. {verdict}",
            f"  Noise level: sigma = {self.sigma:.3g}, {100 * self.level:g}% interval {low:.3g} to "
            f"{high:.3g}",
            f"  Expected error of the direction: {self.direction_error:.2g} ({degrees:.1f} deg)",
        ]

    def _in_small_noise(self) -> list[str]:
        lines = ["Regime: small-noise. The size of the coefficients cannot be trusted."]
        if self.sigma_bound is None:
            advice = "To measure the noise in the other rows, diagnose them on their own."
        elif math.isinf(self.sigma_bound):
            advice = "Nor can their direction: with so few rows, pure noise could fit as well."
        else:
            advice = f"Noise level: sigma <= {self.sigma_bound:.2g}, {100 * self.level:g}% bound"
        return [*lines, f"  {advice}"]


def diagnose(
    X: object,
    y: object,
    intercept: bool = True,
    *,
    level: float = 0.95,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Diagnosis:
    """Report separation, the noise regime, and what the data say about the noise level.

    The features are whitened, so the result does not depend on their units or correlation. The
    regime is large-noise if the classes overlap and the fitted norm is below ``2 n / (p log n)``.
    The interval comes from about 400 refits to simulated labels.

    Parameters
    ----------
    X : array_like of shape (n, p)
        Features. A data frame's column names are kept.
    y : array_like of shape (n,)
        Labels of two classes; the larger is the positive one.
    intercept : bool
        Whether the model has an intercept.
    level : float
        The confidence level, at most 0.999.
    rng : Generator or int, optional
        Source of randomness.
    threads, progress
        As in `regret`.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> import shtarkov
    >>> report = shtarkov.diagnose(*shtarkov.probit.sample(1000, 3, sigma=0.5, rng=0), rng=0)
    >>> low, high = report.sigma_interval
    >>> report.regime, low < 0.5 < high
    ('large-noise', True)
    """
    if (level := as_positive(level, "level")) > 0.999:
        raise ValueError(f"level must be a probability of at most 0.999, not {level}")
    data = Dataset.labelled(X, y, intercept=intercept, threads=threads)
    found, labels, intercept, size = examine(data), data.y, data.intercept, data.size
    white = data.basis.rows[:, intercept:] * math.sqrt(size)
    rank = white.shape[1]
    if rank == 0:
        raise ValueError("X has no column that varies, so there is no fit to diagnose")
    data = Dataset(white, intercept, labels, threads=data.threads)
    fit = fit_or_bound(data, size)
    length = math.hypot(*fit.coef)
    margins = (2 * labels - 1) * (white @ fit.coef + fit.intercept) / (length or 1)
    norm = length if found.kind == "none" else math.inf
    facts = (level, size, rank, norm, margins)

    direction = fit.coef / length if length else np.eye(1, rank)[0]
    bootstrap = Bootstrap(data, direction, length, Runner(rng, data.threads, progress))
    if norm < 2 * size / (rank * math.log(size)):
        sigma, interval, error = bootstrap.estimate(level)
        return Diagnosis(found, "large-noise", sigma, interval, error, None, *facts)
    bound = None if found.kind == "quasi-complete" else bootstrap.bound(level, math.isinf(norm))
    return Diagnosis(found, "small-noise", None, None, None, bound, *facts)
