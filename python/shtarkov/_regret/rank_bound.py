"""Quick proofs of a high rank, so that a refusal or an answer need not wait for the reduction."""

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.basis import metric_root
from shtarkov._data.dataset import Dataset
from shtarkov._regret.problem import Problem
from shtarkov._run import costs

HIGHEST_RANK = 2000  # that sampling takes, and so any method

_WORTH_SECONDS = 0.2  # a quicker reduction finds the rank soon enough
_MOST_ROWS = 5000  # whose Gram matrix takes about a second to factor
_SPARE_ROWS = 50  # a square block is often nearly singular
# Of a squared singular value, where no entry passes 1. It is far above the Gram matrix's rounding.
_LEAST_SQUARE = 1e-7
# A design keeps a direction whose singular value is this share of the root of the metric.
_LEAST_SHARE = 1e-6


def rank_exceeds(problem: Problem, limit: int, least_share: float = _LEAST_SHARE) -> bool:
    """True only if more than ``limit`` weights matter. False proves nothing.

    The singular values of a block of X are at most those of X, and Cholesky's factor of its Gram
    matrix less s^2 I exists only if they all pass s.
    """
    size, columns = problem.data.matrix.shape
    if min(size, columns) <= limit or costs.reduce(size, columns) < _WORTH_SECONDS:
        return False
    chosen = problem.data.X[:, np.linspace(0, columns - 1, limit + 1).astype(np.intp)]
    largest = np.abs(chosen).max(axis=0)
    if not largest.all():
        return False
    rows = np.linspace(0, size - 1, min(size, limit + _SPARE_ROWS)).astype(np.intp)
    rows = np.union1d(rows, np.abs(chosen).argmax(axis=0))  # a rare level has few other rows
    block = chosen[rows] / largest
    with np.errstate(over="ignore"):
        least = (least_share * metric_root(problem.epsilon, problem.radius) / largest) ** 2
    return _passes(block.T @ block, np.minimum(least, len(rows)) + _LEAST_SQUARE)


def has_independent_rows(data: Dataset) -> bool:
    """True only if the rank is the number of rows. False proves nothing."""
    size, columns = data.matrix.shape
    if (
        size > min(columns + data.intercept, _MOST_ROWS)
        or costs.reduce(size, columns) < _WORTH_SECONDS / 10
    ):
        return False
    block = data.X / np.maximum(np.abs(data.X).max(axis=0), 1e-300)
    return _passes(block @ block.T + data.intercept, _LEAST_SQUARE)


def _passes(gram: Floats, least: Floats | float) -> bool:
    gram[np.diag_indices(len(gram))] -= least
    try:
        np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return False
    return True
