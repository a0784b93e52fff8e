"""A mixture of logistic models on a grid, for up to four weights."""

import math
from functools import partial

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
_MOVING_SPACING = (0.6, 0.9, 1.7, 1.9)
_MOVING_ATOMS = 400_000
_MOVING_WORK = 2_000_000_000  # atoms times rows
# A moving grid is built anew once its edge gives this share of either label's probability.
# Far out the prior's volume can outweigh a poor fit, and the edge of a new grid holds more. Then a
# few times its share is allowed, up to the last number.
_EDGE_SHARE, _EDGE_GROWTH, _MOST_EDGE_SHARE = 2e-3, 8.0, 0.2

# The moving grid's prior comes from a series, whose first correction tells how far to trust it.
# Where that is small everywhere, the error is under 0.005 nats. Where it is small on average, the
# error is near 0.01, and a fixed grid is worth little time; otherwise it is worth seconds.
_SMALL_EVERYWHERE, _SMALL_ON_AVERAGE = 0.06, 0.03
_FEW_ATOMS, _MANY_ATOMS = 30_000, 200_000
_FIXED_WORK = 500_000_000  # atoms times rows

# The largest typical |x.w| of a moving grid over T, and of a fixed one over T^2.
_MOVING_MARGIN, _FIXED_MARGIN = 5.0, 1000.0
# The shell of a ball's prior suits no direction that the ball holds within this many standard
# deviations, and to this share of its widest direction. Those get a normal prior instead, whose
# variance is their reach.
_THIN_REACH, _THIN_SHARE = 0.45, 0.4
_PEAK = 0.28  # of z expit(-z)
_EQUALIZE_SECONDS = 1e-5  # for each atom, at the least
_DEVIATIONS_BEYOND = 5.5  # of the penalty, past the farthest maximizer
# A moving grid first covers the fits within this many nats of the best. Once its edge has mattered,
# it covers those within the second number, even after the most surprising label.
_FIRST_DEPTH, _DEPTH_AFTER_SURPRISE = 16.0, 9.0
# A moving grid serves at least this many rounds, and the first up to this many on a long horizon.
_FEWEST_ROUNDS, _MOST_FIRST_ROUNDS = 8, 32
# When even the fewest rounds need too many atoms, the grid is blurred: by the least of these
# amounts that suffices, and past the last with longer steps. It then serves only until the labels
# since its building have become this unlikely, because few of its atoms are left.
_BLURS, _COARSENING, _LEAST_CHANCE = (0.0, 0.03, 0.1, 0.3, 1.0), 1.4, 1 / 32


def grid_strategy(design: Design, intercept: bool) -> "FixedGrid":
    """A grid that follows the labels, unless one for all labelings is better and affordable."""
    size, rank = design.rows.shape
    if design.ball:
        return _grid_for_ball(design, intercept)
    moving = MovingGrid(with_least_penalty(design, intercept, _MOVING_MARGIN * size))
    largest, mean = moving.corrections()
    if rank > 1 and largest < _SMALL_EVERYWHERE:
        return moving
    budget = min(_FEW_ATOMS if mean < _SMALL_ON_AVERAGE else _MANY_ATOMS, _FIXED_WORK // size)
    return (
        _fixed_grid(with_least_penalty(design, intercept, _FIXED_MARGIN * size**2), budget)
        or moving
    )


def _grid_for_ball(design: Design, intercept: bool) -> "MovingGrid":
    size = len(design.rows)
    with np.errstate(divide="ignore"):
        reach = np.sqrt(size / 4 / design.metric)  # of each weight, in its standard deviations
    thin = reach < min(_THIN_REACH, _THIN_SHARE * reach[intercept:].max())
    penalties = np.where(thin, size / 4 / reach, 0)
    penalized = Design(design.rows, penalties, False)
    return MovingGrid(
        with_least_penalty(penalized, intercept, _MOVING_MARGIN * size), design.metric * ~thin
    )


def _fixed_grid(design: Design, budget: int) -> "FixedGrid | None":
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
    return FixedGrid(design, atoms.take(order, axis=1))


def table_of_atoms(points: Floats, weights: Floats) -> Floats:
    """A mixture of the models with these coefficients, in the layout of the core."""
    count, rank = points.shape
    atoms = np.zeros((_COORDINATES.start + rank, count + -count % core.mixture_padding))
    atoms[_LOG_WEIGHT, count:], atoms[_FACTOR] = core.log_weight_of_padding, 1
    atoms[_LOG_WEIGHT, :count], atoms[_COORDINATES, :count] = np.log(weights), points.T
    return atoms


def _build(
    design: Design,
    labels: Floats,
    until: int,
    start: Floats,
    depth: float,
    spacing: float,
    budget: int,
    blur: float = 0.0,
    ball: Floats | None = None,
) -> Floats:
    threads = threads_for(costs.build_grid(*design.rows.shape), 1)
    atoms: Floats = core.build_grid(
        design, labels, until, start, depth, spacing, blur, ball, budget, threads
    )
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
    With ``ball``, the prior suits the weights that have ``ball @ w**2 <= 1``.
    """

    method = "moving grid"

    def __init__(self, design: Design, ball: Floats | None = None) -> None:
        rank = len(design.metric)
        self._design, self._ball, self._spacing = design, ball, _MOVING_SPACING[rank - 1]
        self._depth = _FIRST_DEPTH
        atoms, until, blur = self._rebuilt(np.empty(0), np.zeros(rank), 0.0)
        self._first = (until, blur, self._depth)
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
        self._until, self._blur, self._depth = self._first
        self._one, self._chance, self._edge_share = 0.5, 1.0, _EDGE_SHARE

    def predict(self, labels: Floats) -> float:
        t = len(labels)
        if t < self._until and self._chance > _LEAST_CHANCE:
            if self._predict_with_edge(t) < self._edge_share:
                return self._one
            self._until = t  # so that an interrupted call does not predict twice on this grid
            self._depth = _DEPTH_AFTER_SURPRISE - math.log(self._least)
            blur = self._blur
        else:
            blur = _BLURS[max(_BLURS.index(self._blur) - 1, 0)]
        best = np.argmax(self._atoms[_LOG_WEIGHT] + np.log(self._atoms[_FACTOR]))
        start = self._atoms[_COORDINATES, best]
        self._atoms, self._until, self._blur = self._rebuilt(labels, start, blur)
        share = self._predict_with_edge(t)
        self._chance, self._edge_share = 1.0, _EDGE_SHARE
        if share > _EDGE_SHARE / 2 and self._depth > _FIRST_DEPTH:
            self._edge_share = min(_EDGE_GROWTH * share, _MOST_EDGE_SHARE)
        return self._one

    def observe(self, labels: Floats) -> None:
        super().observe(labels)
        if self._blur:
            self._chance *= self._one if labels[-1] else 1 - self._one

    def _predict_with_edge(self, t: int) -> float:
        """Set `_one`, and return the edge's share in the probability of either label."""
        zero, one, edge_zero, edge_one = core.predict_atoms(self._atoms, self._design.rows, t)
        self._one = clipped(one, self._least)
        return max(edge_zero / (zero + self._least), edge_one / (one + self._least))

    def _rebuilt(self, labels: Floats, start: Floats, blur: float) -> tuple[Floats, int, float]:
        """A grid, the round until which it is fine enough, and its blur."""
        (size, rank), t, spacing = self._design.rows.shape, len(labels), self._spacing
        # On a long horizon the prior is costly to evaluate, so the first grids serve longer.
        ahead = max(t, _FEWEST_ROUNDS, min(size // 100, _MOST_FIRST_ROUNDS))
        budget = min(_MOVING_ATOMS, max(_MOVING_ATOMS // 4, _MOVING_WORK // size))
        level = _BLURS.index(blur)
        while True:
            until, blur = t + ahead, _BLURS[level]
            build = partial(_build, self._design, labels, until, start, self._depth)
            # Where one grid has been too large, a coarse trial finds out cheaply about the next.
            hopeful = not blur or build(2 * spacing, budget >> rank, blur, self._ball).size
            if hopeful and (atoms := build(spacing, budget, blur, self._ball)).size:
                return atoms, until, blur
            if level + 1 < len(_BLURS):
                level += 1
            elif ahead > _FEWEST_ROUNDS:
                ahead = max(ahead // 8, _FEWEST_ROUNDS)
            else:
                spacing *= _COARSENING
