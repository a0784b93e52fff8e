"""The units that `select` takes in or leaves out: terms, or the caller's groups of them."""

import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shtarkov._choice.margins import margins_of
from shtarkov._data.table import index_of
from shtarkov._data.terms import Term


class Group(NamedTuple):
    terms: list[int]
    columns: list[int]
    margins: frozenset[int]  # the other groups that it needs: the lower terms of a product or power


def as_groups(groups: object, terms: Sequence[Term]) -> list[Group]:
    members = _partition(groups, [term.name for term in terms])
    owners = {term: group for group, listed in enumerate(members) for term in listed}
    margins: list[set[int]] = [set() for _ in members]
    for position, divisors in enumerate(margins_of(terms)):
        margins[owners[position]] |= {owners[k] for k in divisors}
    found = []
    for group, (listed, needed) in enumerate(zip(members, margins, strict=True)):
        # A margin's group may hold an interaction, with margins of its own.
        while more := set().union(*(margins[other] for other in needed)) - needed:
            needed |= more
        columns = [column for term in listed for column in terms[term].columns]
        found.append(Group(listed, columns, frozenset(needed - {group})))
    return found


def _partition(groups: Any, names: Sequence[Hashable]) -> list[list[int]]:
    """The positions of the names in each group. A name that no group lists stands alone."""
    if index_of(groups) is not None:
        if not groups.index.is_unique:
            raise ValueError("groups lists a column more than once in its index")
        groups = groups.astype(object).where(groups.notna(), None).to_dict()
    if groups is None:
        listed = []
    elif not _is_collection(groups):
        raise ValueError(f"groups must hold labels or lists of columns, not {groups!r}")
    else:
        entries = list(groups.values() if isinstance(groups, Mapping) else groups)
        if all(map(_is_collection, entries)):
            listed = [[_position(column, names) for column in entry] for entry in entries]
        elif any(map(_is_collection, entries)):
            raise ValueError("groups mixes labels with lists of columns")
        elif isinstance(groups, Mapping):
            listed = _by_label([_position(column, names) for column in groups], entries)
        elif len(entries) == len(names):
            listed = _by_label(range(len(names)), entries)
        else:
            raise ValueError(f"groups has {len(entries)} labels, but X has {len(names)} columns")

    alone = set(range(len(names)))
    for column in (column for group in listed for column in group):
        if column not in alone:
            raise ValueError(f"groups lists column {names[column]!r} more than once")
        alone.remove(column)
    return sorted([sorted(group) for group in listed if group] + [[column] for column in alone])


def _is_collection(entry: object) -> bool:
    return isinstance(entry, Iterable) and not isinstance(entry, str | bytes)


def _position(column: Hashable, names: Sequence[Hashable]) -> int:
    if column in names:
        return names.index(column)
    if isinstance(column, numbers.Integral) and 0 <= int(column) < len(names):
        return int(column)
    raise ValueError(f"groups lists {column!r}, which is not a column of X")


def _by_label(columns: Iterable[int], labels: Sequence[Hashable]) -> list[list[int]]:
    members: dict[Hashable, list[int]] = {}
    for column, label in zip(columns, labels, strict=True):
        if label is not None and label == label:
            members.setdefault(label, []).append(column)
    return list(members.values())
