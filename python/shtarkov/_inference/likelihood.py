"""Profile intervals and likelihood ratio tests, with Firth's penalty or without."""

import math
from statistics import NormalDist
from typing import NamedTuple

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


def refuse_too_large(size: int, width: int, branching: bool = False) -> None:
    """For a number of distinct rows, and a bound on the number of independent coefficients."""
    if width > MAX_COEFFICIENTS:
        raise LimitError(
            f"the model has {width:,} coefficients, and infer takes at most {MAX_COEFFICIENTS}: "
            "leave out columns, or pool rare levels"
        )
    if (seconds := _seconds(size, width, branching)) > LONGEST_UNASKED:
        raise LimitError(
            f"intervals for {width} coefficients on {size:,} distinct rows would take about "
            f"{duration(seconds)}, and the limit is {duration(LONGEST_UNASKED)}: leave out columns"
        )


def _seconds(size: int, width: int, branching: bool) -> float:
    """Under complete separation, Firth's intervals all follow their branches step by step."""
    return costs.profile(size, width) + (costs.branches(size, width) if branching else 0)


class _Profile(NamedTuple):
    table: Floats  # of the wanted coefficients
    statistics: list[float]
    least: float  # the objective at the fit
    standardized: Floats  # the fit, on the standardized columns


class Likelihood:
    """Firth's method, or maximum likelihood where the fit exists."""

    def __init__(self, found: Findings, penalized: bool) -> None:
        self._data, self._penalized = with_coefficients(found.data, found.kept), penalized
        # A fit that saw an aliased column would carry that column's rounding into the table.
        self._start = None if found.report.aliased else found.likeliest
        self._branching = penalized and found.report.kind == "complete"
        self._places = list(range(len(found.kept)))  # of each coefficient in `_data`
        if penalized and found.report.kind != "none":
            self._data, self._places = _in_standard_order(self._data)
        if found.report.kind == "none" and self._start is None:
            self._start = minimize(self._data, tolerance=_START_TOLERANCE).w

    def estimates(self, level: float, tests: list[list[int]]) -> Estimates:
        # Later tests start from this fit, and so belong to the same maximum.
        table, statistics, _, self._start = self._profile(level, sorted(self._places), tests)
        return Estimates(table[:, self._places], [*map(_tested, statistics, tests)])

    def test(self, coefficients: list[int]) -> tuple[float, float]:
        return _tested(self._profile(0.5, [], [coefficients]).statistics[0], coefficients)

    def _profile(self, level: float, wanted: list[int], tests: list[list[int]]) -> _Profile:
        placed = [sorted(self._places[j] for j in test) for test in tests]
        return _profile(
            self._data, self._penalized, self._start, level, wanted, placed, self._branching
        )


def _in_standard_order(data: Dataset) -> tuple[Dataset, list[int]]:
    """Merged rows and columns in an order set by their values, and each coefficient's new place.

    Separated rows can give Firth's objective two equal maxima, and rounding decides between them.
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
        table[:, kept[finite]], _, self._infimum, _ = _profile(
            overlap, False, None, level, finite, []
        )


def _profile(
    data: Dataset,
    penalized: bool,
    start: Floats | None,
    level: float,
    wanted: list[int],
    tests: list[list[int]],
    branching: bool = False,
) -> _Profile:
    every_test = [[j] for j in wanted] + tests
    standardized, coef, error, least, low, high, statistics = core.profile(
        data, penalized, start, _quantile(level), wanted, every_test, _threads(data, branching)
    )
    _require(low, high, statistics, np.array([least if least < math.inf else math.nan]))
    values = statistics.tolist()
    p_values = [math.erfc(math.sqrt(value / 2)) for value in values[: len(wanted)]]
    table = np.array([coef[wanted], error[wanted], low, high, p_values])
    return _Profile(table, values[len(wanted) :], least, standardized)


def _tested(statistic: float, coefficients: list[int]) -> tuple[float, float]:
    from scipy.special import chdtrc

    return statistic, float(chdtrc(len(coefficients), statistic))


def _quantile(level: float) -> float:
    return -NormalDist().inv_cdf((1 - level) / 2)


def _threads(data: Dataset, branching: bool = False) -> int:
    seconds = _seconds(data.size, data.intercept + data.X.shape[1], branching)
    return threads_for(seconds, data.threads)


def _require(*results: Floats) -> None:
    if np.isnan(np.concatenate(results)).any():
        raise ToleranceError(
            "the likelihood could not be profiled in double precision: look for nearly collinear "
            "columns, a code for missing values that was read as a number, or a few rows with "
            "millions of times the weight of the rest"
        )
