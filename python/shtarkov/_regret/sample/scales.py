"""The scales of the weights at which a design has labelings that matter, and a prior for each."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.dataset import Dataset
from shtarkov._regret.sample.draws import Labelings

# The ladder of deviations of the predictors starts where labels are still noisy. Past the scale
# at which they separate, this many for each distinct row, only gaps in the data matter.
_NARROWEST = 3.0
_SEPARATING = 20
STEP, _STEP_OVER_GAPS = 3.5, 1000.0
# Predictors whose deviations are all under this have one scale.
ONE_SCALE = 100.0
_SINGLE_DEVIATION, _SINGLE_TOLERANCE = 300.0, 1e-4
# Doubles hold predictors this large to about 1e-3.
_WIDEST = 3e12
# A fit in the basis takes a direction that reaches under 2e-13 of the rows' length for rounding.
# These leave a margin for the other columns' own small gaps.
_BLURRED_DEVIATION, _BLURRED_GAP = 1e11, 1e8
# The variance of a coin's log odds under Jeffreys' prior, with a margin.
_INTERCEPT_VARIANCE = 12.0
_AIMED_VARIANCE = 4.0  # once the prior is centred on a given number of ones
# A gap in a column sets a scale of its own if it is this many times all the smaller gaps.
_WIDE_GAP = 30


class Shape(NamedTuple):
    """One component of the prior; see ``ComponentOptions`` in cpp/methods/sample/proposal.hpp."""

    scale: float  # infinite for the class of weights alone
    order: float = 2.0
    base_share: float = 1.0
    stretch: float = 1.0  # divides the penalty
    closed_gaps: bool = False  # the scale is that of the rows once their wide gaps are closed


@dataclass
class Scales:
    labelings: Labelings
    data: Dataset
    _built: dict[Shape, Floats] = field(default_factory=dict)

    def component(self, shape: Shape) -> Floats:
        if shape not in self._built:
            rows = self._closed_rows if shape.closed_gaps else self.labelings.design.rows
            assert rows is not None
            penalty, precision = self._penalty / shape.stretch, self.precision / shape.stretch
            self._built[shape] = self.labelings.build(rows, penalty, precision, *shape[:3])
        return self._built[shape]

    @property
    def allows_single(self) -> bool:
        """Is the error that single precision leaves in a Hessian far below that of a fit?"""
        return (
            self.widest_deviation < _SINGLE_DEVIATION
            and self.labelings.tolerance >= _SINGLE_TOLERANCE
        )

    @property
    def needs_source(self) -> bool:
        """Can the weights reach gaps so narrow that the basis blurs them?"""
        return self.widest_deviation > _BLURRED_DEVIATION and self._gaps[1] > _BLURRED_GAP

    @property
    def has_far_scales(self) -> bool:
        """Can gaps in the data put labelings at a scale of their own?"""
        return self.widest_deviation > ONE_SCALE and len(self.ladders()) > 1

    def is_wide(self, shape: Shape) -> bool:
        """Can some row's predictor be far larger than the usual one?"""
        return shape.closed_gaps or min(shape.scale, self.widest_deviation) > ONE_SCALE

    def is_trusted(self, shape: Shape) -> bool:
        """Do its draws cover its density? They may not where a few rows near the boundary bring
        many others with them, as under a prior far wider in some directions than in the rest."""
        return not shape.closed_gaps and not self.is_past_separating(shape)

    def order(self, shape: Shape) -> tuple[bool, bool, float, float]:
        """Sorts the trusted shapes first, and the narrow before the wide."""
        return self.is_past_separating(shape), shape.closed_gaps, shape.scale, shape.stretch

    def is_past_separating(self, shape: Shape) -> bool:
        return min(shape.scale, self.widest_deviation) > STEP * _SEPARATING * self.data.size

    def keep_only(self, shapes: list[Shape]) -> None:
        """Free the memory of the other components."""
        self._built = {shape: built for shape, built in self._built.items() if shape in shapes}

    @property
    def is_held(self) -> bool:
        """Does the class of weights alone make a prior of a width that doubles can work with?"""
        return self.widest_deviation < _WIDEST / 2

    @cached_property
    def widest_deviation(self) -> float:
        """Of any row's predictor, under the class of weights alone."""
        rows = self.labelings.design.rows
        return math.sqrt(np.einsum("tj,tj,j->t", rows, rows, 1 / self.precision).max())

    def ladders(self) -> list[list[Shape]]:
        """Runs of ever wider shapes. The class of weights alone is wider than all."""
        size, rank = self.labelings.design.rows.shape
        # From here on, holding the predictors to the scale adds little to the class's own hold.
        needless = math.sqrt(rank / (self.data.total * self.precision.min()))
        separating = _SEPARATING * size
        scales = [_NARROWEST]
        while scales[-1] * STEP < min(separating, needless):
            scales.append(scales[-1] * STEP)
        ladders = [[Shape(scale) for scale in scales]]
        if self._closed_rows is not None:
            ladders.append([Shape(scale, closed_gaps=True) for scale in scales])
        scale = min(separating * self._gaps[1], needless, _WIDEST)
        while scale > STEP**2 * scales[-1]:
            ladders.append([Shape(scale)])
            scale /= _STEP_OVER_GAPS
        return ladders

    @cached_property
    def _penalty(self) -> Floats:
        """The penalty itself, or a penalty under which the maximizers are as large as the ball."""
        design = self.labelings.design
        metric: Floats = design.metric
        if not design.ball:
            return metric
        held = metric[metric > 0]
        # With Fisher information 1/4, a maximizer at precision p has variance 1/p - 1/(p + 1/4).
        multipliers = np.ldexp(1.0, np.arange(-70, 11))[:, None]
        sizes = (1 / (multipliers * (1 + 4 * multipliers * held))).sum(axis=1)
        return float(multipliers[np.argmax(sizes <= 1.5), 0]) * metric

    @cached_property
    def precision(self) -> Floats:
        """Of the prior that the class of weights alone makes."""
        rows = self.labelings.design.rows
        precision: Floats = np.maximum(self._penalty, (np.abs(rows).max() / _WIDEST) ** 2)
        if self.data.intercept:
            # An intercept matters only as far as the other weights reach, or a few units.
            own = _INTERCEPT_VARIANCE if self.labelings.positives is None else _AIMED_VARIANCE
            precision[0] = 1 / (own * self.data.total + (1 / precision[1:]).sum())
        return precision

    @cached_property
    def _gaps(self) -> tuple[dict[int, Floats], float]:
        """The columns that are mostly wide gaps, with those closed; and the widest gap's ratio."""
        closed, widest = {}, 1.0
        for j, column in enumerate(self.data.X.T):
            # Without an intercept, the distance from zero is a gap too, unless all rows share it.
            near_zero = np.abs(column).min() < np.abs(column).max() / _WIDE_GAP
            has_zero = near_zero and not self.data.intercept
            values = np.unique(np.append(column, 0) if has_zero else column)
            gaps = np.diff(values)
            order = np.argsort(gaps, kind="stable")
            sizes, smaller = gaps[order], np.cumsum(gaps[order])
            wide = np.flatnonzero(sizes[1:] > _WIDE_GAP * smaller[:-1])
            if not len(wide):
                continue
            widest = max(widest, min(smaller[-1] / smaller[wide[0]], _WIDEST))
            places = np.append(0, np.cumsum(np.minimum(gaps, smaller[wide[-1]])))
            anchor = np.searchsorted(values, 0 if has_zero else np.sort(column)[len(column) // 2])
            # A near tie among many values is not a scale of the column.
            if 2 * (wide[-1] + 1) >= len(gaps):
                closed[j] = (places - places[anchor] + values[anchor])[
                    np.searchsorted(values, column)
                ]
        return closed, widest

    @cached_property
    def _closed_rows(self) -> Floats | None:
        """The design, were missing-value codes and other far values next to the rest."""
        if not self._gaps[0]:
            return None
        rows = self.labelings.design.rows.copy()
        for j, closed in self._gaps[0].items():
            rows += np.outer(
                closed - self.data.X[:, j], self.data.basis.directions[j, : rows.shape[1]]
            )
        # Where another column nearly repeats this one, closing its gaps alone opens wider ones.
        return (
            rows
            if np.abs(rows).max() < _WIDE_GAP * np.abs(self.labelings.design.rows).max()
            else None
        )
