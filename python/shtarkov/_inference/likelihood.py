"""Profile intervals and likelihood ratio tests, with Firth's penalty or without."""

import math
from statistics import NormalDist

import numpy as np

from shtarkov._base.errors import LONGEST_UNASKED, LimitError, ToleranceError, duration
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._data.repeats import column_order, equal_rows
from shtarkov._inference.table import Estimates
from shtarkov._run import costs
from shtarkov._separation.separation import Findings, with_coefficients
from shtarkov._solver import minimize

# The penalty's third derivatives take d^3 / 6 numbers on each thread: 170 MB at this limit.
MAX_COEFFICIENTS = 500
_START_TOLERANCE = 1e-6  # of the maximum-likelihood fit, which only starts the search


def refuse_too_large(size: int, width: int) -> None:
    """For a number of distinct rows, and a bound on the number of independent coefficients."""
    if width > MAX_COEFFICIENTS:
        raise LimitError(
            f"the model has {width:,} coefficients, and infer takes at most {MAX_COEFFICIENTS}: "
            "leave out columns, or pool rare levels"
        )
    if (seconds := costs.profile(size, width)) > LONGEST_UNASKED:
        raise LimitError(
            f"intervals for {width} coefficients on {size:,} distinct rows would take about "
            f"{duration(seconds)}, and the limit is {duration(LONGEST_UNASKED)}: leave out columns"
        )


class Likelihood:
    """Firth's method, or maximum likelihood where the fit exists."""

    def __init__(self, found: Findings, penalized: bool) -> None:
        self._data, self._penalized = with_coefficients(found.data, found.kept), penalized
        self._likeliest = None if found.likeliest is None else found.likeliest[found.kept]
        self._places = list(range(len(found.kept)))  # of each coefficient in `_data`
        if penalized:
            self._data, self._places = _in_standard_order(self._data)
        if found.report.kind == "none" and (penalized or self._likeliest is None):
            self._likeliest = minimize(self._data, tolerance=_START_TOLERANCE).w

    def estimates(self, level: float, tests: list[list[int]]) -> Estimates:
        table, statistics = self._profile(level, sorted(self._places), tests)
        return Estimates(table[:, self._places], [*map(_tested, statistics, tests)])

    def test(self, coefficients: list[int]) -> tuple[float, float]:
        return _tested(self._profile(0.5, [], [coefficients])[1][0], coefficients)

    def _profile(
        self, level: float, wanted: list[int], tests: list[list[int]]
    ) -> tuple[Floats, list[float]]:
        placed = [sorted(self._places[j] for j in test) for test in tests]
        return _profile(self._data, self._penalized, self._likeliest, level, wanted, placed)[:2]


def _in_standard_order(data: Dataset) -> tuple[Dataset, list[int]]:
    """Merged rows and columns in an order set by their values, and each coefficient's new place.

    Where Firth's objective has several maxima, rounding can decide which of them a search finds.
    """
    extras = [extra for extra in (data.y, data.offsets) if extra is not None]
    counts = np.ones(data.size) if data.counts is None else data.counts
    order = column_order(data.X, extras, counts)
    X = data.X.take(order, axis=1)
    rows, groups = equal_rows(X, extras)
    counts = np.bincount(groups, counts).astype(np.float64, copy=False)
    ordered = Dataset(
        X[rows],
        data.intercept,
        data.y[rows],
        None if (counts == 1).all() else counts,
        None if data.offsets is None else data.offsets[rows],
        threads=data.threads,
    )
    return ordered, [0] * data.intercept + (np.argsort(order) + data.intercept).tolist()


class SeparatedLikelihood:
    """Maximum likelihood where the fit does not exist.

    A separating direction leaves a finite coefficient alone and takes the separated rows' loss to
    zero, so that coefficient's profile is that of the overlapping rows. A coefficient that can
    take either sign has a flat profile.
    """

    def __init__(self, found: Findings) -> None:
        self._data = with_coefficients(found.data, found.kept)
        self._separated, report = found.separated, found.report
        self._signs = [report.infinite.get(report.columns[j]) for j in found.kept]
        self._infimum = 0.0

    def estimates(self, level: float, tests: list[list[int]]) -> Estimates:
        data, width = self._data, len(self._signs)
        table = np.tile([[math.nan], [math.nan], [-math.inf], [math.inf], [1]], width)
        self._fit_overlap(level, table)
        one_sided = [j for j, sign in enumerate(self._signs) if sign]
        signs = [sign for sign in self._signs if sign]
        every_test = [[j] for j in one_sided] + tests
        *_, low, high, statistics = core.profile_separated(
            data, self._infimum, signs, _quantile(level), one_sided, every_test, _threads(data)
        )
        _require(low, high, statistics)
        results = [*map(_tested, statistics.tolist(), every_test)]
        p_values = [p_value for _, p_value in results[: len(signs)]]
        table[:, one_sided] = (
            np.multiply(signs, math.inf),
            [math.inf] * len(signs),
            low,
            high,
            p_values,
        )
        table[1, np.isnan(table[0])] = math.inf
        return Estimates(table, [*results[len(signs) :]])

    def test(self, coefficients: list[int]) -> tuple[float, float]:
        statistics = core.profile_separated(
            self._data, self._infimum, [], 1.0, [], [coefficients], _threads(self._data)
        )[-1]
        _require(statistics)
        return _tested(float(statistics[0]), coefficients)

    def _fit_overlap(self, level: float, table: Floats) -> None:
        """Fill in the finite coefficients, and note the infimum of the loss."""
        if len(self._separated) == self._data.size:
            return
        overlap = self._data.take(np.delete(np.arange(self._data.size), self._separated))
        kept = np.delete(np.arange(len(self._signs)), overlap.aliased)
        if len(kept) == 0:
            margins = (2 * overlap.y - 1) * (0 if overlap.offsets is None else overlap.offsets)
            losses = np.logaddexp(0, -margins)
            self._infimum = float(np.average(losses, weights=overlap.counts)) * overlap.total
            return
        finite = [place for place, j in enumerate(kept) if self._signs[j] is None]
        overlap = with_coefficients(overlap, kept)
        table[:, kept[finite]], _, self._infimum = _profile(overlap, False, None, level, finite, [])


def _profile(
    data: Dataset,
    penalized: bool,
    likeliest: Floats | None,
    level: float,
    wanted: list[int],
    tests: list[list[int]],
) -> tuple[Floats, list[float], float]:
    """The table of the wanted coefficients, the tests' statistics, and the least objective."""
    every_test = [[j] for j in wanted] + tests
    coef, error, least, low, high, statistics = core.profile(
        data, penalized, likeliest, _quantile(level), wanted, every_test, _threads(data)
    )
    _require(low, high, statistics, np.array([least if least < math.inf else math.nan]))
    values = statistics.tolist()
    p_values = [math.erfc(math.sqrt(value / 2)) for value in values[: len(wanted)]]
    table = np.array([coef[wanted], error[wanted], low, high, p_values])
    return table, values[len(wanted) :], least


def _tested(statistic: float, coefficients: list[int]) -> tuple[float, float]:
    from scipy.special import chdtrc

    return statistic, float(chdtrc(len(coefficients), statistic))


def _quantile(level: float) -> float:
    return -NormalDist().inv_cdf((1 - level) / 2)


def _threads(data: Dataset) -> int:
    return threads_for(costs.profile(data.size, data.intercept + data.X.shape[1]), data.threads)


def _require(*results: Floats) -> None:
    if np.isnan(np.concatenate(results)).any():
        raise ToleranceError(
            "the likelihood could not be profiled in double precision: look for nearly collinear "
            "columns, or a code for missing values that was read as a number"
        )
