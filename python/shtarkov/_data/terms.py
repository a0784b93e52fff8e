"""What a report or a search treats as one feature."""

from collections.abc import Hashable
from typing import NamedTuple


class Term(NamedTuple):
    """A numeric column, a whole factor, or a term of a formula."""

    name: Hashable
    columns: range  # its coded columns, not counting the intercept
    variables: tuple[Hashable, ...]  # the columns of the caller's X that it uses
    parts: frozenset[Hashable]  # what it multiplies; a term with a subset of these is its margin
    is_factor: bool  # whether one of the parts is a factor
