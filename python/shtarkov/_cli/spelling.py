"""How files spell numbers, missing values and truth."""

import math
import re
import unicodedata
from collections.abc import Iterable

OTHER_MARK = {".": ",", ",": "."}
# By decimal mark: a number, with its thousands set off by the other mark or a spacer, if at all.
# Python's re and Arrow's RE2 both read these patterns.
SPACERS = "' \u2019\u00a0\u202f"
NUMBER = {
    mark: re.compile(
        f"^[-+\u2212]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}{SPACERS}][0-9]{{3}})+)([{mark}][0-9]*)?"
        f"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"
    )
    for mark, other in OTHER_MARK.items()
}
TRUTH = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "-": 0.0, "+": 1.0}
_MISSING = re.compile(r"|na|n/a|n\.a\.|nan|<na>|null|\?|\.|-+|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return any(pattern.match(cell) for pattern in NUMBER.values())


def is_plain_number(text: str) -> bool:
    """Tell whether Python reads a text as a number, as it does a flag's."""
    try:
        return not math.isnan(float(text))
    except ValueError:
        return False


def is_missing(cell: str) -> bool:
    """Tell whether a cell is empty or holds a usual mark for a missing value."""
    return _MISSING.fullmatch(cell) is not None


def shown_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that is a number under one only, as 1,234 is not."""
    for cell in cells:
        marks = [mark for mark in NUMBER if NUMBER[mark].match(cell)] if not cell.isdigit() else []
        if len(marks) == 1:
            return marks[0]
    return None


def tidy(text: str) -> str:
    """Spell spaces and accents one way."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def folded(text: str) -> str:
    """Spell a word one way, whatever its letter case."""
    plain = unicodedata.normalize("NFKC", tidy(text)).replace("\u2212", "-")
    return plain.casefold().removesuffix(".")
