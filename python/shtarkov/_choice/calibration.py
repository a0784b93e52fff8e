"""How much sharper predictions should be, judged by the log loss of training rows left out.

Where classes lie far apart, the normal prior understates how far, and its posterior is too timid.
The sharpness is a factor of at least 1 on the log odds. Its logarithm has a normal prior.
"""

import math

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset

# Prior standard deviations: of the log sharpness, and of the shift in each class's output.
_LOG_DEVIATION = 0.7
_SHIFT_DEVIATION = 2.0
_MOST_STEPS = 50
_SETTLED_NATS = 1e-4


def sharpness_of(margins: Floats, counts: Floats | None) -> float:
    """From the log odds that the other rows give to each row's label."""
    weighted = margins if counts is None else margins * counts
    factor = 1.0
    for _ in range(_MOST_STEPS):
        misses = (1 - np.tanh(factor / 2 * margins)) / 2
        slope = math.log(factor) / (factor * _LOG_DEVIATION**2) - float(weighted @ misses)
        if slope >= 0 and factor == 1:
            break
        curvature = float((weighted * margins) @ (misses - misses**2))
        step = slope / (curvature + (factor * _LOG_DEVIATION) ** -2)
        factor = max(factor - step, 1.0)
        if slope * step < _SETTLED_NATS:
            break
    return factor


def calibrate(data: Dataset, outputs: Floats, variance: float) -> tuple[float, Floats]:
    """The sharpness g and shifts b for a fit's softmax, which becomes that of g (outputs + b).

    ``outputs`` has a row for each class. One Newton step takes each training row out of the fit,
    by the ``variance`` of an output for a row left out.
    """
    classes = len(outputs)
    counts = np.ones(data.size) if data.counts is None else data.counts
    own = np.arange(classes)[:, None] == data.y
    left_out = outputs + variance * np.minimum(counts, 1) * (_softmax(outputs)[0] - own)
    left_out -= (left_out * own).sum(axis=0)
    totals = own @ counts
    # The unknowns are g and g b, in which the loss is convex. With no intercept, b stays at zero.
    precision = _SHIFT_DEVIATION**-2 if data.intercept else 1e100

    def evaluate(u: Floats) -> tuple[float, Floats]:
        p, log_totals = _softmax(u[0] * left_out + u[1:, None])
        prior = (math.log(u[0]) / _LOG_DEVIATION) ** 2 + precision * u[1:] @ u[1:]
        return float(log_totals @ counts - totals @ u[1:] + prior / 2), p

    u = np.eye(1, classes + 1)[0]
    value, p = evaluate(u)
    for _ in range(_MOST_STEPS):
        weighted, means = p * counts, (p * left_out).sum(axis=0)
        deviations, expected = left_out - means, weighted.sum(axis=1)
        prior_slope = math.log(u[0]) / (u[0] * _LOG_DEVIATION**2)
        gradient = np.append(means @ counts + prior_slope, expected - totals + precision * u[1:])
        hessian = np.empty((classes + 1, classes + 1))
        hessian[1:, 1:] = np.diag(expected + precision) - weighted @ p.T
        weighted *= deviations
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=1)
        hessian[0, 0] = np.vdot(weighted, deviations) + (u[0] * _LOG_DEVIATION) ** -2
        step = np.linalg.solve(hessian, gradient)
        if u[0] - step[0] <= 1:
            return 1.0, np.zeros(classes)
        if gradient @ step < _SETTLED_NATS:
            u -= step
            break
        while (trial := evaluate(u - step))[0] > value:
            step /= 2
        u, (value, p) = u - step, trial
    return float(u[0]), u[1:] / u[0]


def _softmax(outputs: Floats) -> tuple[Floats, Floats]:
    """The probabilities down each column, and the log of each normalizer."""
    top = outputs.max(axis=0)
    odds = np.exp(outputs - top)
    totals = odds.sum(axis=0)
    return odds / totals, top + np.log(totals)
