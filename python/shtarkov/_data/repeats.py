"""Finding the rows that repeat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats, Positions
from shtarkov._data.table import Matrix

_BLOCK_CELLS = 2**15  # stays in the cache through the passes of `_mixed`
_REFINEMENTS = 2  # the second tells dummies of equal counts apart by the rows that they share
# Odd constants with well-spread bits, from the SplitMix64 generator.
_STEP, _MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def equal_rows(matrix: Matrix, extras: Sequence[Floats]) -> tuple[Positions, Positions]:
    """Group the rows that are equal, and have equal entries in each of ``extras``.

    Returns the first row of each group, and each row's group. The order of the groups depends on
    their values alone. Rows are grouped by a hash and then compared, so a collision cannot merge
    two: it only makes the search start again with another hash.
    """
    size, width = matrix.shape
    salt = 0
    while True:
        keys = _mixed(np.arange(salt, salt + width + len(extras), dtype=np.uint64) * _STEP + _STEP)
        hashes = _row_hashes(matrix, keys[:width])
        for extra, key in zip(extras, keys[width:], strict=True):
            hashes += _cell_hashes(extra, key)
        distinct, groups = np.unique(hashes, return_inverse=True)
        firsts = np.full(len(distinct), size, np.intp)
        np.minimum.at(firsts, groups, np.arange(size))
        twins = firsts[groups]
        if len(firsts) == size or all(_same(part, twins) for part in (matrix, *extras)):
            return firsts, groups
        salt += len(keys)


def column_order(X: Floats, extras: Sequence[Floats], counts: Floats) -> Positions:
    """An order of the columns that depends on neither their given order nor that of the rows.

    Each row is hashed with the hashes of the columns, and each column with those of the rows. Only
    columns that `_REFINEMENTS` such rounds cannot tell apart stay in their given order. Merging
    equal rows changes nothing.
    """
    repeats = np.ceil(np.minimum(counts, 2.0**53)).astype(np.uint64)
    rows = np.ones(len(X), np.uint64)
    for place, extra in enumerate(extras):
        rows += _cell_hashes(extra, np.uint64(2 * place + 1))
    cells, columns = _cell_hashes(X, _STEP), np.ones(X.shape[1], np.uint64)
    for _ in range(_REFINEMENTS):
        rows = _mixed(rows + cells @ columns)
        columns = _mixed(columns + (repeats * rows) @ cells)
    return np.argsort(columns, kind="stable")


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble in place. Zero stays zero."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= _MULTIPLIER
    return bits


def _cell_hashes(values: Floats, keys: Any) -> NDArray[np.uint64]:
    """Zero for a cell of 0.0 or -0.0, so that a row has one hash whether sparse or dense."""
    bits = (values + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= keys | np.uint64(1)
    return _mixed(bits)


def _row_hashes(matrix: Matrix, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    if isinstance(matrix, np.ndarray):
        ones = np.ones(len(keys), np.uint64)
        return np.concatenate([_cell_hashes(matrix[rows], keys) @ ones for rows in _blocks(matrix)])
    sums = np.zeros(matrix.nnz + 1, np.uint64)
    np.cumsum(_cell_hashes(matrix.data, keys[matrix.indices]), out=sums[1:])
    return np.diff(sums[matrix.indptr])


def _same(values: Matrix, twins: Positions) -> bool:
    if isinstance(values, np.ndarray):
        return all((values[rows] == values[twins[rows]]).all() for rows in _blocks(values))
    return not (values - values[twins]).nnz


def _blocks(values: Floats) -> list[slice]:
    step = 1 + _BLOCK_CELLS // max(values[0].size, 1)
    return [slice(first, first + step) for first in range(0, len(values), step)]
