"""A dataset as distinct rows of whole numbers, which is what the exact method counts on."""

from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import LimitError
from shtarkov._base.types import Floats, Positions
from shtarkov._data.dataset import Dataset
from shtarkov._regret.exact.lattice import Integers, integer_coordinates

# Values are on a grid to within a few roundings of a double or, if they were single, of a float.
_DOUBLE_RESOLUTION, _SINGLE_RESOLUTION = 1e-14, 2e-7
_COARSEST_RESOLUTION = 1e-5  # relative to their range; past it any values would fit some grid


class Cells(NamedTuple):
    """The sufficient statistics are ``ones @ steps``."""

    steps: Integers  # the first column is the intercept's, if there is one
    counts: Floats
    ones: Floats
    offsets: Floats | None
    intercept: bool
    spacings: Floats  # of each column's grid, in the column's own units

    @staticmethod
    def of(data: Dataset) -> "Cells":
        """From merged rows with independent columns."""
        rows, into = data.relabelled(None).merged()
        counts = np.ones(data.size) if data.counts is None else data.counts
        totals, ones = (np.bincount(into, v).astype(float) for v in (counts, counts * data.y))
        grids = [(np.ones(rows.size, np.int64), 1.0)] * data.intercept
        for name, column in zip(data.encoding.names, rows.X.T, strict=True):
            if (grid := _on_grid(column, data.intercept)) is None:
                raise LimitError(
                    f"method='exact' needs columns of evenly spaced values, and column {name!r} "
                    "is continuous: no other labels share its sum, so conditioning on it leaves "
                    "nothing. Round it to a few values, or use method='firth'"
                )
            grids.append(grid)
        steps, spacings = np.column_stack([s for s, _ in grids]), np.array([s for _, s in grids])
        return Cells(steps, totals, ones, rows.offsets, data.intercept, spacings)

    def others(self, free: list[int]) -> Positions:
        return np.delete(np.arange(self.steps.shape[1]), free)


def _on_grid(column: Floats, intercept: bool) -> tuple[Integers, float] | None:
    """A column in steps of its widest grid, and that step. With an intercept, most are zero."""
    values, places, frequencies = np.unique(column, return_inverse=True, return_counts=True)
    distances = values - intercept * values[frequencies.argmax()]
    largest, resolutions = int(np.abs(distances).argmax()), [_DOUBLE_RESOLUTION]
    if len(values) == 2 and intercept:
        return np.sign(distances).astype(np.int64)[places], float(values[1] - values[0])
    amplification = float(np.abs(values).max() / abs(distances[largest]))
    with np.errstate(over="ignore"):
        if (values.astype(np.float32) == values).all():
            resolutions.append(_SINGLE_RESOLUTION)
    for resolution in resolutions:
        resolution = min(resolution * amplification, _COARSEST_RESOLUTION)
        ratios = distances / abs(distances[largest])
        if (
            found := integer_coordinates(ratios[:, None], resolution, most_off_lattice=0)
        ) is not None:
            steps = found[:, 0] * int(np.sign(distances[largest]))
            return steps[places], float(distances[largest] / steps[largest])
    return None
