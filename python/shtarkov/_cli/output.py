"""Results as JSON, as aligned text, and as files."""

import csv
import dataclasses
import io
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shtarkov._base.atomic import write_whole
from shtarkov._base.results import printable
from shtarkov._cli.spelling import is_number

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
# The fields that are lengths of codes, in any result.
_IN_NATS = {"value", "error", "fit", "complexity", "naming", "code_length"}
_IN_NATS |= {"excess", "code_length_", "code_length_error_"}


class Report(NamedTuple):
    """A command's result. `later` computes what the rest must not wait for."""

    fields: dict[str, Any]
    text: str
    columns: list[str]  # the model's, without the intercept
    draw: Callable[[], Any]
    later: Callable[[], tuple[dict[str, Any], str]] = lambda: ({}, "")


def show(report: Report, about: dict[str, Any], description: str, in_json: bool) -> None:
    """Print what is known at once, and then what takes longer."""
    if not in_json:
        print(report.text, flush=True)
        print(*filter(None, [report.later()[1]]), "", description, sep="\n", flush=True)
        return
    print(_as_json(report.fields).removesuffix("\n}"), end=",", flush=True)
    print(_as_json(report.later()[0] | about).removeprefix("{"), flush=True)


def fields_of(result: Any, unit: str) -> dict[str, Any]:
    """Return the fields of a result, or of a dict, as plain values with lengths in `unit`."""
    if dataclasses.is_dataclass(result):
        names = (field.name for field in dataclasses.fields(result))
        result = {name: getattr(result, name) for name in names if not name.startswith("_")}
    size = math.log(2) if unit == "bits" else 1.0
    return {
        name: _plain(value / size if name in _IN_NATS else value, unit)
        for name, value in result.items()
    }


def _plain(value: object, unit: str) -> object:
    if dataclasses.is_dataclass(value):
        return fields_of(value, unit)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):  # keyed by the user's columns, which may have any name
        return {str(name): _plain(item, unit) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item, unit) for item in value]
    return value


def _as_json(fields: dict[str, Any]) -> str:
    """Return strict JSON, which has no infinite number: those become text."""
    return json.dumps(json.loads(json.dumps(fields), parse_constant=str), indent=2)


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """Lay out rows in columns. Put users' text last: only there does its width not matter."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def write_csv(path: str, rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which no text can pass for a spreadsheet's formula."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str) or is_number(cell):
            return cell
        return "'" * cell.startswith(("=", "+", "-", "@")) + printable(cell)

    text = io.StringIO()
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows(map(inert, row) for row in rows)
    write_whole(path, text.getvalue().encode())


def write_picture(path: str, draw: Callable[[], Any]) -> None:
    """Save the axes that `draw` returns."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure, content = draw().figure, io.BytesIO()
    figure.savefig(content, format=Path(path).suffix[1:].lower(), dpi=150)
    pyplot.close(figure)
    write_whole(path, content.getvalue())
