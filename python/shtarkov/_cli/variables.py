"""A column as numbers or as levels, with its missing cells set aside."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from shtarkov._cli.cells import read_cells
from shtarkov._cli.faults import DROP, Fault, Variable
from shtarkov._cli.sheet import Sheet
from shtarkov._cli.spelling import TRUTH, folded, is_missing, is_number, is_plain_number, tidy
from shtarkov._data.columns import Factor, as_factor, spelled

_FEW_LEVELS = 20  # up to which numbers among text are likely the names of levels, as 0, 1 and 2+
_FEW_CODES = 3  # up to which texts among numbers are likely codes for a missing value


def read_variables(
    sheet: Sheet, roles: Mapping[str, str], options: Namespace
) -> dict[str, Variable]:
    """Read columns. A role is "number", "factor", "truth", "label" for the target, or "any"."""

    def read(name: str) -> Variable:
        variable = _read(sheet, name, roles[name], options)
        if sheet.marks:  # a text file's cells are not needed again
            sheet.columns[name] = None
        return variable

    with ThreadPoolExecutor(options.threads or pa.cpu_count()) as pool:
        return dict(zip(roles, pool.map(read, roles), strict=True))


def _read(sheet: Sheet, name: str, role: str, options: Namespace) -> Variable:
    value_labels = sheet.value_labels.get(name, {})
    as_text = role in ("factor", "truth") and not value_labels
    if (cells := read_cells(sheet, name, as_text)) is None:
        fault = Fault("holds neither real numbers nor text", remedy=("--exclude", name))
        return Variable(name, np.zeros(len(sheet.row_numbers)), "number", [fault])
    numbers, texts, doubtful = cells
    codes = _missing_codes(name, options.missing)
    if not (codes or texts.levels or value_labels or doubtful) and np.isfinite(numbers).all():
        return Variable(name, numbers, "number")

    coded_numbers = [float(code) for code in codes if is_plain_number(code)]
    coded_numbers += [value for value, label in value_labels.items() if label in codes]
    coded = np.isin(numbers, coded_numbers) | (bool(codes) and texts.codes_in(codes) >= 0)
    # NA may be a level, as for North America, where the user or the file has declared a factor.
    declared = sheet.is_categorical(name) or (role == "factor" and not options.drop_missing)
    words = _levels([str(level) for level in texts.levels if level not in codes], declared)
    texts = Factor(texts.codes_in(words), words, texts.ordered)
    has_number, has_text = ~(np.isnan(numbers) | coded), texts.codes >= 0
    infinities = ("--missing", f"{name}=inf", f"{name}=-inf")
    faults = [
        Fault("the value is missing", ~(has_number | has_text | coded), DROP),
        Fault("the value is infinite", np.isinf(numbers) & has_number, infinities),
    ]
    if doubtful is not None:
        cause = "may hold a decimal mark or a thousands mark, so pass --decimal . or --decimal ,"
        faults.append(Fault(f"{doubtful[1]!r} {cause}", doubtful[0]))
    faults = [fault for fault in faults if fault.rows.any()]

    if role == "label" and len(words) == 1 and len(others := np.unique(numbers[has_number])) == 1:
        pair = (spelled(others.item()), words[0])  # such as 0 and 1+
        texts = Factor(np.where(has_number, 0, np.where(has_text, 1, -1)), pair)
    elif words and (role == "number" or has_number.any()):
        faults.append(_mixture(name, numbers[has_number], texts, has_text))
        return Variable(name, numbers, "number", faults, coded)
    elif value_labels and role != "number" and not words:
        found = as_factor(np.where(has_number, numbers, np.nan))
        values = [value for value in found.levels if value == value]
        if role == "factor" or all(value in value_labels for value in values):
            labels = tuple(value_labels.get(value, spelled(value)) for value in values)
            levels = tuple(dict.fromkeys(labels))
            texts = Factor(Factor(found.codes_in(values), labels).codes_in(levels), levels, True)
    if texts.levels:
        return Variable(name, texts, "factor", faults, coded)
    return Variable(
        name, np.where(coded, np.nan, numbers) if codes else numbers, "number", faults, coded
    )


def _missing_codes(name: str, typed: Sequence[str]) -> list[str]:
    """The codes of --missing for a column. Each is typed as CODE or as COLUMN=CODE."""
    pairs = (word.split("=", 1) if "=" in word else (name, word) for word in typed)
    return [tidy(code) for column, code in pairs if tidy(column).casefold() == name.casefold()]


def _levels(texts: list[str], declared: bool) -> tuple[str, ...]:
    """The texts that do not mark a missing value. Beside a plus sign, a minus sign does not."""
    signed = "+" in texts
    others = [text for text in texts if not is_missing(text) or (signed and text == "-")]
    return tuple(texts if declared and not all(map(is_number, others)) else others)


def _mixture(name: str, numbers: Any, texts: Factor, has_text: Any) -> Fault:
    remedy: tuple[str, ...] = ("--exclude", name)
    if len(np.unique(numbers)) + len(texts.levels) <= min(_FEW_LEVELS, len(has_text) / 2):
        remedy = ("--categorical", name)
    elif len(texts.levels) <= _FEW_CODES:
        remedy = ("--missing", *(f"{name}={level}" for level in texts.levels))
    first = str(texts.levels[texts.codes[has_text.argmax()]])
    return Fault(f"{first[:40]!r} is not a number, as other cells are", has_text, remedy)


def as_truth(variable: Variable) -> None:
    """Turn yes and no, or the like, into 1 and 0. Any other level is a fault."""
    column = variable.values
    if isinstance(column, Factor):
        truths = [TRUTH.get(folded(str(level)), np.nan) for level in column.levels]
        variable.values = np.array([*truths, 0.0])[column.codes]
    if (other := np.isnan(variable.values) & isinstance(column, Factor)).any():
        variable.faults.append(Fault("the value is neither yes nor no", other))
    variable.kind = "truth"


def as_classes(variable: Variable, rows: Any) -> Factor:
    """The labels in some rows, in any letter case. They are sorted unless they have an order."""
    column = variable.values
    found = column.take(rows) if isinstance(column, Factor) else as_factor(column[rows])
    if not isinstance(column, Factor) and np.isnan(found.levels[-1:]).any():  # a fault of its own
        found = Factor(found.codes_in(found.levels[:-1]), found.levels[:-1])
    keys = [folded(spelled(level)) for level in found.levels]
    spellings: dict[str, str] = {}
    for key, level in zip(keys, map(spelled, found.levels), strict=True):
        spellings[key] = key if key in spellings else level
    order: Sequence[str] = [*spellings]
    if isinstance(column, Factor) and not column.ordered:
        order = sorted(order, key=lambda key: (TRUTH.get(key, 0) if key in "+-" else 0, key))
    codes = found._replace(levels=tuple(keys)).codes_in(order)
    return Factor(codes, tuple(spellings[key] for key in order), True)
