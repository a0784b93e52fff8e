"""One windowed integral, and the refinement of whichever part of its rule errs most."""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._regret.fourier.initial_rule import (
    LEAST_RINGS,
    SHARP_STRETCH,
    SMOOTH_SHARPNESS,
    InitialRule,
    sharp_window,
    smooth_step,
)
from shtarkov._regret.fourier.shells import OverBudget, Pilot

# The growth of the number of rings from one level to the next, by the rank of the shells.
_GROWTH = {1: 1.0, 2: 1.5, 3: 1.3, 4: 1.2}
# Shares of the tolerance. A part of the error that exceeds its share is refined.
_ANGULAR_SHARE, _RULE_SHARE, _WINDOW_SHARE, _INNER_SHARE, _ROUNDING_SHARE = (
    0.2,
    0.24,
    0.55,
    0.2,
    0.5,
)
_TAIL_SHARE = 0.03  # for what lies inside and outside all the shells
_SHARPENED_SHARE = 0.2  # a sharper window aims well below its share, since it means a restart
# The windows' spread is noise until the rule in w errs by under this part of it, and of S.
_SETTLED_RATIO, _SETTLED_ERROR = 0.02, 0.01
_FIRST_RINGS = 0.3  # of those forecast: refining is cheaper than having started too fine
_LEAST_VALUE = 1e-3  # of the normal approximation; a coarse rule may even be negative
# The bias over the change from each narrower window, the nearest first. bench.fourier_errors
# checks these margins.
_BIAS_MULTIPLES = (6, 3, 1)
_STRETCHED_LAST_MULTIPLE = 0.5  # stretched windows have low orders, so the last differs far more
_WIDE_MARGIN = 8  # on the bias, where it falls or oscillates too slowly for the windows to show it
# The bias that a unit of kurtotic mass is found to leave: a factor, and the linear and quadratic
# terms of its fall in the log, as the root of the sharpness grows.
_KURTOTIC_BIAS, _KURTOTIC_FALL, _KURTOTIC_BEND = 40, 1.5, 0.1
_BIAS_DECAY = 2.6  # the bias falls about as exp(-this * sqrt(sharpness))
_MARGIN_ROUNDING = 1e-15  # of x.w over |x| |w|: that of the basis, and that of the product
_RINGS_PER_SPIKE = 1.5  # in a spike's width, so that neither of two rules can miss it
_FREQUENCIES = (0.92, 0.96, 1)  # of the Nyquist frequency, where the radial spectrum is read
_ROUNDING_DOWN = 0.4  # of a ring, so that `_finer` returns to the neighbours' rule and not past it
# A spread that grows by this ratio from one order to the next comes from the normal bulk, not from
# spikes, and calls for a wider window.
_BULK_RATIO, _STRETCH_GROWTH = 5, 1.5
_LEAST_SHARPENING = 0.5  # of the root of the sharpness; less would not repay the restart
_STEP_OFFSET, _STEP_POWER = 6, 0.35  # the radial step falls as (offset + sharpness)^-power


class Errors(NamedTuple):
    """The parts of the error, relative to the integral."""

    angular: float
    radial: float
    window: float
    inner: float
    rounding: float


class _Levels(NamedTuple):
    """One entry for each shell: its finest rule so far, and what that changed."""

    t: Floats
    rings: Floats
    values: Floats
    changes: Floats
    node_seconds: Floats


class Integral:
    """S, or one slice of it, on the way to a relative error of ``tol``."""

    def __init__(self, initial: InitialRule) -> None:
        self._shells, self.tol, self._scale, self._window, pilot, rings, _ = initial
        self._growth = _GROWTH[self._shells.rank]
        self._step = smooth_step(self.tol) * _step_ratio(SMOOTH_SHARPNESS, self._window.sharpness)
        self._start(pilot, 2 + _FIRST_RINGS * (rings - LEAST_RINGS))

    @property
    def error(self) -> float:
        return sum(self.errors)

    def refine(self) -> None:
        angular, radial, window, inner, rounding = self.errors
        settled = angular + radial < min(
            max(_SETTLED_RATIO * window, _RULE_SHARE * self.tol), _SETTLED_ERROR
        )
        if rounding > max(_ROUNDING_SHARE * self.tol, self.error - rounding):
            raise OverBudget
        if settled and inner > _INNER_SHARE * self.tol:
            self._restart()
        elif settled and window > _WINDOW_SHARE * self.tol:
            self._sharpen()
        elif radial > angular:
            self._halve_step()
        else:
            self._refine_angles(self.value * min(_ANGULAR_SHARE * self.tol, angular / 2))

    def _start(self, pilot: Pilot, rings: Floats) -> None:
        """Evaluate every shell anew. ``rings`` is given at the positions of the pilot."""
        shells = self._shells
        self._allowance = shells.allowance(self.tol * self._scale)
        self._kurtotic_mass = float(pilot.sums.kurtotic_mass.sum() * (pilot.t[1] - pilot.t[0]))
        t = shells.positions(self._step)
        # Where most labels are certain the integrand is a set of spikes, one for each labeling. Two
        # coarse rules could both miss a spike, and agree.
        rate = shells.rate(t)
        spikes = (1 + np.minimum(rate, shells.size)) ** (shells.rank - 1)
        spiky = np.interp(t, pilot.t, pilot.sums.discreteness) * spikes > self.tol * self._scale
        least = spiky * _RINGS_PER_SPIKE * math.sqrt(1 + self._window.sharpness) * rate
        rings = np.ceil(np.maximum(np.interp(t, pilot.t, rings), least))
        self._assess(self._two_levels(t, rings, np.interp(t, pilot.t, pilot.node_seconds)))

    def _restart(self) -> None:
        self._scale = self.value
        pilot = self._shells.pilot(self._shells.allowance(self.tol * self._scale), self._window)
        self._start(pilot, np.interp(pilot.t, self._levels.t, self._levels.rings) / self._growth)

    def _finer(self, rings: Floats) -> Floats:
        return np.maximum(np.round(rings * self._growth), rings + 1)

    def _evaluate(self, t: Floats, rings: Floats, node_seconds: Floats) -> tuple[Floats, Floats]:
        sums = self._shells.integrate(t, rings, self._allowance, self._window, node_seconds)
        return sums.values, sums.seconds / self._shells.nodes(rings)

    def _two_levels(self, t: Floats, rings: Floats, node_seconds: Floats) -> _Levels:
        if self._shells.rank == 1:
            rings = np.ones_like(t)
            values, node_seconds = self._evaluate(t, rings, node_seconds)
            return _Levels(t, rings, values, np.zeros_like(t), node_seconds)
        count, finer = len(t), self._finer(rings)
        values, node_seconds = self._evaluate(
            *map(np.concatenate, ((t, t), (finer, rings), (node_seconds, node_seconds)))
        )
        changes = np.abs(values[:count, 0] - values[count:, 0])
        return _Levels(t, finer, values[:count], changes, node_seconds[:count])

    def _assess(self, levels: _Levels) -> None:
        self._levels = levels
        totals = self._step * levels.values.sum(axis=0)
        self.value = max(float(totals[0]), _LEAST_VALUE * self._scale)
        # Two rules can agree on one shell by chance, but not on its neighbours too.
        changes = np.concatenate(([0], levels.changes, [0]))
        self._angular = self._step * np.maximum(
            np.maximum(changes[2:], changes[:-2]), changes[1:-1]
        )
        # The spectrum at pi is the change from doubling the step; nearby, it cannot also vanish.
        phases = np.outer(_FREQUENCIES, np.pi * np.arange(len(levels.t)))
        radial = self._step * np.abs((np.exp(1j * phases) * levels.values[:, 0]).sum(axis=1)).max()
        self._spread = np.abs(totals[1:] - totals[0])
        inner = self._allowance * (self._shells.end - self._shells.start)
        inner += _TAIL_SHARE * self.tol * self.value
        margins = self._shells.largest_margins(levels.t)
        rounding = _MARGIN_ROUNDING * self._step * (np.abs(levels.values[:, 0]) * margins).sum()
        parts = (self._angular.sum(), radial, self._window_bias(), inner, rounding)
        self.errors = Errors(*(float(part) / self.value for part in parts))

    def _window_bias(self) -> float:
        """The bias oscillates with the order, so any one difference may be small by chance."""
        _, stretch, sharpness = self._window
        last = 1 if stretch == 1 else _STRETCHED_LAST_MULTIPLE
        bias = float((self._spread * _BIAS_MULTIPLES * (1, 1, last)).max())
        if self._shells.work.two_scales:  # the bias then falls only as a power of the sharpness
            return _WIDE_MARGIN * bias
        # Where few rows carry the curvature it oscillates slowly, and all three may be. That calls
        # for a wider margin, up to what such mass is found to leave at this sharpness. It
        # is less in more dimensions, where the same kurtosis is spread over more rows.
        excess = math.sqrt(sharpness) - math.sqrt(SMOOTH_SHARPNESS)
        fall = math.exp(-_KURTOTIC_FALL * excess - _KURTOTIC_BEND * excess * excess)
        likely = _KURTOTIC_BIAS * self._kurtotic_mass * fall
        return min(max(bias, likely / self._shells.rank**3), _WIDE_MARGIN * bias)

    def _refine_angles(self, tolerated: float) -> None:
        t, rings, values, changes, node_seconds = self._levels
        # The shells left alone are those with the least error for their cost.
        order = np.argsort(
            self._angular / (node_seconds * self._shells.nodes(rings)), kind="stable"
        )
        chosen = order[np.cumsum(self._angular[order]) > tolerated]
        finer = self._finer(rings[chosen])
        new_values, node_seconds[chosen] = self._evaluate(t[chosen], finer, node_seconds[chosen])
        changes[chosen] = np.abs(new_values[:, 0] - values[chosen, 0])
        rings[chosen], values[chosen] = finer, new_values
        self._assess(self._levels)

    def _halve_step(self) -> None:
        t, rings, node_seconds = (
            (field[1:] + field[:-1]) / 2
            for field in (self._levels.t, self._levels.rings, self._levels.node_seconds)
        )
        added = self._two_levels(t, np.ceil(rings / self._growth - _ROUNDING_DOWN), node_seconds)
        between = np.arange(1, len(t) + 1)
        self._step /= 2
        pairs = zip(self._levels, added, strict=True)
        self._assess(_Levels(*(np.insert(old, between, new, axis=0) for old, new in pairs)))

    def _sharpen(self) -> None:
        _, stretch, before = self._window
        from_bulk = self._spread[2] > _BULK_RATIO * self._spread[1]
        stretch = max(stretch * (_STRETCH_GROWTH if from_bulk else 1), SHARP_STRETCH)
        excess = math.log(self.errors.window / (_SHARPENED_SHARE * self.tol))
        after = (math.sqrt(before) + max(excess / _BIAS_DECAY, _LEAST_SHARPENING)) ** 2
        self._window = sharp_window(self.tol, after, stretch)
        self._step *= _step_ratio(before, after)
        self._restart()


def _step_ratio(before: float, after: float) -> float:
    """A sharper window has finer features in w."""
    return math.pow((_STEP_OFFSET + before) / (_STEP_OFFSET + after), _STEP_POWER)
