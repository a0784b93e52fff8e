"""A column's raw cells, sorted into numbers and texts."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shtarkov._base.types import Floats
from shtarkov._cli.sheet import Sheet
from shtarkov._cli.spelling import NUMBER, OTHER_MARK, SPACERS, shown_mark, tidy
from shtarkov._cli.text import as_mask, is_text
from shtarkov._data.columns import Factor, as_factor, in_one_piece, read_column, spelled

_SAMPLE = 1000  # of the cells with a point or a comma, in which the decimal mark is looked for


class Cells(NamedTuple):
    """A cell is a number, a text, or neither if it is empty."""

    numbers: Floats  # NaN where there is none
    texts: Factor
    doubtful: tuple[Any, str] | None = None  # the cells which read in two ways, as 1,234; the first


def read_cells(sheet: Sheet, name: str, as_text: bool) -> Cells | None:
    """Read a column; None if it has another type, as dates have."""
    column = sheet.columns[name]
    if name in sheet.marks and is_text(column) and not as_text:
        return _spelled(in_one_piece(column), *sheet.marks[name])
    if isinstance(column, pa.ChunkedArray | pa.Array):
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.large_string()).cast(pa.float64())  # rounded correctly
        if pa.types.is_boolean(column.type) or (as_text and pa.types.is_integer(column.type)):
            column = column.dictionary_encode()  # a float does not hold every code
        elif (
            column.type == pa.null()
            or pa.types.is_integer(column.type)
            or pa.types.is_floating(column.type)
        ):
            column = _as_floats(column)
    cells = read_column(column, name)
    if isinstance(cells, Factor):
        return _only_texts(cells)
    if cells.dtype.kind not in "biuf":
        return None
    if as_text or cells.dtype.kind == "b":
        return _only_texts(as_factor(cells))
    return Cells(
        cells.astype(np.float64, copy=False), Factor(np.broadcast_to(np.intp(-1), len(cells)), ())
    )


def _spelled(column: Any, marks: str, certain: bool) -> Cells:
    """Read text, in which there may be numbers that PyArrow does not know, as 1 234,5 is."""
    encoded = pc.utf8_trim_whitespace(column).dictionary_encode()
    distinct, codes = encoded.dictionary, np.from_dlpack(encoded.indices).astype(np.intp)
    marked = distinct.filter(pc.match_substring_regex(distinct, "[.,][0-9]"))
    shown = marks if certain else shown_mark(marked[:_SAMPLE].to_pylist())
    mark, doubtful = shown or marks[-1], None
    if not shown:
        doubted = marks if len(marks) > 1 else OTHER_MARK[mark]
        either = pc.match_substring_regex(
            distinct, f"^[-+]?[1-9][0-9]{{0,2}}[{doubted}][0-9]{{3}}$"
        )
        if (found := as_mask(either)).any():
            doubtful = found[codes], str(distinct[int(found.argmax())])
    matches = pc.match_substring_regex(distinct, NUMBER[mark].pattern)
    bare = pc.replace_substring_regex(
        distinct.filter(matches), f"[{OTHER_MARK[mark]}{SPACERS}]", ""
    )
    bare = pc.replace_substring(pc.replace_substring(bare, mark, "."), "\u2212", "-")
    numeric = as_mask(matches)
    numbers = np.full(len(distinct), np.nan)
    numbers[numeric] = _as_floats(bare)
    words = tuple(distinct.filter(pc.invert(matches)).to_pylist())
    texts = Factor(np.where(numeric, -1, np.cumsum(~numeric) - 1), words)
    texts = _only_texts(texts).texts.sorted()
    return Cells(numbers[codes], texts._replace(codes=texts.codes[codes]), doubtful)


def _as_floats(column: Any) -> Floats:
    """Numbers with NaN for null. Arrow's own ways to do this import pandas."""
    floats = in_one_piece(column).cast(pa.float64(), safe=False)
    values = np.frombuffer(floats.buffers()[1] or b"", np.float64, len(floats), 8 * floats.offset)
    return np.where(as_mask(floats.is_null()), np.nan, values) if floats.null_count else values


def _only_texts(factor: Any) -> Cells:
    tidied = factor._replace(levels=tuple(tidy(spelled(level)) for level in factor.levels))
    levels = tuple(dict.fromkeys(filter(None, tidied.levels)))
    texts = Factor(tidied.codes_in(levels), levels, factor.ordered)
    return Cells(np.broadcast_to(np.nan, len(texts.codes)), texts)
