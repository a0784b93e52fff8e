"""Text files. CleverCSV tells the separator, the first rows the header, and PyArrow the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from shtarkov._cli.sheet import Row, Sheet, locate_header, named
from shtarkov._cli.spelling import is_missing, is_number, shown_mark, tidy
from shtarkov._data.columns import in_one_piece

_HEAD_LINES = 200  # in which the header and the decimal mark are looked for
_SNIFFED_CHARACTERS = 4000  # CleverCSV takes about a millisecond for each thousand
_BLOCK_BYTES = 2**22  # PyArrow's unit of work, which must hold a whole row
# Reading takes about this multiple of the text for the parsed cells and the columns, and the space
# of this many blocks for its threads.
_TEXT_MULTIPLE, _THREAD_BLOCKS = 4, 64


def read_text(
    content: bytes,
    separator: str | None,
    header_row: int | None,
    decimal: str | None,
    as_text: Collection[str],
) -> Sheet:
    """Read UTF-8 text. The columns `as_text`, in lower case, keep the spelling of their numbers."""
    separator = separator or _sniffed(content)
    has_quotes = b'"' in content
    # PyArrow takes each space for a separator, and a quote after a space for a letter.
    if separator == " ":
        content = re.sub(rb"(?:^|(?<=[\r\n])) +| +(?![^ \r\n])", b"", content)
    elif has_quotes and re.search(rb' "', content):
        content = re.sub(rb"(?:^|(?<=[\r\n%b])) +\"" % re.escape(separator.encode()), b'"', content)

    lines = _first_lines(content, _HEAD_LINES + (header_row or 0))
    csv.field_size_limit(_BLOCK_BYTES)
    reader = csv.reader(lines, delimiter=separator)
    rows = enumerate(([cell.strip() for cell in row] for row in reader), 1)
    head = [Row(number, cells, reader.line_num) for number, cells in rows if any(cells)]
    if not head:
        raise ValueError("there are no rows of data")
    notes: list[str] = []
    start = locate_header(head, header_row, notes)
    top, body = (Row(0, [], 0), head) if start is None else (head[start], head[start + 1 :])
    if not body:
        raise ValueError(f"there are no rows of data below the header in row {top.number}")
    width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    quoted = lines[body[0].end - 1].startswith('"')
    header = _aligned_header(top, body, width, quoted or separator in " \t")

    samples = [*zip(*(row.cells for row in body if len(row.cells) == width), strict=True)]
    shown = [decimal or shown_mark(sample) for sample in samples]
    # A column that does not show its decimal mark has that of the others, or of the separator.
    likely = "".join(sorted({*filter(None, shown)})) or ("," if separator == ";" else ".")
    texts = [
        str(j)
        for j, sample in enumerate(samples)
        if (tidy(header[j]).casefold() if top.cells else str(j)) in as_text
        or len(likely) > 1
        or not is_number(next((cell for cell in sample if not is_missing(cell)), ""))
    ]
    convert = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(texts, pa.large_string()),
        decimal_point=likely[0],
        null_values=["", "NA"],
        true_values=[],
        false_values=[],
    )
    parse = arrow_csv.ParseOptions(
        delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
    )
    rest = pa.py_buffer(content)[len("".join(lines[: top.end]).encode()) :]
    columns, numbers = _read_body(rest, width, top.number, parse, convert)
    if has_quotes:
        _refuse_open_quote(columns, numbers, separator, content)
    if empty := numbers[-1] - numbers[0] + 1 - len(numbers):
        notes.append(f"empty rows among the data are passed over: {empty}")
    kept = [j for j in range(width) if header[j] or _filled(columns[j]).any()]
    cells = named([header[j] for j in kept] if top.cells else None, [columns[j] for j in kept])
    marks = {
        name: (shown[j] or likely, bool(shown[j])) for name, j in zip(cells, kept, strict=True)
    }
    return Sheet(cells, numbers, bool(top.cells), marks, notes=notes)


def as_mask(booleans: Any) -> Any:
    """Arrow's booleans for NumPy. Unlike to_numpy, DLPack does not import pandas."""
    return np.from_dlpack(in_one_piece(booleans).cast(pa.uint8())).astype(bool)


def is_text(column: Any) -> bool:
    """Whether PyArrow has left a column of a text file as it is spelled."""
    return bool(column.type in (pa.string(), pa.large_string()))


def _sniffed(content: bytes) -> str:
    """If none of the usual separators divides the cells, spaces do, or there is one column."""
    lines = [line for line in _first_lines(content, _HEAD_LINES) if line.strip()] or [","]
    enough = 1 + np.searchsorted(np.cumsum([*map(len, lines)]), _SNIFFED_CHARACTERS)
    sample = re.sub('"[^"]*"|\0', "x", "".join(lines[: max(int(enough), 4)]))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[*",;\t|"])
    if dialect is None:
        raise ValueError("cannot tell what separates the cells; pass --separator")
    return dialect.delimiter or (" " if " " in lines[0].strip() else ",")


def _first_lines(content: bytes, count: int) -> list[str]:
    return [*islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), count)]


def _aligned_header(top: Row, body: list[Row], width: int, may_name_rows: bool) -> list[str]:
    """Give the header a cell for each column. R's write.table leaves out that of its row names."""
    needed = max((j for j, cell in enumerate(top.cells, 1) if cell), default=0)
    surplus = top.cells and any(any(row.cells[len(top.cells) : width]) for row in body)
    names_rows = may_name_rows and len({row.cells[0] for row in body}) == len(body)
    if surplus and width == needed + 1 and names_rows:
        return ["", *top.cells]
    if surplus or needed > width:
        row = next(row for row in body if len(row.cells) == width)
        raise _ragged(row.number, width, f"row {top.number} has {len(top.cells)}")
    return (top.cells + [""] * width)[:width]


def _read_body(rest: Any, width: int, above: int, parse: Any, convert: Any) -> tuple[Any, Any]:
    """Return the columns and the numbers of the rows, without the empty ones."""
    read = arrow_csv.ReadOptions(column_names=[*map(str, range(width))], block_size=_BLOCK_BYTES)
    odd: list[Any] = []

    def on_other_width(row: Any) -> str:
        odd.append(row)
        return "error" if row.text.replace(parse.delimiter, "").strip() else "skip"

    # PyArrow's parser aborts the process if memory runs out. This raises MemoryError first.
    pa.allocate_buffer(_TEXT_MULTIPLE * len(rest) + _THREAD_BLOCKS * min(len(rest), _BLOCK_BYTES))
    try:
        table = arrow_csv.read_csv(pa.BufferReader(rest), read, parse, convert)
    except pa.ArrowInvalid:  # only on one thread does PyArrow say which rows are odd
        read.use_threads, parse.invalid_row_handler = False, on_other_width
        try:
            table = arrow_csv.read_csv(pa.BufferReader(rest), read, parse, convert)
        except pa.ArrowInvalid as error:
            if "Expected" not in str(error):
                raise ValueError(
                    f"cannot read this as a table ({error}); is a quote open?"
                ) from None
            raise _ragged(
                above + odd[-1].number, odd[-1].actual_columns, f"others have {width}"
            ) from None
    numbers = np.arange(above + 1, above + 1 + len(table) + len(odd))
    numbers = np.delete(numbers, [row.number - 1 for row in odd]) if odd else numbers
    filled = np.zeros(len(table), bool)
    for column in table.columns:
        if not filled.all():
            filled |= _filled(column)
    # A row of nothing but NA looks empty here, but it is no blank: it has missing values.
    if filled.all() or re.search(rb"(?m)^\W*NA(\W+NA)*\W*$", rest):
        return table.columns, numbers
    keep = pa.Array.from_buffers(pa.uint8(), len(filled), [None, pa.py_buffer(filled)])
    return table.filter(keep.cast(pa.bool_())).columns, numbers[filled]


def _filled(column: Any) -> Any:
    return as_mask(
        pc.match_substring_regex(column, r"\S") if is_text(column) else column.is_valid()
    )


def _ragged(number: int, cells: int, expected: str) -> ValueError:
    return ValueError(
        f"row {number} has {cells} cell(s) but {expected}; mend or delete the row, close an open "
        "quote, or pass the right --separator or --header-row"
    )


def _refuse_open_quote(columns: list[Any], numbers: Any, separator: str, content: bytes) -> None:
    """A cell may hold line breaks, but not whole rows, nor a quote that has no partner."""
    for column in filter(is_text, columns):
        letters = b"".join(chunk.buffers()[2] for chunk in column.chunks)
        if b"\n" not in letters and b"\r" not in letters:
            continue
        unpaired = content.count(b'"') % 2
        for number, cell in zip(numbers, column.to_pylist(), strict=True):
            lines = re.split("\r\n|\r|\n", cell)
            whole = (line.count(separator) == len(columns) - 1 for line in lines[1:-1])
            if len(lines) > 1 and (unpaired or any(whole)):
                raise ValueError(
                    f"row {number}: a quoted cell takes in the rows below it; close the quote"
                )
