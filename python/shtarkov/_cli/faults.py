"""What is wrong with the columns of a file: the rows that are dropped, and the one refusal."""

import shlex
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from shtarkov._cli.sheet import Sheet

DROP = ("--drop-missing",)


class Fault(NamedTuple):
    """What is wrong with a column, in which rows if not in all, and the flag that gets past it."""

    cause: str
    rows: Any = None  # a mask
    remedy: tuple[str, ...] = ()


@dataclass
class Variable:
    """A column's numbers or levels. In a row with a fault its value means nothing."""

    name: str
    values: Any  # floats, or a Factor
    kind: Literal["number", "truth", "factor"]
    faults: list[Fault] = field(default_factory=list)
    coded: Any = None  # a mask of the rows that hold one of the codes of --missing


def kept_rows(variables: list[Variable], size: int, drop: bool) -> tuple[Any, str]:
    """Return the rows without a missing value, and why the others went."""
    gone, reasons = np.zeros(size, bool), []
    for variable in variables:
        name = variable.name
        missing = [("is missing", fault.rows) for fault in variable.faults if fault.remedy == DROP]
        for why, rows in [*missing * drop, ("holds a code of --missing", variable.coded)]:
            if rows is not None and rows.any():
                gone |= rows
                reasons.append(f"{name!r} {why} in {np.count_nonzero(rows)}")
    why = f"{gone.sum()} of {len(gone)} rows are dropped: {', '.join(reasons)}"
    return np.flatnonzero(~gone), why if reasons else ""


def refuse_faults(sheet: Sheet, variables: list[Variable], drop: bool, fixed: set[str]) -> None:
    """Name every fault at once, with the flags that get past them. `fixed` columns must stay."""
    lines, flags = [], dict[str, list[str]]()
    for variable in variables:
        name = variable.name
        faults = [fault for fault in variable.faults if not (drop and fault.remedy == DROP)]
        lines += [_described(sheet, name, fault) for fault in faults]
        remedies = [fault.remedy for fault in faults]
        mostly_missing = any(f.remedy == DROP and f.rows.mean() > 0.5 for f in faults)
        if mostly_missing or ("--exclude", name) in remedies:
            remedies = [DROP] * (DROP in remedies) if name in fixed else [("--exclude", name)]
        for flag, *values in filter(None, remedies):
            flags.setdefault(flag, []).extend(values)
    if lines:
        words = shlex.join(word for flag, values in flags.items() for word in (flag, *values))
        raise ValueError("; ".join(lines) + f". Mend the file, or add: {words}" * bool(words))


def _described(sheet: Sheet, name: str, fault: Fault) -> str:
    if fault.rows is None:
        return f"column {name!r} {fault.cause}"
    count = np.count_nonzero(fault.rows)
    in_all = f" ({count} rows in all)" if count > 1 else " (1 row)"
    return f"{sheet.place(name, fault.rows.argmax())}: {fault.cause}{in_all}"
