"""Whether the maximum-likelihood fit exists, and if not, which coefficients are infinite."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from shtarkov._base.migrations import State, Stored
from shtarkov._base.results import printable
from shtarkov._base.types import Floats, Positions
from shtarkov._data.checks import INTERCEPT
from shtarkov._data.columns import Level, spelled
from shtarkov._data.dataset import Dataset
from shtarkov._separation.cone import Cone
from shtarkov._separation.signed_rows import separating_cone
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
    positive : object
        The label that counts as 1. None in a result that release 0.1 stored.
    pure_levels : tuple of str
        The levels of factors, reference levels included, in which only one class occurs.
    n_separated : float
        The number of ``rows``, each counted as often as it stands for.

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
    positive: Level | None = None
    pure_levels: tuple[str, ...] = ()
    n_separated: float = 0.0

    @property
    def causes(self) -> tuple[Hashable, ...]:
        """What to name as separating: any pure levels, and the other infinite coefficients."""
        factors = tuple({level.partition("=")[0] + "=" for level in self.pure_levels})
        others = [name for name in self.infinite if not str(name).startswith(factors)]
        return (*self.pure_levels, *(name for name in others if name != INTERCEPT)) or (*others,)

    def _state(self) -> State:
        return {**vars(self), "infinite": self.infinite}

    def __repr__(self) -> str:
        return "\n".join([*self._findings(), *positive_class(self.positive, "  ")])

    def _findings(self) -> list[str]:
        if self.kind == "none":
            lines = ["Separation: none. The maximum-likelihood fit exists."]
        else:
            count = self.n_separated
            lines = [
                f"Separation: {self.kind}. The maximum-likelihood fit does not exist: "
                f"{count:,.10g} {'row is' if count == 1 else 'rows are'} predicted perfectly."
            ]
        for sign, title in _SIGN_TITLES.items():
            if names := [name for name, its in self.infinite.items() if its == sign]:
                lines.append(f"  {title}: {listed(names)}")
        if not set(self.pure_levels) <= set(self.infinite):
            lines.append(f"  Only one class in: {listed(self.pure_levels)}")
        if self.aliased:
            lines.append(f"  Aliased, and left out: {listed(self.aliased)}")
        return lines


def positive_class(label: Level | None, indent: str = "") -> list[str]:
    """The line of a report that names the positive class, if it is known."""
    return [] if label is None else [f"{indent}Positive class: {printable(spelled(label))}"]


def separation(
    X: object,
    y: object,
    intercept: bool = True,
    *,
    formula: str | None = None,
    sample_weight: object = None,
    trials: object = None,
) -> Separation:
    """Find out whether the classes are separated, so that no maximum-likelihood fit exists.

    The verdict rests on a checked certificate, and does not depend on the columns' units.
    Distances below about 1e-14 of a column's spread count as ties, and those below 1e-12 may.

    Parameters
    ----------
    X : array_like of shape (n, p)
        Features. A table's column names are kept, and its text and categories are factors.
    y : array_like of shape (n,)
        Labels of two classes; the larger is the positive one.
    intercept : bool
        Whether the model has an intercept.
    formula, sample_weight, trials
        As in `infer`.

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
      Positive class: 1
    """
    data = Dataset.labelled(
        X, y, intercept=intercept, formula=formula, sample_weight=sample_weight, trials=trials
    )
    return examine(data)


class Findings(NamedTuple):
    """A `Separation`, and the same facts as positions in the dataset that was examined."""

    report: Separation
    data: Dataset  # with equal rows merged, if that was asked for
    merged_into: Positions  # for each row as given, its row in `data`
    separated: Positions  # rows of `data`
    kept: Positions  # the coefficients that are not aliased, the intercept first
    likeliest: Floats | None  # near the maximum-likelihood fit of `data`, if that proved overlap


def examine(data: Dataset) -> Separation:
    """`separation` of checked input."""
    # Counts and offsets change no verdict. Only the rows of factors are likely to repeat.
    plain = (
        data
        if data.counts is None and data.offsets is None
        else replace(data, counts=None, offsets=None)
    )
    merge = data.is_sparse or bool(data.encoding.levels)
    return investigate(plain, merge=merge, counts=data.counts).report


def investigate(given: Dataset, *, merge: bool, counts: Floats | None = None) -> Findings:
    """Examine a dataset, for a method that goes on to fit it.

    ``counts`` are for the report alone, where the dataset was stripped of its own.
    """
    counts = given.counts if counts is None else counts
    data, merged_into = given.merged() if merge else (given, np.arange(given.size))
    columns = _coefficient_names(data)
    solution = minimize(data, tolerance=_PROOF_TOLERANCE) if len(columns) < data.size else None
    if solution and solution.overlaps:
        cone, left_out = None, np.flatnonzero(data.scaling.factor == 0) + data.intercept
    else:
        left_out = data.aliased
        signed, cone = separating_cone(data, left_out, solution)
    aliased = tuple(columns[j] for j in left_out)
    kept = np.delete(np.arange(len(columns)), left_out) if aliased else np.arange(len(columns))
    if cone is None:
        report = Separation("none", columns, None, kept[:0], aliased, {}, data.positive)
        likeliest = solution.w if solution and solution.overlaps else None
        return Findings(report, data, merged_into, kept[:0], kept, likeliest)
    direction = signed.coefficients(cone) @ cone.inside
    direction /= np.hypot.reduce(direction, initial=0)
    infinite = partial(_named_signs, cone, [columns[j] for j in kept])
    kind: Any = "complete" if len(cone.separated) == data.size else "quasi-complete"
    separated = np.zeros(data.size, dtype=bool)
    separated[cone.separated] = True
    chosen = separated[merged_into]
    count = float(chosen.sum() if counts is None else counts[chosen].sum())
    facts = (data.positive, _pure_levels(data), count)
    report = Separation(kind, columns, direction, given.origin[chosen], aliased, infinite, *facts)
    return Findings(report, data, merged_into, cone.separated, kept, None)


def with_coefficients(data: Dataset, kept: Positions) -> Dataset:
    """The dataset with only some of its coefficients, among them any intercept."""
    if len(kept) == data.intercept + data.X.shape[1]:
        return data
    return data.with_columns(kept[data.intercept :] - data.intercept)


def listed(names: Sequence[Hashable], most: int = 12) -> str:
    """Names of coefficients, for a report. Levels of one factor follow its name in brackets."""
    parts = []
    shown = [printable(name) for name in names[:most]]
    for factor, run in groupby(
        shown, lambda name: ":" not in name and "=" in name and name.split("=")[0]
    ):
        group = list(run)
        levels = ", ".join(name.partition("=")[2] for name in group)
        parts += [f"{factor} ({levels})"] if factor and len(group) > 1 else group
    return ", ".join(parts) + (f", and {len(names) - most} more" if len(names) > most else "")


def _coefficient_names(data: Dataset) -> tuple[Hashable, ...]:
    names = data.encoding.names
    if data.intercept and INTERCEPT in names and data.scaling.factor[names.index(INTERCEPT)]:
        raise ValueError(f"X has a column named {INTERCEPT!r} that is not constant: rename it")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has more than one column named {twice!r}: rename them")
    return (INTERCEPT, *names) if data.intercept else tuple(names)


def _pure_levels(data: Dataset) -> tuple[str, ...]:
    """The levels of factors, reference levels included, in which only one class occurs."""
    encoding, pure = data.encoding, []
    for position, levels in encoding.levels.items():
        factor = encoding.variables[position]
        names = [f"{factor}={spelled(level)}" for level in levels]
        span = next((term.columns for term in data.terms if term.name == factor), range(0))
        coded = [str(name) for name in encoding.names[span.start : span.stop]]
        dummies = data.X[:, span.start : span.stop]
        if not (span and set(coded) <= set(names) and dummies.min() >= 0):
            continue  # a formula left the factor out, or gave it other contrasts
        sizes, events = dummies.sum(axis=0), data.y @ dummies
        cells = dict(zip(coded, zip(sizes, events, strict=True), strict=True))
        reference = data.size - sizes.sum(), data.y.sum() - events.sum()
        for name in names:
            size, ones = cells.get(name, reference)
            pure += [name] * bool(size and ones in (0, size))
    return tuple(pure)


def _named_signs(cone: Cone, columns: list[Hashable]) -> dict[Hashable, int]:
    return {columns[j]: sign for j, sign in cone.signs().items()}
