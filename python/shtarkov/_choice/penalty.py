"""Standardized columns, and the penalty of shortest code on them."""

import math

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Basis

# The core takes draws a pack at a time.
_DRAW_MULTIPLE = 8
_FEWEST_DRAWS = 16
MOST_DRAWS = 256
# About how many penalties a search samples at, and how many Hessians its fits take.
_SAMPLED_PENALTIES = 6
_PATH_HESSIANS = 50
_SAMPLING_SECONDS = 0.01


def _hessian_seconds(size: int, rank: int) -> float:
    """A rough time for one Hessian and its factor, on one thread."""
    return 2e-11 * (size * (rank**2 + 100) + rank**3)


def search_seconds(size: int, rank: int, draws: int) -> float:
    """A rough time for one search for the penalty, on one thread."""
    return 3e-5 + _hessian_seconds(size, rank) * (_SAMPLED_PENALTIES * draws + _PATH_HESSIANS)


def shared_draws(columns: int, count: int, rng: np.random.Generator) -> Floats:
    """Stratified logistic draws for the intercept, above a row of normal ones for each column."""
    chances = (rng.permutation(count) + 0.5) / count
    return np.vstack([np.log(chances / (1 - chances)), rng.standard_normal((columns, count))])


def epsilon_from_log(log_epsilon: float) -> float:
    return math.exp(min(max(log_epsilon, -708), 709))


def choose_epsilon(basis: Basis, labels: Floats) -> float:
    """The penalty of shortest code. The draws are fixed, so the same data give the same penalty."""
    size, rank = basis.rows.shape
    if rank == 0:
        return 1.0
    affordable = _SAMPLING_SECONDS / (_SAMPLED_PENALTIES * _hessian_seconds(size, rank))
    count = int(min(max(affordable, _FEWEST_DRAWS), MOST_DRAWS)) // _DRAW_MULTIPLE * _DRAW_MULTIPLE
    draws = shared_draws(len(basis.directions), count, np.random.default_rng(0))
    threads = threads_for(search_seconds(size, rank, count), 1)
    log_epsilon, _ = core.choose_penalty(
        basis.rows, basis.scales, basis.directions, labels, draws, threads
    )
    return epsilon_from_log(log_epsilon)
