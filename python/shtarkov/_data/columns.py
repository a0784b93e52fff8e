"""One column, from any library, as finite numbers or as a factor."""

import numbers
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats, Positions

Level: TypeAlias = str | int | float | bool


class NotANumberError(ValueError):
    """A cell holds an object that is neither a number, nor text, nor a missing value."""


class Factor(NamedTuple):
    """A categorical column. Row ``i`` holds ``levels[codes[i]]``, or nothing if its code is -1."""

    codes: Positions
    levels: tuple[Level, ...]  # in their declared order, or else sorted
    ordered: bool = False

    def take(self, rows: Positions | slice = slice(None)) -> "Factor":
        """The given rows, with only the levels that occur in them."""
        codes = self.codes[rows]
        occurs = np.bincount(codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if occurs.all():
            return self._replace(codes=codes)
        levels = tuple(level for level, kept in zip(self.levels, occurs, strict=True) if kept)
        return Factor(np.append(np.cumsum(occurs) - 1, -1)[codes], levels, self.ordered)

    def codes_in(self, levels: Sequence[Level]) -> Positions:
        """For each row the position of its level among ``levels``, or -1."""
        position = {level: code for code, level in enumerate(levels)}
        return np.array([*(position.get(level, -1) for level in self.levels), -1])[self.codes]

    def sorted(self) -> "Factor":
        """The same column with its levels in sorted order."""
        levels = tuple(sorted(set(self.levels), key=lambda level: (isinstance(level, str), level)))
        return Factor(self.codes_in(levels), levels)


Column: TypeAlias = Floats | Factor


def as_factor(cells: NDArray[Any]) -> Factor:
    """A factor with a level for each distinct number or text."""
    if cells.dtype.kind in "biuf":
        values = np.unique(cells)
        return Factor(np.searchsorted(values, cells), tuple(values.tolist()))
    position: dict[Level, int] = {}
    found = [position.setdefault(cell, len(position)) for cell in cells.tolist()]
    return Factor(np.array(found, np.intp), tuple(map(plain_level, position))).sorted()


def plain_level(value: object) -> Level:
    """A level as a built-in number or text, which can be stored and printed."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if type(value) in (int, float, bool) else str(value)  # type: ignore[return-value]


def spelled(level: object) -> str:
    """A level as a report writes it: 2.0 is 2."""
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def comes_from(library: str, kinds: Sequence[str], values: object) -> bool:
    """Whether ``values`` has one of a library's types. The library is not imported to find out."""
    module = sys.modules.get(library)
    return module is not None and isinstance(values, tuple(getattr(module, k) for k in kinds))


def as_array(values: Any, argument: str) -> NDArray[Any]:
    """Anything that NumPy can read, with None for a masked cell."""
    if type(values) is np.ndarray:
        return values
    if comes_from("scipy.sparse", ["sparray", "spmatrix"], values):
        raise TypeError(f"{argument} must not be sparse: pass {argument}.toarray()")
    if isinstance(values, np.ndarray) and isinstance(values, np.ma.MaskedArray):  # np.ma is lazy
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} has rows of different lengths") from error
    # NumPy turns every number in a list into text if one entry is text.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def read_column(values: Any, argument: str) -> NDArray[Any] | Factor:
    """A factor if the column is categorical or all text, and otherwise its unchecked cells."""
    if isinstance(values, Factor):
        return values
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    if comes_from("polars", ["Series"], values):
        values = values.to_numpy() if values.dtype.is_float() else values.to_arrow()
    if comes_from("pyarrow", ["Array", "ChunkedArray"], values):
        return _from_arrow(values)
    if comes_from("pandas", ["Series", "Index", "Categorical"], values):
        if values.dtype.name.startswith("dictionary<"):
            return _from_arrow(values.array.__arrow_array__())
        if values.dtype.name == "category":
            values = getattr(values, "array", values)
            levels = tuple(map(plain_level, values.categories))
            return Factor(values.codes.astype(np.intp), levels, bool(values.ordered))
        if values.dtype.name in ("str", "string"):
            codes, texts = values.factorize()
            return Factor(codes, tuple(texts.tolist())).sorted()
    cells = as_array(values, argument)
    if cells.ndim == 2 and cells.shape[1] == 1:
        if comes_from("pandas", ["DataFrame"], values):
            return read_column(values.iloc[:, 0], argument)
        cells = cells[:, 0]
    if isinstance(values, str):
        raise ValueError(
            f"{argument} takes a column's values, not its name: pass table[{values!r}]"
        )
    if cells.ndim != 1:
        raise ValueError(f"{argument} must be one column, but its shape is {cells.shape}")
    if cells.dtype.kind == "S":
        cells = cells.astype(str)
    if cells.dtype.kind not in "OUT":
        return cells
    texts = np.array([isinstance(cell, str) for cell in cells.tolist()], bool)
    if not texts.any() or not all(map(_is_missing, cells[~texts].tolist())):
        return cells
    present = as_factor(cells[texts])
    codes = np.full(len(cells), -1, np.intp)
    codes[texts] = present.codes
    return Factor(codes, present.levels)


def _from_arrow(column: Any) -> NDArray[Any] | Factor:
    import pyarrow as pa

    kinds = pa.types
    column = in_one_piece(column)
    kind = column.type
    if kinds.is_string_view(kind):
        column = column.cast(pa.large_string())
    if kinds.is_string(column.type) or kinds.is_large_string(column.type):
        return arrow_factor(column.dictionary_encode()).sorted()
    if kinds.is_dictionary(kind):
        # Unless it is ordered, a dictionary lists its values as they happened to come.
        return arrow_factor(column) if kind.ordered else arrow_factor(column).sorted()
    if (kinds.is_integer(kind) or kinds.is_floating(kind)) and not column.null_count:
        return np.from_dlpack(column)  # unlike to_numpy, this does not import pandas
    if kinds.is_temporal(kind):
        return np.zeros(len(column), "datetime64[s]")  # to be refused as dates
    return np.fromiter(column.to_pylist(), object, len(column))


def in_one_piece(column: Any) -> Any:
    """An Arrow column as one array, copied only if it has several chunks."""
    if not hasattr(column, "chunks"):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def arrow_factor(column: Any) -> Factor:
    """A dictionary array of Arrow's as a factor, with the levels in the dictionary's order."""
    column = in_one_piece(column)
    values = column.dictionary.to_pylist()
    indices = column.indices
    if indices.null_count:
        indices = indices.cast("int64").fill_null(-1)
    present = np.array([*(value is not None for value in values), False])
    codes = np.from_dlpack(indices).astype(np.intp)
    levels = tuple(map(plain_level, values))
    return Factor(np.where(present[codes], codes, -1), levels, column.type.ordered).take()


def checked_column(values: object, argument: str, name: Hashable) -> Column:
    """Check a column of a table."""
    column = read_column(values, argument)
    if not isinstance(column, Factor):
        return as_finite(column[:, None], argument, [name])[:, 0]
    if column.codes.min() < 0:
        row = column.codes.argmin()
        raise ValueError(f"{argument} has a missing value at row {row}, column {name!r}")
    return column


def as_finite(table: NDArray[Any], argument: str, names: Sequence[Hashable] | None) -> Floats:
    """Check a matrix of finite numbers, and give it in C order. Messages name the columns."""

    def refuse(
        trouble: str, row: int, column: int, fault: type[ValueError] = ValueError
    ) -> ValueError:
        place = f"row {row}" if names is None else f"row {row}, column {names[column]!r}"
        return fault(f"{argument} has {trouble} at {place}")

    if table.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must be real")
    if table.dtype.kind in "mM":
        raise refuse("dates or durations, which must be converted to numbers,", 0, 0)
    if table.dtype.kind not in "biuf":
        table = table.astype(object, copy=False)
        kinds = set(map(type, table.ravel().tolist()))
        foreign = tuple(kind for kind in kinds if not _is_real(kind))
        for (row, column), cell in np.ndenumerate(table) if foreign else ():
            if isinstance(cell, str | bytes):
                among = " among numbers" * (len(foreign) < len(kinds))
                raise ValueError(f"{refuse(f'text, {cell!r},', row, column)}{among}")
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


def _is_real(kind: type) -> bool:
    # Decimal is a Number that is not registered as Real.
    imaginary = issubclass(kind, complex | np.complexfloating)
    return issubclass(kind, numbers.Number | np.bool_) and not imaginary


def _is_missing(cell: object) -> bool:
    unequal = isinstance(cell, float | np.floating) and cell != cell
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or bool(unequal)
