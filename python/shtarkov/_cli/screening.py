"""Columns that can be read but would mislead: identifiers, frequencies, slips and totals."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from shtarkov._cli.faults import Fault, Variable
from shtarkov._cli.sheet import Sheet
from shtarkov._cli.spelling import TRUTH, folded, is_number, is_plain_number
from shtarkov._cli.variables import as_truth
from shtarkov._data.columns import Factor, spelled
from shtarkov._data.repeats import equal_rows
from shtarkov._data.table import listed

_KEY = re.compile(r"(^|[\W_])(?i:id|uuid)($|[\W_])|[a-z](ID|Id)$")
_SERIAL = re.compile(
    r"unnamed:? \d+|__index_level_\d+__|#|(row[\W_]?)?names?|identifier"
    r"|(index|row|key|obs|case|record|serial|sample|subject|patient|participant|student|customer)?"
    r"[\W_]*(id|no|nr|num|number)?\.?",
    re.IGNORECASE,
)
_INDEX = re.compile(r"index|level_\d+|row[\W_]?(names?)?", re.IGNORECASE)
_UNIT_SIGNS = re.compile(r"[%$€£¥\s]")
_COUNTED_ROWS = 20  # a shorter run 1, 2, 3, ... is more likely a dose than a row number
_COUNTED_SHARE = 0.9  # of a counter's steps are 1; the others are rows that were deleted
_UNNAMED = re.compile(r"unnamed:? \d+(\.\d+)?", re.IGNORECASE)
_FREQUENCY = re.compile(r"freq|frequency|counts?|n|num|number|weights?|wt?", re.IGNORECASE)
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum|mean|average", re.IGNORECASE)
_SMALLEST_CLASS = 3  # a third class with fewer rows is more likely a slip


def screened_features(
    sheet: Sheet, features: list[Variable], declared: Collection[str], asked_for: Collection[str]
) -> list[Variable]:
    """Look at each feature, and leave out the unnamed row labels that pandas and R write."""
    unnamed = {*takewhile(_UNNAMED.fullmatch, sheet.columns)} - {*asked_for}
    kept = []
    for feature in features:
        name, is_factor = feature.name, feature.kind == "factor"
        if name in unnamed and (is_factor or not (feature.values % 1 > 0).any()):
            sheet.notes.append(f"column {name!r} labels the rows and is left out; see --columns")
            continue
        if not is_factor and (labels := sheet.value_labels.get(name)):
            some = listed(f"{spelled(value)}: {label}" for value, label in labels.items())
            sheet.notes.append(f"column {name!r} is read as numbers, though some mean {some}")
        is_declared = name in declared or sheet.is_categorical(name)
        _screen_feature(feature, is_declared, name in asked_for, len(features) == 1)
        kept.append(feature)
    return kept


def _screen_feature(variable: Variable, declared: bool, asked_for: bool, alone: bool) -> None:
    """Look for what would make a feature mislead. A `declared` factor is taken at its word."""
    name, column = variable.name, variable.values
    exclude = ("--exclude", name)
    if not isinstance(column, Factor):
        if not asked_for and _is_identifier(name, column, alone):
            cause = "looks like an identifier (name it in --columns to use it)"
            variable.faults.append(Fault(cause, remedy=exclude))
        return
    levels = [*map(str, column.levels)]
    if all(map(is_plain_number, levels)) and not column.ordered:
        ordered = tuple(sorted(levels, key=float))
        variable.values = Factor(column.codes_in(ordered), ordered)
    if declared:
        return
    rows = int(np.count_nonzero(column.codes >= 0))
    if len(levels) > max(rows / 2, min(rows - 1, 10), 2) or _KEY.search(name):
        if all(is_number(_UNIT_SIGNS.sub("", level)) for level in levels) and not _KEY.search(name):
            cause = f"holds numbers as text or with a unit, as in {levels[0]!r}: save them plain"
            variable.faults.append(Fault(cause))
            return
        cause = (
            f"has {len(levels)} different texts in {rows} rows ({listed(levels, 2)}), like an "
            "identifier (check --separator, or name it in --categorical to use it)"
        )
        remedy = ("--categorical", name) if asked_for else exclude
        variable.faults.append(Fault(cause, remedy=remedy))
    elif all(folded(level) in TRUTH for level in levels):
        as_truth(variable)
    else:
        variable.faults += _near_twins(name, column)


def _is_identifier(name: str, values: Any, alone: bool) -> bool:
    if _KEY.search(name):
        return not (values % 1 > 0).any()
    # reset_index() after a concat gives a counter that starts again.
    if _INDEX.fullmatch(name) and 2 * np.count_nonzero(np.diff(values) == 1) > len(values):
        return True
    is_serial = bool(_SERIAL.fullmatch(name))
    if not is_serial and (alone or (np.diff(values[:_COUNTED_ROWS]) <= 0).any()):
        return False
    values = values[np.isfinite(values)]
    if (values % 1).any() or not len(np.unique(values)) == len(values) > 2:
        return False
    steps = np.diff(values)
    counts = len(values) >= _COUNTED_ROWS and np.mean(steps == 1) >= _COUNTED_SHARE
    return is_serial or bool(counts)


def _near_twins(name: str, column: Factor) -> list[Fault]:
    """ "South" beside "south" is a slip, unless it is as with the genotypes AA, Aa and aa."""
    commonest: dict[str, object] = {}
    for code in np.argsort(-np.bincount(column.codes + 1)[1:], kind="stable"):
        level = column.levels[code]
        if (twin := commonest.setdefault(folded(str(level)), level)) != level:
            cause = f"{level!r} is nearly {twin!r} (spell them alike, unless both are meant)"
            return [Fault(cause, column.codes == code, ("--categorical", name))]
    return []


def screen_frequencies(
    features: Sequence[Variable], asked_for: Collection[str], y: Factor | None, rows: Any
) -> None:
    """Look for a column that counts the rows of a frequency table.

    Freq is R's name for one. A name such as n or weight must also fit the shape of the table: the
    other features repeat, but never with the same label.
    """
    for feature in features:
        name, counts = feature.name, feature.values
        if name in asked_for or not _FREQUENCY.fullmatch(name) or isinstance(counts, Factor):
            continue
        if not len(rows) or not ((counts[rows] >= 0) & (counts[rows] % 1 == 0)).all():
            continue
        if folded(name) != "freq":
            others = [
                getattr(f.values, "codes", f.values)[rows] for f in features if f is not feature
            ]
            if y is None or not others:
                continue
            patterns = np.nan_to_num(np.column_stack(others).astype(np.float64))
            cells = len(equal_rows(patterns, [y.codes.astype(np.float64)])[0])
            if cells < len(rows) or len(equal_rows(patterns, [])[0]) > 0.75 * cells:
                continue
        cause = "looks like a count of rows (name it in --columns to use it as a feature)"
        feature.faults.append(Fault(cause, remedy=("--weights", name)))


def screen_counts(beside: dict[str, Variable], target: Variable | None) -> None:
    """Check weights, trials and successes here, where the file's own row numbers are known."""
    columns = [beside[flag] for flag in ("sample_weight", "trials") if flag in beside]
    checks: list[tuple[Variable, str, Any]] = []
    if "trials" in beside:
        whole = [beside["trials"], *filter(None, [target])]
        checks += [(v, "the count is not a whole number", np.mod(v.values, 1) > 0) for v in whole]
        if target:
            columns.append(target)
            more = np.greater(target.values, beside["trials"].values)
            checks.append((target, "there are more successes than trials", more))
    checks += [(v, "the count is negative", np.less(v.values, 0)) for v in columns]
    for variable, cause, rows in checks:
        variable.faults += [Fault(cause, rows)] * bool(rows.any())


def label_faults(target: Variable, y: Factor, rows: Any, many: bool, declared: bool) -> list[Fault]:
    """There must be two classes or, if the command takes `many`, more that are plainly meant."""
    sizes = np.bincount(y.codes + 1, minlength=len(y.levels) + 1)[1:]
    if len(sizes) <= 2:
        return []
    is_text = isinstance(target.values, Factor)
    if many and (declared or (is_text and sizes.min() >= _SMALLEST_CLASS)):
        return []
    advice = [
        "choose another --target",
        "set one class against the rest with --positive",
        "drop a label with --missing",
        *["pass --weights if it counts rows or --trials if it counts successes"] * (not is_text),
        *["name it in --categorical to fit every class"] * many,
    ]
    rarest = np.zeros(len(getattr(target.values, "codes", target.values)), bool)
    rarest[rows] = y.codes == sizes.argmin()
    cause = (
        f"{str(y.levels[sizes.argmin()])[:40]!r} is one of {len(sizes)} classes "
        f"({listed(y.levels, 4)}) where two are needed: {', or '.join(advice)}"
    )
    counts_rows = not is_text and _FREQUENCY.fullmatch(target.name)
    return [Fault(cause, rarest, ("--weights", target.name) if counts_rows else ())]


def screen_total_row(sheet: Sheet) -> None:
    """Refuse a last row that is headed by a word such as Total."""
    name, column = next(iter(sheet.columns.items()))
    last = str(column[-1]).strip() if sheet.marks else ""
    if (
        _TOTAL.fullmatch(last)
        and [str(cell).strip() for cell in column.to_pylist()].count(last) == 1
    ):
        raise ValueError(
            f"{sheet.place(name, -1)}: {last!r} looks like a summary of the rows above; "
            "delete the row, or reword the cell"
        )
