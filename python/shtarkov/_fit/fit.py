"""One logistic fit of raw features: with a penalty, in a ball, or with neither where it exists.

The features are read in place. Only collinear or wide ones are rewritten in an orthonormal basis.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats, Positions
from shtarkov._data.basis import Basis
from shtarkov._data.dataset import Dataset
from shtarkov._data.resolution import refuse_fill_values
from shtarkov._data.scaling import Scaling
from shtarkov._separation.signed_rows import separating_cone
from shtarkov._solver import Solution, minimize

_WELL_POSED = 1e-7  # a Newton system with less rounding error than this needs no better basis
_FREE, _PINNED = 1e-18, 1e30  # roots of the metric past which a coefficient is free, or is linear
_LINEAR_RADIUS = 1e-12  # in a standardized ball this small, the loss is linear
_RADIUS_GROWTH = 4.0  # between fits along the path; each then starts a few steps from its end
_SATURATED_MARGIN = 40  # past it, a row's loss is exp(-margin) to the last bit
_LARGEST_MARGIN, _LARGEST_PREDICTOR = 1e9, 1e12  # past them, rounded margins blur the loss
_NEGLIGIBLE_SHARE = 1e-7  # separated rows with this share of the loss do not move the other rows


class Fit(NamedTuple):
    """Coefficients for X as given. ``loss`` is the summed log loss, without any penalty."""

    coef: Floats
    intercept: float
    loss: float
    on_boundary: bool


def fit(data: Dataset, *, epsilon: float = 0.0, radius: float | None = None) -> Fit:
    """The shortest minimizer of loss + ``epsilon * |coef|^2``, or with ``|coef| <= radius``."""
    return _Problem(data).penalized(epsilon) if radius is None else _Problem(data).in_ball(radius)


def fit_or_bound(data: Dataset, radius: float) -> Fit:
    """The maximum-likelihood fit, or if there is none, the fit in a standardized ball."""
    problem = _Problem(data, standardized=True)
    # A wide table is nearly always separated, so its one standardized basis serves both fits.
    first = problem if data.size <= data.X.shape[1] else _Problem(data)
    if result := first.unconstrained():
        return result
    known = vars(first).get("_separation")  # the search is not repeated, nor made unless needed
    return (known and problem.in_large_ball(radius, known)) or problem.in_ball(radius)


class _Coordinates(NamedTuple):
    """The rows that the solver sees. For its solution w, ``|coef|`` is ``|metric_root * w|``."""

    data: Dataset
    metric_root: Floats
    directions: Floats | None = None  # from the columns of `data` to those of X, if they differ
    centre: Floats | None = None

    def unconstrained(self) -> tuple[Solution, Fit]:
        solution = minimize(self.data)
        return solution, self.as_fit(solution)

    def penalized(self, epsilon: float) -> tuple[Solution, Fit]:
        root, ratio = self._clamped_root(math.sqrt(2 * epsilon))
        solution = minimize(self.data, root**2)
        # A pinned coefficient is its gradient over its metric.
        return solution, self.as_fit(solution, ratio**2)

    def in_ball(self, radius: float, start: Floats | None = None) -> tuple[Solution, Fit]:
        """Solve, on the logarithm of the loss if there is a start."""
        # Where the loss is linear, the solution is in proportion to the radius.
        solved_radius = max(radius, _LINEAR_RADIUS * self._least_root())
        root, ratio = self._clamped_root(1 / solved_radius)
        solution = minimize(self.data, root**2, ball=True, log=start is not None, start=start)
        # A pinned coefficient keeps its share of the ball.
        ratio[root > 0] *= radius / solved_radius
        return solution, self.as_fit(solution, ratio)

    def separated_in_ball(self, radius: float, separating: Floats | None = None) -> Fit:
        """The fit of completely separated rows, which may lie where the loss underflows.

        The logarithm of the loss tends to minus the least margin, which is not smooth, so the
        solution is followed outward from a small ball. Far out, it is proportional to the radius.
        """
        w = np.zeros(len(self.metric_root)) if separating is None else separating
        reached = self._least_root() * max(1.0, float(np.linalg.norm(w)))
        slope = w / reached  # of the solution against the radius
        while True:
            step = min(_RADIUS_GROWTH * reached, radius) - reached
            reached = min(_RADIUS_GROWTH * reached, radius)
            solution, found = self.in_ball(reached, w + step * slope)
            margin, saturated = solution.least_margin, solution.least_margin > _SATURATED_MARGIN
            predictor = self.data.scaling.largest_row_norm * np.linalg.norm(solution.w)
            if reached == radius:
                # A saturated loss is zero to within the tolerance, and so is least.
                _require(solution.converged or saturated)
                return found._replace(on_boundary=True)
            if margin > _LARGEST_MARGIN or (saturated and predictor > _LARGEST_PREDICTOR):
                break
            # Extrapolate once the margins pass 1. Before that, scale w up if it separates the rows
            # by more than rounding, and otherwise leave it.
            scaled = solution.w / reached * (margin > 1e-14 * (1 + predictor))
            w, slope = solution.w, (solution.w - w) / step if margin > 1 else scaled
        if math.isinf(intercept := found.intercept / reached * radius):
            raise ValueError(f"radius={radius:g} is too large: the intercept would overflow")
        return Fit(found.coef / reached * radius, intercept, 0.0, True)

    def as_fit(self, solution: Solution, rescale: Floats | float = 1.0) -> Fit:
        coef, intercept = self.data.unscale(solution.w * rescale)
        if self.directions is not None and self.centre is not None:
            if self.data.X.shape[1] and self.metric_root[0] == 0:  # the intercept's column
                intercept = float(coef[0] * self.data.X[0, 0])
            coef = self.directions @ coef
            intercept -= float(coef @ self.centre)
        return Fit(coef, intercept, solution.loss, solution.binding)

    def _least_root(self) -> float:
        return float(self.metric_root.min(where=self.metric_root > 0, initial=math.inf))

    def _clamped_root(self, factor: float) -> tuple[Floats, Floats]:
        """``factor * metric_root`` within the solver's range, and the ratio of clamped to exact."""
        with np.errstate(over="ignore", invalid="ignore"):
            exact = np.where(self.metric_root > 0, np.maximum(factor * self.metric_root, _FREE), 0)
        return np.minimum(exact, _PINNED), _PINNED / np.maximum(exact, _PINNED)


@dataclass
class _Problem:
    """A dataset, and whether its coefficients are measured in standardized units or as given."""

    data: Dataset
    standardized: bool = False

    def penalized(self, epsilon: float) -> Fit:
        for _, solution, result in self._attempts(lambda at: at.penalized(epsilon)):
            if _is_accurate(solution):
                return result
        _require(solution.converged)
        return result

    def unconstrained(self) -> Fit | None:
        """The maximum-likelihood fit, or None if there is none."""
        for _, solution, result in self._attempts(_Coordinates.unconstrained):
            if solution.separated:
                return None
            if solution.overlaps and _is_accurate(solution):
                return result
        if not solution.overlaps and self._separation is not None:
            return None
        _require(solution.converged)
        return result

    def in_ball(self, radius: float) -> Fit:
        if not self.data.scaling.factor.any():
            return self.penalized(1.0)
        for coordinates, solution, result in self._attempts(lambda at: at.in_ball(radius)):
            if solution.separated:
                return coordinates.separated_in_ball(radius, solution.w)
            if _is_accurate(solution) and (solution.binding or solution.overlaps):
                return result
        if self._separation and (limit := self.in_large_ball(radius, self._separation)):
            return limit
        _require(solution.converged)
        return result

    def in_large_ball(self, radius: float, separation: tuple[Positions, Floats]) -> Fit | None:
        """The fit of separated data, if the separated rows' loss is lost in the rest's rounding.

        The two losses are then minimized in turn. The overlapping rows fix the finite part. The
        separated rows use the rest of the ball, in directions that do not move the others.
        """
        data, units, (rows, directions) = self.data, self._units, separation
        if len(rows) == data.size:
            return self._orthonormal.separated_in_ball(radius)
        overlap = _part(data, np.delete(np.arange(data.size), rows), units)
        finite = _Problem(overlap).unconstrained()
        if finite is None or (used := math.hypot(*finite.coef) / radius) >= 1:
            return None
        origin, separated = overlap.X[0] * data.intercept, _part(data, rows, units)
        basis = Basis.of(np.ascontiguousarray((directions / units[:, None]).T), intercept=False)
        axes = basis.directions * basis.scales
        offsets = separated.X @ finite.coef + finite.intercept
        offsets += 0 if separated.offsets is None else separated.offsets
        rest = Dataset((separated.X - origin) @ axes, False, separated.y, separated.counts, offsets)
        left = radius * math.sqrt((1 - used) * (1 + used))
        far = _Problem(rest)._as_given().separated_in_ball(left)
        if far.loss > _NEGLIGIBLE_SHARE * finite.loss:
            return None
        shift = axes @ far.coef
        intercept = finite.intercept - float(shift @ origin)
        return Fit((finite.coef + shift) * units, intercept, finite.loss + far.loss, True)

    def _attempts(
        self, solve: Callable[[_Coordinates], tuple[Solution, Fit]]
    ) -> Iterator[tuple[_Coordinates, Solution, Fit]]:
        """One fit in each of the coordinates, for as long as the caller asks for another."""
        for coordinates in self._coordinates():
            solution, result = solve(coordinates)
            yield coordinates, solution, result
        X, intercept = self.data.X, self.data.intercept
        if not self.standardized:
            refuse_fill_values(X, intercept)
        if not solution.converged:
            # Means and variances follow a few huge entries. Once those rows are fitted, the others
            # are left on a scale that the Hessian cannot resolve.
            data = replace(self.data)
            data.scaling = Scaling.by_median(X, intercept, self.data.scaling)
            coordinates = self._on_columns(data)
            yield coordinates, *solve(coordinates)

    def _coordinates(self) -> Iterator[_Coordinates]:
        """The coordinates to try, the cheapest first."""
        if self.data.size > self.data.X.shape[1]:
            yield self._as_given()
        yield self._orthonormal

    @property
    def _units(self) -> Floats:
        factor = self.data.scaling.factor
        return np.where(factor > 0, factor, 1) if self.standardized else np.ones(len(factor))

    def _as_given(self) -> _Coordinates:
        return self._on_columns(self.data)

    def _on_columns(self, data: Dataset) -> _Coordinates:
        root = data.scaling.factor / self._units
        return _Coordinates(data, np.append([0.0] * data.intercept, root))

    @cached_property
    def _orthonormal(self) -> _Coordinates:
        given, units = self.data, self._units
        basis = Basis.of(given.X * units if self.standardized else given.X, given.intercept)
        data = Dataset(basis.rows, False, given.labels, given.counts, given.offsets)
        # Centring and mixing the columns both magnify the rounding of their entries.
        shift = 1 + np.abs(given.scaling.centre * given.scaling.factor).max(initial=0)
        data.row_error = 2e-16 * shift * basis.amplification.sum() * data.scaling.largest_row_norm
        root = data.scaling.factor / basis.scales
        return _Coordinates(data, root, basis.directions * units[:, None], basis.centre / units)

    @cached_property
    def _separation(self) -> tuple[Positions, Floats] | None:
        """The rows that can be separated, and coefficients that span the separating directions."""
        coordinates = next(self._coordinates())
        (signed, cone), to_given = separating_cone(coordinates.data), coordinates.directions
        if cone is None:
            return None
        span = signed.coefficients(cone)[coordinates.data.intercept :]
        return cone.separated, span if to_given is None else to_given @ span


def _part(data: Dataset, rows: Positions, units: Floats) -> Dataset:
    part = data.take(rows)
    np.multiply(part.X, units, out=part.X)
    return part


def _is_accurate(solution: Solution) -> bool:
    return solution.converged and solution.uncertainty < _WELL_POSED


def _require(converged: bool) -> None:
    if not converged:
        raise ToleranceError("the logistic fit did not converge in double precision")
