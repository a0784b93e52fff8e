"""Whether a logistic fit can be trusted: separation, the noise regime and the noise level."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from shtarkov._base.arguments import as_generator, as_positive
from shtarkov._base.migrations import Stored
from shtarkov._base.types import Floats, Seed
from shtarkov._data.columns import Level
from shtarkov._data.dataset import Dataset
from shtarkov._data.resolution import refuse_fill_values
from shtarkov._fit.fit import fit_or_bound
from shtarkov._inference.bootstrap import Bootstrap
from shtarkov._run.shards import Runner
from shtarkov._separation.separation import Separation, investigate, listed, with_coefficients

_WIDTH = 96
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
        includes complete separation, at most their direction can. Under quasi-complete separation
        this and the next four fields, and ``norm``, are of the rows that are not separated.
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
        noise, and if nothing varies among the rows that are not separated.
    level : float
        The confidence level of the interval or bound.
    n_rows, n_features : int
        ``n_rows`` counts each row as often as it stands for. ``n_features`` is the rank of X,
        not counting the intercept.
    norm : float
        The norm of the maximum-likelihood coefficients of the whitened features, or infinity.
    margins : ndarray
        Each row's distance to the fitted boundary in standard deviations of the score, negative
        on the wrong side, and infinite for a separated row under quasi-complete separation. A row
        with trials has one for its failures and one for its successes. What never occurs has none.
    counts : ndarray or None
        How many rows each margin stands for. None for one each.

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
    counts: Floats | None = None

    @property
    def positive(self) -> Level | None:
        """The label that counts as 1."""
        return self.separation.positive

    def __repr__(self) -> str:
        features = f"{self.n_features} independent feature{'s' * (self.n_features != 1)}"
        lines = [textwrap.fill(self._verdict(), _WIDTH), f"{self.n_rows} rows, {features}"]
        lines += [repr(self.separation), f"Regime: {self.regime}"]
        level = f"{100 * self.level:g}%"
        if self.sigma_interval and self.direction_error is not None:
            low, high = self.sigma_interval
            degrees = math.degrees(2 * math.asin(min(self.direction_error / 2, 1)))
            interval = f"{level} interval {low:.3g} to {high:.3g}"
            lines.append(f"  Noise level: sigma = {self.sigma:.3g}, {interval}")
            error = f"{self.direction_error:.2g} ({degrees:.1f} deg)"
            lines.append(f"  Expected error of the direction: {error}")
        elif self.sigma_bound is not None and math.isfinite(self.sigma_bound):
            lines.append(f"  Noise level: sigma <= {self.sigma_bound:.2g}, {level} bound")
        return "\n".join([*lines, _MODEL])

    def _verdict(self) -> str:
        found, start, subject = self.separation, "", "the coefficients"
        if found.kind == "quasi-complete":
            start = f"No finite estimate exists for {listed(found.causes)}; infer gives one. "
            if self.sigma is None and self.sigma_bound is None:
                return start.strip()
            start += f"What follows is of the rest, without {found.n_separated:,.10g} separated "
            start, subject = (
                start + f"row{'s' * (found.n_separated > 1)}. ",
                "the other coefficients",
            )
        if self.sigma_interval and math.isinf(self.sigma_interval[1]):
            return f"{start}Do not rely on {subject}: the labels could be pure noise."
        if self.sigma_interval and self.sigma_interval[0] > 0:
            return f"{start}You can trust both the size and the direction of {subject}."
        if self.sigma_bound is not None and self.sigma_bound >= 1:
            noise = "pure noise" if math.isinf(self.sigma_bound) else "more noise than signal"
            return (
                f"{start}Trust neither the size nor the direction of {subject}: "
                f"with so few rows, {noise} could fit as well."
            )
        return f"{start}You can trust the direction of {subject}, but not their size."


def diagnose(
    X: object,
    y: object,
    intercept: bool = True,
    *,
    formula: str | None = None,
    sample_weight: object = None,
    trials: object = None,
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
        Features. A table's column names are kept, and its text and categories are factors.
    y : array_like of shape (n,)
        Labels of two classes; the larger is the positive one.
    intercept : bool
        Whether the model has an intercept.
    formula, sample_weight, trials
        As in `infer`. Weights are whole numbers.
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
        raise ValueError(
            f"level must be a probability of at most 0.999, such as 0.95, not {level:g}"
        )
    counts: dict[str, Any] = {
        "sample_weight": sample_weight,
        "trials": trials,
        "whole_counts": True,
    }
    given = Dataset.labelled(X, y, intercept=intercept, formula=formula, threads=threads, **counts)
    runner = Runner(as_generator(rng), given.threads, progress)
    found = investigate(given, merge=True)
    report, data = found.report, with_coefficients(found.data, found.kept)
    n_features = len(found.kept) - data.intercept
    if n_features == 0:
        raise ValueError("X has no column that varies, so there is no fit to diagnose")

    rows, margins = np.arange(data.size), np.full(data.size, math.inf)
    if report.kind == "quasi-complete":
        rows = np.delete(rows, found.separated)
        data, margins[rows] = data.take(rows), 0
    noise = _Noise("small-noise", None, None, None, None)
    norm = math.inf
    if data.rank > data.intercept:
        refuse_fill_values(data.X, data.intercept)
        white = data.basis.rows[:, data.intercept :] * math.sqrt(data.total)
        data = Dataset(white, data.intercept, data.y, data.counts, threads=data.threads)
        fit = fit_or_bound(data, data.total)
        length = math.hypot(*fit.coef)
        margins[rows] = (2 * data.y - 1) * (white @ fit.coef + fit.intercept) / (length or 1)
        norm = math.inf if report.kind == "complete" else length
        direction = fit.coef / length if length else np.eye(1, len(fit.coef))[0]
        with runner:
            noise = _measure_noise(Bootstrap(data, direction, length, runner), norm, level)
    facts = (level, round(given.total), n_features, norm, margins[found.merged_into])
    return Diagnosis(report, *noise, *facts, given.counts)


class _Noise(NamedTuple):
    regime: Literal["large-noise", "small-noise"]
    sigma: float | None
    sigma_interval: tuple[float, float] | None
    direction_error: float | None
    sigma_bound: float | None


def _measure_noise(bootstrap: Bootstrap, norm: float, level: float) -> _Noise:
    size, rank = bootstrap.data.total, len(bootstrap.direction)
    if norm < 2 * size / (rank * math.log(size)):
        return _Noise("large-noise", *bootstrap.estimate(level), None)
    return _Noise("small-noise", None, None, None, bootstrap.bound(level, math.isinf(norm)))
