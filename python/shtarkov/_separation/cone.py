"""The cone of separating directions, ``{b : rows @ b >= 0}``, found with certificates.

A row is a feature vector times the sign of its label. A set of rows *overlaps* if a positive
combination of them is zero: every direction in the cone then leaves them on the boundary. Such sets
are projected out until no row is left, or until one direction puts all the rest strictly on their
side. Solvers only propose such a set or direction; each is checked before it counts.
"""

from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats, Positions
from shtarkov._data.dataset import Dataset
from shtarkov._data.rank import triangle
from shtarkov._solver import minimize

_LEAST_ERROR, _MOST_ERROR = 1e-14, 1e-7  # the range of a unit row's bound on its rounding
_ERROR_SLACK = 16  # that bound is generous: this fraction of it is still several roundings
_SEPARATED_MARGIN = 15.0  # a converged fit leaves the rows that it can separate beyond this
_SOLVER_TOLERANCE = 1e-10  # of the programmes and least squares that make proposals
_FIT_TOLERANCE = 1e-15  # a fit finds an overlap only if it follows the loss to below that overlap


class Vectors(NamedTuple):
    """Rows, and for each the distance that rounding may have moved it."""

    values: Floats
    error: Floats

    @staticmethod
    def unit(values: Floats, extra_error: float) -> "Vectors":
        """Scale the rows to length 1, in place."""
        error = _LEAST_ERROR + np.minimum(extra_error / _normalize(values), _MOST_ERROR)
        return Vectors(values, error)

    def take(self, which: np.intp | Positions | NDArray[np.bool_]) -> "Vectors":
        return Vectors(self.values[which], self.error[which])

    def nonzero(self) -> NDArray[np.bool_]:
        return _lengths(self.values) > self.error

    def separated_by(self, direction: Floats) -> NDArray[np.bool_]:
        """Which rows are on the positive side by more than the rounding of the product."""
        return np.asarray(self.values @ direction * _ERROR_SLACK > self.error * norm(direction))


class Span(NamedTuple):
    """The span of some rows, without the directions that their errors could account for."""

    whitening: Floats  # the rows times this have orthonormal columns
    null: Floats  # an orthonormal basis of the complement
    error: float

    @staticmethod
    def of(rows: Vectors) -> "Span":
        _, singular, right = np.linalg.svd(triangle(rows.values))
        error = float(norm(rows.error))
        rank = max(1, np.count_nonzero(singular > error))
        whitening, null = right[:rank].T / singular[:rank], right[rank:].T
        # One step of refinement gives the small entries of `null` their relative accuracy.
        missed = (rows.values @ whitening).T @ (rows.values @ null) if null.size else null[:rank]
        return Span(whitening, null - whitening @ missed, error)

    def remove_from(self, rows: Vectors) -> Vectors:
        """Project on the complement. A row inherits the error of the rows that cancel it."""
        inherited = self.error * _lengths(rows.values @ self.whitening)
        return Vectors(rows.values @ self.null, rows.error + inherited)


class Cone(NamedTuple):
    """A cone, in coordinates of its own span, where it has an interior."""

    separated: Positions  # the rows that some direction puts strictly on their side
    rows: Vectors  # those rows
    coefficients: Vectors  # each coefficient of the model, as a linear function of the direction
    inside: Floats  # a direction that separates all of those rows

    def signs(self) -> dict[int, int]:
        """For each coefficient that is not zero on the cone: its one sign there, or 0 for both."""
        infinite = np.flatnonzero(self.coefficients.nonzero())
        signs = np.where(self.coefficients.values @ self.inside < 0, -1, 1)
        factors = signs / np.maximum(_lengths(self.coefficients.values), 1)
        signed = Vectors(
            self.coefficients.values * factors[:, None], self.coefficients.error * np.abs(factors)
        )
        both = np.zeros(len(signs), dtype=bool)
        # The rows with the least margins are the likeliest to be active constraints.
        order = np.argsort(self.rows.values @ self.inside / _lengths(self.rows.values))
        for j in infinite:
            if not both[j] and (direction := self._negative_at(signed.take(j), order)) is not None:
                # That direction also settles any coefficient that is far past its error below 0.
                both |= signed.values @ direction < -_SOLVER_TOLERANCE - 1e3 * signed.error
                both[j] = True
        return {int(j): 0 if both[j] else int(signs[j]) for j in infinite}

    def _negative_at(self, form: Vectors, order: Positions) -> Floats | None:
        """A direction in the cone on which a linear form is negative, or None if there is none.

        By Farkas' lemma, the form is otherwise a nonnegative combination of the rows. The residual
        of the nearest such combination is either zero or that direction. Rows join in batches.
        """
        batch = 3 * len(self.inside)
        active = order[:batch]
        for careful in (False, True):
            while True:
                chosen = self.rows.take(active)
                amounts = _nonnegative_least_squares(chosen.values.T, form.values, careful).clip(0)
                residual = amounts @ chosen.values - form.values
                error = form.error + amounts @ chosen.error
                if norm(residual) <= error:
                    return None
                margins = self.rows.values @ residual
                violated = np.flatnonzero(margins < -error)
                if len(violated) == 0 and form.values @ residual < error - residual @ residual / 2:
                    return np.asarray(residual / (1 + amounts.sum()))
                added = np.setdiff1d(violated[np.argsort(margins[violated])[:batch]], active)
                if len(added) == 0:
                    break
                active = np.concatenate([active, added])
        raise ToleranceError("could not certify the signs of the infinite coefficients")


def find_cone(rows: Vectors, coefficients: Vectors, error_factor: float) -> Cone | None:
    """The cone of the rows, or None if it leaves every row on the boundary.

    Rows tie if they do so within ``error_factor`` times their errors.
    """
    left = np.arange(len(rows.values))
    while (nonzero := rows.nonzero()).any():
        if not nonzero.all():
            left, rows = left[nonzero], rows.take(nonzero)
        if not isinstance(found := _direction_or_overlap(rows, error_factor), Span):
            return Cone(left, rows, coefficients, found)
        rows, coefficients = found.remove_from(rows), found.remove_from(coefficients)
    return None


def _direction_or_overlap(rows: Vectors, error_factor: float) -> Floats | Span:
    """A direction that separates all of the rows, or the span of some that overlap."""
    inexact = Vectors(rows.values, error_factor * rows.error)
    whole = Span.of(inexact)
    basis = whole.whitening
    for propose in (_propose_by_fit, _propose_by_fit, _propose_by_programme):
        direction, near, overlap = propose(inexact, basis)
        if (separated := rows.separated_by(direction)).all():
            return direction
        if overlap:
            return whole
        undecided = np.flatnonzero(near if near.any() else ~separated)
        while len(undecided):
            part = inexact.take(undecided)
            part.error[:] /= _normalize(part.values)
            span = Span.of(part)
            direction, near, overlap = _propose_by_fit(part, span.whitening)
            if overlap:
                return span
            # These rows may be separated by a narrow gap. The next proposal for all the rows
            # is made in a basis that whitens these, in which that gap is wide.
            basis = np.hstack([span.whitening, span.null])
            if near.all() or part.separated_by(direction).all():
                break
            undecided = undecided[near]
    raise ToleranceError(
        "could not certify either separation or overlap: some rows are too close to a "
        "separating boundary for double precision"
    )


# A direction, the rows that it leaves near the boundary, and whether all are proved to overlap.
_Proposal = tuple[Floats, NDArray[np.bool_], bool]


def _propose_by_fit(rows: Vectors, basis: Floats) -> _Proposal:
    data = Dataset(rows.values @ basis, labels=np.ones(len(rows.values)))
    error = (rows.error / _normalize(data.X)).max() * _lengths(basis.T).max() / _ERROR_SLACK
    data.row_error = error * data.scaling.factor.max()
    solution = minimize(data, tolerance=_FIT_TOLERANCE)
    direction = data.unscale(solution.w)[0]
    margins = data.X @ direction
    near = margins <= min(_SEPARATED_MARGIN, margins.max() / 2)
    return basis @ direction, near, solution.overlaps


def _propose_by_programme(rows: Vectors, basis: Floats) -> _Proposal:
    """The direction in a box with the largest least margin, and the support of its dual."""
    from scipy.optimize import linprog

    _normalize(values := rows.values @ basis)
    size, width = values.shape
    constraints = np.hstack([-values, np.ones((size, 1))])
    bounds = [(-1, 1)] * width + [(None, None)]
    result = linprog(np.append(np.zeros(width), -1), constraints, np.zeros(size), bounds=bounds)
    if result.status != 0 or result.x is None:
        return _propose_by_fit(rows, basis)
    return basis @ result.x[:width], result.ineqlin.marginals < -10 * _SOLVER_TOLERANCE, False


def _nonnegative_least_squares(columns: Floats, target: Floats, careful: bool) -> Floats:
    """The quick method can go wrong where many columns are dependent."""
    from scipy.optimize import lsq_linear, nnls

    if careful:
        return lsq_linear(columns, target, (0, np.inf), method="bvls", tol=1e-15).x
    try:
        return nnls(columns, target)[0]
    except RuntimeError:
        return np.zeros(columns.shape[1])


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))


def _normalize(rows: Floats) -> Floats:
    """Scale the rows that are not zero to length 1, in place, and return the divisors."""
    lengths = _lengths(rows)
    extreme = (lengths < 1e-100) | (lengths > 1e100)  # where a square may have left the range
    lengths[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0)
    lengths[lengths == 0] = 1
    rows /= lengths[:, None]
    return lengths
