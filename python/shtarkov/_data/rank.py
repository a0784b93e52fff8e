"""The one rule for which columns are aliased."""

import numpy as np

from shtarkov._base.types import Floats, Positions
from shtarkov._data.scaling import Scaling, median_and_spread

_EPSILON = 2.0**-52
# A column this close to the span of the earlier ones, relative to its spread, is aliased.
_ALIASED = 1e-11


def triangle(rows: Floats) -> Floats:
    """The R of a QR decomposition, taken in blocks so that the rows are not copied whole."""
    step = max(1024, 8 * rows.shape[1])
    R = rows[:0]
    for first in range(0, len(rows), step):
        R = np.asarray(np.linalg.qr(np.concatenate([R, rows[first : first + step]]), mode="r"))
    return R


def aliased_columns(X: Floats, intercept: bool, scaling: Scaling) -> Positions:
    """The columns that lie in the span of the earlier ones."""
    centre, spread = median_and_spread(X, intercept, scaling)
    rows = np.hstack([np.ones((len(X), int(intercept))), (X - centre) / spread])
    rows /= np.maximum(np.abs(rows).max(axis=1, initial=0), 1e-300)[:, None]
    shifts = np.append([0] * intercept, centre / spread)
    R = triangle(rows)
    norms = np.linalg.norm(R, axis=0)
    R = R / np.where(norms > 0, norms, 1)
    noise = 1e-14 + np.minimum(2 * _EPSILON * np.abs(shifts), 1e-7)
    most = min(R.shape)
    # Gram-Schmidt, with `mixing` to write each basis vector in the kept columns.
    basis, mixing = np.zeros((most, len(R))), np.zeros((most, most))
    kept: list[int] = []
    for j, column in enumerate(R.T):
        if (rank := len(kept)) == most:
            break
        along = basis[:rank] @ column
        residual = column - along @ basis[:rank]
        residual -= (basis[:rank] @ residual) @ basis[:rank]
        amounts = along @ mixing[:rank, :rank]
        length = np.linalg.norm(residual)
        if length > _ALIASED + noise[j] + np.abs(amounts) @ noise[kept]:
            basis[rank] = residual / length
            mixing[rank, : rank + 1] = np.append(-amounts, 1) / length
            kept.append(j)
    return np.setdiff1d(np.arange(R.shape[1]), kept)
