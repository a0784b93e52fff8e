"""The one data model. Every entry point makes a `Dataset`, and every method reads one."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.arguments import as_switch, as_threads
from shtarkov._base.types import Floats, Positions
from shtarkov._data.basis import Basis
from shtarkov._data.checks import (
    as_classes,
    as_labels,
    as_successes,
    as_vector,
    as_weights,
    refuse_reordered,
)
from shtarkov._data.columns import Level, plain_level
from shtarkov._data.encoding import Encoding
from shtarkov._data.rank import aliased_columns
from shtarkov._data.repeats import equal_rows
from shtarkov._data.scaling import Scaling
from shtarkov._data.table import Matrix, as_table, dense, unmasked
from shtarkov._data.terms import Term

_UNLABELLED = object()


@dataclass(eq=False)
class Dataset:
    """Checked rows, and the forms of them that methods need, each computed on first use.

    Nothing here is modified once set: ``matrix`` may be the caller's own memory.
    """

    matrix: Matrix  # sparse if the caller's X was, or if it is a large table of dummies
    intercept: bool = False
    labels: Floats | None = None  # 0.0 or 1.0; with more classes, the position of each
    counts: Floats | None = None  # how many rows each stands for, above zero; None for one each
    offsets: Floats | None = None  # added to the linear predictors
    names: Sequence[Hashable] = ()  # of the columns of X
    classes: NDArray[Any] | None = None  # the caller's labels, the positive one last
    row_error: float = 0.0  # how far rounding may have moved a standardized row, if X was computed
    threads: int | None = None
    callers_rows: Positions | None = None  # see `origin`
    callers_encoding: Encoding | None = None  # see `encoding`

    @staticmethod
    def checked(X: object, **options: Any) -> "Dataset":
        """From a caller's features, with the options of `labelled`. Trials count rows."""
        return Dataset.labelled(X, _UNLABELLED, **options)

    @staticmethod
    def labelled(
        X: object,
        y: object,
        *,
        intercept: object,
        penalized: bool = False,
        formula: str | None = None,
        columns: Iterable[Hashable] | None = None,
        sample_weight: object = None,
        trials: object = None,
        offset: object = None,
        whole_counts: bool = False,
        classes: Literal["two", "one or two", "many"] = "two",
        ordered: bool = True,
        threads: object = None,
    ) -> "Dataset":
        """From a caller's features and labels.

        ``penalized`` gives every level of a factor a dummy; otherwise the first is the reference.
        ``ordered`` lets an ordered categorical y keep its order. With ``trials`` a row becomes
        one of successes and one of failures. Rows that count for nothing are left out.
        """
        intercept, threads = as_switch(intercept, "intercept"), as_threads(threads)
        table = as_table(X)
        given = {"y": y, "sample_weight": sample_weight, "trials": trials, "offset": offset}
        refuse_reordered(table.index, given)
        if columns is not None:
            chosen = unmasked(columns, table.names, "a model")
            table = table.select([*dict.fromkeys(table.position(c, "a model") for c in chosen)])
        size = table.size

        rows = labels = found = counts = None
        if sample_weight is not None:
            counts = as_weights(sample_weight, size, whole=whole_counts)
        if trials is not None:
            totals = as_weights(trials, size, "trials", whole=True)
            weights = np.ones(size) if counts is None else counts
            counts = weights * totals
            if y is not _UNLABELLED:
                successes = as_successes(y, totals)
                counts = (
                    np.column_stack([totals - successes, successes]) * weights[:, None]
                ).ravel()
                rows, labels = np.arange(size).repeat(2), np.tile([0.0, 1.0], size)
                found = np.array([0, 1])
        elif y is not _UNLABELLED:
            check = as_classes if classes == "many" else as_labels
            labels, found = check(y, size, ordered=ordered)
        if counts is not None and not counts.all():
            if not len(kept := np.flatnonzero(counts)):
                raise ValueError("every row has a sample_weight or trials of zero")
            rows, counts = kept if rows is None else rows[kept], counts[kept]
            labels = None if labels is None else labels[kept]
        if labels is not None and found is not None and classes != "one or two":
            labels, found = _with_two_or_more(labels, found, counted=rows is not None)
        offsets = None if offset is None else as_vector(offset, "offset", size)

        encoding, matrix = Encoding.learn(table, rows, intercept, penalized, formula)
        return Dataset(
            matrix,
            encoding.has_intercept,
            labels,
            None if counts is None or (counts == 1).all() else counts,
            offsets if rows is None else _rows_of(offsets, rows),
            encoding.names,
            found,
            threads=threads,
            callers_rows=rows,
            callers_encoding=encoding,
        )

    @cached_property
    def X(self) -> Floats:
        """The rows as a dense array. Sparse ones are expanded, within a limit."""
        return dense(self.matrix)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    @property
    def size(self) -> int:
        """The number of rows of X."""
        return int(self.matrix.shape[0])

    @property
    def total(self) -> float:
        """The number of rows that they stand for."""
        return float(self.size if self.counts is None else self.counts.sum())

    @property
    def origin(self) -> Positions:
        """For each row, the caller's row that it came from."""
        return np.arange(self.size) if self.callers_rows is None else self.callers_rows

    @cached_property
    def encoding(self) -> Encoding:
        """How the caller's columns became those of X."""
        return self.callers_encoding or Encoding(self.names or range(self.matrix.shape[1]))

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.encoding.terms

    @property
    def positive(self) -> Level:
        """The caller's label that counts as 1."""
        if self.classes is None or (len(self.classes) == 1 and not self.y[0]):
            return 1
        return plain_level(self.classes[-1])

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

    def relabelled(self, labels: Floats | None) -> "Dataset":
        """The same rows, and the forms already computed, with other labels."""
        other = copy.copy(self)
        other.labels = labels
        return other

    def take(self, rows: Positions | NDArray[np.bool_] | slice) -> "Dataset":
        """Some of the rows."""
        return replace(
            self,
            matrix=self.matrix[rows],
            labels=_rows_of(self.labels, rows),
            counts=_rows_of(self.counts, rows),
            offsets=_rows_of(self.offsets, rows),
            callers_rows=self.origin[rows],
        )

    def with_columns(self, positions: Positions | Sequence[int]) -> "Dataset":
        """Some of the coded columns, each a term of its own."""
        chosen = np.asarray(positions, np.intp)
        matrix = self.matrix[:, chosen]
        return replace(
            self,
            matrix=np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix,
            names=tuple(self.encoding.names[j] for j in chosen),
            callers_encoding=None,
        )

    def merged(self) -> "tuple[Dataset, Positions]":
        """One row for each distinct row, label and offset; and which of those each row went into.

        Repeated rows and the same rows with counts give the same result, in the same order.
        """
        extras = [extra for extra in (self.labels, self.offsets) if extra is not None]
        firsts, groups = equal_rows(self.matrix, extras)
        if len(firsts) == self.size and self.counts is None:
            return self, np.arange(self.size)
        merged = self.take(firsts)
        merged.counts = np.bincount(groups, self.counts).astype(np.float64)
        return merged, groups

    def unscale(self, w: Floats) -> tuple[Floats, float]:
        """The coefficients and intercept for X, from those for the standardized columns."""
        coef = w[self.intercept :] * self.scaling.factor
        return coef, float(w[0] - coef @ self.scaling.centre) if self.intercept else 0.0


def _rows_of(values: Floats | None, rows: Any) -> Floats | None:
    return None if values is None else values[rows]


def _with_two_or_more(
    labels: Floats, classes: NDArray[Any], counted: bool
) -> tuple[Floats, NDArray[Any]]:
    """Leave out the classes whose rows all count for nothing, and refuse if one is left."""
    if counted and len(classes) > 1:
        present, codes = np.unique(labels.astype(np.intp), return_inverse=True)
        labels, classes = codes.astype(np.float64), classes[present]
    if len(classes) < 2:
        where = " in the rows with a positive sample_weight or trials" * counted
        raise ValueError(f"y has only one class, {classes[0].item()!r}{where}, but a fit needs two")
    return labels, classes


def distinct_rows(X: Floats, counts: Floats | None = None) -> tuple[Positions, Floats]:
    """Where each distinct row first stands, and its total count. Checkpoints rest on the order."""
    # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
    whole_rows = (X + 0.0).view(f"V{X.itemsize * X.shape[1]}") if X.size else np.zeros(len(X))
    _, firsts, groups = np.unique(whole_rows.ravel(), return_index=True, return_inverse=True)
    return firsts, np.bincount(groups, counts).astype(np.float64)
