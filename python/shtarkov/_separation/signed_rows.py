"""A dataset's rows in the form that the search for separating directions takes."""

import contextlib
import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats, Positions
from shtarkov._data.dataset import Dataset
from shtarkov._data.scaling import median_and_spread
from shtarkov._separation.cone import Cone, Vectors, find_cone
from shtarkov._solver import Solution

# Rows too near a tie to decide in any units count as tied within this many times their rounding.
_UNDECIDED_TIES = 1e2
_MOST_STRETCH = 1e12  # of a column's unit: a typical entry must stay well above the rounding
_LEAST_UNIT = 1e-4  # of the centre, whose rounding a smaller unit would magnify

_Unit = Literal["median", "largest", "least"]


class SignedRows(NamedTuple):
    """The rows of a dataset times the signs of their labels, in units that no outlier distorts.

    Columns are centred on a median and divided by a median distance from it, and then rows are
    scaled to length 1. None of this changes which rows can be separated.
    """

    data: Dataset
    rows: Vectors
    kept: Positions  # which of the coefficients, the intercept first, the columns of `rows` are
    shifts: Floats  # for each coefficient, its column's centre over its scale
    scales: Floats

    @staticmethod
    def of(data: Dataset, unit: _Unit = "median") -> "SignedRows":
        """``unit`` says which of a column's distances from its centre it is divided by."""
        X, first = data.X, int(data.intercept)
        centre, scale = median_and_spread(X, data.intercept, data.scaling)
        values = np.ones((len(X), first + X.shape[1]))
        np.subtract(X, centre, out=values[:, first:])
        if unit != "median":
            distances = np.abs(values[:, first:])
            seen = distances > _LEAST_UNIT * np.abs(centre)
            least = distances.min(axis=0, where=seen, initial=np.inf).clip(max=scale)
            scale = np.clip(
                least if unit == "least" else distances.max(axis=0),
                scale / _MOST_STRETCH,
                scale * _MOST_STRETCH,
            )
        values[:, first:] /= scale
        values *= 2 * data.y[:, None] - 1
        shifts, scales = np.append([0] * first, centre / scale), np.append([1] * first, scale)
        # Centring exposes the rounding of the entries.
        rows = Vectors.unit(values, 2 * math.ulp(1.0) * float(np.linalg.norm(shifts)))
        return SignedRows(data, rows, np.arange(len(scales)), shifts, scales)

    def without(self, columns: Positions | None) -> "SignedRows":
        if columns is None or len(columns) == 0:
            return self
        rows = Vectors(np.delete(self.rows.values, columns, axis=1), self.rows.error)
        return self._replace(rows=rows, kept=np.delete(self.kept, columns))

    def cone(self, solution: Solution | None, error_factor: float) -> Cone | None:
        """The cone of separating directions. A fit of the dataset may already be inside it."""
        cone = self._centred_cone(solution, error_factor)
        if cone is None or not self.data.intercept:
            return cone
        # The raw intercept takes only the infinite coefficients' shifts. A finite one is exactly
        # zero on the cone, and its rounding times a large shift would hide the rest.
        forms, errors = cone.coefficients.values.copy(), cone.coefficients.error.copy()
        shares = np.append(1, (-self.shifts[self.kept] * cone.coefficients.nonzero())[1:])
        forms[0], errors[0] = shares @ forms, np.abs(shares) @ errors
        return cone._replace(coefficients=Vectors(forms, errors))

    def _centred_cone(self, solution: Solution | None, error_factor: float) -> Cone | None:
        coefficients = Vectors.unit(np.eye(len(self.kept)), 0.0)
        if solution and solution.separated and len(self.kept) == len(self.scales):
            coef, intercept = self.data.unscale(solution.w)
            inside = np.append([intercept] * self.data.intercept, coef) * self.scales
            inside[0] += self.shifts @ inside
            if self.rows.separated_by(inside).all():
                return Cone(np.arange(len(self.data.X)), self.rows, coefficients, inside)
        return find_cone(self.rows, coefficients, error_factor)

    def coefficients(self, cone: Cone) -> Floats:
        """The map from the cone's coordinates to raw coefficients, exactly zero if finite."""
        lengths = cone.coefficients.nonzero() / self.scales[self.kept]
        matrix = np.zeros((len(self.scales), len(cone.inside)))
        matrix[self.kept] = cone.coefficients.values * lengths[:, None]
        return matrix


def separating_cone(
    data: Dataset, left_out: Positions | None = None, solution: Solution | None = None
) -> tuple[SignedRows, Cone | None]:
    """The cone of a dataset without some of its coefficients, and the rows that it is stated in.

    In small units, rows that share one huge entry are nearly parallel. In large ones, rows that
    differ only in a column's small entries are. One unit may decide what the others cannot.
    """
    for unit in get_args(_Unit):
        signed = SignedRows.of(data, unit).without(left_out)
        with contextlib.suppress(ToleranceError):
            return signed, signed.cone(solution, 1.0)
    signed = SignedRows.of(data).without(left_out)
    return signed, signed.cone(solution, _UNDECIDED_TIES)
