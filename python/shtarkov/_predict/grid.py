"""A mixture of logistic models on a grid, for up to four weights."""

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._predict.mixing import clipped, least_probability, with_least_penalty
from shtarkov._run import costs

MAX_RANK = 4

# Rows of the core's table of atoms.
_LOG_WEIGHT, _FACTOR, _COORDINATES = 0, 1, slice(3, None)

# Steps in standard deviations, for one to four weights.
_FIXED_SPACING = (0.8, 1.2, 1.5, 1.7)
_MOVING_SPACING = (0.6, 0.9, 1.4, 1.7)
_MOVING_ATOMS = 400_000
_MOVING_WORK = 2_000_000_000  # atoms times rows
# A moving grid is built anew once its edge gives this share of either label's probability.
_EDGE_SHARE = 2e-3

# The moving grid's prior comes from a series, whose first correction tells how far to trust it.
# Where that is small everywhere, the error is under 0.005 nats. Where it is small on average, the
# error is near 0.01, and a fixed grid is worth little time; otherwise it is worth seconds.
_SMALL_EVERYWHERE, _SMALL_ON_AVERAGE = 0.06, 0.03
_FEW_ATOMS, _MANY_ATOMS = 30_000, 200_000
_FIXED_WORK = 500_000_000  # atoms times rows

# The largest typical |x.w| of a moving grid over T, and of a fixed one over T^2.
_MOVING_MARGIN, _FIXED_MARGIN = 5.0, 1000.0
_PEAK = 0.28  # of z expit(-z)
_EQUALIZE_SECONDS = 1e-5  # for each atom, at the least
_DEVIATIONS_BEYOND = 5.5  # of the penalty, past the farthest maximizer
_MOVING_DEPTH = 9.0  # nats below the best fit, after the most surprising label
# A moving grid serves at least this many rounds, and the first up to this many on a long horizon.
_FEWEST_ROUNDS, _MOST_FIRST_ROUNDS = 8, 32
_COARSENING = 1.4  # of the steps, when even the fewest rounds need too many atoms


def grid_strategy(design: Design, intercept: bool, waived: float = 0.0) -> "FixedGrid":
    """A grid that follows the labels, unless one for all labelings is better and affordable.

    The prior pays only the part of the penalty above ``waived``, which suits a ball.
    """
    size, rank = design.rows.shape
    moving = MovingGrid(with_least_penalty(design, intercept, _MOVING_MARGIN * size), waived)
    largest, mean = moving.corrections()
    if rank > 1 and largest < _SMALL_EVERYWHERE:
        return moving
    budget = min(_FEW_ATOMS if mean < _SMALL_ON_AVERAGE else _MANY_ATOMS, _FIXED_WORK // size)
    return (
        _fixed_grid(with_least_penalty(design, intercept, _FIXED_MARGIN * size**2), budget, waived)
        or moving
    )


def _fixed_grid(design: Design, budget: int, waived: float) -> "FixedGrid | None":
    size, rank = design.rows.shape
    # At a maximizer, twice the penalty is sum |z| expit(-|z|) at most.
    depth = ((_PEAK * size) ** 0.5 + _DEVIATIONS_BEYOND) ** 2 / 2

    def build(coarseness: int) -> Floats:
        spacing, allowed = (
            coarseness * _FIXED_SPACING[rank - 1],
            2 * budget // (1 + coarseness**rank),
        )
        return _build(design, np.empty(0), size, np.zeros(rank), depth, spacing, allowed)

    # A coarse trial finds out cheaply that a grid would be far too large.
    if not (build(3).size and (atoms := build(1)).size):
        return None
    core.equalize(design, atoms, threads_for(_EQUALIZE_SECONDS * atoms.shape[1]))
    dropped = atoms[_LOG_WEIGHT] == core.log_weight_of_padding
    kept = np.count_nonzero(~dropped)
    order = np.argsort(dropped, kind="stable")[: kept + -kept % core.mixture_padding]
    return FixedGrid(design, _waive(design, atoms.take(order, axis=1), waived))


def table_of_atoms(points: Floats, weights: Floats) -> Floats:
    """A mixture of the models with these coefficients, in the layout of the core."""
    count, rank = points.shape
    atoms = np.zeros((_COORDINATES.start + rank, count + -count % core.mixture_padding))
    atoms[_LOG_WEIGHT, count:], atoms[_FACTOR] = core.log_weight_of_padding, 1
    atoms[_LOG_WEIGHT, :count], atoms[_COORDINATES, :count] = np.log(weights), points.T
    return atoms


def _waive(design: Design, atoms: Floats, waived: float) -> Floats:
    if waived:
        atoms[_LOG_WEIGHT] += np.minimum(design.metric @ atoms[_COORDINATES] ** 2 / 2, waived)
    return atoms


def _build(
    design: Design,
    labels: Floats,
    until: int,
    start: Floats,
    depth: float,
    spacing: float,
    budget: int,
) -> Floats:
    threads = threads_for(costs.build_grid(*design.rows.shape), 1)
    atoms: Floats = core.build_grid(design, labels, until, start, depth, spacing, budget, threads)
    return atoms


class FixedGrid:
    """Atoms that cover every maximizer, weighted so that all labelings have the same regret."""

    method = "fixed grid"

    def __init__(self, design: Design, atoms: Floats) -> None:
        self._design, self._prior = design, atoms
        self._least = least_probability(len(design.rows))
        self.reset()

    def reset(self) -> None:
        self._atoms = self._prior.copy()

    def predict(self, labels: Floats) -> float:
        one = core.predict_atoms(self._atoms, self._design.rows, len(labels))[1]
        return clipped(one, self._least)

    def observe(self, labels: Floats) -> None:
        core.observe_atoms(self._atoms, self._design.rows, len(labels) - 1, bool(labels[-1]))


class MovingGrid(FixedGrid):
    """The mixture over a continuous prior, integrated on a grid round the current posterior.

    The grid is built anew when the posterior has narrowed, or has drifted towards the edge.
    """

    method = "moving grid"

    def __init__(self, design: Design, waived: float) -> None:
        self._design, self._waived = design, waived
        self._depth = _MOVING_DEPTH - np.log(least_probability(len(design.rows)))
        atoms, self._first_until = self._rebuilt(np.empty(0), np.zeros(len(design.metric)))
        super().__init__(design, atoms)

    def prior_mass(self) -> float:
        """The integral of the prior, which is near the Shtarkov sum."""
        return float(self._prior[_FACTOR] @ np.exp(self._prior[_LOG_WEIGHT]))

    def corrections(self) -> tuple[float, float]:
        """The largest size of the prior's correction, and its mean under the prior."""
        sizes = np.abs(np.log(self._prior[_FACTOR]))
        weights = self._prior[_FACTOR] * np.exp(self._prior[_LOG_WEIGHT])
        return float(sizes.max()), float(np.average(sizes, weights=weights))

    def reset(self) -> None:
        super().reset()
        self._until = self._first_until

    def predict(self, labels: Floats) -> float:
        t = len(labels)
        if t < self._until:
            zero, one, zero_from_edge, one_from_edge = core.predict_atoms(
                self._atoms, self._design.rows, t
            )
            least = self._least
            if max(zero_from_edge / (zero + least), one_from_edge / (one + least)) < _EDGE_SHARE:
                return clipped(one, least)
            self._until = t  # so that an interrupted call does not predict twice on this grid
        best = np.argmax(self._atoms[_LOG_WEIGHT] + np.log(self._atoms[_FACTOR]))
        self._atoms, self._until = self._rebuilt(labels, self._atoms[_COORDINATES, best])
        return super().predict(labels)

    def _rebuilt(self, labels: Floats, start: Floats) -> tuple[Floats, int]:
        """A grid, and the round until which it is fine enough."""
        size, rank = self._design.rows.shape
        t, spacing = len(labels), _MOVING_SPACING[rank - 1]
        # On a long horizon the prior is costly to evaluate, so the first grids serve longer.
        ahead = max(t, _FEWEST_ROUNDS, min(size // 100, _MOST_FIRST_ROUNDS))
        budget = min(_MOVING_ATOMS, max(_MOVING_ATOMS // 4, _MOVING_WORK // size))
        while True:
            until = t + ahead
            atoms = _build(self._design, labels, until, start, self._depth, spacing, budget)
            if atoms.size:
                return _waive(self._design, atoms, self._waived), until
            if ahead > _FEWEST_ROUNDS:
                ahead = max(ahead // 8, _FEWEST_ROUNDS)
            else:
                spacing *= _COARSENING
