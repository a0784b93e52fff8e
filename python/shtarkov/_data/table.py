"""A caller's X, of whatever library, as named columns that are checked when they are used."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from shtarkov._base.errors import LimitError
from shtarkov._base.types import Floats
from shtarkov._data.columns import (
    Column,
    Factor,
    arrow_factor,
    as_array,
    as_finite,
    checked_column,
    comes_from,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Floats | csr_array[np.float64]"

# The most cells (1 GiB) to which sparse rows or dummies are expanded. Methods make a few copies.
MAX_DENSE_CELLS = 2**27


@dataclass(eq=False)
class Table:
    """Either ``matrix`` holds every column, and all are numbers, or ``cells`` lists them."""

    names: Sequence[Hashable]  # a range if X has none
    size: int
    matrix: Any = None
    cells: Sequence[object] = ()
    index: Any = None  # of a pandas table
    _checked: dict[int, Column] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, len(self.names)

    def position(self, name: Hashable, argument: str) -> int:
        """Find a column by its name or, failing that, by its number."""
        if name in self.names:
            return self.names.index(name)
        if isinstance(name, int | np.integer) and 0 <= name < len(self.names):
            return int(name)
        raise ValueError(
            f"{argument} names {name!r}, which is not a column of X; {suggestion(name, self.names)}"
        )

    def select(self, positions: Sequence[int]) -> "Table":
        """The table of some columns."""
        names = tuple(self.names[j] for j in positions)
        if self.matrix is not None:
            return Table(names, self.size, self.matrix[:, list(positions)], index=self.index)
        return Table(names, self.size, cells=self.columns(positions), index=self.index)

    def numbers(self) -> Matrix:
        """Check ``matrix``. A dense result may be the caller's own memory."""
        if isinstance(self.matrix, np.ndarray):
            return as_finite(self.matrix, "X", self.names)
        return _finite_sparse(self.matrix, self.names)

    def columns(self, positions: Sequence[int]) -> list[Column]:
        """Check some columns. A refusal names every faulty one."""
        if self.matrix is not None:
            return list(dense(self.select(positions).numbers()).T)
        faults = {}
        for j in positions:
            try:
                if j not in self._checked:
                    self._checked[j] = checked_column(self.cells[j], "X", self.names[j])
            except ValueError as error:
                faults[j] = error
        if not faults:
            return [self._checked[j] for j in positions]
        first, *others = faults
        also = f"; the other columns with faults are {listed([self.names[j] for j in others])}"
        raise type(faults[first])(f"{faults[first]}{also if others else ''}")


def as_table(X: Any) -> Table:
    """Take any table. A 1-D input is one column, and an array's names are its indices."""
    table = X if isinstance(X, Table) else _from_library(X) or _from_array(X)
    if not table.size:
        raise ValueError("X has no rows")
    return table


def _from_library(X: Any) -> Table | None:
    if type(X) is np.ndarray:
        return None
    if comes_from("scipy.sparse", ["sparray", "spmatrix"], X):
        from scipy.sparse import csr_array

        matrix = csr_array(X.reshape(-1, 1) if X.ndim == 1 else X)
        return Table(range(matrix.shape[1]), matrix.shape[0], matrix)
    if comes_from("pandas", ["DataFrame"], X):
        names = tuple(X.columns.tolist())
        plain = np.array([isinstance(t, np.dtype) and t.kind in "biuf" for t in X.dtypes.tolist()])
        if plain.all():
            return Table(names, len(X), X.to_numpy(np.float64), index=X.index)
        # pandas is slow to hand out columns one by one.
        numbers = iter(X.iloc[:, plain].to_numpy(np.float64).T)
        cells = [next(numbers) if is_plain else X.iloc[:, j] for j, is_plain in enumerate(plain)]
        return Table(names, len(X), cells=cells, index=X.index)
    if comes_from("polars", ["DataFrame"], X):
        if X.width and all(kind.is_float() or kind.is_integer() for kind in X.dtypes):
            return Table(tuple(X.columns), len(X), X.to_numpy(order="c"))
        return Table(tuple(X.columns), len(X), cells=X.get_columns())
    if comes_from("pyarrow", ["Table", "RecordBatch"], X):
        return from_arrow(X)
    if (
        comes_from("pandas", ["Series", "Categorical"], X)
        or comes_from("polars", ["Series"], X)
        or comes_from("pyarrow", ["Array", "ChunkedArray"], X)
    ):
        name = getattr(X, "name", None)
        return Table((name,) if name else range(1), len(X), cells=[X], index=index_of(X))
    return None


def from_arrow(table: Any) -> Table:
    """Take an Arrow table. If pandas made it, its index is no data and its level order holds."""
    import pyarrow as pa

    from_pandas = table.schema.pandas_metadata or {}
    index = [name for name in from_pandas.get("index_columns", ()) if isinstance(name, str)]
    names, cells = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in index:
            declared = from_pandas and pa.types.is_dictionary(column.type)
            names.append(name)
            cells.append(arrow_factor(column) if declared else column)
    return Table(tuple(names), table.num_rows, cells=cells)


def _from_array(X: Any) -> Table:
    array = as_array(X, "X")
    if array.ndim == 1 and array.dtype.names:
        return Table(array.dtype.names, len(array), cells=[array[n] for n in array.dtype.names])
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        found = f"its shape is {array.shape}" if array.ndim else f"it is a {type(X).__name__}"
        raise ValueError(f"X must be a table of rows, but {found}")
    names = tuple(X.columns) if hasattr(X, "columns") else range(array.shape[1])
    if array.dtype.kind not in "OUST" or not array.size:
        return Table(names, len(array), array)
    table = Table(names, len(array), cells=list(array.T))
    # An array has one type for all columns, so there a number is easily turned to text by mistake.
    for j, column in enumerate(array.T):
        if isinstance(column[0], str | bytes) and _spells_numbers(column):
            raise ValueError(
                f"X has numbers written as text in column {j}, such as {str(column[0])!r}: "
                "convert them, or pass a data frame, whose text columns are factors"
            )
    return table


def _spells_numbers(texts: Any) -> bool:
    try:
        texts.astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _finite_sparse(matrix: Any, names: Sequence[Hashable]) -> Matrix:
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must be real")
    matrix = matrix.astype(np.float64, copy=False)
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if not (finite := np.isfinite(matrix.data)).all():
        entry = int(finite.argmin())
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        trouble = "NaN" if np.isnan(matrix.data[entry]) else "infinity"
        raise ValueError(f"X has {trouble} at row {row}, column {names[matrix.indices[entry]]!r}")
    return matrix  # type: ignore[no-any-return]


def dense(matrix: Matrix) -> Floats:
    """The rows as an array, within the limit."""
    if isinstance(matrix, np.ndarray):
        return matrix
    rows, columns = matrix.shape
    if rows * columns > MAX_DENSE_CELLS:
        raise LimitError(
            f"this needs dense rows, and {rows:,} rows of {columns:,} columns are past the limit "
            f"of {MAX_DENSE_CELLS:,} cells: leave out columns or pool rare levels, or use "
            "MDLLogisticRegression with a penalty on every column, whose fit keeps the rows sparse"
        )
    return matrix.toarray()


def take(column: Column, rows: Any) -> Column:
    """Some rows of a column. A factor keeps only the levels that occur in them."""
    return column.take(rows) if isinstance(column, Factor) else column[rows]


def unmasked(wanted: Any, names: Sequence[Hashable], argument: str) -> list[Any]:
    """The names in a list of one or more, or those that a mask of booleans picks from ``names``."""
    chosen = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else [*wanted]
    if not any(flags := [isinstance(entry, bool | np.bool_) for entry in chosen]):
        return chosen
    if not all(flags) or len(chosen) != len(names):
        raise ValueError(f"a mask for {argument} needs a boolean for each of {len(names)} columns")
    return [name for name, kept in zip(names, chosen, strict=True) if kept]


def index_of(values: Any) -> Any:
    """The index of a pandas object, or None."""
    return values.index if comes_from("pandas", ["Series", "DataFrame"], values) else None


def listed(names: Any, most: int = 8) -> str:
    """Quote the first few names for a message."""
    shown = [repr(name[:40] if isinstance(name, str) else name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def suggestion(name: object, names: Any) -> str:
    """What to tell someone who asked for a name that is not among ``names``."""
    close = get_close_matches(str(name), [other for other in names if isinstance(other, str)])
    return f"did you mean {listed(close)}?" if close else f"there are {listed(names)}"
