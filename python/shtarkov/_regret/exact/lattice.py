"""Finds integer coordinates for the rows of a design, in which X'y takes few values.

Only the column space matters, so a lattice is found through any rescaling, rotation or centring of
the columns. A row that lies off the lattice gets a coordinate of its own.
"""

import math
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats

Integers: TypeAlias = NDArray[np.int64]

_MOST_DENOMINATOR = 200_000  # past it, some fraction is within rounding of any number
_MOST_OFF_LATTICE = 40  # each such row at least doubles the work
_FEW_POINTS = 64  # solved in far less time than a lattice is found
_FIRST_COORDINATES = 6  # how many of the shortest coordinates are tried as the first
_LOVASZ = 0.95  # the LLL reduction swaps two columns if that shortens the first by this factor
_COUNTED_WEIGHT = 1e4  # makes the rows of stage 0, whose table is largest, decide the reduction
# Measured costs in multiply-adds: to start a table, to fill one entry, to hold one, and to solve.
_START_COST, _FILL_COST, _ENTRY_COST, _SOLVE_COST = 1000, 5, 10, 500
_ZONOTOPE_SHARE = 0.6  # for each skewed coordinate, the share of its range that X'y reaches


class Plan(NamedTuple):
    """Integer steps for the distinct rows, and what counting with them costs.

    Stage i of the count takes the rows whose first nonzero step is in coordinate i.
    """

    steps: Integers
    points: float  # values of X'y
    taps: float  # multiply-adds that build the tables
    largest_table: float

    @staticmethod
    def of(steps: Integers, counts: Floats, free: int = 1, one_slice: bool = False) -> "Plan":
        """The last ``free`` coordinates share a stage. A conditional count follows one slice."""
        stage_of = np.minimum((steps != 0).argmax(axis=1), steps.shape[1] - free)
        extents = np.ones(steps.shape[1])
        slices, taps, largest, occupied = 1.0, 0.0, 0.0, 1.0
        for stage in range(steps.shape[1] - free + 1):
            members = stage_of == stage
            before = extents[stage]
            extents += counts[members] @ np.abs(steps[members])
            table = math.prod(extents[stage:].tolist())
            depth = float(np.minimum(counts[members], extents[stage] - counts[members]).sum())
            taps += slices * (table * (depth / 2 + _FILL_COST) + _START_COST)
            largest = max(largest, table)
            slices *= 1 if one_slice else float(extents[stage])
            occupied *= _ZONOTOPE_SHARE if before > 1 else 1
        labelings = math.prod((counts + 1).tolist())
        return Plan(steps, min(slices * occupied, labelings) / 2, taps / 2, largest)

    def cost(self) -> float:
        return _SOLVE_COST * self.points + self.taps + _ENTRY_COST * self.largest_table


def plan(rows: Floats, counts: Floats, resolution: float) -> Plan | None:
    """The cheapest plan found, or None if the rows are too many and have too little structure.

    ``rows`` has full column rank, and is exact to the relative error ``resolution``.
    """
    plans = [by_rows := plan_by_rows(counts)]
    if by_rows and by_rows.points <= _FEW_POINTS:
        return by_rows
    steps = integer_coordinates(rows, resolution) if len(rows) > rows.shape[1] else None
    if steps is not None:
        steps = _lll_reduced(_in_generated_lattice(steps), counts, fixed=0)
        shortest = np.argsort(counts @ np.abs(steps))[:_FIRST_COORDINATES]
        bases = (_staged(steps, counts, first) for first in shortest)
        plans += (Plan.of(_with_off_lattice(basis, counts), counts) for basis in bases)
    return min(filter(None, plans), key=Plan.cost, default=None)


def first_signs(steps: Integers) -> Integers:
    """The sign of each row's first nonzero step. The core needs it positive."""
    return np.asarray(np.sign(steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)]))


def plan_by_rows(counts: Floats) -> Plan | None:
    """The plan that gives every row a coordinate of its own, if they are few enough."""
    if len(counts) > _MOST_OFF_LATTICE:
        return None
    return Plan.of(_with_off_lattice(np.zeros((len(counts), 0), np.int64), counts), counts)


def integer_coordinates(
    rows: Floats, resolution: float, most_off_lattice: int = _MOST_OFF_LATTICE
) -> Integers | None:
    """The rows in a basis of rows, times a common denominator; zero for a row off the lattice."""
    basis, left = [], rows.copy()
    for _ in range(rows.shape[1]):
        basis.append(int(np.einsum("ij,ij->i", left, left).argmax()))
        pivot = left[basis[-1]]
        left -= np.outer(left @ pivot, pivot / (pivot @ pivot))
    coordinates = np.linalg.solve(rows[basis].T, rows.T).T

    denominator, off_lattice = 1, np.zeros(len(rows), dtype=bool)
    while np.count_nonzero(off_lattice) <= most_off_lattice:
        scaled = np.where(off_lattice[:, None], 0, coordinates * denominator)
        off = np.abs(scaled - scaled.round()) > resolution * denominator
        if not off.any():
            return scaled.round().astype(np.int64)
        row, column = divmod(int(off.argmax()), rows.shape[1])
        nearest = Fraction(scaled[row, column]).limit_denominator(_MOST_DENOMINATOR // denominator)
        if abs(nearest - scaled[row, column]) <= resolution * denominator:
            denominator *= nearest.denominator
        else:
            off_lattice[row] = True
    return None


def _in_generated_lattice(steps: Integers) -> Integers:
    """The same rows in a basis of the lattice that they generate, by Euclid's algorithm."""
    left = steps.astype(object)
    basis: list[NDArray[np.object_]] = []
    for column in range(steps.shape[1]):
        while np.count_nonzero(left[:, column]) > 1:
            live = np.flatnonzero(left[:, column])
            least = live[np.abs(left[live, column]).argmin()]
            pivot = left[least].copy()
            left -= np.outer(left[:, column] // pivot[column], pivot)
            left[least] = pivot
        (last,) = np.flatnonzero(left[:, column])
        pivot, left[last] = left[last].copy(), 0
        basis = [row - row[column] // pivot[column] * pivot for row in basis] + [pivot]
    remainder, result = steps.astype(object), np.zeros_like(steps)
    for column, pivot in enumerate(basis):
        multiples = remainder[:, column] // pivot[column]
        result[:, column] = multiples
        remainder -= np.outer(multiples, pivot)
    return result


def _lll_reduced(steps: Integers, counts: Floats, fixed: int) -> Integers:
    """Shorter columns for the same lattice, which shrink the tables. It keeps ``fixed`` of them."""
    steps, roots, k = steps.copy(), np.sqrt(counts)[:, None], 1
    while k < steps.shape[1]:
        R = np.linalg.qr(roots * steps[:, : k + 1]).R
        for j in reversed(range(k)):
            multiple = round(R[j, k] / R[j, j])
            steps[:, k] -= multiple * steps[:, j]
            R[:, k] -= multiple * R[:, j]
        if k > fixed and np.hypot(*R[k - 1 :, k]) < _LOVASZ * abs(R[k - 1, k - 1]):
            steps[:, [k - 1, k]] = steps[:, [k, k - 1]]
            k = max(k - 1, 1)
        else:
            k += 1
    return steps


def _staged(steps: Integers, counts: Floats, first: int) -> Integers:
    """A basis that starts with column ``first``, and keeps the table of each stage small."""
    steps = np.roll(steps, -first, axis=1)
    for stage in range(1, steps.shape[1]):
        counted = steps[:, :stage].any(axis=1)
        if stage == 1:
            steps = _lll_reduced(steps, np.where(counted, _COUNTED_WEIGHT, 1) * counts, fixed=1)
        added = (counts * ~counted) @ np.abs(steps[:, stage:])
        chosen = stage + int(added.argmin())
        steps[:, [stage, chosen]] = steps[:, [chosen, stage]]
    return steps


def _with_off_lattice(steps: Integers, counts: Floats) -> Integers:
    """Gives each row that has no step a coordinate of its own, ahead of the others."""
    off_lattice = np.flatnonzero(~steps.any(axis=1))
    # The first coordinate is shared among threads, and the last is the innermost loop.
    off_lattice = np.roll(off_lattice[np.argsort(-counts[off_lattice], kind="stable")], -1)
    own = np.zeros((len(steps), len(off_lattice)), dtype=np.int64)
    own[off_lattice, np.arange(len(off_lattice))] = 1
    return np.hstack([own, steps])
