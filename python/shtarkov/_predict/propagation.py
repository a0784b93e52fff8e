"""Normalized maximum likelihood by expectation propagation, mixed over several penalties.

cpp/methods/predict/propagation.hpp describes the approximation. bench.prediction_regret measures
what the constants here were chosen by.
"""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._predict.mixing import clipped, least_probability, with_least_penalty
from shtarkov._run import costs

MAX_RANK = 200

# Rows of the core's table, which has a column for each penalty.
_LOG_WEIGHT, _LOG_ODDS, _LOG_SUM = 0, 1, -1
_PENALTIES = 8

# With k weights that are all but free, fewer than k rows lie near the boundary once a typical |x.w|
# passes T / k. Weaker penalties make the iteration unstable and serve no labeling better, so |x.w|
# is kept below that, or below this on a short horizon.
_LEAST_LARGEST_MARGIN = 10.0
# A free intercept gets this share of the least precision, and at most this much, to stay finite.
_INTERCEPT_SHARE, _INTERCEPT_PRECISION = 0.05, 3e-3
# A stronger penalty weighs this many times its share of the sum, within these bounds.
_WEIGHT_PER_SHARE, _LEAST_WEIGHT, _MOST_WEIGHT_PER_RANK, _MOST_WEIGHT = 2.0, 1e-3, 0.004, 0.1
# Repeated rows reach the boundary together, which a normal law misses: with next to no penalty it
# overstates the sum by many nats. If at most this share are distinct, all penalties weigh alike.
_FEW_DISTINCT = 0.5

_SETTLED = 1e-3  # nats that the last sweep of the set-up may change a sum by
_FEWEST_SWEEPS, _MOST_SWEEPS, _SET_UP_SECONDS = 4, 30, 1.5
_ROUND_SECONDS = 0.02  # a round's refits stop here, since a round does not hear Ctrl-C
# Round t moves the fit by about d / t of its spread, and refits that share of the sites. Each
# weight is allowed some regret, so past this rank the share falls again.
_MOST_DEMANDING_RANK = 10

# Looking ahead saves up to a nat. It is done up to this rank: for a ball, for a weight whose
# precision is below the next number, or where the median of x' H^-1 x passes the last, so that most
# rows move the fit far.
_LOOK_AHEAD_RANK, _WEAK_PRECISION, _LARGE_RESPONSE = 20, 0.05, 0.4
# It takes this many times the usual share of refits, and that many times more while rows move the
# fit far. That is judged once in so many rounds.
_LOOK_AHEAD_REFITS, _UNSETTLED_REFITS, _ROUNDS_TO_JUDGE = 4, 7.5, 8
_NEARLY_CERTAIN = 2e-3  # a label rarer than this is not tried
_ALIGNMENT = 64  # bytes in the widest pack, which loads at half the speed across cache lines


class Effort(NamedTuple):
    """Round t refits ``early / t`` sites, within the two bounds."""

    least: int
    most: int
    early: float
    looks_ahead: bool
    stride: int  # from one site to the next; 0 takes the seen rows only, in order


class Propagation:
    """The first penalty is the caller's. The stronger ones make up for its approximations."""

    method = "propagation"

    def __init__(self, design: Design, intercept: bool) -> None:
        size, rank = design.rows.shape
        self._design, self._least = design, least_probability(size)
        self._prior = _settled_sites(design, intercept)
        self._prior[_LOG_WEIGHT] = _log_weights(design, intercept, self._prior[_LOG_SUM])
        loose = design.ball or bool(design.metric[intercept:].min() < _WEAK_PRECISION)
        looks_ahead = rank <= _LOOK_AHEAD_RANK and (loose or self._rows_move_far(self._prior))
        share = (
            _LOOK_AHEAD_REFITS * rank if looks_ahead else min(rank, _MOST_DEMANDING_RANK**2 / rank)
        )
        most = min(size, math.ceil(_ROUND_SECONDS / costs.refit_site(rank)))
        # A site goes stale as the fit drifts. With r refits a round, that costs O(T / r^2).
        self._effort = Effort(math.isqrt(size), most, share * size, looks_ahead, _stride(size))
        self.reset()

    def reset(self) -> None:
        # With a look ahead, the tables after the labels 0 and 1 follow the current one.
        self._tables = _aligned((1 + 2 * self._effort.looks_ahead, *self._prior.shape))
        self._tables[:] = self._prior
        self._looked_ahead = False
        self._unsettled = self._effort.looks_ahead and self._rows_move_far(self._prior)

    def predict(self, labels: Floats) -> float:
        table = self._tables[0]
        one = core.predict_sites(self._design, len(labels), table)
        self._looked_ahead = self._effort.looks_ahead and min(one, 1 - one) > _NEARLY_CERTAIN
        if self._looked_ahead:
            sweep = self._sweep(len(labels) + 1)
            one = core.look_ahead(self._design, labels, sweep, table, self._tables[1:])
        return clipped(one, self._least)

    def observe(self, labels: Floats) -> None:
        table = self._tables[0]
        if self._looked_ahead:
            sweep, outcome = self._sweep(len(labels)), self._tables[1 + int(labels[-1])]
            core.adopt_outcome(self._design, len(labels) - 1, sweep, table, outcome)
        else:
            certain = self._effort.looks_ahead and (table[_LOG_ODDS, 0] > 0) == labels[-1]
            core.observe_sites(self._design, labels, self._sweep(len(labels), certain), table)
        if self._effort.looks_ahead and len(labels) % _ROUNDS_TO_JUDGE == 0:
            self._unsettled = self._rows_move_far(table)

    def _rows_move_far(self, table: Floats) -> bool:
        return core.median_response(self._design, table) > _LARGE_RESPONSE

    def _sweep(self, seen: int, briefly: bool = False) -> tuple[int, int, int]:
        least, most, early, _, stride = self._effort
        early *= _UNSETTLED_REFITS if self._unsettled else 1
        refits = least if briefly else min(max(int(early / seen), least), most)
        return refits, len(self._design.rows) if stride else seen, stride or 1


def _aligned(shape: tuple[int, ...]) -> Floats:
    spare = np.empty(math.prod(shape) + _ALIGNMENT // 8)
    first = -spare.ctypes.data % _ALIGNMENT // 8
    return spare[first : first + math.prod(shape)].reshape(shape)


def _log_weights(design: Design, intercept: bool, log_sums: Floats) -> Floats:
    """Of the penalties in the mixture."""
    size, rank = design.rows.shape
    if not design.ball and (_raised_metric(design, intercept) > design.metric).any():
        # Rows that agree along one generic direction are the same.
        along = design.rows @ np.sqrt(np.arange(rank) + math.e)
        if len(np.unique(along.round(9))) <= _FEW_DISTINCT * size:
            return np.zeros(_PENALTIES)
    shares = np.exp(np.nan_to_num(log_sums[1:] - log_sums[0]).clip(max=0))
    heaviest = min(_MOST_WEIGHT_PER_RANK * rank, _MOST_WEIGHT)
    return np.append(0.0, np.log(np.clip(_WEIGHT_PER_SHARE * shares, _LEAST_WEIGHT, heaviest)))


def _settled_sites(design: Design, intercept: bool) -> Floats:
    """The table before any label."""
    size, rank = design.rows.shape
    table = core.start_sites(design, *_penalties(design, intercept))
    seconds = size * costs.refit_site(rank)
    sweep, threads = (size, size, _stride(size)), threads_for(seconds, 1)
    for _ in range(min(max(int(_SET_UP_SECONDS / seconds), _FEWEST_SWEEPS), _MOST_SWEEPS)):
        before = table[_LOG_SUM].copy()
        core.refit_sites(design, np.empty(0), sweep, table, threads)
        if np.abs(table[_LOG_SUM] - before).max() < _SETTLED:
            break
    return table


def _penalties(design: Design, intercept: bool) -> tuple[Floats, Floats]:
    """For each column of the table, the weights' precisions and its share of a ball's bound."""
    rank = len(design.metric)
    metric = _raised_metric(
        design._replace(metric=np.zeros(rank)) if design.ball else design, intercept
    )
    least = metric[intercept:].min()
    # They run up to the curvature of Jeffreys' prior at zero, or else double about once each.
    added = np.append(0, np.geomspace(least, max(rank / 4, 16 * least), _PENALTIES - 1))
    precisions = metric[:, None] + added * (not design.ball)
    precisions[:intercept] += min(_INTERCEPT_SHARE * least, _INTERCEPT_PRECISION)
    return precisions, np.exp2(-np.arange(_PENALTIES, dtype=np.float64))


def _raised_metric(design: Design, intercept: bool) -> Floats:
    size, rank = design.rows.shape

    def raised(free: int) -> Floats:
        margin = max(size / free, _LEAST_LARGEST_MARGIN)
        return with_least_penalty(design, intercept, margin).metric

    metric = raised(rank)
    free = int(np.count_nonzero(metric > design.metric))
    return raised(free + intercept) if 0 < free < rank - intercept else metric


def _stride(size: int) -> int:
    """A step that visits every site, and mixes seen rows with open ones, which else oscillate."""
    golden = int(size * (math.sqrt(5) - 1) / 2)
    return next(step for step in range(golden, size) if math.gcd(step, size) == 1)
