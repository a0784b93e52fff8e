"""A pilot run of an integral: how large it is, which rule it will need, and what that will cost.

The formulas are regressions of the rule that refinement ended with on the pilot's masses, over
random designs of many kinds. They steer the work, and no error rests on them.
"""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._regret.fourier.shells import Pilot, Shells, Window, Workload

LEAST_RINGS = 3
_TWO_SCALES_COST = 4  # the wider margin on the bias calls for a few more sharpenings
SMOOTH_SHARPNESS = 0.25  # of the window for an integrand without spikes
_ROUGH_DEPTH, _ROUGH_STEP, _ROUGH_WINDOW = 3.0, 0.5, Window(8, 1.0, 1.0)  # enough for one digit
SHARP_STRETCH = 3.0  # the least, of the window for an integrand with spikes
_LEAST_SLICE = 0.1  # a floor on the guess of a slice, as 1 is on that of S
_NO_MASS = 1e-30  # keeps the log of an empty shell finite

# The regressions. The depth is log(1 / tol), and a mass is in nats above the allowed error.
_STEP_SCALE, _STEP_DEPTH = 1.2, 2  # the smooth step is the first over the depth plus the second
_SMOOTH_ORDER_PER_DEPTH, _SMOOTH_ORDER = 1.8, 9
_SHARP_ORDER_PER_DEPTH, _SHARP_ORDER = 0.75, 6.5
# The kurtotic mass past which the window is sharpened; sooner if the aliased mass is large too.
_SPIKY_MASS, _SPIKY_MASS_IF_ALIASED, _LARGE_ALIASED_MASS = -2, -4, 9
_ROOT, _ROOT_PER_MASS, _LEAST_ROOT = 2.2, 0.45, 1.2  # of the sharpness, from the kurtotic mass
# Rings in a radian: linear in a shell's mass, and a root of its aliased mass and the sharpness.
_RINGS_PER_MASS, _ALIASED_OFFSET, _SHARPNESS_OFFSET = 0.48, 7.4, 2.6
_SHELLS_PER_ALIASED_MASS, _SHELLS_PER_ROOT = 0.13, 4.6  # added to each smooth step
# The time of a run: a start, and a multiple of its final rule's. At rank 2 that is larger, since a
# coarser rule saves less there.
_START_SECONDS, _WORK_MULTIPLE, _WORK_MULTIPLE_AT_RANK_2 = 5e-4, 1.3, 2.5


def smooth_step(tol: float) -> float:
    """The radial step for an integrand without spikes: the error falls as exp(-c / step)."""
    return _STEP_SCALE / (_STEP_DEPTH + math.log(1 / tol))


def normal_approximation(work: Workload, ones: int) -> float:
    pilot = Shells(work, ones, _ROUGH_DEPTH).pilot(math.inf, _ROUGH_WINDOW, _ROUGH_STEP)
    return max(_ROUGH_STEP * float(pilot.sums.mass.sum()), _LEAST_SLICE if ones else 1)


def sharp_window(tol: float, sharpness: float, stretch: float = SHARP_STRETCH) -> Window:
    """The window for an integrand with spikes.

    A wide window of low order is nearly as flat as a narrow one of high order. It needs a larger
    grid in u, but its kernel rings less, which is what counts here.
    """
    order = math.ceil(_SHARP_ORDER_PER_DEPTH * math.log(1 / tol) + _SHARP_ORDER)
    return Window(order, stretch, sharpness)


class InitialRule(NamedTuple):
    """The rule that should reach the relative error ``tol`` on an integral of size ``scale``."""

    shells: Shells
    tol: float
    scale: float
    window: Window
    pilot: Pilot
    rings: Floats
    step: float

    @staticmethod
    def of(work: Workload, ones: int, tol: float, scale: float) -> "InitialRule":
        depth = math.log(1 / tol)
        shells = Shells(work, ones, depth)
        allowance = shells.allowance(tol * scale)
        order = math.ceil(_SMOOTH_ORDER_PER_DEPTH * depth + shells.rank + _SMOOTH_ORDER)
        window = Window(order, 1.0, SMOOTH_SHARPNESS)
        pilot = shells.pilot(allowance, window)
        # Each mass in nats above the allowed error, shell by shell and in total.
        masses = np.array([pilot.sums.mass, pilot.sums.aliased_mass, pilot.sums.kurtotic_mass])
        masses = masses / (tol * scale) + _NO_MASS
        smooth, aliased, _ = np.log(masses)
        _, log_aliased, log_kurtotic = np.log(
            masses.sum(axis=1) * (pilot.t[1] - pilot.t[0])
        ).tolist()
        root = smooth_root = math.sqrt(SMOOTH_SHARPNESS)
        is_aliased = log_aliased > _LARGE_ALIASED_MASS
        if log_kurtotic > (_SPIKY_MASS_IF_ALIASED if is_aliased else _SPIKY_MASS):
            root = max(_ROOT + _ROOT_PER_MASS * log_kurtotic, _LEAST_ROOT)
            window = sharp_window(tol, root * root)
            pilot = shells.pilot(allowance, window)
        spikes = (aliased + _ALIASED_OFFSET).clip(0) * (_SHARPNESS_OFFSET + root * root)
        per_radian = _RINGS_PER_MASS * smooth.clip(0) + np.sqrt(spikes)
        rings = LEAST_RINGS + shells.rate(pilot.t) * per_radian
        density = 1 + _SHELLS_PER_ALIASED_MASS * max(log_aliased, 0)
        step = smooth_step(tol) / (density + _SHELLS_PER_ROOT * (root - smooth_root))
        return InitialRule(shells, tol, scale, window, pilot, rings, step)

    @property
    def seconds(self) -> float:
        """Modelled, with the coarser rules on the way."""
        t, node_seconds = self.pilot.t, self.pilot.node_seconds
        final = float(
            (node_seconds * self.shells.nodes(self.rings)).sum() * (t[1] - t[0]) / self.step
        )
        final *= _TWO_SCALES_COST if self.shells.work.two_scales else 1
        multiple = _WORK_MULTIPLE_AT_RANK_2 if self.shells.rank == 2 else _WORK_MULTIPLE
        return _START_SECONDS + final * multiple
