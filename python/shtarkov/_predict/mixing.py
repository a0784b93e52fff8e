"""What the two mixtures share: their coordinates, and the least probability they give."""

import math

import numpy as np

from shtarkov._data.basis import Design
from shtarkov._regret.problem import Problem

# Nats that may be given up for each of two simplifications: leaving out a weight that the penalty
# holds at zero, and keeping probabilities away from 0 and 1.
_NEGLIGIBLE = 2e-4
# `unit_design` keeps a direction whose singular value is this share of the root of the metric.
KEPT_SHARE = 0.03


def unit_design(problem: Problem) -> Design:
    """The design with columns of unit mean square, less the weights that cannot matter."""
    size = problem.data.size
    rows, metric = problem.design.rows * math.sqrt(size), problem.design.metric * size
    # On any labeling a weight gains at most s^2 / (2 metric), or s / sqrt(metric) in a ball, where
    # s is the sum of |x|.
    ball = problem.design.ball
    matters = np.abs(rows).sum(axis=0) ** 2 > (_NEGLIGIBLE if ball else 2) * _NEGLIGIBLE * metric
    metric = metric[matters]
    return Design(np.ascontiguousarray(rows[:, matters]), metric, ball and bool(metric.any()))


def with_least_penalty(design: Design, intercept: bool, largest_margin: float) -> Design:
    """Raise the penalty until a typical |x.w| under the prior is below ``largest_margin``.

    A typical separable labeling is fitted once |x.w| passes T, and the tightest once it passes T^2.
    """
    # A few huge rows can hold all of a column's mean square; the others still need fitting.
    typical = np.quantile(np.abs(design.rows), 0.75, axis=0)
    floor = (np.where(typical > 1e-12, typical, 1) / min(largest_margin, 1e6)) ** 2
    floor[:intercept] = 0
    return design._replace(metric=np.maximum(design.metric, floor))


def least_probability(size: int) -> float:
    return _NEGLIGIBLE / size


def clipped(probability: float, least: float) -> float:
    return min(max(probability, least), 1 - least)
