"""The result of `infer`: a table of coefficients, and tests of several at once."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import numpy as np

from shtarkov._base import layout
from shtarkov._base.migrations import State, Stored
from shtarkov._base.results import printable
from shtarkov._base.types import Floats
from shtarkov._data.checks import INTERCEPT
from shtarkov._data.columns import Level
from shtarkov._data.encoding import Encoding
from shtarkov._separation.separation import Separation, listed, positive_class

if TYPE_CHECKING:
    import pandas

_ESTIMATES = ("coef", "standard_error", "low", "high", "p_value")
_ODDS_RATIOS = ("odds_ratio", "odds_ratio_low", "odds_ratio_high")
_TITLES = {
    "firth": "Firth's penalized likelihood, with profile intervals and likelihood ratio tests",
    "mle": "Maximum likelihood, with profile intervals and likelihood ratio tests",
    "exact": "Exact conditional logistic regression",
}


class Estimates(NamedTuple):
    """What a method gives for each coefficient that is not aliased, and for each joint test."""

    table: Floats  # a row for each of _ESTIMATES, and a column for each coefficient
    tests: list[tuple[float, float] | None]  # the statistic and p-value; None if out of reach


class Tester(Protocol):
    def test(self, coefficients: list[int]) -> tuple[float, float]:
        """The statistic and p-value for these, counted among those not aliased, all being zero."""


@dataclass(frozen=True, repr=False)
class JointTest(Stored):
    """A test that some coefficients are all zero.

    Attributes
    ----------
    columns : tuple
        The names of the coefficients. Aliased ones are left out.
    statistic : float
        Twice the fall in the log-likelihood, penalized for ``"firth"``. For ``"exact"``, the
        conditional probability of the observed sufficient statistics.
    degrees_of_freedom : int
    p_value : float
    exact : bool
        Whether it is the exact probability test. Otherwise the statistic is taken as a chi-square.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.infer([0, 1], [3, 9], trials=[12, 12], method="mle").test(0)
    0: p = 0.012 (statistic 6.28, 1 degree of freedom)
    """

    columns: tuple[Hashable, ...]
    statistic: float
    degrees_of_freedom: int
    p_value: float
    exact: bool = False

    def __repr__(self) -> str:
        return f"{listed(self.columns)}: {self._outcome()}"

    def _outcome(self) -> str:
        if self.exact:
            return f"p = {_p(self.p_value)} (exact probability test)"
        degrees = f"{self.degrees_of_freedom} degree{'s' * (self.degrees_of_freedom > 1)}"
        return f"p = {_p(self.p_value)} (statistic {self.statistic:.3g}, {degrees} of freedom)"


@dataclass(frozen=True, eq=False, repr=False)
class Inference(Stored):
    """Estimates, intervals and tests. Printing it gives the table.

    Attributes
    ----------
    method : {"firth", "mle", "exact"}
    level : float
        The confidence level of the intervals.
    columns : tuple
        The names of the coefficients, ``"intercept"`` first. ``"exact"`` conditions it away.
    coef, standard_error, low, high, p_value : ndarray
        In the order of ``columns``, on the scale of log odds. An aliased column has NaN in all.
    odds_ratio, odds_ratio_low, odds_ratio_high : ndarray
        The exponentials of ``coef``, ``low`` and ``high``.
    tests : dict
        A `JointTest` for each term with several coefficients, unless an interaction contains it.
    separation : Separation
    positive : object
        The label whose odds these are.
    n_rows, n_positive : float
        The rows, and those with that label, each counted as often as it stands for.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.infer([0, 1], [3, 12], trials=[12, 12]).to_frame().odds_ratio.round(1).tolist()
    [0.4, 67.9]
    """

    method: Literal["firth", "mle", "exact"]
    level: float
    columns: tuple[Hashable, ...]
    coef: Floats
    standard_error: Floats
    low: Floats
    high: Floats
    p_value: Floats
    tests: dict[Hashable, JointTest]
    separation: Separation
    n_rows: float
    n_positive: float
    encoding: InitVar[Encoding]
    tester: InitVar[Tester | None]

    def __post_init__(self, encoding: Encoding, tester: Tester | None) -> None:
        vars(self).update(_encoding=encoding, _tester=tester)

    @property
    def positive(self) -> Level | None:
        return self.separation.positive

    @property
    def odds_ratio(self) -> Floats:
        return _exp(self.coef)

    @property
    def odds_ratio_low(self) -> Floats:
        return _exp(self.low)

    @property
    def odds_ratio_high(self) -> Floats:
        return _exp(self.high)

    def to_frame(self) -> "pandas.DataFrame":
        """The table, with a row for each coefficient."""
        import pandas

        names = _ESTIMATES + _ODDS_RATIOS
        values = np.array([getattr(self, name) for name in names]).T
        index = pandas.Index(self.columns, dtype=object, tupleize_cols=False)
        return pandas.DataFrame(values, index, pandas.Index(names, dtype=object), copy=False)

    def test(self, names: Hashable | Iterable[Hashable]) -> JointTest:
        """Test that some coefficients are all zero, by the method of the table.

        Each name is of a coefficient, a factor, or a term of the formula. A pickle holds no rows,
        so a result that was loaded from one has only the tests in ``tests``.
        """
        single = isinstance(names, str) or not isinstance(names, Iterable)
        given: list[Hashable] = [names] if single else list(names)  # type: ignore[arg-type, list-item]
        encoding: Encoding = vars(self)["_encoding"]
        wanted = {INTERCEPT} & set(given) & set(self.columns)
        others = [name for name in given if name not in wanted]
        wanted |= {encoding.names[j] for j in encoding.positions(others, "test")}
        found = self.separation
        kept = list(found.columns[::-1])
        for name in found.aliased:  # from the end: a constant column may share the intercept's name
            kept.remove(name)
        kept.reverse()
        if not (columns := tuple(name for name in kept if name in wanted)):
            cause = f"{listed(given)} is aliased" if given else "no name was given"
            raise ValueError(f"there is nothing to test: {cause}")
        if known := [test for test in self.tests.values() if test.columns == columns]:
            return known[0]
        if (tester := vars(self)["_tester"]) is None:
            raise ValueError(
                "this test needs the rows, which a pickle does not hold: run infer again"
            )
        statistic, p_value = tester.test([kept.index(name) for name in columns])
        return JointTest(columns, statistic, len(columns), p_value, self.method == "exact")

    def _state(self) -> State:
        return {**vars(self), "_encoding": vars(self)["_encoding"].state(), "_tester": None}

    def _restore(self, state: State) -> None:
        vars(self).update(state, _encoding=Encoding(**state["_encoding"]))

    def __deepcopy__(self, memo: object) -> "Inference":
        return self  # nothing in it changes, and a copy made from its pickled state could not test

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), "", *layout.as_text(self._cells()), "", *self._notes()])

    def _repr_html_(self) -> str:
        return layout.as_html(self._heading(), self._cells(), self._notes())

    def _heading(self) -> list[str]:
        counts = f", in {self.n_positive:,.10g} of {self.n_rows:,.10g} rows"
        return [_TITLES[self.method], positive_class(self.positive)[0] + counts]

    def _cells(self) -> list[list[str]]:
        rows = [["", "coef", "std. error", "odds ratio", f"{100 * self.level:g}% interval", "p"]]
        numbers = (self.coef, self.standard_error, self.low, self.high, self.p_value)
        for name, coef, error, low, high, p in zip(self.columns, *numbers, strict=True):
            interval = f"{odds_ratio_text(low)} to {odds_ratio_text(high)}"
            cells = [_number(coef), _number(error), odds_ratio_text(coef), interval, _p(p)]
            aliased = ["aliased", *[""] * 4]
            rows.append([printable(name), *(aliased if math.isnan(p) else cells)])
        return rows

    def _notes(self) -> list[str]:
        notes = [
            f"All of {printable(name)}: {test._outcome()}" for name, test in self.tests.items()
        ]
        notes += self.separation._findings()
        if self.method == "firth" and self.separation.kind != "none":
            notes.append("Only the penalty keeps those estimates finite: report their intervals.")
        if self.method == "exact":
            bounds = np.isinf(self.low).astype(int) + np.isinf(self.high)
            for count, title in enumerate(("Median unbiased estimates", "No information on"), 1):
                if names := [self.columns[j] for j in np.flatnonzero(bounds == count)]:
                    notes.append(f"{title}: {listed(names)}")
        return notes


def odds_ratio_text(log_odds: float) -> str:
    """Three digits of the odds ratio, or as many as tell it from 1."""
    if math.isnan(log_odds):
        return "-"
    if 700 < abs(log_odds) < math.inf:
        return f"exp({log_odds:.3g})"
    ratio = math.exp(log_odds)
    if 999.5 <= ratio < 1e6:
        return f"{ratio:,.0f}"
    if 1e-9 < abs(log_odds) < 0.1:
        return f"{ratio:.{1 - math.floor(math.log10(abs(log_odds)))}f}"
    return f"{ratio:#.3g}".removesuffix(".") if ratio else "0"


def _exp(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(values)


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:#.4g}".removesuffix(".")


def _p(value: float) -> str:
    return f"{value:#.2g}" if value >= 1e-300 else "<1e-300"
