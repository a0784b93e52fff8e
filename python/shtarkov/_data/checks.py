"""The one input check: whatever the caller passed becomes a clean array, or a clear error."""

import numbers
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats

INTERCEPT = "intercept"


class NotANumberError(ValueError):
    """A cell holds an object that is neither a number, nor text, nor a missing value."""


class TooManyClassesError(ValueError):
    """The labels have more than two classes."""


class Features(NamedTuple):
    """A finite, C-ordered matrix, which may be the caller's own memory, and its column names."""

    values: Floats
    names: Sequence[Hashable]


class Labels(NamedTuple):
    """Labels as 0.0 and 1.0, and the one or two classes that occur, the positive one last."""

    values: Floats
    classes: NDArray[Any]


def as_features(X: object, argument: str = "X") -> Features:
    """Check a table of features. A 1-D input is one column; an array's names are its indices."""
    table = _as_array(X, argument)
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2:
        raise ValueError(f"{argument} must be a table of rows, but its shape is {table.shape}")
    if len(table) == 0:
        raise ValueError(f"{argument} has no rows")
    names = _column_names(X, table.shape[1])
    return Features(_as_finite(table, argument, names), names)


def as_vector(values: object, argument: str, size: int | None = None) -> Floats:
    """Check a sequence of finite numbers, with one for each of ``size`` rows if that is given."""
    return _as_finite(_as_column(values, argument, size)[:, None], argument, None)[:, 0]


def as_labels(y: object, size: int, argument: str = "y") -> Labels:
    """Check binary labels. The larger of two classes is the positive one.

    A lone class is positive, unless it is a number that is not above zero.
    """
    column = _as_column(y, argument, size)
    if column.dtype.kind in "OT":
        column = _as_one_kind(column, argument)
    if column.dtype.kind in "US":
        classes = np.unique(column)
    else:
        _as_finite(column[:, None], argument, None)
        classes = np.unique([column.min(), column.max()])
    positive = column == classes[-1]
    if len(classes) > 2 or not (positive | (column == classes[0])).all():
        found, first_rows = np.unique(column, return_index=True)
        row = np.sort(first_rows)[2]
        raise TooManyClassesError(
            f"{argument} has {len(found)} classes, but only two are supported: "
            f"row {row} holds a third, {column[row].item()!r}"
        )
    if len(classes) == 1 and column.dtype.kind not in "US" and classes[0] <= 0:
        positive = ~positive
    return Labels(positive.astype(np.float64), classes)


def as_two_classes(y: object, size: int) -> Labels:
    """Check the labels of a batch fit, in which both classes must occur."""
    labels = as_labels(y, size)
    if len(labels.classes) < 2:
        raise ValueError(f"y has only one class, {labels.classes[0].item()!r}, but a fit needs two")
    return labels


def as_label(label: object, played: int) -> bool:
    """Check the label of one round, and say whether it is the positive one."""
    if isinstance(label, np.ndarray) and label.size == 1:
        label = label.item()
    if not (isinstance(label, int | float | np.bool_ | numbers.Real) and label in (1, 0, -1)):
        raise ValueError(
            f"label must be 1 or True for one class, and 0, -1 or False for the other, "
            f"not {label!r} (round {played})"
        )
    return bool(label == 1)


def as_weights(sample_weight: object, size: int) -> Floats:
    """Check a weight for each row, or one for all."""
    if np.isscalar(sample_weight):
        sample_weight = np.full(size, sample_weight)
    weights = as_vector(sample_weight, "sample_weight", size)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {np.argmax(weights < 0)}")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights


def _as_array(values: Any, argument: str) -> NDArray[Any]:
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "toarray"):
        raise TypeError(f"{argument} is sparse, which is not supported: pass {argument}.toarray()")
    if isinstance(values, np.ndarray) and isinstance(values, np.ma.MaskedArray):  # np.ma is lazy
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} has rows of different lengths") from error
    # NumPy turns every number in a list into text if one entry is text.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _as_column(values: object, argument: str, size: int | None) -> NDArray[Any]:
    column = _as_array(values, argument)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{argument} must be one column, but its shape is {column.shape}")
    if size is not None and len(column) != size:
        raise ValueError(f"{argument} has {len(column)} rows, but X has {size}")
    return column


def _column_names(X: object, count: int) -> Sequence[Hashable]:
    if hasattr(X, "columns"):
        return tuple(X.columns)
    name = getattr(X, "name", None)
    return (name,) if name and count == 1 else range(count)


def _is_real(kind: type) -> bool:
    # Decimal is a Number that is not registered as Real.
    imaginary = issubclass(kind, complex | np.complexfloating)
    return issubclass(kind, numbers.Number | np.bool_) and not imaginary


def _is_missing(cell: object) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell


def _as_one_kind(column: NDArray[Any], argument: str) -> NDArray[Any]:
    """Labels held as Python objects, as an array of text or of numbers."""
    cells = column.tolist()
    kinds = {issubclass(kind, str) for kind in set(map(type, cells))}
    if True not in kinds:
        _as_finite(column[:, None], argument, None)
    elif False in kinds:
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, str))
        trouble = "is missing" if _is_missing(cells[row]) else f"holds {cells[row]!r} among text"
        raise ValueError(f"{argument} {trouble} at row {row}")
    return np.array(cells)


def _as_finite(table: NDArray[Any], argument: str, names: Sequence[Hashable] | None) -> Floats:
    def refuse(
        trouble: str, row: int, column: int, fault: type[ValueError] = ValueError
    ) -> ValueError:
        place = f"row {row}" if names is None else f"row {row}, column {names[column]!r}"
        return fault(f"{argument} has {trouble} at {place}")

    if table.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must be real")
    if table.dtype.kind in "mM":
        raise ValueError(f"{argument} holds dates or durations: convert them to numbers")
    if table.dtype.kind not in "biuf":
        table = table.astype(object, copy=False)
        kinds = set(map(type, table.ravel().tolist()))
        foreign = tuple(kind for kind in kinds if not _is_real(kind))
        for (row, column), cell in np.ndenumerate(table) if foreign else ():
            if isinstance(cell, str | bytes):
                raise refuse(f"text, {cell!r},", row, column)
            if isinstance(cell, foreign) and _is_missing(cell):
                raise refuse("a missing value", row, column)
            if isinstance(cell, foreign):
                raise refuse(f"{cell!r}, not a number,", row, column, NotANumberError)
    try:
        values = np.ascontiguousarray(table, dtype=np.float64)
    except OverflowError:
        row, column = map(int, np.argwhere(np.abs(table) > sys.float_info.max)[0])
        raise refuse("a number too large for a float", row, column) from None
    if not np.isfinite(values).all():
        row, column = map(int, np.argwhere(~np.isfinite(values))[0])
        raise refuse("NaN" if np.isnan(values[row, column]) else "infinity", row, column)
    return values
