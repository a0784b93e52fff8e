"""A regret problem, and its reduction to the form that every method in the core works on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shtarkov._base.arguments import as_nonnegative
from shtarkov._base.errors import LimitError, ToleranceError
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._data.dataset import Dataset
from shtarkov._run import costs

# The solver tells an entry from zero down to this fraction of the largest in its column.
_RESOLUTION = 1e-14


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked features and one class of weights: exactly one of epsilon and radius is set."""

    data: Dataset
    epsilon: float | None
    radius: float | None = None

    @staticmethod
    def checked(
        X: object, epsilon: object, radius: object, intercept: bool, threads: int | None = None
    ) -> "Problem":
        if (epsilon is None) == (radius is None):
            raise ValueError(
                "give exactly one of epsilon (a penalty; 0 for unbounded weights) and radius "
                f"(a bound on the weights), not {'neither' if radius is None else 'both'}"
            )
        return Problem(
            Dataset.checked(X, intercept=intercept, threads=threads),
            None if epsilon is None else as_nonnegative(epsilon, "epsilon"),
            None if radius is None else as_nonnegative(radius, "radius"),
        )

    @cached_property
    def design(self) -> Design:
        design = self.data.basis.design(self.epsilon, self.radius)
        if min(design.metric.tolist()[self.data.intercept :], default=1) < 1e-9:
            self._refuse_drowned_entries()
        return design

    def _refuse_drowned_entries(self) -> None:
        """Rounding hides an entry far below its column's largest, though the weights may reach it.

        A few such entries count as zeros. Most of a column, or a whole row, cannot.
        """
        sizes = np.abs(self.data.X)
        hidden = sizes <= _RESOLUTION * sizes.max(axis=0)
        held = math.sqrt(self.epsilon or 0) if self.radius is None else 1 / self.radius
        drowned = hidden & (sizes > 1e-9 * held)
        columns = 2 * drowned.sum(axis=0) >= np.maximum(np.count_nonzero(sizes, axis=0), 1)
        rows = hidden.all(axis=1) & drowned.any(axis=1) & (not self.data.intercept)
        drowned &= columns | rows[:, None]
        if drowned.any():
            row, column = divmod(int(drowned.argmax()), sizes.shape[1])
            largest = int(sizes[:, column].argmax())
            raise LimitError(
                f"X has {self.data.X[row, column]:.3g} at row {row} and "
                f"{self.data.X[largest, column]:.3g} at row {largest} of column {column}: too far "
                "apart for double precision. Remove the large entry if it marks a missing value, "
                "or round the small one to zero"
            )

    @property
    def rank(self) -> int:
        """The number of weights that matter, the intercept included."""
        return len(self.design.metric)

    @cached_property
    def nonzero_rows(self) -> int:
        return (
            self.data.size if self.data.X.all() else int(np.count_nonzero(self.data.X.any(axis=1)))
        )

    def least_loss(self, labels: Floats) -> tuple[float, float]:
        """-F: the infimum of the log loss plus the penalty on these labels, and its error."""
        if self.rank == 0:
            return self.data.size * math.log(2), 1e-15 * self.data.size
        threads = threads_for(costs.least_loss(self.data.size, self.rank), self.data.threads)
        loss, error = core.least_loss(self.design, labels, threads)
        # Near ties can stop the solver with a bound that is finite, but too wide to be of use.
        if not error < 0.01:
            raise ToleranceError("the fit to these labels did not converge: use a larger epsilon")
        return loss, error + 1e-15 * self.data.size + self.rounding * (1 + loss)

    @cached_property
    def rounding(self) -> float:
        """What the rounding of the reduction can do to log S. It grows with collinearity."""
        power = 0.5 if self.design.ball else 1
        factors, metric = self.data.basis.amplification.tolist(), self.design.metric.tolist()
        if not any(metric):
            # Free weights depend on the span alone, which the reduction keeps past this factor.
            factors = [min(factor, 1e3) for factor in factors]
        pairs = zip(factors, metric, strict=False)
        return 2e-15 * (1 + sum(float(factor / (1 + held**power)) for factor, held in pairs))
