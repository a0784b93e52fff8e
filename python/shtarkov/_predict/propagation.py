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
_LOG_WEIGHT, _LOG_ODDS, _MULTIPLIER, _LOG_SUM = 0, 1, -3, -1
_PENALTIES = 8

# Once a typical |x.w| passes a few T / d, fewer than d rows lie near the boundary. Weaker penalties
# than that make the iteration unstable, and serve no labeling better.
_LARGEST_MARGIN = 3.0
# A free intercept gets this share of the least precision, and at most this much, to stay finite.
_INTERCEPT_SHARE, _INTERCEPT_PRECISION = 0.05, 3e-3
# A stronger penalty weighs this many times its share of the sum, within these bounds.
_WEIGHT_PER_SHARE, _LEAST_WEIGHT, _MOST_WEIGHT_PER_RANK, _MOST_WEIGHT = 2.0, 1e-3, 0.004, 0.1

_SETTLED = 1e-3  # nats that the last sweep of the set-up may change a sum by
_FEWEST_SWEEPS, _MOST_SWEEPS, _SET_UP_SECONDS = 4, 30, 1.5
_ROUND_SECONDS = 0.02  # a round's refits stop here, since a round does not hear Ctrl-C
# Round t moves the fit by about d / t of its spread, and refits that share of the sites. Each
# weight is allowed some regret, so past this rank the share falls again.
_MOST_DEMANDING_RANK = 10

# Looking ahead costs about ten times as much, and saves up to a nat. It is done up to this rank,
# for a ball or where the median of x' H^-1 x passes the next, so that most rows move the fit far.
_LOOK_AHEAD_RANK, _LOOK_AHEAD_RESPONSE = 20, 0.4
_LOOK_AHEAD_REFITS = 30  # times the usual share
_NEARLY_CERTAIN = 2e-3  # a label rarer than this is not tried
_LARGEST_CORRECTION = 3.0  # to the cavity's log odds; more means that a refit has not converged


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
        shares = np.exp(np.nan_to_num(self._prior[_LOG_SUM] - self._prior[_LOG_SUM, 0]).clip(max=0))
        heaviest = min(_MOST_WEIGHT_PER_RANK * rank, _MOST_WEIGHT)
        self._prior[_LOG_WEIGHT, 1:] = np.log(
            np.clip(_WEIGHT_PER_SHARE * shares[1:], _LEAST_WEIGHT, heaviest)
        )
        looks_ahead = rank <= _LOOK_AHEAD_RANK and (
            design.ball or core.median_response(design, self._prior) > _LOOK_AHEAD_RESPONSE
        )
        share = (
            _LOOK_AHEAD_REFITS * rank if looks_ahead else min(rank, _MOST_DEMANDING_RANK**2 / rank)
        )
        most = min(size, math.ceil(_ROUND_SECONDS / costs.refit_site(rank)))
        # A site goes stale as the fit drifts. With r refits a round, that costs O(T / r^2).
        self._effort = Effort(math.isqrt(size), most, share * size, looks_ahead, _stride(size))
        self.reset()

    def reset(self) -> None:
        self._table = self._prior.copy()
        self._outcomes: list[Floats] = []  # the table after each label, if they were tried

    def predict(self, labels: Floats) -> float:
        one = core.predict_sites(self._design, len(labels), self._table)
        if self._effort.looks_ahead and min(one, 1 - one) > _NEARLY_CERTAIN:
            one = self._look_ahead(labels)
        return clipped(one, self._least)

    def observe(self, labels: Floats) -> None:
        if self._outcomes:
            self._table, self._outcomes = self._outcomes[int(labels[-1])], []
        else:
            certain = self._effort.looks_ahead and (self._table[_LOG_ODDS, 0] > 0) == labels[-1]
            self._take_in(labels, self._table, briefly=certain)

    def _take_in(self, labels: Floats, table: Floats, briefly: bool = False) -> None:
        least, most, early, _, stride = self._effort
        refits = least if briefly else min(max(int(early / len(labels)), least), most)
        rows = len(self._design.rows) if stride else len(labels)
        core.observe_sites(self._design, labels, (refits, rows, stride or 1), table)

    def _look_ahead(self, labels: Floats) -> float:
        """Refit under each label, and predict by the ratio of the two sums.

        The errors of the sums then cancel from one round to the next, and the last sum is exp F.
        """
        zero, one = self._table.copy(), self._table.copy()
        self._take_in(np.append(labels, 0.0), zero)
        self._take_in(np.append(labels, 1.0), one)
        log_weights, log_odds = self._table[_LOG_WEIGHT], self._table[_LOG_ODDS]
        with np.errstate(invalid="ignore"):
            correction = np.nan_to_num(one[_LOG_SUM] - zero[_LOG_SUM] - log_odds)
        log_odds = log_odds + correction.clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)
        zero[_LOG_WEIGHT] = log_weights - np.logaddexp(0, log_odds)
        one[_LOG_WEIGHT] = log_weights - np.logaddexp(0, -log_odds)
        self._outcomes = [zero, one]
        masses = np.exp([zero[_LOG_WEIGHT], one[_LOG_WEIGHT]] - log_weights.max()).sum(axis=1)
        return float(masses[1] / masses.sum())


def ball_multiplier(design: Design, intercept: bool) -> float:
    """The multiple of a ball's metric which, as a penalty, bounds its regret most tightly."""
    return float(_settled_sites(design, intercept)[_MULTIPLIER, 0])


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
    size, rank = design.rows.shape
    penalized = design._replace(metric=np.zeros(rank)) if design.ball else design
    metric = with_least_penalty(penalized, intercept, _LARGEST_MARGIN * max(size / rank, 10)).metric
    least = metric[intercept:].min()
    # They run up to the curvature of Jeffreys' prior at zero, or else double about once each.
    added = np.append(0, np.geomspace(least, max(rank / 4, 16 * least), _PENALTIES - 1))
    precisions = metric[:, None] + added * (not design.ball)
    precisions[:intercept] += min(_INTERCEPT_SHARE * least, _INTERCEPT_PRECISION)
    return precisions, np.exp2(-np.arange(_PENALTIES, dtype=np.float64))


def _stride(size: int) -> int:
    """A step that visits every site, and mixes seen rows with open ones, which else oscillate."""
    golden = int(size * (math.sqrt(5) - 1) / 2)
    return next(step for step in range(golden, size) if math.gcd(step, size) == 1)
