"""The one data model. Every entry point makes a `Dataset`, and every method reads one."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.arguments import as_switch, as_threads
from shtarkov._base.types import Floats, Positions
from shtarkov._data.basis import Basis
from shtarkov._data.checks import as_features, as_two_classes
from shtarkov._data.rank import aliased_columns
from shtarkov._data.scaling import Scaling


@dataclass(eq=False)
class Dataset:
    """Checked rows, and the forms of them that methods need, each computed on first use.

    Nothing here is modified once set: ``X`` may be the caller's own memory.
    """

    X: Floats
    intercept: bool = False
    labels: Floats | None = None  # 0.0 or 1.0
    counts: Floats | None = None  # how many rows each stands for, above zero; None for one each
    offsets: Floats | None = None  # added to the linear predictors
    names: Sequence[Hashable] = ()  # of the columns of X
    classes: NDArray[Any] | None = None  # the caller's labels, the positive one last
    row_error: float = 0.0  # how far rounding may have moved a standardized row, if X was computed
    threads: int | None = None

    @staticmethod
    def checked(X: object, *, intercept: object, threads: object = None) -> "Dataset":
        """From a caller's features."""
        values, names = as_features(X)
        return Dataset(
            values, as_switch(intercept, "intercept"), names=names, threads=as_threads(threads)
        )

    @staticmethod
    def labelled(X: object, y: object, *, intercept: object, threads: object = None) -> "Dataset":
        """From a caller's features and labels, in which both classes must occur."""
        data = Dataset.checked(X, intercept=intercept, threads=threads)
        data.labels, data.classes = as_two_classes(y, data.size)
        return data

    @property
    def size(self) -> int:
        """The number of rows of X."""
        return len(self.X)

    @property
    def y(self) -> Floats:
        """The labels, where there must be some."""
        assert self.labels is not None
        return self.labels

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.X, self.intercept, self.counts)

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.X, self.intercept, self.threads, self.counts)

    @cached_property
    def aliased(self) -> Positions:
        """The coefficients, the intercept first, whose columns are combinations of earlier ones."""
        return aliased_columns(self.X, self.intercept, self.scaling)

    @property
    def rank(self) -> int:
        """The number of independent columns, the intercept included."""
        return len(self.basis.scales)

    def relabelled(self, labels: Floats) -> "Dataset":
        """The same rows, and the forms already computed, with other labels."""
        other = copy.copy(self)
        other.labels = labels
        return other

    def unscale(self, w: Floats) -> tuple[Floats, float]:
        """The coefficients and intercept for X, from those for the standardized columns."""
        coef = w[self.intercept :] * self.scaling.factor
        return coef, float(w[0] - coef @ self.scaling.centre) if self.intercept else 0.0


def distinct_rows(X: Floats) -> tuple[Positions, Floats]:
    """Where each distinct row first stands, and how often it occurs."""
    # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
    whole_rows = (X + 0.0).view(f"V{X.itemsize * X.shape[1]}") if X.size else np.zeros(len(X))
    _, firsts, counts = np.unique(whole_rows, return_index=True, return_counts=True)
    return firsts, counts.astype(np.float64)
