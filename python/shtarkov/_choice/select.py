"""The choice of features by code length."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from shtarkov._base.arguments import as_count, as_generator
from shtarkov._base.errors import LimitError
from shtarkov._base.migrations import Stored
from shtarkov._base.results import printable, with_error
from shtarkov._base.types import Seed
from shtarkov._choice.groups import Group, as_groups
from shtarkov._choice.margins import less_margins
from shtarkov._choice.penalty import length_error
from shtarkov._choice.subset_search import MOST_COLUMNS, Search, Subset
from shtarkov._data.columns import Level
from shtarkov._data.dataset import Dataset
from shtarkov._run.shards import Runner

# The data hardly tell apart codes this close: the odds between them are under 8 to 1.
TIED_NATS = 2.0
_MOST_ROWS = 1_000_000
_SHOWN = 8
_SHOWN_SHARES = 12


@dataclass(frozen=True)
class Candidate(Stored):
    """One subset of the features, as ranked by `select`. Lengths are in nats.

    Attributes
    ----------
    features : tuple
        The names of its columns, factors or terms; indices for an array.
    epsilon : float
        The penalty that `MDLLogisticRegression` chooses for it. With no features it has no effect.
    code_length : float
        ``fit + complexity + naming``.
    error : float
        A bound on the numerical error in ``code_length``.
    fit : float
        The least penalized loss at ``epsilon``, with an intercept.
    complexity : float
        The cost of the class counts, the weights and the penalty.
    naming : float
        The cost of saying which subset this is.
    tied : bool
        Whether the data cannot tell it from the best subset: it is within 2 nats.
    probability : float
        Its share of the code's probability, ``exp(-code_length)``, among the subsets scored.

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
    probability: float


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
        How many subsets were screened or scored.
    exhaustive : bool
        Whether that is all that are allowed.
    shares : dict
        For each feature, the total ``probability`` of the scored subsets that hold it.
    positive
        The label that counts as 1. Nothing else depends on it.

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
    shares: dict[Hashable, float]
    positive: Level | None

    def __hash__(self) -> int:
        return hash(self.ranking)

    def __repr__(self) -> str:
        # A selection that 0.1 stored has no probabilities, and names no label.
        whole = self.positive is not None
        heading = f"{'naming':<8}{'share':<7}" * whole
        lines = [f"{'code length (nats)':<24}{heading}{'epsilon':<10}{'':<6}features"]
        for place, candidate in enumerate(self.ranking[:_SHOWN]):
            length = with_error(candidate.code_length, candidate.error)
            parts = f"{candidate.naming:<8.2f}{candidate.probability:<7.0%}" * whole
            mark = "best" if place == 0 else "tied" if candidate.tied else ""
            names = ", ".join(map(printable, candidate.features)) or "(none)"
            epsilon = f"{candidate.epsilon:.3g}" if candidate.features or not whole else ""
            lines.append(f"{length:<23} {parts}{epsilon:<10}{mark:<6}{names}")
        ties = sum(candidate.tied for candidate in self.ranking[_SHOWN:])
        extent = f"{'All ' * self.exhaustive}{self.searched} subsets were searched."
        lines.append(extent + f" {ties} more tie with the best." * bool(ties))
        if whole:
            ordered = sorted(self.shares.items(), key=lambda item: -round(item[1], 2))
            shown = [f"{printable(name)} {share:.0%}" for name, share in ordered[:_SHOWN_SHARES]]
            shown += ["and less for the rest"] * (len(ordered) > _SHOWN_SHARES)
            lines.append(f"Each feature's share of the probability: {', '.join(shown) or 'none'}.")
            lines.append(
                f"Tied subsets are within {TIED_NATS:g} nats of the best: the data cannot tell "
                f"them from it. The positive class is {printable(self.positive)}."
            )
        return "\n".join(lines)


def select(
    X: object,
    y: object,
    *,
    formula: str | None = None,
    keep: object = None,
    max_features: int | None = None,
    groups: object = None,
    sample_weight: object = None,
    trials: object = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """Rank subsets of the features by the length of the labels' code, with the cost of naming them.

    The length is the one by which `MDLLogisticRegression` chooses its penalty. A feature is a
    numeric column, a whole factor or a term of the formula. Up to 12 features or groups, every
    subset is searched; beyond, a local search adds, drops and exchanges them.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
    y : array_like, shape (T,)
        Labels of two classes.
    formula : str, optional
        The terms to choose among. An interaction or a power is never ranked without those of its
        lower terms that the formula has, and is scored by what it adds to them.
    keep : feature or list of features, optional
        These are in every subset, at no cost in naming.
    max_features : int, optional
        The most features in a subset, counting those kept.
    groups : sequence or mapping, optional
        Features that enter and leave together. Either one label for each, or lists of them:
        ``[["a", "b"]]`` or ``{"pair": ["a", "b"]}``. A pandas Series is read by its index.
    sample_weight, trials : array_like, optional
        A row stands for ``sample_weight`` rows. With ``trials``, y holds the successes.
    rng : optional
        Has no effect: the search draws nothing.
    threads, progress
        As in `regret`.

    Returns
    -------
    Selection
        `MDLLogisticRegression` fits the model on ``selection.features``.

    Examples
    --------
    >>> import numpy as np, shtarkov
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 6))
    >>> y = 2 * X[:, 1] - X[:, 4] + rng.logistic(size=200) > 0
    >>> shtarkov.select(X, y).features
    (1, 4)
    >>> shtarkov.select(X, y, keep=[0], max_features=2).features
    (0, 1)
    """
    as_generator(0 if rng is None else rng)
    data = Dataset.labelled(
        X,
        y,
        intercept=True,
        penalized=True,
        formula=formula,
        sample_weight=sample_weight,
        trials=trials,
        threads=threads,
    )
    if not data.intercept:
        raise ValueError("select always has an intercept: take the - 1 or 0 out of the formula")
    if data.size > _MOST_ROWS:
        raise LimitError(f"X has {data.size:,} rows, but select takes {_MOST_ROWS:,}")
    terms = data.terms
    units = as_groups(groups, terms)
    kept = _kept_groups(data, units, keep)
    most = len(terms) if max_features is None else as_count(max_features, "max_features", 0)
    if (count := sum(len(units[group].terms) for group in kept)) > most:
        raise ValueError(f"keep needs {count} features, but max_features is {most}")
    widths = [len(unit.columns) for unit in units]
    if (widest := max([*widths, sum(widths[group] for group in kept)])) > MOST_COLUMNS:
        what = "a factor or a group" if widest in widths else "keep"
        raise LimitError(f"{what} has {widest} columns, but a subset can hold {MOST_COLUMNS}")

    search = Search(less_margins(data), units, kept, most, Runner(None, data.threads, progress))
    leaders, scores = search.leaders(), search.scores
    shortest = scores[leaders[0]].length
    masses = {subset: math.exp(shortest - score.length) for subset, score in scores.items()}
    total, held = math.fsum(masses.values()), [0.0] * len(terms)
    for subset, mass in masses.items():
        for term in (term for group in subset for term in units[group].terms):
            held[term] += mass / total

    def describe(subset: Subset) -> Candidate:
        length, epsilon, fit, naming = scores[subset]
        positions = sorted(term for group in subset for term in units[group].terms)
        complexity = length - fit - naming
        return Candidate(
            tuple(terms[position].name for position in positions),
            epsilon,
            fit + complexity + naming,
            length_error(len(search.columns(subset))),
            *(fit, complexity, naming),
            tied=length - shortest <= TIED_NATS,
            probability=masses[subset] / total,
        )

    best, *_ = ranking = tuple(sorted(map(describe, leaders), key=lambda found: found.code_length))
    return Selection(
        *(best.features, best.epsilon, best.code_length, best.error),
        *(ranking, search.searched, search.exhaustive),
        shares={term.name: min(share, 1.0) for term, share in zip(terms, held, strict=True)},
        positive=data.positive,
    )


def _kept_groups(data: Dataset, units: list[Group], keep: object) -> Subset:
    if keep is None:
        return frozenset()
    columns = set(data.encoding.positions(keep, "keep").tolist())
    named = [group for group, unit in enumerate(units) if columns.intersection(unit.columns)]
    return frozenset(named).union(*(units[group].margins for group in named))
