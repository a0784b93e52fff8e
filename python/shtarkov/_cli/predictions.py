"""`fit --predict`: a probability for every row that can have one, and a reason for each other."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._cli.faults import Fault, Variable
from shtarkov._cli.files import read_sheet
from shtarkov._cli.inputs import Inputs, naming
from shtarkov._cli.spelling import is_missing, is_plain_number
from shtarkov._cli.variables import as_truth, read_variables
from shtarkov._data.columns import Factor, Level
from shtarkov._data.encoding import Encoding
from shtarkov._data.table import Matrix, Table, listed, take


@dataclass
class NewRows:
    """A second file, coded as the fitted one."""

    numbers: Any  # of the rows in the file
    coded: list[tuple[Any, Matrix]]  # the positions of rows that can be served, with their features
    remarks: dict[int, str]

    def predictions(
        self, probabilities: Callable[[Matrix], Floats], classes: tuple[str, ...]
    ) -> list[list[object]]:
        """A header and the rows. With two classes the probability is that of class 1."""
        shown = [f"probability={c}" for c in classes] if len(classes) > 2 else ["probability"]
        results: list[Any] = [[None] * (len(shown) + 1)] * len(self.numbers)
        for rows, matrix in self.coded:
            chances = probabilities(matrix)
            likeliest = chances.argmax(axis=1).tolist()
            for row, some, best in zip(
                rows, chances[:, -len(shown) :].tolist(), likeliest, strict=True
            ):
                results[row] = [*some, classes[best]]
        table = [[n, *result] for n, result in zip(self.numbers.tolist(), results, strict=True)]
        if not self.remarks:
            return [["row", *shown, "prediction"], *table]
        noted = ([*row, self.remarks.get(i)] for i, row in enumerate(table))
        return [["row", *shown, "prediction", "note"], *noted]


def load_new_rows(options: Namespace, fitted: Inputs, encoding: Encoding) -> NewRows:
    """Read the file to predict for. Its notes join those of the fitted one."""
    with naming(options.predict):
        as_text = [name for name, kind in fitted.kinds.items() if kind != "number"]
        sheet = read_sheet(options.predict, None, options, as_text)
        known = [*fitted.sheet.columns]
        without_target = known[-1] == fitted.target and fitted.target not in sheet.columns
        if not sheet.has_header and len(sheet.columns) != len(known) - without_target:
            raise ValueError(
                f"it has {len(sheet.columns)} unnamed columns and the fitted file has "
                f"{len(known)}; give both files a header"
            )
        kinds = {sheet.find(name): kind for name, kind in fitted.kinds.items()}
        variables = read_variables(sheet, kinds, options)

    size = len(sheet.row_numbers)
    usable, remarks = np.ones(size, bool), dict[int, str]()

    def remark(rows: Any, text: str) -> None:
        for row in rows.tolist():
            remarks[row] = f"{remarks[row]}; {text}" if row in remarks else text

    for j, (name, variable) in enumerate(variables.items()):
        if kinds[name] == "truth":
            as_truth(variable)
        elif (levels := encoding.levels_of(j)) is not None:
            unseen = _unseen(variable, levels)
            cause = f"the level is none of the fitted ones ({listed(levels, 4)})"
            if encoding.penalized:
                remark(np.flatnonzero(unseen), f"{name}: {cause}, and has no effect")
            else:
                variable.faults.append(Fault(cause, unseen))
        if variable.coded is not None:
            variable.faults.append(Fault("the value is missing", variable.coded))
        for cause, rows, _ in variable.faults:
            bad = np.arange(size) if rows is None else np.flatnonzero(rows)
            remark(bad, f"{name}: {cause}")
            usable[bad] = False

    def code(rows: Any) -> Iterator[tuple[Any, Matrix]]:
        """A formula may fail on some rows, as a logarithm does at 0. Halving finds them."""
        cells = [take(variable.values, rows) for variable in variables.values()]
        try:
            yield rows, encoding.encode(Table(fitted.X.names, len(rows), cells=cells))
        except ValueError as error:
            if len(rows) == 1:
                remark(rows, str(error).replace(" at row 0,", " in"))
                usable[rows] = False
            for half in np.array_split(rows, 2) if len(rows) > 1 else ():
                yield from code(half)

    coded = [*code(np.flatnonzero(usable))] if usable.any() else []
    if remarks:
        first = min(remarks)
        sheet.notes.append(
            f"{size - usable.sum()} of {size} rows get no prediction, and {len(remarks)} a note "
            f"(row {sheet.row_numbers[first]}, {remarks[first]})"
        )
    fitted.notes += [f"{options.predict}: {note}" for note in sheet.notes]
    return NewRows(sheet.row_numbers, coded, remarks)


def _unseen(variable: Variable, levels: Sequence[Level]) -> Any:
    """Find the rows with a level that was not fitted. A number matches however it is spelled."""
    column = variable.values
    if not isinstance(column, Factor):
        return ~(np.isin(column, levels) | np.isnan(column))
    by_value = {float(level): level for level in levels if is_plain_number(str(level))}
    matched = tuple(
        by_value.get(float(level), level)
        if level not in levels and is_plain_number(str(level))
        else level
        for level in column.levels
    )
    variable.values = column = column._replace(levels=matched).sorted()
    unseen = (column.codes >= 0) & (column.codes_in(levels) < 0)
    marked = column.codes_in([level for level in column.levels if is_missing(str(level))]) >= 0
    variable.faults.append(Fault("the value is missing", unseen & marked))
    return unseen & ~marked
