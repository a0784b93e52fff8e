"""Named models for the same labels, ranked by code length."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from shtarkov._base import layout
from shtarkov._base.arguments import as_generator, as_nonnegative, is_auto
from shtarkov._base.errors import LimitError, ToleranceError
from shtarkov._base.migrations import Stored
from shtarkov._base.results import printable, with_error
from shtarkov._base.types import Floats, Seed
from shtarkov._choice.margins import less_margins
from shtarkov._choice.penalty import shortest_code
from shtarkov._choice.select import TIED_NATS
from shtarkov._data.columns import Level
from shtarkov._data.dataset import Dataset
from shtarkov._data.table import as_table
from shtarkov._regret.choice import solve
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner
from shtarkov._separation.separation import positive_class

if TYPE_CHECKING:
    import pandas

# A regret is measured to each of these in turn, while its error leaves its place in doubt. Codes
# closer than the last have odds within 5 to 4, and their order does not matter.
_TOLERANCES = (0.5, 0.2, 0.1)
# AIC and BIC need a reduction of the columns, whose time grows as the cube of their number and
# which cannot be interrupted. With more rows and columns than this, they are left out.
_MOST_FITTED = 1000
_COLUMNS = ("code_length", "error", "excess", "epsilon", "aic", "bic")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Stored):
    """The result of `compare`, from the shortest code up. Printing it gives the table.

    Attributes
    ----------
    best
        The name of the model with the shortest code.
    models : tuple
        The names of all, in the order of the arrays.
    code_length, error : ndarray
        In nats. The truth lies in ``code_length ± error``.
    excess : ndarray
        Each length less the shortest. The odds against a model are ``exp(excess)``.
    tied : ndarray of bool
        Whether the data cannot tell a model from the best: it is within 2 nats.
    epsilon : ndarray
        The penalty that was given, or that each model chose for its scaled columns. NaN for a model
        with no column that varies, which has nothing to choose.
    aic, bic : ndarray
        Of the maximum-likelihood fit, or its limit under separation, with each trial as a row.
        NaN for a model of over 1,000 columns on over 1,000 distinct rows.
    criterion : {"mixture", "nml"}
        The first if the penalty was ``"auto"``.
    positive : object
        The label that counts as 1. Nothing else depends on it.

    Examples
    --------
    >>> import shtarkov
    >>> result = shtarkov.compare(range(12), [0] * 6 + [1] * 6, {"flat": [], "trend": [0]})
    >>> result.best, list(result.to_frame())
    ('trend', ['code_length', 'error', 'excess', 'epsilon', 'aic', 'bic'])
    """

    best: Hashable
    models: tuple[Hashable, ...]
    code_length: Floats
    error: Floats
    excess: Floats
    tied: NDArray[np.bool_]
    epsilon: Floats
    aic: Floats
    bic: Floats
    criterion: Literal["mixture", "nml"]
    positive: Level

    def to_frame(self) -> "pandas.DataFrame":
        """The table, with a row for each model."""
        import pandas

        index = pandas.Index(self.models, dtype=object, tupleize_cols=False)
        return pandas.DataFrame({name: getattr(self, name) for name in _COLUMNS}, index)

    def __repr__(self) -> str:
        return "\n".join([*layout.as_text(self._cells()), "", *self._notes()])

    def _repr_html_(self) -> str:
        return layout.as_html([], self._cells(), self._notes())

    def _cells(self) -> list[list[str]]:
        rows = [["", "code length (nats)", "excess", "epsilon", "AIC", "BIC", ""]]
        for k, name in enumerate(self.models):
            length = with_error(self.code_length[k], max(self.error[k], 0.001))
            mark = "best" if k == 0 else "tied" if self.tied[k] else ""
            numbers = [
                f"{self.excess[k]:.2f}",
                _cell(self.epsilon[k], ".3g"),
                _cell(self.aic[k], ".1f"),
                _cell(self.bic[k], ".1f"),
            ]
            rows.append([printable(name), length, *numbers, mark])
        return rows

    def _notes(self) -> list[str]:
        if self.criterion == "mixture":
            code = "Each model chose its penalty, for scaled columns, and paid for it."
        elif self.epsilon[0] == 0:
            code = "Normalized maximum likelihood, with no penalty."
        else:
            code = "Normalized maximum likelihood. The penalty is in the units of the columns."
        tied = f"The data cannot tell tied models, within {TIED_NATS:g} nats, from the best."
        wide = f"AIC and BIC are left out for models of over {_MOST_FITTED:,} columns."
        notes = [
            code,
            *[tied] * bool(self.tied[1:].any()),
            *[wide] * bool(np.isnan(self.aic).any()),
        ]
        return [*notes, *positive_class(self.positive)]


def _cell(value: float, form: str) -> str:
    return "-" if math.isnan(value) else format(value, form)


def compare(
    X: object,
    y: object,
    models: Mapping[Any, Iterable[Hashable] | str],
    *,
    epsilon: float | Literal["auto"] = "auto",
    sample_weight: object = None,
    trials: object = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Rank models by the length of their codes for the labels, with AIC and BIC beside it.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
    y : array_like, shape (T,)
        Labels of two classes.
    models : mapping
        For each name, a list of columns of X or a formula. Each has an intercept, unless its
        formula takes that out.
    epsilon : "auto" or float
        ``"auto"`` is the code of `select` and `MDLLogisticRegression`. It does not depend on units,
        origins or reference levels, is fair to rare outcomes, and draws nothing. 0 is classical
        normalized maximum likelihood. Another number gives `code_length` at that penalty, which
        depends on units.
    sample_weight, trials : array_like, optional
        A row stands for ``sample_weight`` rows. With ``trials``, y holds the successes.
    rng, threads, progress
        As in `regret`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import pandas as pd, shtarkov
    >>> X = pd.DataFrame({"dose": [1, 2, 4, 8, 16, 32]})
    >>> models = {"none": [], "linear": ["dose"], "log": "log(dose)"}
    >>> shtarkov.compare(X, [1, 8, 18, 26, 36, 38], models, trials=[40] * 6).models
    ('log', 'linear', 'none')
    """
    penalty = None if is_auto(epsilon, "epsilon") else as_nonnegative(epsilon, "epsilon")
    if not isinstance(models, Mapping) or not models:
        raise ValueError(
            "models must map names to lists of columns or to formulas, "
            "as in {'small': ['age'], 'large': 'age * sex'}"
        )
    seed, table = int(as_generator(rng).integers(2**63)), as_table(X)
    reading = {"sample_weight": sample_weight, "trials": trials, "threads": threads}
    reading |= {"intercept": True, "penalized": penalty != 0, "whole_counts": penalty is not None}
    entries = [
        _Entry(name, _read(table, y, name, model, reading)) for name, model in models.items()
    ]
    if penalty is None:
        for entry in entries:
            entry.length, entry.error, _, _, entry.epsilon = shortest_code(less_margins(entry.data))
    else:
        _measure_nml(entries, penalty, seed, progress)

    entries.sort(key=lambda entry: entry.length)
    rows = [(entry.length, entry.error, entry.epsilon, *entry.criteria()) for entry in entries]
    lengths, errors, epsilons, aic, bic = np.array(rows).T.copy()
    names, excess = tuple(entry.name for entry in entries), lengths - lengths[0]
    criterion: Literal["mixture", "nml"] = "mixture" if penalty is None else "nml"
    ranking = (lengths, errors, excess, excess <= TIED_NATS, epsilons, aic, bic)
    return Comparison(names[0], names, *ranking, criterion, entries[0].data.positive)


@dataclass(eq=False)
class _Entry:
    name: Hashable
    data: Dataset
    length: float = math.nan
    error: float = math.inf
    epsilon: float = math.nan

    def criteria(self) -> tuple[float, float]:
        """AIC and BIC."""
        if min(self.data.matrix.shape) > _MOST_FITTED:
            return math.nan, math.nan
        deviance = 2 * Problem(self.data, 0.0).least_loss(self.data.y)[0]
        return deviance + 2 * self.data.rank, deviance + math.log(self.data.total) * self.data.rank

    def is_in_doubt(self, entries: "list[_Entry]") -> bool:
        others = (other for other in entries if other is not self)
        return any(abs(self.length - other.length) <= self.error + other.error for other in others)


def _read(X: object, y: object, name: Hashable, model: object, reading: dict[str, Any]) -> Dataset:
    if not isinstance(model, Iterable):
        raise ValueError(f"model {name!r} must be a list of columns or a formula, not {model!r}")
    try:
        chosen: dict[str, Any] = {"formula" if isinstance(model, str) else "columns": model}
        return Dataset.labelled(X, y, **chosen, **reading).merged()[0]
    except ValueError as error:
        raise type(error)(f"model {name!r}: {error}") from None


def _measure_nml(entries: list[_Entry], epsilon: float, seed: int, progress: bool | None) -> None:
    """Set each length, only as finely as the ranking needs."""
    fits: dict[_Entry, tuple[float, float]] = {}
    problems = {
        entry: Problem(entry.data.relabelled(None).merged()[0], epsilon) for entry in entries
    }
    wanted = entries
    for tol in _TOLERANCES:
        for entry in (entry for entry in wanted if entry.error > tol):
            try:
                regret = solve(
                    problems[entry], Runner(seed, entry.data.threads, progress), "auto", tol
                )
            except (LimitError, ToleranceError) as error:
                if tol != _TOLERANCES[0]:
                    continue  # the coarser value stands, with its error
                raise type(error)(
                    f"model {entry.name!r}: {error}; epsilon='auto' has no such limit"
                ) from None
            if entry not in fits:  # after the regret, which refuses a high rank with no reduction
                fits[entry] = Problem(entry.data, epsilon).least_loss(entry.data.y)
            fit, fit_error = fits[entry]
            entry.length, entry.error = fit + regret.value, fit_error + regret.error
            entry.epsilon = epsilon
        wanted = [entry for entry in entries if entry.is_in_doubt(entries)]
