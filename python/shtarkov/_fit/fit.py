"""One logistic fit of raw features: with a penalty, in a ball, or with neither where it exists.

The features are read in place. Only collinear or wide ones are rewritten in an orthonormal basis.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shtarkov._base.errors import ToleranceError
from shtarkov._base.types import Floats, Positions
from shtarkov._data.basis import Basis
from shtarkov._data.dataset import Dataset
from shtarkov._separation.signed_rows import SignedRows
from shtarkov._solver import Solution, minimize

# A Newton system whose rounding error is below this needs no better basis.
_WELL_POSED = 1e-7
# Bounds on the square root of the metric. Beyond them a weight is as good as free, or pinned.
_LOOSEST, _TIGHTEST = 1e-18, 1e30
_GROWTH = 4.0


class Fit(NamedTuple):
    """Coefficients for X as given. ``loss`` is the summed log loss, without any penalty."""

    coef: Floats
    intercept: float
    loss: float
    on_boundary: bool


def fit(
    X: Floats,
    labels: Floats,
    *,
    epsilon: float | None = None,
    radius: float | None = None,
    intercept: bool,
    weights: Floats | None = None,
) -> Fit:
    """Minimize the log loss plus ``epsilon * |coef|^2``, or subject to ``|coef| <= radius``.

    The arrays are checked ones: labels are 0.0 or 1.0, and weights are positive. Where several
    coefficient vectors fit equally well, the result is the shortest.
    """
    problem = _Problem(Dataset(X, intercept, labels, weights))
    if radius is not None:
        return problem.in_ball(radius)
    assert epsilon is not None
    return problem.penalized(epsilon)


def fit_or_bound(data: Dataset, radius: float) -> Fit:
    """The maximum-likelihood fit, or if there is none, the fit in a standardized ball."""
    # Wide data are nearly always separated, so one standardized basis serves both fits.
    problem = _Problem(data, standardized=len(data.X) <= len(data.scaling.factor))
    if result := problem.unconstrained():
        return result
    problem.standardize()
    return problem.in_ball(radius)


class _Coordinates(NamedTuple):
    """A data to solve on. The norm that counts is ``|roots * w|``."""

    data: Dataset
    roots: Floats
    directions: Floats | None = None  # from the table's columns to those of X, if they differ
    centre: Floats | None = None

    def finish(self, w: Floats, loss: float, on_boundary: bool) -> Fit:
        coef, intercept = self.data.unscale(w)
        if self.directions is not None and self.centre is not None:
            if self.data.X.shape[1] and self.roots[0] == 0:
                intercept = float(coef[0] * self.data.X[0, 0])
            coef = self.directions @ coef
            intercept -= float(coef @ self.centre)
        return Fit(coef, intercept, loss, on_boundary)

    def penalized(self, epsilon: float) -> tuple[Solution, Fit]:
        held = self.roots > 0
        with np.errstate(over="ignore"):
            wanted = np.maximum(math.sqrt(2 * epsilon) * self.roots[held], _LOOSEST)
        used, shrink = np.zeros(len(held)), np.ones(len(held))
        used[held] = np.minimum(wanted, _TIGHTEST)
        # A pinned weight is its gradient over its metric.
        shrink[held] = (used[held] / wanted) ** 2
        solution = minimize(self.data, used**2)
        return solution, self.finish(solution.w * shrink, solution.loss, False)

    def in_ball(self, radius: float, start: Floats | None = None) -> tuple[Solution, Fit]:
        """Solve, on the logarithm of the loss if there is a start."""
        held = self.roots > 0
        roots = self.roots[held]
        # In a ball this small the loss is linear, and the solution is in proportion to the radius.
        solved_radius = max(radius, 1e-12 * float(roots.min(initial=math.inf)))
        used, shrink = np.zeros(len(held)), np.ones(len(held))
        with np.errstate(over="ignore"):
            wanted = np.maximum(roots / solved_radius, _LOOSEST)
        used[held] = np.minimum(wanted, _TIGHTEST)
        # A pinned weight keeps its share of the ball.
        shrink[held] = used[held] / wanted * (radius / solved_radius)
        solution = minimize(self.data, used**2, ball=True, log=start is not None, start=start)
        return solution, self.finish(solution.w * shrink, solution.loss, solution.binding)

    def separated_in_ball(self, radius: float, inside: Floats | None = None) -> Fit:
        """The fit of completely separated rows, which may lie where the loss underflows.

        The logarithm of the loss tends to the least margin, which is not smooth, so the solution
        is followed outward from a small ball. Its path straightens, and far out it is stretched.
        """
        held = self.roots > 0
        w = np.zeros(len(held)) if inside is None else inside
        reached = float(self.roots[held].min()) * max(1.0, float(np.linalg.norm(w)))
        velocity = w / reached
        while True:
            step = min(_GROWTH * reached, radius) - reached
            reached = min(_GROWTH * reached, radius)
            solution, found = self.in_ball(reached, w + step * velocity)
            margin, extent = (
                solution.least_margin,
                self.data.scaling.largest_row_norm * np.linalg.norm(solution.w),
            )
            # A loss that is zero to within the tolerance needs no more proof that it is least.
            if reached == radius and (solution.converged or margin > 40):
                return found._replace(on_boundary=True)
            if reached == radius:
                _require_convergence(solution)
            # Beyond either bound, the rounding of the margins would blur the loss.
            if margin > 1e9 or (margin > 40 and extent > 1e12):
                break
            # Until the path is straight, the guess is a plain stretch, which helps once separated.
            stretch = solution.w / reached * (margin > 1e-14 * (1 + extent))
            velocity = (solution.w - w) / step if margin > 1 else stretch
            w = solution.w
        if math.isinf(intercept := found.intercept / reached * radius):
            raise ValueError(f"radius={radius:g} is too large: the intercept would overflow")
        return Fit(found.coef / reached * radius, intercept, 0.0, True)


@dataclass
class _Problem:
    """A data, and whether its coefficients are measured in standardized units or as given."""

    data: Dataset
    standardized: bool = False

    def standardize(self) -> None:
        if not self.standardized:
            vars(self).pop("_orthonormal", None)
            self.standardized = True

    def penalized(self, epsilon: float) -> Fit:
        for coordinates in self._choices():
            solution, result = coordinates.penalized(epsilon)
            if _is_sound(solution):
                break
        _require_convergence(solution)
        return result

    def unconstrained(self) -> Fit | None:
        """The maximum-likelihood fit, or None if there is none."""
        for coordinates in self._choices():
            solution = minimize(coordinates.data)
            if solution.separated:
                return None
            if solution.overlaps and _is_sound(solution):
                break
        if not solution.overlaps and self._separated is not None:
            return None
        _require_convergence(solution)
        return coordinates.finish(solution.w, solution.loss, False)

    def in_ball(self, radius: float) -> Fit:
        if not self.data.scaling.factor.any():
            return self.penalized(1.0)
        if vars(self).get("_separated") and (limit := self._in_the_limit(radius)):
            return limit
        for coordinates in self._choices():
            solution, result = coordinates.in_ball(radius)
            if solution.separated:
                return coordinates.separated_in_ball(radius, solution.w)
            if _is_sound(solution) and (solution.binding or solution.overlaps):
                return result
        if limit := self._in_the_limit(radius):
            return limit
        _require_convergence(solution)
        return result

    def _in_the_limit(self, radius: float) -> Fit | None:
        """The fit of separated data, if the separated rows' loss is too small to matter.

        That loss is then lost in the rounding of the rest, so the two are minimized in turn: the
        tied rows fix the finite part, and the separated ones share out what is left of the ball
        within the span of ``rays``, which do not move the tied rows.
        """
        if self._separated is None:
            return None
        data, units, (rows, rays) = self.data, self._units, self._separated
        if len(rows) == len(data.X):
            return self._orthonormal.separated_in_ball(radius)
        tied = np.delete(np.arange(len(data.X)), rows)
        overlap = self._part(tied, units)
        finite = _Problem(overlap).unconstrained()
        if finite is None or (used := math.hypot(*finite.coef) / radius) >= 1:
            return None
        origin = overlap.X[0] * data.intercept
        basis = Basis.of(np.ascontiguousarray((rays / units[:, None]).T), intercept=False)
        axes = basis.directions * basis.scales
        X = data.X[rows] * units
        offsets = X @ finite.coef + finite.intercept
        rest = Dataset((X - origin) @ axes, False, data.y[rows], self._weights(rows), offsets)
        left = radius * math.sqrt((1 - used) * (1 + used))
        far = _Problem(rest)._given().separated_in_ball(left)
        if far.loss > 1e-7 * finite.loss:
            return None
        shift = axes @ far.coef
        intercept = finite.intercept - float(shift @ origin)
        return Fit((finite.coef + shift) * units, intercept, finite.loss + far.loss, True)

    def _weights(self, rows: Positions) -> Floats | None:
        return None if self.data.counts is None else self.data.counts[rows]

    def _part(self, rows: Positions, units: Floats) -> Dataset:
        X = self.data.X[rows]
        X *= units
        return Dataset(X, self.data.intercept, self.data.y[rows], self._weights(rows))

    def _choices(self) -> Iterator[_Coordinates]:
        """The coordinates to try, the cheapest first."""
        if len(self.data.X) > len(self.data.scaling.factor):
            yield self._given()
        yield self._orthonormal

    @property
    def _units(self) -> Floats:
        factor = self.data.scaling.factor
        return np.where(factor > 0, factor, 1) if self.standardized else np.ones(len(factor))

    def _given(self) -> _Coordinates:
        roots = np.zeros(self.data.intercept + len(self.data.scaling.factor))
        factor = self.data.scaling.factor
        roots[self.data.intercept :] = factor > 0 if self.standardized else factor
        return _Coordinates(self.data, roots)

    @cached_property
    def _orthonormal(self) -> _Coordinates:
        given, units = self.data, self._units
        basis = Basis.of(given.X * units if self.standardized else given.X, given.intercept)
        data = Dataset(basis.rows, False, given.labels, given.counts, given.offsets)
        # Centring and mixing the columns both magnify the rounding of their entries.
        offset = 1 + np.abs(given.scaling.centre * given.scaling.factor).max(initial=0)
        data.row_error = 2e-16 * offset * basis.amplification.sum() * data.scaling.largest_row_norm
        directions = basis.directions * units[:, None]
        return _Coordinates(
            data, data.scaling.factor / basis.scales, directions, basis.centre / units
        )

    @cached_property
    def _separated(self) -> tuple[Positions, Floats] | None:
        """The rows that can be separated, and coefficients that span the separating directions."""
        coordinates = next(self._choices())
        signed = SignedRows.of(coordinates.data)
        if (cone := signed.cone()) is None:
            return None
        rays = signed.coefficients(cone)[coordinates.data.intercept :]
        directions = coordinates.directions
        return cone.separated, rays if directions is None else directions @ rays


def _is_sound(solution: Solution) -> bool:
    return solution.converged and solution.uncertainty < _WELL_POSED


def _require_convergence(solution: Solution) -> None:
    if not solution.converged:
        raise ToleranceError("the logistic fit did not converge in double precision")
