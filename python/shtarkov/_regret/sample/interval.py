"""The 99% interval for the mean of independent weights, whose right tail may be heavy."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats

# Standard errors on each side. A normal mean would need 2.58 for 99%; the rest is a margin for
# stopping when the error looks small, and for uneven weights, whose variance a sample understates.
QUANTILE = 3.0
# The core's log of a weight of zero is below this.
LOG_ZERO = -1e29
# The tail is fitted to the largest 2 sqrt(n) weights, and to no more than this many.
_MOST_TAIL_WEIGHTS = 200
_FEWEST_TAIL_WEIGHTS = 8
_NORMAL = NormalDist()


def log_mean_exp(logs: Floats) -> float:
    top = float(logs.max())
    return top + math.log(np.exp(logs - top).mean())


def relative_variance(logs: Floats) -> float:
    return float(np.exp(logs - log_mean_exp(logs)).var())


class Mean(NamedTuple):
    """A mean weight. The other fields are logs of amounts, in the unit of the weights."""

    log: float
    below: float  # how far below it the truth may lie
    above: float  # how far above, judging by the weights that were drawn
    unseen: float  # what weights too rare to have been drawn may add
    effective: float  # the number of equal weights that would give the same variance

    @staticmethod
    def of(logs: Floats) -> "Mean":
        count, log_mean = len(logs), log_mean_exp(logs)
        if log_mean < LOG_ZERO:
            return Mean(-math.inf, -math.inf, -math.inf, -math.inf, 0)
        deviations = np.exp(logs - log_mean) - 1
        squares = deviations * deviations
        variance = max(float(squares.mean()), 1e-100)
        error = math.sqrt(variance / count)
        skewness = float((squares * deviations).mean()) / variance**1.5 / math.sqrt(count)
        # Cornish and Fisher's term for a studentized mean: a sample that has missed its share of
        # large weights is low in both mean and variance.
        lean = (2 * QUANTILE**2 + 1) / 6 * skewness
        above = (QUANTILE + abs(lean)) * error
        # However even the weights, one draw in `count` might have weighed nothing.
        fall = (QUANTILE + max(-lean, 0)) * error * (1 + 0.8 * error) + 1 / count
        # If one weight is the whole mean, this is Markov's inequality at 1%.
        below = -math.expm1(-fall)
        return Mean(
            log_mean,
            log_mean + math.log(below),
            log_mean + math.log(above),
            _log_unseen(logs),
            count / (1 + variance),
        )


def _log_unseen(logs: Floats) -> float:
    """The mean that a lognormal law, fitted to the largest weights, has beyond the largest.

    A log weight is a sum of many small parts, about one for each dimension, and so nearly normal.
    """
    count = len(logs)
    size = min(round(2 * math.sqrt(count)), _MOST_TAIL_WEIGHTS, int((logs > LOG_ZERO).sum()))
    largest = np.sort(np.partition(logs, count - size)[count - size :])[::-1]
    if size < _FEWEST_TAIL_WEIGHTS:
        return float(largest[0]) + math.log(_FEWEST_TAIL_WEIGHTS / count)
    scores = np.array([-_NORMAL.inv_cdf((rank + 0.5) / count) for rank in range(size)])
    slope = float((largest - largest[-1]).sum() / (scores - scores[-1]).sum())
    slope *= 1 + 2 / math.sqrt(size)  # two standard errors more
    centre = largest[-1] - slope * scores[-1]
    beyond = math.erfc((scores[0] - slope) / math.sqrt(2)) / 2
    return float(centre + slope**2 / 2 + math.log(beyond))


def log_hypot(*logs: float) -> float:
    """The log of the root of the sum of squares, in which independent errors add."""
    return float(np.logaddexp.reduce(2 * np.array(logs))) / 2
