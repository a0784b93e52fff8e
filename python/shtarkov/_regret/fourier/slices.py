"""With an intercept, S is a sum over the number of ones, k. This sums it from a few values of k."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats

Integers = NDArray[np.intp]

_STENCIL = 8  # slices in one local interpolation
_SPACING = 0.5  # in the log odds of k / T
_FEWEST_TO_INTERPOLATE = 32  # rows; with fewer, the spacing would take nearly every k
_EDGE_SLICES = 5  # the first values of k are all taken, since the slices bend most there
_CORNER_WIDTH = 2  # in log odds: rounds the corner of their absolute value at k = T / 2
_ERROR_MARGIN = 3  # on the miss when a slice is predicted from its neighbours


class SliceSum(NamedTuple):
    total: float
    #: The change in the total for a unit change in the log of each slice.
    sensitivities: Floats
    #: The error from interpolating between each slice and the next.
    errors: Floats


def first_slices(size: int) -> Integers:
    """Values of k up to T / 2, evenly spaced in log odds. Slices k and T - k are equal."""
    if size < _FEWEST_TO_INTERPOLATE:
        return np.arange(1, size // 2 + 1)
    span = math.log(size - 1)
    odds = np.exp(np.linspace(0, span, math.ceil(span / _SPACING) + 1))
    wanted = np.r_[1 : _EDGE_SLICES + 1, np.round(size / (1 + odds))].astype(np.intp)
    return np.array(sorted(set(wanted.clip(1, size // 2).tolist())))


def sum_slices(size: int, ones: Integers, values: Floats) -> SliceSum:
    """The sum over 0 < k < T, by local interpolation of the log of the slices at ``ones``."""
    every = np.arange(1, size // 2 + 1)
    copies = np.where(2 * every == size, 1, 2)
    # A smooth function of the log odds that is even, so k = T / 2 is no edge.
    places = np.hypot(np.log(every / (size - every)), _CORNER_WIDTH)
    nodes, logs = places[ones - 1], np.log(values)
    sensitivities = copies[ones - 1] * values
    total, errors = float(sensitivities.sum()), np.zeros(len(ones) - 1)
    for i in np.flatnonzero(np.diff(ones) > 1).tolist():
        stencil = _around(np.arange(len(ones)), i + 1)
        basis = _lagrange(nodes[stencil], places[ones[i] : ones[i + 1] - 1])
        between = 2 * np.exp((basis * logs[stencil]).sum(axis=1))
        total += float(between.sum())
        sensitivities[stencil] += (basis * between[:, None]).sum(axis=0)
        miss = max(_leave_one_out_error(nodes, logs, j) for j in (i, i + 1))
        errors[i] = _ERROR_MARGIN * between.sum() * miss
    return SliceSum(total, sensitivities, errors)


def _around(indices: Integers, middle: int) -> Integers:
    first = max(min(middle - _STENCIL // 2, len(indices) - _STENCIL), 0)
    return indices[first : first + _STENCIL]


def _leave_one_out_error(nodes: Floats, logs: Floats, left_out: int) -> float:
    """How far a slice is from what its neighbours predict."""
    stencil = _around(np.delete(np.arange(len(nodes)), left_out), left_out)
    basis = _lagrange(nodes[stencil], nodes[left_out : left_out + 1])
    return abs(float((basis * logs[stencil]).sum() - logs[left_out]))


def _lagrange(nodes: Floats, places: Floats) -> Floats:
    """The Lagrange polynomials of ``nodes``, one in each column, at other places."""
    gaps = nodes[:, None] - nodes + np.eye(len(nodes))
    terms: Floats = 1 / (gaps.prod(axis=1) * (places[:, None] - nodes))
    return terms / terms.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]
