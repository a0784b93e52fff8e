"""What the flags pick out of a file, in the form that the library takes."""

import re
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shtarkov._cli.faults import Fault, Variable, kept_rows, refuse_faults
from shtarkov._cli.files import read_sheet
from shtarkov._cli.screening import (
    label_faults,
    screen_counts,
    screen_frequencies,
    screen_total_row,
    screened_features,
)
from shtarkov._cli.sheet import Sheet
from shtarkov._cli.spelling import folded, is_plain_number
from shtarkov._cli.variables import as_classes, read_variables
from shtarkov._data.columns import Factor, spelled
from shtarkov._data.dataset import Dataset
from shtarkov._data.table import Table, listed, take

# The flags that name a column of numbers, and the library's names for them.
_BESIDE_X = {"weights": "sample_weight", "trials": "trials", "offset": "offset"}


@dataclass
class Inputs:
    """The rows that are used, and what the user should know about them."""

    sheet: Sheet
    rows: Any  # their positions among the sheet's
    X: Table
    kinds: dict[str, str]  # of each feature, as in `Variable`
    target: str | None
    y: Any  # None if the command needs no labels
    classes: tuple[str, ...]
    arguments: dict[str, Any]  # those of formula, sample_weight, trials and offset that are given
    notes: list[str]

    def size(self) -> str:
        """The number of rows, and of those that they stand for."""
        counts = self.arguments.get("sample_weight", 1) * self.arguments.get("trials", 1)
        total = f", counting as {np.sum(counts):.15g}" * (np.ndim(counts) > 0)
        return f"{len(self.rows)}{total}"

    def terms(self, typed: list[str]) -> list[str]:
        """A flag's names of columns, in any letter case, and of terms, which stand as typed."""
        found = []
        for word in typed:
            try:
                found += self.sheet.find_all([word])
            except ValueError:
                found += re.split(r",(?![^(]*\))", word)
        return found

    def with_file_rows(self, separation: dict[str, Any]) -> dict[str, Any]:
        """Count a separation's rows among the file's, dropped ones included."""
        return separation | {"rows": self.rows[separation["rows"]].tolist()}

    def coded_names(self, intercept: bool, penalized: bool) -> list[str]:
        """The names of the model's columns, without the intercept."""
        if not self.arguments and "factor" not in self.kinds.values():
            return [*self.kinds]
        counts = {key: value for key, value in self.arguments.items() if key != "offset"}
        data = Dataset.checked(self.X, intercept=intercept, penalized=penalized, **counts)
        return [*map(str, data.names)]


def load(options: Namespace, labelled: bool, formulas: Sequence[str] = ()) -> Inputs:
    """Read the command's file. If there are `formulas`, only their columns are features."""
    with naming(options.file):
        sheet = read_sheet(options.file, options.format, options, options.categorical)
        screen_total_row(sheet)
        given = {argument: getattr(options, flag, None) for flag, argument in _BESIDE_X.items()}
        beside = {argument: sheet.find(name) for argument, name in given.items() if name}
        target, formula = _target_and_formula(sheet, options, beside.values(), labelled)
        formulas = [*formulas, *filter(None, [formula])]
        names, asked_for = _feature_names(sheet, options, {target, *beside.values()}, formulas)
        sheet.find_all([code.partition("=")[0] for code in options.missing if "=" in code])

        declared = sheet.find_all(options.categorical)
        roles = dict.fromkeys(names, "any") | ({target: "label"} if labelled and target else {})
        roles |= {name: "factor" for name in declared if name in roles}
        roles |= dict.fromkeys(beside.values(), "number")
        roles |= {target: "number"} if labelled and target and "trials" in beside else {}
        variables = read_variables(sheet, roles, options)
        features = screened_features(sheet, [variables.pop(n) for n in names], declared, asked_for)
        label = variables[target] if labelled and target else None
        counts = {argument: variables[name] for argument, name in beside.items()}
        screen_counts(counts, label)
        used = [*features, *variables.values()]
        rows, dropped = kept_rows(used, len(sheet.row_numbers), options.drop_missing)

        y, classes = _labels(label, rows, options, label is not None and target in declared, sheet)
        if not counts.keys() & {"sample_weight", "trials"}:
            screen_frequencies(features, asked_for, y, rows)
        fixed = {*variables, *(asked_for if formulas else ())}
        refuse_faults(sheet, used, options.drop_missing, fixed)
        if not len(rows):
            raise ValueError(f"no row is left: {dropped}")
        if not (features or formulas):
            raise ValueError("no feature is left; check --target, --columns and --separator")

    pa.default_memory_pool().release_unused()
    chosen = slice(None) if len(rows) == len(sheet.row_numbers) else rows
    columns = {feature.name: take(feature.values, chosen) for feature in features}
    notes = [*sheet.notes, *filter(None, [dropped])]
    for name, column in columns.items():
        if isinstance(column, Factor):
            notes.append(f"column {name!r} is a factor of the levels {listed(column.levels)}")
    X = Table(tuple(columns), len(rows), cells=[*columns.values()])
    arguments = {argument: variable.values[rows] for argument, variable in counts.items()}
    arguments |= {"formula": formula} if formula else {}
    kinds = {feature.name: str(feature.kind) for feature in features}
    return Inputs(sheet, rows, X, kinds, target, y, classes, arguments, notes)


def _target_and_formula(
    sheet: Sheet, options: Namespace, claimed: Collection[str], labelled: bool
) -> tuple[str | None, str | None]:
    left, tilde, formula = (options.formula or "").partition("~")
    if not tilde:
        left, formula = "", options.formula
    elif "(" in left and left.strip(" `") not in sheet.columns:
        raise ValueError(
            "the left of --formula must be one column; for successes out of totals, name the "
            "successes there and the totals in --trials"
        )
    targets = {sheet.find(name) for name in (options.target, left.strip(" `")) if name}
    if len(targets) > 1:
        raise ValueError("--target and the left of --formula name different columns")
    free = [name for name in sheet.columns if name not in claimed]
    if labelled and free and not targets:
        sheet.notes.append(f"the target is the last column, {free[-1]!r}; --target names another")
        targets = {free[-1]}
    return next(iter(targets), None), formula


def _feature_names(
    sheet: Sheet, options: Namespace, taken: set[str | None], formulas: Sequence[str]
) -> tuple[list[str], set[str]]:
    """Return the features, and those of them that the user has named."""
    asked_for = sheet.find_all(options.columns)
    for name in taken.intersection(asked_for):
        raise ValueError(f"column {name!r} is the target or a count; take it out of --columns")
    left_out = {*taken, *sheet.find_all(options.exclude)}
    names = [name for name in asked_for or sheet.columns if name not in left_out]
    if formulas:
        from shtarkov._data.formula import ParsedFormula

        parsed = [ParsedFormula(formula, [*sheet.columns], True) for formula in formulas]
        used = {str(name) for each in parsed for name in each.variables}
        text = " ".join(formulas)  # a column that only "." brings in has not been named
        typed = [name for name in used if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)]
        for name in {*typed} - {*names}:
            raise ValueError(f"the model uses {name!r}, which is the target, a count or left out")
        names, asked_for = [name for name in names if name in used], asked_for + typed
    return names, {*asked_for}


def _labels(
    target: Variable | None, rows: Any, options: Namespace, declared: bool, sheet: Sheet
) -> tuple[Any, tuple[str, ...]]:
    """Return y, and the names of its classes."""
    if target is None:
        return None, ()
    if options.trials:
        if options.positive is not None:
            raise ValueError("with --trials the target counts successes; leave out --positive")
        return target.values[rows], ("failure", "success")
    if target.kind == "number":
        values = target.values
        if (fractions := (values > 0) & (values < 1)).any() and not (
            (values < 0) | (values > 1)
        ).any():
            cause = "a proportion is no class: give successes as --target and totals as --trials"
            target.faults.append(Fault(cause, fractions))
    y = as_classes(target, rows)
    levels = [*map(str, y.levels)]
    if (typed := options.positive) is not None and levels:
        wanted = folded(typed), spelled(float(typed)) if is_plain_number(typed) else ""
        code = next((i for i, level in enumerate(levels) if folded(level) in wanted), None)
        if code is None:
            raise ValueError(
                f"{target.name!r} has no {typed!r} for --positive, only {listed(levels)}"
            )
        one = levels.pop(code)
        if len(levels) > 1:
            sheet.notes.append(
                f"class 0 is made of {listed(levels)}; --missing drops a label's rows"
            )
        other = levels[0] if len(levels) == 1 else f"not {one}"
        y = Factor((y.codes == code).astype(np.intp), (other, one), True).take()
    if len(y.levels) == 1 and options.command != "regret":
        target.faults.append(Fault(f"holds only {y.levels[0]!r}: choose another --target"))
    many = options.command == "fit" and options.radius is None
    target.faults += label_faults(target, y, rows, many, declared)
    return y, tuple(map(str, y.levels))


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name before a refusal."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None
