"""Whether a basis, which rounds at each column's largest entries, resolves its small ones."""

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.errors import LimitError
from shtarkov._base.types import Floats

# The basis tells an entry from zero down to this fraction of the largest in its column.
_RESOLUTION = 1e-14
# An entry that no allowed weight can move by this much is as good as zero.
_NEGLIGIBLE_MOVE = 1e-9
# A column has two scales if its range is this many times what its usual gaps add up to.
_TWO_SCALES = 1e3
# A row this far below the others is under the rounding of sums over them.
_TINY_ROW = 1e-6
# A hidden entry this far below all the others is not one more of them.
_RESIDUE = 1e-8
_SAMPLED_ROWS = 512
_LEAST = 1e-300  # stands in for the size of a column of zeros


def has_one_scale(X: Floats, intercept: bool) -> bool:
    """Is no column split between two scales, and no row tiny?"""
    if not intercept:
        sizes = np.abs(X)
        rows = (sizes / sizes.max(axis=0).clip(_LEAST)).max(axis=1, initial=0)
        if ((rows > 0) & (rows < _TINY_ROW)).any():
            return False
    return not has_two_scales(X, intercept).any()


def has_two_scales(X: Floats, intercept: bool) -> NDArray[np.bool_]:
    """For each column: is its range far beyond its usual gaps, as with a missing-value code?"""
    if len(X) == 1:
        return np.zeros(X.shape[1], bool)
    highest, lowest = X.max(axis=0), X.min(axis=0)
    unit = np.maximum(highest, -lowest).clip(_LEAST)
    ordered = np.sort(X[:: 1 + len(X) // _SAMPLED_ROWS], axis=0) / unit
    gaps = ordered[1:] - ordered[:-1]
    gaps[gaps <= _RESOLUTION * np.abs(ordered[1:])] = np.inf
    gaps.sort(axis=0)
    distinct = np.maximum(np.isfinite(gaps).sum(axis=0), 1)
    lower_quartile = gaps[(distinct - 1) // 4, np.arange(X.shape[1])]
    extent = highest / unit - lowest / unit if intercept else 1
    return np.asarray(extent > _TWO_SCALES * distinct * lower_quartile)


def refuse_hidden_entries(X: Floats, intercept: bool, metric_root: float) -> None:
    """Rounding hides an entry far below its column's largest, though the weights may reach it.

    A few such entries count as zeros. Most of a column, or a whole row, cannot.
    """
    sizes = np.abs(X)
    hidden = sizes <= _RESOLUTION * sizes.max(axis=0)
    missed = hidden & (sizes > _NEGLIGIBLE_MOVE * metric_root)
    columns = 2 * missed.sum(axis=0) >= np.maximum(np.count_nonzero(sizes, axis=0), 1)
    rows = hidden.all(axis=1) & missed.any(axis=1) & (not intercept)
    missed &= columns | rows[:, None]
    if missed.any():
        row, column = divmod(int(missed.argmax()), sizes.shape[1])
        largest = int(sizes[:, column].argmax())
        raise LimitError(
            f"X has {X[row, column]:.3g} at row {row} and {X[largest, column]:.3g} at row "
            f"{largest} of column {column}: too far apart for double precision. Remove the large "
            "entry if it marks a missing value, or round the small one to zero"
        )


def without_residues(X: Floats) -> Floats:
    """X with zeros for what rounding has left of zeros: entries hidden, and far below the rest."""
    sizes = np.abs(X)
    hidden = sizes <= _RESOLUTION * sizes.max(axis=0)
    if not sizes[hidden].any():
        return X
    least_seen = sizes.min(axis=0, where=~hidden, initial=np.inf)
    return np.where(hidden & (sizes <= _RESIDUE * least_seen), 0.0, X)
