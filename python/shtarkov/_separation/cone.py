"""The cone of separating directions, ``{b : rows @ b >= 0}``, found with certificates.

A row is a feature vector times the sign of its label. A set of rows is *tied* if a positive
combination of them is zero: every direction in the cone then leaves them on the boundary. Tied sets
are projected out until no row is left, or until one direction puts all the rest strictly on their
side. Solvers only propose such a set or direction; each is checked before it counts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats, Positions
from shtarkov._data.dataset import Dataset
from shtarkov._data.rank import triangle
from shtarkov._solver import minimize

# A fit that has stopped improving leaves the rows that it can separate beyond this margin.
_FAR = 15.0
# Rows too near a tie to be told from one at their own noise are tried at these multiples of it.
_BLURS = (1.0, 1e2, 1e4)


class Vectors(NamedTuple):
    """Rows, and for each the distance that rounding may have moved it."""

    values: Floats
    noise: Floats

    @staticmethod
    def unit(values: Floats, noise: float) -> "Vectors":
        """Scale the rows to length 1, in place. ``noise`` is what they carry beyond the usual."""
        lengths = _normalize(values)
        return Vectors(values, 1e-14 + np.minimum(noise / lengths, 1e-7))

    def take(self, which: np.intp | Positions | NDArray[np.bool_]) -> "Vectors":
        return Vectors(self.values[which], self.noise[which])

    def nonzero(self) -> NDArray[np.bool_]:
        return _lengths(self.values) > self.noise

    def clear_of(self, direction: Floats) -> NDArray[np.bool_]:
        """Which rows are on the positive side by more than the rounding of the product."""
        return np.asarray(self.values @ direction > self.noise * (np.linalg.norm(direction) / 16))


class Span(NamedTuple):
    """The span of some rows, without what their noise could account for."""

    whitening: Floats  # the rows times this have orthonormal columns
    null: Floats  # an orthonormal basis of the complement
    noise: float

    @staticmethod
    def of(rows: Vectors) -> "Span":
        _, singular, right = np.linalg.svd(triangle(rows.values))
        noise = float(np.linalg.norm(rows.noise))
        rank = max(1, np.count_nonzero(singular > noise))
        return Span(right[:rank].T / singular[:rank], right[rank:].T, noise)

    def remove_from(self, rows: Vectors) -> Vectors:
        """Project on the complement. A row inherits the noise of the rows that cancel it."""
        inherited = self.noise * _lengths(rows.values @ self.whitening)
        return Vectors(rows.values @ self.null, rows.noise + inherited)


class Cone(NamedTuple):
    """A cone, in coordinates of its own span, where it has an interior."""

    separated: Positions  # the rows that some direction puts strictly on their side
    rows: Vectors  # those rows
    probes: Vectors  # linear functions of b that were carried along
    inside: Floats  # a direction that separates all of those rows

    def signs(self) -> dict[int, int]:
        """For each probe that is not zero on the cone: its one sign there, or 0 for both."""
        moving = np.flatnonzero(self.probes.nonzero())
        usual = np.where(self.probes.values @ self.inside < 0, -1, 1)
        probes = Vectors(self.probes.values * usual[:, None], self.probes.noise)
        both = np.zeros(len(usual), dtype=bool)
        # The walls nearest to a point inside are the likeliest to matter.
        nearest = np.argsort(self.rows.values @ self.inside / _lengths(self.rows.values))
        for j in moving:
            if not both[j] and (escape := self._escape(probes.take(j), nearest)) is not None:
                both[j] = True
                both |= probes.values @ escape < -1e-10 - 1e3 * probes.noise
        return {int(j): 0 if both[j] else int(usual[j]) for j in moving}

    def _escape(self, probe: Vectors, nearest: Positions) -> Floats | None:
        """A direction in the cone on which the probe is negative, or None if there is none.

        By Farkas' lemma, the probe is otherwise a nonnegative combination of the rows. The
        residual of the nearest such combination is either zero or that direction.
        """
        batch = 3 * len(self.inside)
        walls = nearest[:batch]
        for solver in (_combine_quickly, _combine_carefully):
            while True:
                chosen = self.rows.take(walls)
                amounts = solver(chosen.values.T, probe.values).clip(0)
                residual = amounts @ chosen.values - probe.values
                noise = probe.noise + amounts @ chosen.noise
                if np.linalg.norm(residual) <= noise:
                    return None
                margins = self.rows.values @ residual
                crossed = np.flatnonzero(margins < -noise)
                if len(crossed) == 0 and probe.values @ residual < noise - residual @ residual / 2:
                    return np.asarray(residual / (1 + amounts.sum()))
                added = np.setdiff1d(crossed[np.argsort(margins[crossed])[:batch]], walls)
                if len(added) == 0:
                    break
                walls = np.concatenate([walls, added])
        raise ToleranceError("could not certify the signs of the infinite coefficients")


def find_cone(rows: Vectors, probes: Vectors) -> Cone | None:
    """The cone of the rows, or None if it leaves every row on the boundary."""
    live = np.arange(len(rows.values))
    while True:
        if not (nonzero := rows.nonzero()).all():
            live, rows = live[nonzero], rows.take(nonzero)
        if len(live) == 0:
            return None
        found = _direction_or_ties(rows)
        if not isinstance(found, Span):
            return Cone(live, rows, probes, found)
        rows, probes = found.remove_from(rows), found.remove_from(probes)


def _direction_or_ties(rows: Vectors) -> Floats | Span:
    """A direction that separates all of the rows, or the span of a tied set of them."""
    for blur in _BLURS:
        blurred = Vectors(rows.values, blur * rows.noise)
        whole = Span.of(blurred)
        lens = whole.whitening
        for propose in (_propose_by_fit, _propose_by_fit, _propose_by_programme):
            direction, near, tied = propose(blurred, lens)
            if (clear := rows.clear_of(direction)).all():
                return direction
            if tied:
                return whole
            suspects = np.flatnonzero(near if near.any() else ~clear)
            while len(suspects):
                part = blurred.take(suspects)
                part.noise[:] /= _normalize(part.values)
                span = Span.of(part)
                direction, near, tied = _propose_by_fit(part, span.whitening)
                if tied:
                    return span
                # The suspects may be apart by a sliver, which their whitening magnifies.
                lens = np.hstack([span.whitening, span.null])
                if near.all() or part.clear_of(direction).all():
                    break
                suspects = suspects[near]
    raise ToleranceError(
        "could not certify either separation or overlap: some rows are too close to a "
        "separating boundary for double precision"
    )


class _Proposal(NamedTuple):
    direction: Floats
    near: NDArray[np.bool_]  # the rows that seem to be tied
    tied: bool  # whether all of the rows are proved to be


def _propose_by_fit(rows: Vectors, lens: Floats) -> _Proposal:
    seen = rows.values @ lens
    # The noise is a generous bound; a sixteenth of it is still several roundings.
    noise = (rows.noise / _normalize(seen)).max() * _lengths(lens.T).max() / 16
    data = Dataset(seen, labels=np.ones(len(seen)))
    data.row_error = noise * data.scaling.factor.max()
    solution = minimize(data, tolerance=1e-10)
    direction = data.unscale(solution.w)[0]
    margins = seen @ direction
    return _Proposal(lens @ direction, margins <= min(_FAR, margins.max() / 2), solution.overlaps)


def _propose_by_programme(rows: Vectors, lens: Floats) -> _Proposal:
    """The direction in a box with the largest least margin, and the support of its dual."""
    from scipy.optimize import linprog

    seen = rows.values @ lens
    _normalize(seen)
    size, width = seen.shape
    result = linprog(
        np.append(np.zeros(width), -1),
        A_ub=np.hstack([-seen, np.ones((size, 1))]),
        b_ub=np.zeros(size),
        bounds=[(-1, 1)] * width + [(None, None)],
        method="highs",
    )
    if result.status != 0 or result.x is None:
        return _propose_by_fit(rows, lens)
    return _Proposal(lens @ result.x[:width], result.ineqlin.marginals < -1e-9, False)


def _combine_quickly(columns: Floats, target: Floats) -> Floats:
    """Nonnegative least squares. It can go wrong where many columns are dependent."""
    from scipy.optimize import nnls

    try:
        return nnls(columns, target)[0]
    except RuntimeError:
        return np.zeros(columns.shape[1])


def _combine_carefully(columns: Floats, target: Floats) -> Floats:
    from scipy.optimize import lsq_linear

    return lsq_linear(columns, target, (0, np.inf), method="bvls", tol=1e-15).x


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))


def _normalize(rows: Floats) -> Floats:
    """Scale the rows that are not zero to length 1, in place, and return the divisors."""
    lengths = _lengths(rows)
    extreme = (lengths < 1e-100) | (lengths > 1e100)
    lengths[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0)
    lengths[lengths == 0] = 1
    rows /= lengths[:, None]
    return lengths
