"""Each kind of file, through its reader library, as a `Sheet`."""

import csv
import io
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shtarkov._cli.arguments import SUFFIXES
from shtarkov._cli.sheet import Sheet, named
from shtarkov._cli.spelling import tidy
from shtarkov._cli.text import read_text
from shtarkov._data.table import from_arrow, listed


def read_sheet(path: str, kind: str | None, options: Namespace, as_text: Sequence[str]) -> Sheet:
    """Read a file, or standard input for "-". `as_text` names columns as a flag does."""
    suffix = Path(path).suffix.lower()
    kind = kind or next((kind for kind in SUFFIXES if suffix in SUFFIXES[kind]), "text")
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if kind not in ("text", "xlsx"):
        return {"parquet": _parquet, "npy": _npy, "dta": _stata, "sav": _spss}[kind](content)
    text = _as_utf8(content, options.encoding) if kind == "text" else _workbook(content, options)
    names = {tidy(name).casefold() for word in as_text for name in (word, *word.split(","))}
    separator = options.separator if kind == "text" else ","
    return read_text(text, separator, options.header_row, options.decimal, names)


def _as_utf8(content: bytes, encoding: str) -> bytes:
    advice = (
        f"this is not {encoding} text; save it as UTF-8, or pass its --encoding "
        "(such as cp1252 or utf-16) or its --format"
    )
    if not (encoding == "utf-8" and content.isascii()):  # which spares a large file two copies
        try:
            content = content.decode(encoding).removeprefix("\ufeff").encode()
        except UnicodeError:
            raise ValueError(advice) from None
    if b"\0" in content[:2]:  # UTF-16 with no byte-order mark is valid UTF-8
        raise ValueError(advice)
    return content


def _unreadable(kind: str, error: Exception) -> ValueError:
    return ValueError(f"cannot read this as {kind} ({error}); see --format")


def _typed(header: Sequence[str] | None, columns: Sequence[Any], size: int) -> Sheet:
    if not size or not columns:
        raise ValueError("there are no rows of data")
    return Sheet(named(header, columns), np.arange(1, size + 1), header is not None)


def _workbook(content: bytes, options: Namespace) -> bytes:
    """A sheet's cells each have their own type, as a text file's have, so it is read as one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        wanted = shown if options.sheet is None else {options.sheet}.intersection(book.sheet_names)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    except CalamineError as error:
        raise _unreadable("a workbook", error) from None
    # A sheet of notes has a single column or a single row.
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(tables) != 1:
        raise ValueError(f"the sheets are {listed(book.sheet_names)}; choose one with --sheet")

    def written(value: object) -> object:
        if not isinstance(value, float):
            return value
        # With an exponent no number can be taken for thousands, as 1.234 can.
        exact = f"{value:.0f}" if value.is_integer() else np.format_float_scientific(value)
        return exact.replace(".", options.decimal or ".")

    text = io.StringIO()
    rows = tables[0].to_python(skip_empty_area=False, preserve_errors=True)
    csv.writer(text).writerows(map(written, row) for row in rows)
    return text.getvalue().encode()


def _parquet(content: bytes) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        table = from_arrow(ParquetFile(pa.BufferReader(content)).read())
    except (pa.ArrowException, OSError) as error:
        raise _unreadable("Parquet", error) from None
    return _typed([*map(str, table.names)], table.cells, table.size)


def _npy(content: bytes) -> Sheet:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        raise _unreadable("a NumPy array", error) from None
    names = array.dtype.names
    if array.ndim not in ((1,) if names else (1, 2)):
        raise ValueError(f"the array has shape {array.shape}; save one of rows and columns")
    if array.dtype.kind in "US":  # one type for all columns, so its numbers are text too
        text = io.StringIO()
        csv.writer(text).writerows(array.astype(str).reshape(len(array), -1).tolist())
        return read_text(text.getvalue().encode(), ",", 0, None, ())
    columns = [array[name] for name in names] if names else list(np.atleast_2d(array.T))
    return _typed(names, columns, len(array))


def _stata(content: bytes) -> Sheet:
    return _labelled("read_dta", "a Stata file", content)


def _spss(content: bytes) -> Sheet:
    return _labelled("read_sav", "an SPSS file", content)


def _labelled(reader: str, kind: str, content: bytes) -> Sheet:
    import pyreadstat

    try:
        cells, about = getattr(pyreadstat, reader)(io.BytesIO(content), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _unreadable(kind, error) from None
    columns = [pa.array(column, from_pandas=True) for column in cells.values()]
    sheet = _typed([*cells], columns, len(columns[0]) if columns else 0)
    sheet.value_labels = about.variable_value_labels
    return sheet
