"""The ellipsoidal shells that fill the space of weights, and the core's integral over each."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._data.dataset import distinct_rows
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Job, Runner

# The layout of Shell and ShellSum in cpp/methods/fourier/fourier.hpp.
_AXES = 4
_WINDOWS = 4
_SHARD_SECONDS = 0.02  # a dearer shell is split, so that threads and checkpoints share it
_SHELL_ROUNDING = 1e-9  # relative
_CALL_SECONDS = 1e-4  # of one call of the core
_MAX_SHELLS = 500_000  # bounds the memory of the table of shells
# The width in t of the bend that makes the integrand vanish smoothly at the origin.
_BEND = 0.3
_INNER_SHARE = 0.1  # of the error, for the integrals over z
_RADIUS_UNIT = 1.5  # the radii turn from linear to geometric growth about here
# The first shell's mass falls as its radius to the rank, and is this many nats below the depth.
_ORIGIN_MARGIN = 8
# An axis levels off at a multiple of the radius where the penalty passes the depth by a margin.
_PENALTY_MARGIN, _LEVEL_MULTIPLE = 4, 1.3
_LAST_GROWTH = 0.8  # the last shell's slowest axis, before it is levelled, in units of that level
# On a thin shell only rows near the boundary matter, and their margins follow the second axis.
_THIN_RATE, _THIN_LEAST_RATE = 2, 10
# Each further angle of the product rule has about 2 / pi of the rings, and more if they are few.
_RING_SHARE, _FEW_RINGS_EXCESS = 0.64, 0.75
_PILOT_STEP = 0.25
# A shell with axes further apart than this ratio has its mass near the poles, and needs more rings.
_THIN_RATIO, _THIN_PILOT_RINGS, _PILOT_RINGS = 4, 8.0, 3.0
_TWO_SCALES = 15  # a Gaussian column has a ratio of about 7
_ROWS_FOR_QUANTILES = 1000
_PILOT_POINT_SECONDS, _PILOT_ROW_SECONDS = 1e-6, 6e-9


class OverBudget(Exception):
    """The next step would cost more than is left, or rounding makes it useless."""


class Window(NamedTuple):
    """The fields of ``Settings`` in the core."""

    order: int
    stretch: float
    sharpness: float


class ShellSums(NamedTuple):
    """One row for each shell; the fields are those of ``ShellSum`` in the core."""

    values: Floats
    mass: Floats
    aliased_mass: Floats
    kurtotic_mass: Floats
    discreteness: Floats
    seconds: Floats


class Pilot(NamedTuple):
    """A few points on a few shells, evaluated for their masses and their cost."""

    t: Floats
    sums: ShellSums
    node_seconds: Floats


@dataclass
class Workload:
    """The distinct rows of a problem, and the modelled seconds that may still be spent on them."""

    design: Design
    counts: Floats
    intercept: bool
    runner: Runner
    seconds: float
    two_scales: bool

    @staticmethod
    def of(problem: Problem, runner: Runner, seconds: float) -> "Workload":
        rows, metric = problem.design.rows, problem.design.metric
        if problem.data.intercept and problem.rank == 1:
            # The shells need an axis, and a column of zeros changes nothing.
            rows, metric = np.c_[rows, np.zeros(len(rows))], np.r_[metric, 1.0]
        X, counts = problem.data.X, problem.data.counts
        if X.size and np.diff(np.sort(X[:, 0])).all():  # spares sorting whole rows
            kept, counts = np.arange(len(X)), np.ones(len(X)) if counts is None else counts
        else:
            kept, counts = distinct_rows(X, counts)
        if not problem.data.intercept and problem.nonzero_rows < problem.data.size:
            # A zero row changes nothing, but would pass for a row of uncertain label.
            nonzero = X[kept].any(axis=1)
            kept, counts = kept[nonzero], counts[nonzero]
        # Rows of like length need like numbers of cumulants, so they share packs well.
        order = np.argsort(np.einsum("tj,tj->t", rows, rows)[kept], kind="stable")
        design, counts = Design(rows[kept[order]], metric, False), counts[order]
        return Workload(
            design, counts, problem.data.intercept, runner, seconds, _has_two_scales(problem)
        )

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def thinned(self, stride: int) -> "Workload":
        """Every ``stride``-th row, under the same penalty."""
        counts = self.counts[stride // 2 :: stride].copy()
        ratio = self.size / float(counts.sum())
        rows = self.design.rows[stride // 2 :: stride] * math.sqrt(ratio)
        return replace(self, design=Design(rows, self.design.metric * ratio, False), counts=counts)

    def spend(self, seconds: float) -> None:
        if not seconds <= self.seconds:
            raise OverBudget
        self.seconds -= seconds


def _has_two_scales(problem: Problem) -> bool:
    """Does a quarter of some column lie in a range far narrower than the whole?

    The window's bias shows at a ratio of tens, and depends on the rows' counts. `Scales` looks for
    the ratios of thousands that trouble rounding, among distinct values, and would miss these.
    """
    X, total = problem.data.X, problem.data.total
    places = np.arange(0, total, 1 + total // _ROWS_FOR_QUANTILES)
    if problem.data.counts is not None:
        places = np.searchsorted(problem.data.counts.cumsum(), places, side="right")
    sample = X[places.astype(np.intp)]
    values = np.sort(
        sample if problem.data.intercept else np.concatenate((sample, -sample)), axis=0
    )
    quarter = max(len(values) // 4, 1)
    ranges = values[quarter:] - values[:-quarter]
    narrowest = ranges.min(axis=0, where=ranges > 0, initial=math.inf)
    largest = np.abs(X - (values[len(values) // 2] if problem.data.intercept else 0)).max(axis=0)
    return bool((largest / _TWO_SCALES > narrowest).any())


def _agree(allowance: float, first: Floats, second: Floats) -> bool:
    """Do two results of one shard have the same mass, and values within their allowances?"""
    close = partial(np.allclose, rtol=_SHELL_ROUNDING, equal_nan=True)
    values, mass = slice(_WINDOWS), _WINDOWS
    atol = 2 * allowance if allowance < math.inf else 0
    return close(first[mass], second[mass]) and close(first[values], second[values], atol=atol)


class Shells:
    """Shells ``w = radii(t) * omega``, for unit vectors omega and t from `start` to `end`.

    They grow as sinh(t), and stay round on the scale of the rows until the penalty stops an axis,
    which then levels off: the integrand has vanished by the time that a shell is long and thin.
    ``ones`` picks a slice, if there is an intercept. Mass below ``exp(-depth)`` may be left out.
    """

    def __init__(self, work: Workload, ones: int, depth: float) -> None:
        self.work, self.ones, self.size = work, ones, work.size
        # The penalty on a weight of 1 for a column with mean square 1.
        penalties = work.design.metric[int(work.intercept) :] * self.size
        self.rank = len(penalties)
        self._rates = 1 / np.sqrt(1 + penalties)
        reach = depth + self.rank + _PENALTY_MARGIN
        self._levelling = np.sqrt(penalties / (2 * reach)) / _LEVEL_MULTIPLE
        self.start = -_BEND * math.log((depth + _ORIGIN_MARGIN) / self.rank)
        self.end = math.asinh(_LAST_GROWTH / float((self._levelling * self._rates).min()))

    def radii(self, t: Floats) -> tuple[Floats, Floats]:
        """The semi-axes, for columns with mean square 1, and their derivatives in t."""
        fall = np.exp(-t / _BEND)
        bent = _BEND * np.logaddexp(0, t / _BEND - fall)
        bent_slope = (1 + fall) / (1 + np.exp(fall - t / _BEND))
        grown = _RADIUS_UNIT * np.sinh(bent)[:, None] * self._rates
        shrink = 1 / (1 + (grown * self._levelling) ** 2)
        radii = grown * np.sqrt(shrink)
        return radii, radii * shrink * (bent_slope / np.tanh(bent))[:, None]

    def rate(self, t: Floats) -> Floats:
        """About how fast the margins that matter change along a shell, per radian."""
        radii = self.radii(t)[0]
        return np.minimum(
            radii[:, 0], _THIN_RATE * radii[:, min(1, self.rank - 1)] + _THIN_LEAST_RATE
        )

    def largest_margins(self, t: Floats) -> Floats:
        """A bound on |x| |w| over the rows and each shell. The rows are sorted by length."""
        length = math.hypot(*self.work.design.rows[-1].tolist())
        return np.asarray(length * math.sqrt(self.size) * self.radii(t)[0].max(axis=1))

    def nodes(self, rings: Floats) -> Floats:
        """About how many points the core's rule has on a shell."""
        share = _RING_SHARE + _FEW_RINGS_EXCESS / np.sqrt(rings)
        half = rings ** (self.rank - 1) * share ** max(self.rank - 2, 0)
        return np.asarray(half * (2 if self.ones else 1))

    def positions(self, step: float) -> Floats:
        if self.end - self.start > _MAX_SHELLS * step:
            raise OverBudget
        return np.arange(self.start, self.end + step, step, dtype=float)

    def allowance(self, error: float) -> float:
        """The share of an absolute error that the inner integrals of one shell may take."""
        return _INNER_SHARE * error / (self.end - self.start)

    def pilot(self, allowance: float, window: Window, step: float = _PILOT_STEP) -> Pilot:
        t = self.positions(step)
        radii = self.radii(t)[0]
        thin = radii[:, 0] > _THIN_RATIO * radii[:, min(1, self.rank - 1)]
        rings = np.where(thin, _THIN_PILOT_RINGS, _PILOT_RINGS)
        node_seconds = _PILOT_POINT_SECONDS + _PILOT_ROW_SECONDS * len(self.work.counts)
        sums = self.integrate(t, rings, allowance, window, node_seconds, pilot=True)
        return Pilot(t, sums, sums.seconds / self.nodes(rings))

    def integrate(
        self,
        t: Floats,
        rings: Floats,
        allowance: float,
        window: Window,
        node_seconds: Floats | float,
        pilot: bool = False,
    ) -> ShellSums:
        """``node_seconds`` is the expected cost of a point on each shell, by which it is split."""
        if len(t) > _MAX_SHELLS:
            raise OverBudget
        seconds = node_seconds * self.nodes(rings)
        self.work.spend(_CALL_SECONDS + float(seconds.sum()))
        parts = np.minimum(seconds / _SHARD_SECONDS, rings // 2).astype(np.intp).clip(1)
        starts = parts.cumsum() - parts
        table = np.zeros((len(t), 2 * _AXES + 4))
        table[:, : self.rank], table[:, _AXES : _AXES + self.rank] = self.radii(t)
        table *= math.sqrt(self.size)
        table[:, -4], table[:, -3], table[:, -2], table[:, -1] = rings, allowance, -starts, parts
        table = table.repeat(parts, axis=0)
        table[:, -2] += np.arange(len(table))
        arguments = (self.work.design, self.work.counts, table, self.ones, *window, pilot)
        agree = partial(_agree, allowance)
        job = Job("fourier_shells", arguments, len(table), float(seconds.sum()), agree)
        sums = np.add.reduceat(self.work.runner.stack(job), starts)
        if np.isnan(sums).any():
            raise OverBudget
        return ShellSums(sums[:, :_WINDOWS], *sums[:, _WINDOWS:].T)
