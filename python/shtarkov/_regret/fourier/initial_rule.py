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


def smooth_step(tol: float) -> float:
    """The radial step for an integrand without spikes: the error falls as exp(-c / step)."""
    return 1.2 / (2 + math.log(1 / tol))


def normal_approximation(work: Workload, ones: int) -> float:
    pilot = Shells(work, ones, _ROUGH_DEPTH).pilot(math.inf, _ROUGH_WINDOW, _ROUGH_STEP)
    return max(_ROUGH_STEP * float(pilot.sums.mass.sum()), 0.1 if ones else 1)


def sharp_window(tol: float, sharpness: float, stretch: float = 3.0) -> Window:
    """The window for an integrand with spikes.

    A wide window of low order is nearly as flat as a narrow one of high order. It needs a larger
    grid in u, but its kernel rings less, which is what counts here.
    """
    return Window(math.ceil(0.75 * math.log(1 / tol) + 6.5), stretch, sharpness)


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
        window = Window(math.ceil(1.8 * depth + shells.rank + 9), 1.0, SMOOTH_SHARPNESS)
        pilot = shells.pilot(allowance, window)
        # Each mass in nats above the allowed error, shell by shell and in total.
        masses = np.array([pilot.sums.mass, pilot.sums.aliased_mass, pilot.sums.kurtotic_mass])
        masses = masses / (tol * scale) + 1e-30
        smooth, aliased, _ = np.log(masses)
        _, log_aliased, log_kurtotic = np.log(
            masses.sum(axis=1) * (pilot.t[1] - pilot.t[0])
        ).tolist()
        root = math.sqrt(SMOOTH_SHARPNESS)
        if log_kurtotic > (-4 if log_aliased > 9 else -2):
            root = max(2.2 + 0.45 * log_kurtotic, 1.2)
            window = sharp_window(tol, root * root)
            pilot = shells.pilot(allowance, window)
        per_radian = 0.48 * smooth.clip(0) + np.sqrt((aliased + 7.4).clip(0) * (2.6 + root * root))
        rings = LEAST_RINGS + shells.rate(pilot.t) * per_radian
        step = smooth_step(tol) / (1 + 0.13 * max(log_aliased, 0) + 4.6 * (root - 0.5))
        return InitialRule(shells, tol, scale, window, pilot, rings, step)

    @property
    def seconds(self) -> float:
        """Modelled, with the coarser rules on the way."""
        t, node_seconds = self.pilot.t, self.pilot.node_seconds
        final = float(
            (node_seconds * self.shells.nodes(self.rings)).sum() * (t[1] - t[0]) / self.step
        )
        final *= _TWO_SCALES_COST if self.shells.work.two_scales else 1
        return 5e-4 + final * (2.5 if self.shells.rank == 2 else 1.3)
