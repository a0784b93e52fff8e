"""How a table's columns become a model's: numbers as they are, factors as dummies, or a formula."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from shtarkov._base.types import Positions
from shtarkov._data.columns import Column, Factor, Level, as_factor, comes_from, spelled
from shtarkov._data.table import Matrix, Table, as_table, dense, listed, suggestion, take, unmasked
from shtarkov._data.terms import Term

# Coded rows are kept sparse if they have this many cells, and at most this share is not zero.
# Below either, dense kernels are the faster.
_SPARSE_CELLS = 2**20
_SPARSE_SHARE = 0.2


@dataclass(eq=False)
class Encoding:
    """What was learned from the first rows, and codes later ones alike. It holds no rows."""

    variables: Sequence[Hashable]  # the names of all columns of the caller's X
    levels: dict[int, tuple[Level, ...]] = field(default_factory=dict)  # by a factor's position
    penalized: bool = False  # whether every level has a dummy, or the first is the reference
    intercept: bool = True
    formula: str | None = None
    learned: dict[str, Any] = field(default_factory=dict)  # the formula's names, terms and state

    @staticmethod
    def learn(
        table: Table, rows: Positions | None, intercept: bool, penalized: bool, formula: str | None
    ) -> "tuple[Encoding, Matrix]":
        """Check a table, and code the given rows of it, or all."""
        encoding = Encoding(table.names, {}, penalized, intercept, formula)
        if formula is None and table.matrix is not None:
            return encoding, table.numbers() if rows is None else table.numbers()[rows]
        used = encoding._used()
        chosen = slice(None) if rows is None else rows
        columns = {
            j: take(cells, chosen) for j, cells in zip(used, table.columns(used), strict=True)
        }
        encoding.levels = {j: c.levels for j, c in columns.items() if isinstance(c, Factor)}
        matrix = encoding._coded(columns, table.size if rows is None else len(rows), rows)
        if encoding.levels or formula is not None:
            name, count = (Counter(encoding.names).most_common(1) or [("", 0)])[0]
            if count > 1:
                raise ValueError(f"two of the model's columns are called {name!r}: rename one")
        return encoding, matrix

    def encode(self, X: Any, *, check_finite: bool = True) -> Matrix:
        """Check and code new rows. Their columns must be those of the first, in the same order.

        A caller whose results show NaN and infinity may spare an array of floats that check, and
        call again for the message. Sparse rows may then be unsorted, or store a cell twice.
        """
        unchecked = not (check_finite or self.levels or self.formula)
        plain = type(X) is np.ndarray or comes_from("scipy.sparse", ["csr_array", "csr_matrix"], X)
        shaped = plain and X.shape[1:] == (len(self.variables),) and X.shape[0]
        if unchecked and shaped and X.dtype == np.float64:
            return np.ascontiguousarray(X) if type(X) is np.ndarray else X
        table = as_table(X)
        named = not isinstance(table.names, range) and not isinstance(self.variables, range)
        used = positions = self._used()
        if named and self.formula is not None:
            positions = [table.position(self.variables[j], "the formula") for j in used]
        elif len(table.names) != len(self.variables):
            raise ValueError(
                f"X has {len(table.names)} features, but the model is expecting "
                f"{len(self.variables)} features as input"
            )
        elif named and tuple(table.names) != tuple(self.variables):
            raise ValueError(
                f"X has the columns {listed(table.names)}, but the model was fitted to "
                f"{listed(self.variables)}: pass those, in that order"
            )
        if self.formula is None and not self.levels and table.matrix is not None:
            return table.numbers()
        columns = zip(used, table.columns(positions), strict=True)
        return self._coded({j: self._as_learned(j, column) for j, column in columns}, table.size)

    def state(self) -> dict[str, Any]:
        """Plain values, from which ``Encoding(**state)`` makes this again."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @cached_property
    def names(self) -> Sequence[Hashable]:
        """The names of the coded columns, without the intercept."""
        if self.formula is not None:
            return tuple(self.learned["names"])
        if not self.levels:
            return self.variables
        names: list[Hashable] = []
        for j, name in enumerate(self.variables):
            dummies = self.levels.get(j, ())[self._first_dummy(j) :]
            names += (
                [f"{name}={spelled(level)}" for level in dummies] if j in self.levels else [name]
            )
        return tuple(names)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms, whose columns follow one another. One without columns is left out."""
        if self.formula is not None:
            return tuple(Term(*term) for term in self.learned["terms"])
        terms, stop = [], 0
        for j, name in enumerate(self.variables):
            span = range(stop, stop := stop + self._width(j))
            terms.append(Term(name, span, (name,), frozenset([name]), j in self.levels))
        return tuple(term for term in terms if term.columns)

    def positions(self, wanted: Any, argument: str) -> Positions:
        """The coded columns for one name or several, each of a term, a coded column or a variable.

        A variable stands for every term that uses it, and a number for that column of X.
        """
        found: list[int] = []
        for name in unmasked(wanted, self.variables, argument):
            if self.formula is not None and isinstance(name, str) and name not in self.names:
                name = self._parsed.term_name(name)
            numbered = isinstance(name, int | np.integer) and name not in self.variables
            if numbered and 0 <= name < len(self.variables):
                name = self.variables[name]
            spans = [term.columns for term in self.terms if term.name == name]
            if not spans and name in self.names:
                spans = [range(first := self.names.index(name), first + 1)]
            spans = spans or [term.columns for term in self.terms if name in term.variables]
            if not spans and (self.formula is not None or name not in self.variables):
                known = dict.fromkeys([*(term.name for term in self.terms), *self.names])
                raise ValueError(
                    f"{argument} names {name!r}, which is not in the model; "
                    + suggestion(name, known)
                )
            found += [column for span in spans for column in span]
        return np.unique(np.array(found, np.intp))

    def levels_of(self, j: int) -> Sequence[Level] | None:
        """The levels of a column that is a factor, or that the formula makes one with C()."""
        if j in self.levels or self.formula is None:
            return self.levels.get(j)
        made = self.learned["state"]["levels"].items()
        name = self.variables[j]
        return next((levels for part, levels in made if self._parsed.term_name(part) == name), None)

    @cached_property
    def _parsed(self) -> Any:
        from shtarkov._data.formula import ParsedFormula  # late: it loads pandas and SciPy

        return ParsedFormula(self.formula, self.variables, self.intercept)

    @property
    def has_intercept(self) -> bool:
        """A formula has the last word, with its - 1 or + 1."""
        return self.intercept if self.formula is None else bool(self._parsed.intercept)

    def _used(self) -> Sequence[int]:
        if self.formula is None:
            return range(len(self.variables))
        return [self.variables.index(name) for name in self._parsed.variables]

    def _first_dummy(self, j: int) -> int:
        # With no intercept to stand for its reference level, the first factor keeps it, as in R.
        return int(not self.penalized and (self.intercept or j != next(iter(self.levels))))

    def _width(self, j: int) -> int:
        return len(self.levels[j]) - self._first_dummy(j) if j in self.levels else 1

    def _as_learned(self, j: int, column: Column) -> Column:
        """A column of new rows, with the kind and the levels that it had in the first."""
        name = self.variables[j]
        if j not in self.levels:
            if not isinstance(column, Factor):
                return column
            if any(isinstance(level, str) for level in column.take().levels):
                raise ValueError(
                    f"X has text, such as {column.levels[column.codes[0]]!r}, in column {name!r}, "
                    "where the model was fitted to numbers"
                )
            column = column.take()
            return np.array(column.levels, np.float64)[column.codes]
        levels = self.levels[j]
        given = column if isinstance(column, Factor) else as_factor(column)
        codes = given.codes_in(levels)
        same_kind = isinstance(given.levels[0], str) == isinstance(levels[0], str)
        if codes.min() < 0 and not (self.penalized and same_kind):
            row = int(codes.argmin())
            raise ValueError(
                f"X has {given.levels[given.codes[row]]!r} at row {row}, column {name!r}, "
                f"which is none of the fitted levels ({listed(levels)})"
            )
        return Factor(codes, levels, given.ordered)

    def _coded(
        self, columns: dict[int, Column], size: int, rows: Positions | None = None
    ) -> Matrix:
        if self.formula is None:
            return self._dummies(columns, size)
        named = {self.variables[j]: column for j, column in columns.items()}
        matrix, names, terms, state = self._parsed.expand(
            named, size, self.penalized, self.learned.get("state")
        )
        self.learned = self.learned or {
            "names": names,
            "terms": [*map(tuple, terms)],
            "state": state,
        }
        try:
            matrix = Table(names, size, matrix).numbers()
        except ValueError as error:
            counted = "" if rows is None else ", counting only the rows of positive weight"
            raise ValueError(
                f"the formula gives {str(error).removeprefix('X has ')}{counted}"
            ) from None
        return matrix if _stays_sparse(matrix.size, size * len(names)) else dense(matrix)

    def _dummies(self, columns: dict[int, Column], size: int) -> Matrix:
        starts = np.cumsum([0, *map(self._width, columns)]).tolist()
        # Each variable fills at most one cell of a row: here are its place and its value.
        places: list[Any] = []
        values: list[Any] = []
        for j, column in columns.items():
            if isinstance(column, Factor):
                dummy = column.codes - self._first_dummy(j)
                places.append(starts[j] + np.maximum(dummy, 0))
                values.append(dummy >= 0)
            else:
                places.append(starts[j])
                values.append(column)
        if not _stays_sparse(size * len(columns), size * starts[-1]):
            transposed, rows = np.zeros((starts[-1], size)), np.arange(size)
            for j in filter(self._width, columns):
                transposed[(places[j], rows) if j in self.levels else places[j]] = values[j]
            return np.ascontiguousarray(transposed.T)
        from scipy.sparse import csr_array

        cells = np.stack(values, axis=1, dtype=np.float64)
        filled = cells != 0
        index = np.int32 if max(cells.size, starts[-1]) < 2**31 else np.int64
        where = np.stack(np.broadcast_arrays(*places), axis=1, dtype=index)
        ends: Any = np.append(0, np.cumsum(filled.sum(axis=1))).astype(index)
        return csr_array((cells[filled], where[filled], ends), shape=(size, starts[-1]))


def _stays_sparse(filled: int, cells: int) -> bool:
    return cells >= _SPARSE_CELLS and filled <= _SPARSE_SHARE * cells
