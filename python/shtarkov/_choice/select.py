"""The choice of features by code length."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from shtarkov._base.arguments import as_threads
from shtarkov._base.errors import LimitError
from shtarkov._base.migrations import Stored
from shtarkov._base.results import printable, with_error
from shtarkov._base.types import Seed
from shtarkov._choice.groups import as_groups
from shtarkov._choice.subset_search import MOST_COLUMNS, Screen, Subset, naming_cost
from shtarkov._data.checks import as_features, as_two_classes
from shtarkov._data.scaling import Scaling
from shtarkov._regret.regret import code_length
from shtarkov._regret.sample import method as sample
from shtarkov._run.shards import Runner

_SHOWN = 8
# Every ranked subset is measured to the first; only those that may be the best go on to the next.
_TOLERANCES = (0.25, 0.07, sample.DEFAULT_TOL)
# Up to here, enumerating the labelings is as quick as sampling them.
_ENUMERATED_ROWS = 14


@dataclass(frozen=True)
class Candidate(Stored):
    """One subset of the features, as ranked by `select`. Lengths are in nats.

    Attributes
    ----------
    features : tuple
        Column names, or indices for an array.
    epsilon : float
        Its penalty of shortest code, on standardized columns.
    code_length : float
        ``fit + complexity + naming``.
    error : float
        The truth lies in ``code_length ± error``, with probability 99%.
    fit, complexity : float
        As in `shtarkov.code_length` of its standardized columns, with an intercept.
    naming : float
        The cost of saying which subset this is.
    tied : bool
        Whether its interval meets that of the best subset.

    Examples
    --------
    >>> import shtarkov
    >>> best = shtarkov.select(range(12), [0] * 6 + [1] * 6).ranking[0]
    >>> best.features, best.code_length == best.fit + best.complexity + best.naming
    ((0,), True)
    """

    features: tuple[Hashable, ...]
    epsilon: float
    code_length: float
    error: float
    fit: float
    complexity: float
    naming: float
    tied: bool


@dataclass(frozen=True, repr=False)
class Selection(Stored):
    """The result of `select`.

    Attributes
    ----------
    features, epsilon, code_length, error
        Those of the best subset, ``ranking[0]``.
    ranking : tuple of Candidate
        The leading subsets, 32 at most, from the shortest code up.
    searched : int
        How many subsets were scored, or ruled out by a bound.
    exhaustive : bool
        Whether that is all of them.

    Examples
    --------
    >>> import shtarkov
    >>> selection = shtarkov.select(range(12), [0] * 6 + [1] * 6)
    >>> [candidate.features for candidate in selection.ranking], selection.exhaustive
    ([(0,), ()], True)
    """

    features: tuple[Hashable, ...]
    epsilon: float
    code_length: float
    error: float
    ranking: tuple[Candidate, ...]
    searched: int
    exhaustive: bool

    def __repr__(self) -> str:
        lines = [f"{'code length (nats)':<24}{'epsilon':<10}{'':<6}features"]
        for place, candidate in enumerate(self.ranking[:_SHOWN]):
            length = with_error(candidate.code_length, candidate.error)
            mark = "best" if place == 0 else "tied" if candidate.tied else ""
            names = ", ".join(map(printable, candidate.features)) or "(none)"
            lines.append(f"{length:<23} {candidate.epsilon:<10.3g}{mark:<6}{names}")
        ties = sum(candidate.tied for candidate in self.ranking[_SHOWN:])
        extent = f"{'All ' * self.exhaustive}{self.searched} subsets were searched."
        return "\n".join([*lines, extent + f" {ties} more tie with the best." * bool(ties)])


def select(
    X: object,
    y: object,
    *,
    groups: object = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """Rank subsets of the features by the length of the labels' code, with the cost of naming them.

    Each subset is standardized, has an intercept, and takes its own penalty of shortest code. Up to
    12 features or groups, the search is exhaustive; beyond, a local search adds, drops and
    exchanges them. The leading subsets are then measured with `code_length`.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
    y : array_like, shape (T,)
        Labels of two classes.
    groups : sequence or mapping, optional
        Columns that enter and leave together, such as the dummies of a factor. Either one label for
        each column, or lists of columns: ``[["a", "b"]]`` or ``{"factor": ["a", "b"]}``. A column
        that is not listed stands alone.
    rng, threads, progress
        As in `regret`.

    Returns
    -------
    Selection
        ``MDLLogisticRegression(selection.epsilon)`` fits the model on ``selection.features``.

    Examples
    --------
    >>> import numpy as np, shtarkov
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 6))
    >>> y = 2 * X[:, 1] - X[:, 4] + rng.logistic(size=200) > 0
    >>> shtarkov.select(X, y, rng=0).features
    (1, 4)
    """
    values, names = as_features(X)
    labels = as_two_classes(y, len(values)).values
    units = as_groups(groups, names)
    if len(values) > sample.MOST_ROWS:
        raise LimitError(f"X has {len(values):,} rows, but select takes {sample.MOST_ROWS:,}")
    if (widest := max(map(len, units), default=0)) > MOST_COLUMNS:
        raise LimitError(f"a group has {widest} columns, but a subset can hold {MOST_COLUMNS}")
    scaled = Scaling.of(values, intercept=True).apply(values)

    runner = Runner(rng, as_threads(threads), progress)
    screen = Screen(scaled, labels, units, runner)
    epsilons = screen.leaders()

    def measure(subset: Subset, tol: float) -> Candidate:
        columns, epsilon = screen.columns(subset), epsilons[subset]
        length = code_length(
            scaled[:, columns],
            labels,
            epsilon,
            intercept=True,
            method="enumerate" if len(labels) <= _ENUMERATED_ROWS else "sample",
            tol=tol,
            rng=runner.seed(),
            threads=threads,
            progress=False,
        )
        features = tuple(names[column] for column in columns)
        naming = naming_cost(len(subset), len(units))
        parts = (length.fit, length.complexity, naming)
        return Candidate(features, epsilon, length.value + naming, length.error, *parts, False)

    measured = {subset: measure(subset, _TOLERANCES[0]) for subset in epsilons}
    while close := [
        (subset, candidate.error)
        for subset, candidate in _with_ties(measured).items()
        if candidate.tied and candidate.error > _TOLERANCES[-1]
    ]:
        for subset, error in close:
            measured[subset] = measure(subset, next(tol for tol in _TOLERANCES if tol < error))

    ranking = tuple(_with_ties(measured).values())
    best, searched = ranking[0], screen.searched
    exhaustive = searched == 2 ** len(units)
    return Selection(
        best.features, best.epsilon, best.code_length, best.error, ranking, searched, exhaustive
    )


def _with_ties(measured: dict[Subset, Candidate]) -> dict[Subset, Candidate]:
    """From the shortest code up, with ``tied`` set."""
    order = sorted(measured.items(), key=lambda item: item[1].code_length)
    best = order[0][1]
    return {
        subset: replace(
            other, tied=other.code_length - best.code_length <= other.error + best.error
        )
        for subset, other in order
    }
