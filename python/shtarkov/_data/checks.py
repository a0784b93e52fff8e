"""Checks of what comes with X: labels, counts and other columns of numbers."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats
from shtarkov._data.columns import Factor, as_finite, read_column
from shtarkov._data.table import index_of

INTERCEPT = "intercept"
# A count computed as a proportion times a total is whole to about this, relative to its size.
_WHOLE = 1e-12


class TooManyClassesError(ValueError):
    """The labels have more than two classes."""


class Labels(NamedTuple):
    """Labels as 0.0, 1.0, ..., and the classes that occur. Of two, the positive one is last."""

    values: Floats
    classes: NDArray[Any]


def as_vector(values: object, argument: str, size: int | None = None) -> Floats:
    """Check a sequence of finite numbers, with one for each of ``size`` rows if that is given."""
    column = _as_column(values, argument, size)
    if isinstance(column, Factor):
        column = np.array([*column.levels, None], object)[column.codes]
    return as_finite(column[:, None], argument, None)[:, 0]


def as_classes(y: object, size: int, argument: str = "y", *, ordered: bool = True) -> Labels:
    """Check labels of any number of classes.

    They are sorted, unless ``ordered`` lets an ordered categorical keep its own order.
    """
    column = _as_column(y, argument, size)
    if isinstance(column, Factor):
        if column.codes.min() < 0:
            raise ValueError(f"{argument} is missing at row {column.codes.argmin()}")
        column = column.take() if column.ordered and ordered else column.take().sorted()
        return Labels(column.codes.astype(np.float64), np.array(column.levels))
    if column.dtype.kind == "O":
        cells = column.tolist()
        if any(texts := [isinstance(cell, str) for cell in cells]):
            row = texts.index(False)
            raise ValueError(f"{argument} holds {cells[row]!r} among text at row {row}")
        as_finite(column[:, None], argument, None)
        column = np.array(cells)
    elif column.dtype.kind not in "biu":
        as_finite(column[:, None], argument, None)
    low, high = column.min(), column.max()
    is_high = column == high
    if (is_high | (column == low)).all():  # the usual case needs no sort
        classes = np.array([low, high] if low < high else [low])
        codes = is_high & (low < high)
    else:
        classes, codes = np.unique(column, return_inverse=True)
    if classes.dtype.kind == "f" and low >= 0 and high <= 1 and (fractions := classes % 1).any():
        fraction = classes[fractions.argmax()]
        raise ValueError(
            f"{argument} holds the fraction {fraction:g} at row {np.argmax(column == fraction)}, "
            "and continuous values are not classes: for proportions, give the numbers of successes "
            "as y and the totals as trials"
        )
    return Labels(codes.astype(np.float64), classes)


def as_labels(y: object, size: int, argument: str = "y", *, ordered: bool = True) -> Labels:
    """Check binary labels. The later of two classes is the positive one.

    A lone class is positive, unless it is a number that is not above zero.
    """
    codes, classes = as_classes(y, size, argument, ordered=ordered)
    if len(classes) > 2:
        row = np.sort(np.unique(codes, return_index=True)[1])[2]
        are_counts = classes.dtype.kind in "iuf" and classes[0] >= 0 and not (classes % 1).any()
        advice = "; for counts of successes, functions such as infer take trials" * bool(are_counts)
        raise TooManyClassesError(
            f"{argument} has {len(classes)} classes, but only two are supported: "
            f"row {row} holds a third, {classes.tolist()[int(codes[row])]!r}{advice}"
        )
    if len(classes) == 1 and (classes.dtype.kind == "U" or classes[0] > 0):
        codes = codes + 1
    return Labels(codes, classes)


def as_label(label: object, played: int) -> bool:
    """Check the label of one round, and say whether it is the positive one."""
    if isinstance(label, np.ndarray) and label.size == 1:
        label = label.item()
    if not (isinstance(label, int | float | np.bool_ | numbers.Real) and label in (1, 0, -1)):
        raise ValueError(
            f"label must be 1 or True for one class, and 0, -1 or False for the other, "
            f"not {label!r} (round {played}). play(y) takes a whole sequence of any two classes"
        )
    return bool(label == 1)


def as_weights(
    values: object, size: int, argument: str = "sample_weight", *, whole: bool = False
) -> Floats:
    """Check a count for each row, or one for all."""
    is_one_number = np.isscalar(values) and not isinstance(values, str)
    counts = as_vector(np.full(size, values) if is_one_number else values, argument, size)
    if counts.min() < 0:
        raise ValueError(f"{argument} is negative at row {np.argmax(counts < 0)}")
    if not counts.any():
        raise ValueError(f"{argument} is zero for every row")
    return _as_whole(counts, argument, "it counts rows here") if whole else counts


def as_successes(y: object, trials: Floats) -> Floats:
    """Check the number of successes out of each row's trials."""
    advice = "with trials it counts successes, so multiply a proportion by its trials"
    successes = _as_whole(as_vector(y, "y", len(trials)), "y", advice)
    if (outside := (successes < 0) | (successes > trials)).any():
        row = outside.argmax()
        raise ValueError(
            f"y has {successes[row]:g} successes in {trials[row]:g} trials at row {row}"
        )
    return successes


def refuse_reordered(index: Any, others: Mapping[str, object]) -> None:
    """Refuse pandas objects whose rows would be paired by position against their indices."""
    first = "X"
    for argument, values in others.items():
        if values is None or type(values) is np.ndarray or (other := index_of(values)) is None:
            continue
        if index is None:
            first, index = argument, other
        reordered = len(index) == len(other) and not index.equals(other)
        if reordered and index.isin(other).all() and other.isin(index).all():
            raise ValueError(
                f"the indices of {first} and {argument} hold the same labels in another order: "
                f"pass {argument}.loc[{first}.index] to pair rows by label, "
                f"or {argument}.to_numpy() to pair them by position"
            )


def _as_whole(values: Floats, argument: str, reason: str) -> Floats:
    rounded = np.rint(values)
    if (fractional := np.abs(values - rounded) > _WHOLE * np.abs(rounded)).any():
        row = fractional.argmax()
        raise ValueError(
            f"{argument} is {values[row]:g} at row {row}, not a whole number: {reason}"
        )
    return rounded


def _as_column(values: object, argument: str, size: int | None) -> NDArray[Any] | Factor:
    column = read_column(values, argument)
    rows = len(column.codes if isinstance(column, Factor) else column)
    if size is not None and rows != size:
        raise ValueError(f"{argument} has {rows} rows, but X has {size}")
    return column
