"""The library's messages in the command line's terms: flags for arguments, and the file's rows."""

import re

import numpy as np

from shtarkov._cli.inputs import Inputs

_FLAGS = {"executor": "scheduler", "sample_weight": "weights"}
_ARGUMENT = re.compile(
    r"""(?<![\w=])(?:'[^']*'|"[^"]*")"""  # the user's own text, which stands as it is
    r"|\b(?P<keyword>method|tol|checkpoint|executor|epsilon|radius)=(?:'(?P<value>\w+)')?"
    r"|(?P<name>\b(?:max_features|class_weight|sample_weight)\b"
    r"|^(?:epsilon|groups|keep|level|positives|radius|tol|trials)(?= ))"
)
_OF_POSITIVE_WEIGHT = ", counting only the rows of positive weight"


def with_flags(message: str) -> str:
    """Name each argument by its flag."""
    message = _ARGUMENT.sub(_as_flag, message)
    return message.replace("use MDLLogisticRegression", "use 'shtarkov fit'")


def with_file_rows(message: str, data: Inputs) -> str:
    """The library counts from 0 the rows that it is given; the file's count from 1."""
    rows = data.rows
    if _OF_POSITIVE_WEIGHT in message:
        counts = data.arguments.get("sample_weight", 1) * data.arguments.get("trials", 1)
        rows, message = rows[counts > 0], message.replace(_OF_POSITIVE_WEIGHT, "")
    numbers = np.asarray(data.sheet.row_numbers)[rows]

    def in_file(found: re.Match[str]) -> str:
        row = int(found[1])
        return f"at row {numbers[row]}" if row < len(numbers) else found[0]

    return re.sub(r"\bat row (\d+)", in_file, message)


def _as_flag(found: re.Match[str]) -> str:
    if not (name := found["keyword"] or found["name"]):
        return found[0]
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    return f"{flag} {found['value'] or ''}" if found["keyword"] else flag
