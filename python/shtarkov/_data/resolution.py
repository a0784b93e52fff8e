"""Whether a basis, which rounds at each column's largest entries, resolves its small ones."""

from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import LimitError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._run import costs

# The basis tells an entry from zero down to this fraction of the largest in its column.
_RESOLUTION = 1e-14
# An entry that no allowed weight can move by this much is as good as zero.
_NEGLIGIBLE_MOVE = 1e-9
# A hidden entry this far below all the others is not one more of them.
_RESIDUE = 1e-8


class Scales(NamedTuple):
    """``cpp/data/resolution.hpp`` describes the fields."""

    split_columns: list[int]
    tiny_rows: bool
    hidden_entries: bool
    near_ties: bool

    @staticmethod
    def of(X: Floats, intercept: bool) -> "Scales":
        return Scales(*core.find_scales(X, intercept, threads_for(costs.fit(*X.shape), 1)))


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


def refuse_fill_values(X: Floats, intercept: bool) -> None:
    """For a single fit: refuse only hidden entries that a coefficient of 1 would feel.

    Smaller ones are what a kernel or a subtraction leaves of zeros, and count as zeros.
    """
    if Scales.of(X, intercept).hidden_entries:
        refuse_hidden_entries(X, intercept, 1.0)


def without_residues(X: Floats) -> Floats:
    """X with zeros for what rounding has left of zeros: entries hidden, and far below the rest."""
    sizes = np.abs(X)
    hidden = sizes <= _RESOLUTION * sizes.max(axis=0)
    least_seen = sizes.min(axis=0, where=~hidden, initial=np.inf)
    return np.where(hidden & (sizes <= _RESIDUE * least_seen), 0.0, X)
