"""Whether the maximum-likelihood fit exists, and if not, which coefficients are infinite."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from shtarkov._base.migrations import State, Stored
from shtarkov._base.results import printable
from shtarkov._base.types import Floats, Positions
from shtarkov._data.checks import INTERCEPT
from shtarkov._data.dataset import Dataset
from shtarkov._separation.cone import Cone
from shtarkov._separation.signed_rows import SignedRows
from shtarkov._solver import minimize

_SIGN_TITLES = {1: "To +infinity", -1: "To -infinity", 0: "Infinite, either sign"}
_PROOF_TOLERANCE = 1e-6  # a fit this near its minimum is near enough to prove overlap


class _OnFirstRead:
    """A dataclass field that may be given a function, which is called when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            raise AttributeError(self._name)  # tells the dataclass that there is no default
        if callable(value := vars(instance)[self._name]):
            value = vars(instance)[self._name] = value()
        return value


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Stored):
    """How far a hyperplane can split the classes. Printing it gives a short report.

    Attributes
    ----------
    kind : {"none", "quasi-complete", "complete"}
        Whether no rows, some or all can be put strictly on their own side with none on the wrong
        side. The maximum-likelihood fit exists only for ``"none"``.
    columns : tuple
        The names of the coefficients, with ``"intercept"`` first if there is one.
    direction : ndarray or None
        A unit vector, in the order of ``columns``, that puts all of ``rows`` strictly on their
        side and leaves the others on the boundary.
    rows : ndarray of int
        The positions of the rows that the fit predicts perfectly in the limit.
    aliased : tuple
        The columns that are combinations of earlier ones. They are left out, as in R.
    infinite : dict
        For each coefficient with no finite estimate, +1 or -1, or 0 if separating directions of
        both signs exist. It costs more than the verdict, and is worked out when first read.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.separation([1, 2, 3, 4], [0, 0, 1, 1]).infinite
    {'intercept': -1, 0: 1}
    """

    kind: Literal["none", "quasi-complete", "complete"]
    columns: tuple[Hashable, ...]
    direction: Floats | None
    rows: Positions
    aliased: tuple[Hashable, ...]
    infinite: _OnFirstRead = _OnFirstRead()

    def _state(self) -> State:
        return {**vars(self), "infinite": self.infinite}

    def __repr__(self) -> str:
        if self.kind == "none":
            lines = ["Separation: none. The maximum-likelihood fit exists."]
        else:
            count = len(self.rows)
            lines = [
                f"Separation: {self.kind}. The maximum-likelihood fit does not exist: "
                f"{count} {'row is' if count == 1 else 'rows are'} predicted perfectly."
            ]
        for sign, title in _SIGN_TITLES.items():
            if names := [name for name, its in self.infinite.items() if its == sign]:
                lines.append(f"  {title}: {_listed(names)}")
        if self.aliased:
            lines.append(f"  Aliased, and left out: {_listed(self.aliased)}")
        return "\n".join(lines)


def separation(X: object, y: object, intercept: bool = True) -> Separation:
    """Find out whether the classes are separated, so that no maximum-likelihood fit exists.

    The verdict rests on a checked certificate, and does not depend on the columns' units.
    Distances below about 1e-14 of a column's spread count as ties.

    Parameters
    ----------
    X : array_like of shape (n, p)
        Features. A data frame's column names are kept.
    y : array_like of shape (n,)
        Labels of two classes; the larger is the positive one.
    intercept : bool
        Whether the model has an intercept.

    Returns
    -------
    Separation

    Raises
    ------
    ToleranceError
        If neither certificate can be found in double precision.

    Examples
    --------
    >>> import shtarkov
    >>> X = [[1, 0], [2, 0], [3, 0], [4, 0], [2, 1], [3, 1]]
    >>> shtarkov.separation(X, [0, 1, 0, 1, 1, 1])
    Separation: quasi-complete. The maximum-likelihood fit does not exist: 2 rows are predicted
    perfectly.
      To +infinity: 1
    """
    return examine(Dataset.labelled(X, y, intercept=intercept))


def examine(data: Dataset) -> Separation:
    """`separation` of checked input."""
    names = data.names
    if data.intercept and INTERCEPT in names and data.scaling.factor[list(names).index(INTERCEPT)]:
        raise ValueError(f"X has a column named {INTERCEPT!r} that is not constant: rename it")
    if len(set(names)) < len(names):
        twice = next(name for name in names if list(names).count(name) > 1)
        raise ValueError(f"X has more than one column named {twice!r}: rename them")
    columns = (INTERCEPT, *names) if data.intercept else tuple(names)
    size = len(data.X)

    solution = minimize(data, tolerance=_PROOF_TOLERANCE) if len(columns) < size else None
    if solution and solution.overlaps:
        cone, left_out = None, np.flatnonzero(data.scaling.factor == 0) + data.intercept
    else:
        left_out = data.aliased
        signed = SignedRows.of(data).without(left_out)
        cone = signed.cone(solution)
    aliased = tuple(columns[j] for j in left_out)
    if cone is None:
        return Separation("none", columns, None, np.arange(0), aliased, {})
    direction = signed.coefficients(cone) @ cone.inside
    direction /= np.hypot.reduce(direction, initial=0)
    infinite = partial(_named_signs, cone, [columns[j] for j in signed.kept])
    kind: Any = "complete" if len(cone.separated) == size else "quasi-complete"
    return Separation(kind, columns, direction, cone.separated, aliased, infinite)


def _named_signs(cone: Cone, columns: list[Hashable]) -> dict[Hashable, int]:
    return {columns[j]: sign for j, sign in cone.signs().items()}


def _listed(names: Sequence[Hashable], most: int = 12) -> str:
    more = f", and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more
