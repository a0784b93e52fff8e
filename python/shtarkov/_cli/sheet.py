"""A file's table as named columns of raw cells, and where it begins among the first rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shtarkov._cli.spelling import is_missing, is_number, tidy
from shtarkov._data.columns import Factor
from shtarkov._data.table import listed, suggestion


@dataclass
class Sheet:
    """Each column is an Arrow array, a NumPy array or a `Factor`."""

    columns: dict[str, Any]
    row_numbers: Any  # as a spreadsheet counts them, from 1
    has_header: bool
    # In a text file, each column's likely decimal marks, and whether its own cells show which.
    marks: dict[str, tuple[str, bool]] = field(default_factory=dict)
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)  # Stata's and SPSS's
    notes: list[str] = field(default_factory=list)

    def place(self, name: str, index: int) -> str:
        """Say where a cell is."""
        return f"row {self.row_numbers[index]}, column {name!r}"

    def is_categorical(self, name: str) -> bool:
        """Whether the file itself declares a column's levels."""
        column = self.columns[name]
        is_dictionary = str(getattr(column, "type", "")).startswith("dictionary")
        return is_dictionary or isinstance(column, Factor) or name in self.value_labels

    def find(self, typed: str) -> str:
        """Return the name of the column that the user means, in any letter case."""
        name = tidy(typed)
        alike = [other for other in self.columns if other.casefold() == name.casefold()]
        if name not in alike and len(alike) != 1:
            raise ValueError(f"no column is called {name!r}; {suggestion(name, self.columns)}")
        return name if name in alike else alike[0]

    def find_all(self, typed: Sequence[str]) -> list[str]:
        """Return the columns in a flag's words: each is one name, or several with commas."""
        split = ([word] if word in self.columns else word.split(",") for word in typed)
        return [*dict.fromkeys(self.find(name) for names in split for name in names)]


def named(header: Sequence[str] | None, columns: Sequence[Any]) -> dict[str, Any]:
    """Name columns by the header, or 0, 1, ... if there is none."""
    names = [tidy(name) or f"unnamed {j}" for j, name in enumerate(header or ())]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"two columns are called {name!r}; rename one")
    return dict(zip(names or map(str, range(len(columns))), columns, strict=True))


class Row(NamedTuple):
    """One of the first rows of a text file that are not empty."""

    number: int
    cells: list[str]
    end: int  # the number of lines up to its last


def locate_header(head: list[Row], header_row: int | None, notes: list[str]) -> int | None:
    """Find the header's position in `head`, or None if the data start at once."""
    if header_row is not None:
        start = next((i for i, row in enumerate(head) if row.number == header_row), None)
        if header_row and start is None:
            raise ValueError(f"row {header_row} is empty; pass the right --header-row")
        return start
    indexed = bool(head[-1].cells[0])  # then an empty corner may stand over the rows' labels
    counts = [sum(map(bool, row.cells)) + (indexed and not row.cells[0]) for row in head]
    usual = max(Counter(counts).most_common(), key=lambda pair: pair[::-1])[0]
    # A title fills fewer cells than the data. So does a header over an unnamed column, by one.
    start = next(i for i, count in enumerate(counts) if count >= max(usual - 1, min(usual, 2)))
    while len(head[start].cells) < usual and _is_header(head, start + 1):
        start += 1
    number, cells, _ = head[start]
    is_header = _is_header(head, start)
    if is_header is None or (start and not is_header):
        raise ValueError(
            f"cannot tell whether row {number} ({listed(cells, 4)}) is the header; pass "
            "--header-row with the header's row, or 0 for none, and check --separator"
        )
    if not is_header:
        notes.append(f"row {number} is data, so the columns are named 0, 1, ...")
    elif start or any(map(is_number, cells)):
        notes.append(f"row {number} is the header, and the data start below it")
    return start if is_header else None


def _is_header(head: list[Row], index: int) -> bool | None:
    """Compare a row with those below it; None if it could be either header or data."""
    if index >= len(head):
        return None
    row = head[index].cells
    if len(row) > 1 and row in ([str(first + j) for j in range(len(row))] for first in (0, 1)):
        return None  # how pandas writes the header of a plain array
    like_data = []
    for j, cell in enumerate(row):
        if is_missing(cell):
            continue
        below = [] if is_number(cell) else [r.cells[j] for r in head[index + 1 :] if r.cells[j:]]
        if 2 * sum(map(is_number, below)) > len(below):
            return True
        like_data.append(is_number(cell) or cell.casefold() in map(str.casefold, below))
    if all(like_data):
        return False if all(row) or (row[0] and any(map(is_number, row))) else None
    return None if any(map(is_number, row)) or 2 * sum(like_data) > len(like_data) else True
