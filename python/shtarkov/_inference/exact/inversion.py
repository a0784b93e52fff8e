"""Conditional laws whose tables would be too large, from the characteristic function.

Labels are drawn at odds that put the statistics' means near the observed ones. That changes no
conditional law, and makes the wanted terms the largest. A few statistics are held by counting; the
rest are counted modulo periods far beyond their spread. ``cpp/methods/infer/inversion.hpp`` has the
sum.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats, Positions
from shtarkov._data.dataset import Dataset
from shtarkov._inference.exact.cells import Cells
from shtarkov._inference.exact.law import Law
from shtarkov._regret.exact.lattice import Integers
from shtarkov._run import costs
from shtarkov._solver import minimize

_DEPTH = 26.0  # what is bounded by exp(-_DEPTH) of the largest term is left out
_PSEUDO_COUNTS = 0.25  # of each label, for each coefficient: they keep the odds finite
_LEAST_TERM = 1e-9  # relative to the observed value's; a side with no larger term is empty
_TILTS = np.geomspace(0.1, 1.6, 9)
# Each of these keeps its part of the memory near 100 MB.
_MOST_PATHS, _MOST_TERMS, _MOST_PHASES = 2**20, 2**18, 2**24
_ODDS_TOLERANCE = 1e-10


class Odds(NamedTuple):
    """Log odds for each cell, which differ from the offsets by a combination of the columns."""

    log_odds: Floats
    coef: Floats
    loss: float  # of the observed labels

    @staticmethod
    def fitted(cells: Cells, columns: Positions, offsets: Floats) -> "Odds":
        X = cells.steps[:, columns[cells.intercept :]].astype(np.float64)
        counts = np.concatenate([cells.counts - cells.ones, cells.ones])
        labels, coef, log_odds = np.repeat([0.0, 1.0], len(X)), np.zeros(0), offsets
        if len(columns):
            padded = counts + _PSEUDO_COUNTS * len(columns) / len(X)
            data = Dataset(np.vstack([X, X]), cells.intercept, labels, padded, np.tile(offsets, 2))
            coef, intercept = data.unscale(minimize(data, tolerance=_ODDS_TOLERANCE).w)
            log_odds = offsets + X @ coef + intercept
        loss = counts @ np.logaddexp(0, np.concatenate([log_odds, -log_odds]))
        return Odds(log_odds, np.append([0.0] * cells.intercept, coef), float(loss))

    @staticmethod
    def of(cells: Cells) -> "Odds":
        offsets = np.zeros(len(cells.counts)) if cells.offsets is None else cells.offsets
        return Odds.fitted(cells, cells.others([]), offsets)


@dataclass
class _Sum:
    """The probability of the observed statistics. Cells alike in the counted ones form a class."""

    cells: Cells
    log_odds: Floats
    counted: list[int]
    periodic: list[int]
    free: bool  # whether the last of `periodic` may take any value

    def __post_init__(self) -> None:
        cells, odds = self.cells, np.exp(-np.abs(self.log_odds))
        self.variances = cells.counts * odds / (1 + odds) ** 2
        self.means = cells.counts * np.where(self.log_odds > 0, 1, odds) / (1 + odds)
        self.classes = np.zeros(len(odds), np.intp)
        for column in cells.steps.T[self.counted]:
            self.classes = _refined(self.classes, column)
        self.class_variances = self._by_class(self.variances)
        self.class_widths = (
            np.minimum(2 * _reach(self.class_variances), self._by_class(cells.counts)) + 1
        )

    def _by_class(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.classes, values), np.float64)

    @cached_property
    def _residuals(self) -> Floats:
        """The periodic columns, less their regression on the counted ones."""
        roots, steps = np.sqrt(self.variances)[:, None], self.cells.steps
        counted, periodic = steps[:, self.counted], steps[:, self.periodic]
        return np.asarray(
            periodic - counted @ np.linalg.lstsq(roots * counted, roots * periodic)[0]
        )

    @cached_property
    def _reaches(self) -> tuple[Floats, Floats]:
        """How far each periodic statistic can go below the observed one, and above."""
        cells, residuals = self.cells, self._residuals
        # Chernoff's bound, at tilts round that which suits a normal law, or a lone large step.
        normal = np.sqrt(2 * _DEPTH / (self.variances @ residuals**2 + 1e-300))
        tilts = np.minimum(normal, _DEPTH / np.abs(residuals).max(axis=0)) * _TILTS[:, None]
        log_odds, reaches = self.log_odds[:, None], []
        for side in (-1, 1):
            tilted = np.logaddexp(0, log_odds + side * residuals * tilts[:, None])
            cumulants = cells.counts @ (tilted - np.logaddexp(0, log_odds))
            reach = ((cumulants + _DEPTH) / tilts).min(axis=0) - side * cells.ones @ residuals
            reaches.append(
                np.ceil(np.minimum(reach, _room(cells, side * cells.steps[:, self.periodic])))
            )
        return reaches[0], reaches[1]

    @cached_property
    def periods(self) -> Floats:
        below, above = self._reaches
        periods = np.maximum(below, above) + 1
        if self.free:
            periods[-1] = below[-1] + above[-1] + 1
        return periods

    @cached_property
    def seconds(self) -> float:
        return costs.inversion(*self.work)

    @cached_property
    def work(self) -> tuple[float, float]:
        """Terms of bounds, and complex products. The frequencies kept fill about an ellipsoid."""
        dimension, size = len(self.periodic), len(self.variances)
        frequencies = math.prod(self.periods.tolist()) / 2
        covariance = (self._residuals.T * self.variances) @ self._residuals
        # The kernel's bound levels off near the total variance, and below _DEPTH it skips nothing.
        share, total = 1.0, float(self.variances.sum())
        if total > _DEPTH:
            area = -2 * total * math.log1p(-_DEPTH / total) / (4 * math.pi)
            log_ball = dimension / 2 * math.log(area) - math.lgamma(dimension / 2 + 1)
            share = math.exp(min(log_ball - np.linalg.slogdet(covariance)[1] / 2, 0))
        freedom = len(self.class_widths) - len(self.counted)
        paths = math.prod(np.sort(self.class_widths)[:freedom].tolist())
        phases = size * self.periods.max(initial=1)
        if paths > _MOST_PATHS or self.class_widths.sum() > _MOST_TERMS or phases > _MOST_PHASES:
            return math.inf, math.inf
        # A class's first cell needs no convolution, and its last only for the totals on a path.
        widths = np.minimum(2 * _reach(self.variances), self.cells.counts) + 1
        sizes, sums = np.bincount(self.classes), self._by_class(widths)
        middle = np.maximum(sizes - 2 + (freedom > 0), 0) / sizes * sums @ self.class_widths / 2
        products = middle + 3 * sums.sum() + paths * len(sizes) / 2
        return frequencies * size, frequencies * share * products

    def log_probabilities(self, threads: int | None) -> tuple[Floats, Floats]:
        """Values of the last statistic, less the observed one, and their log probabilities."""
        cells, order = self.cells, np.argsort(self.classes, kind="stable")
        # With nothing periodic, a column of zeros stands in.
        steps = (
            cells.steps[order][:, self.periodic]
            if self.periodic
            else np.zeros((len(order), 1), np.int64)
        )
        periods = [*map(int, self.periods)] or [1]
        scales = np.sqrt(1 + 2 * math.pi * self.class_variances)  # against underflow
        rows = (steps, cells.counts[order], cells.ones[order], self.log_odds[order])
        classes = (np.cumsum(np.bincount(self.classes)).tolist(), scales, self._paths())
        spectrum = core.conditional_spectrum(
            *rows, *classes, periods, _DEPTH, threads_for(self.seconds, threads)
        )
        terms = np.fft.irfft((spectrum[:, 0] - 1j * spectrum[:, 1]), periods[-1])
        values = np.arange(len(terms), dtype=np.float64)
        if self.free:
            values[values > self._reaches[1][-1]] -= len(terms)
        # What is truly zero comes out with either sign, which shows the size of the error.
        noise = max(-4 * terms.min(), 1e-15 * terms.max())
        if not noise < _LEAST_TERM * terms[0]:
            raise ToleranceError(
                "the exact law could not be found in double precision: use method='firth'"
            )
        for side in (values < 0, values > 0):
            terms[side] *= terms[side].max(initial=0) > _LEAST_TERM * terms[0]
        return values[terms > noise], np.log(terms[terms > noise]) - np.log(scales).sum()

    def _paths(self) -> Integers:
        """The likely ways to share the ones among the classes that keep the counted statistics."""
        cells, size = self.cells, len(self.class_widths)
        totals, observed, means = (
            self._by_class(v) for v in (cells.counts, cells.ones, self.means)
        )
        if size == len(self.counted):
            return observed[None].astype(np.int64)
        steps = np.zeros((size, len(self.counted)))
        steps[self.classes] = cells.steps[:, self.counted]
        # The widest classes that fix the statistics follow from the others.
        dependent: list[int] = []
        for c in np.argsort(-self.class_widths).tolist():
            if len(dependent) < steps.shape[1] and np.linalg.matrix_rank(
                steps[[*dependent, c]]
            ) > len(dependent):
                dependent.append(c)
        chosen = np.delete(np.arange(size), dependent)
        reach = _reach(self.class_variances) + np.abs(means - observed)
        lows, highs = np.ceil(np.maximum(means - reach, 0)), np.minimum(means + reach, totals)
        grid = np.meshgrid(*(np.arange(lows[c], math.floor(highs[c]) + 1) for c in chosen))
        paths = np.empty((grid[0].size, size))
        paths[:, chosen] = np.reshape(grid, (len(chosen), -1)).T
        moved = (paths[:, chosen] - observed[chosen]) @ steps[chosen]
        paths[:, dependent] = observed[dependent] - moved @ np.linalg.inv(steps[dependent])
        whole = np.rint(paths)
        possible = ((np.abs(paths - whole) < 1e-6) & (whole >= 0) & (whole <= totals)).all(axis=1)
        distances = np.abs(whole - means)
        depths = (distances**2 / (2 * self.class_variances + 2 / 3 * distances + 1e-300)).sum(
            axis=1
        )
        return np.asarray(whole[possible & (depths < depths[possible].min() + _DEPTH)], np.int64)


class Inversion:
    """The law of one statistic given the others."""

    def __init__(self, cells: Cells, free: int, odds: Odds, threads: int | None) -> None:
        self._cells, self._free, self._odds, self._threads = cells, free, odds, threads
        self._sum = self._cheapest_sum()
        self.seconds = self._sum.seconds

    def law(self) -> Law:
        values, logs = self._sum.log_probabilities(self._threads)
        slope = float(self._odds.coef[self._free])
        return Law(values, logs + self._odds.loss - slope * values, self._log_total, slope)

    def _log_total(self, b: float) -> float:
        """The sum over the free statistic takes no frequencies for it, but odds that suit b."""
        cells, free = self._cells, self._free
        offsets = self._odds.log_odds + (b - self._odds.coef[free]) * cells.steps[:, free]
        odds = Odds.fitted(cells, cells.others([free]), offsets)
        total = _Sum(cells, odds.log_odds, self._sum.counted, self._sum.periodic[:-1], free=False)
        return float(total.log_probabilities(self._threads)[1][0]) + odds.loss

    def _cheapest_sum(self) -> _Sum:
        """Count the intercept, the levels of the largest factor, and what else lowers the cost."""
        cells, others = self._cells, self._cells.others([self._free]).tolist()

        def counting(counted: list[int]) -> _Sum:
            periodic = [*(j for j in others if j not in counted), self._free]
            return _Sum(cells, self._odds.log_odds, counted, periodic, free=True)

        used = (cells.steps != 0) * 1.0
        apart, spreads = (used.T @ used == 0).sum(axis=0), np.ptp(cells.steps, axis=0)
        counted, classes, left = others[: cells.intercept], np.zeros(len(used), np.intp), []
        for j in sorted(others[cells.intercept :], key=lambda j: (-apart[j], spreads[j])):
            # A statistic that splits only one class is held at no cost.
            if (finer := _refined(classes, cells.steps[:, j])).max() == len(counted):
                counted, classes = [*counted, j], finer
            else:
                left.append(j)
        best = counting(counted)
        for j in left:
            if (trial := counting([*best.counted, j])).seconds < best.seconds:
                best = trial
        return best


def _refined(classes: Positions, column: Integers) -> Positions:
    keys = classes * (np.ptp(column) + 1) + (column - column.min())
    return np.unique(keys, return_inverse=True)[1]


def _reach(variance: Floats) -> Floats:
    """A count strays further from its mean with probability under exp(-_DEPTH) (Bernstein)."""
    linear = _DEPTH / 3
    return np.asarray(linear + np.sqrt(linear**2 + 2 * _DEPTH * variance))


def _room(cells: Cells, steps: Integers) -> Floats:
    """How much each statistic can rise. With an intercept, the number of ones is fixed."""
    if not cells.intercept:
        return np.asarray(cells.counts @ np.maximum(steps, 0) - cells.ones @ steps)
    order = np.argsort(-steps, axis=0)
    counts = cells.counts[order]
    ones = (cells.ones.sum() - (counts.cumsum(axis=0) - counts)).clip(0, counts)
    return np.asarray(
        (ones * np.take_along_axis(steps, order, axis=0)).sum(axis=0) - cells.ones @ steps
    )
