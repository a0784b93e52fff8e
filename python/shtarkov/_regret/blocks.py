"""Rows that share no weight with the others. The regrets of such blocks add."""

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats, Positions
from shtarkov._data.dataset import Dataset
from shtarkov._regret.problem import Problem

# Orthonormal rows whose product is under this share of their lengths are taken as orthogonal.
# A mistake is caught by the blocks' ranks, which then do not add up.
_ORTHOGONAL = 1e-11


def may_split(problem: Problem) -> bool:
    """A ball ties all the weights together, and so does an intercept beside penalized ones."""
    return problem.epsilon == 0 or not (problem.data.intercept or problem.epsilon is None)


def independent_blocks(problem: Problem) -> list[Problem]:
    """The blocks of a problem whose rows are distinct and not zero; itself, if it is one block."""
    data = problem.data
    if problem.positives is not None or not may_split(problem):
        return [problem]
    if problem.epsilon == 0:
        # Only the span of the columns matters, and the projection on it is block-diagonal.
        groups = _connected(problem.design.rows, _ORTHOGONAL)
    elif not data.X.all():
        groups = _connected((data.X != 0).astype(float), 0)
    else:
        return [problem]
    if len(groups) == 1:
        return [problem]
    blocks = [Problem(_used_columns(data.take(rows)), problem.epsilon) for rows in groups]
    if problem.epsilon == 0 and sum(block.data.rank for block in blocks) != data.rank:
        return [problem]
    return blocks


def _used_columns(data: Dataset) -> Dataset:
    used = np.flatnonzero(data.X.any(axis=0))
    return data.with_columns(used) if len(used) else data


def _connected(rows: Floats, closeness: float) -> list[Positions]:
    """The components of the graph that joins two rows if they are not orthogonal."""
    lengths = np.sqrt(np.einsum("tj,tj->t", rows, rows))
    # Unequal multiples, so that the rows of a group do not cancel.
    multiples = np.random.default_rng(0).uniform(1, 2, len(rows)) / np.maximum(lengths, 1e-300)
    left, groups = np.ones(len(rows), bool), []
    while left.any():
        group: NDArray[np.bool_] = np.zeros(len(rows), bool)
        added = np.flatnonzero(left)[:1]
        while len(added):
            group[added], left[added] = True, False
            products = np.einsum(
                "tj,j->t", rows, np.einsum("t,tj->j", multiples[added], rows[added])
            )
            added = np.flatnonzero(
                left & (np.abs(products) > closeness * lengths * len(added) ** 0.5)
            )
        groups.append(np.flatnonzero(group))
    return groups
