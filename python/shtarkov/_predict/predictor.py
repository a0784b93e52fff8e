"""Sequential prediction with the least worst-case regret."""

import copy
from typing import Any

import numpy as np

from shtarkov._base.arguments import as_generator
from shtarkov._base.errors import LimitError
from shtarkov._base.migrations import State, Stored
from shtarkov._base.types import Floats, Seed
from shtarkov._data.basis import Design
from shtarkov._data.checks import as_label, as_labels, refuse_reordered
from shtarkov._data.table import index_of
from shtarkov._predict import exact, grid, propagation, separable
from shtarkov._predict.mixing import KEPT_SHARE, unit_design
from shtarkov._predict.strategy import Strategy
from shtarkov._regret.problem import Problem
from shtarkov._regret.rank_bound import rank_exceeds

_TOO_MANY_WEIGHTS = (
    f"the rank of X is too high: NMLPredictor serves at most {propagation.MAX_RANK} weights on "
    f"more than {exact.MAX_ROWS} rows. Keep fewer columns"
)


class NMLPredictor(Stored):
    """Predicts the labels of known rows one after another, with the least worst-case regret.

    The regret on a sequence is the summed log loss of the predictions, less the least
    ``loss + epsilon * |w|^2`` of any weights in hindsight. No predictor can keep it below
    ``regret(X, epsilon)`` on all sequences. Up to 24 rows this one attains that value on every
    sequence; beyond, it comes close.

    Parameters
    ----------
    X : array_like, shape (T, d)
        The rows, in the order in which they will be played. They are used as given.
    epsilon : float, optional
        The penalty on the weights that the predictor competes with; 0 for none.
    intercept : bool, default False
        Whether those weights include an unpenalized intercept.
    rng : int or numpy.random.Generator, optional
        Has no effect, since no method draws anything.
    radius : float, optional
        A bound on the norm of those weights, in place of a penalty. Give it or ``epsilon``.
    formula : str, optional
        As in `regret`.

    Attributes
    ----------
    horizon : int
        T, the number of rounds.
    played : int
        The number of labels revealed so far.
    method : str
        ``"exact"``, ``"fixed grid"``, ``"moving grid"`` or ``"propagation"``.

    Raises
    ------
    LimitError
        If X has more than 24 rows and a rank above 200.

    Examples
    --------
    >>> import shtarkov
    >>> predictor = shtarkov.NMLPredictor([1.0, 2.0, -1.5], epsilon=0.5)
    >>> predictor.predict()
    0.5
    >>> predictor.update(1)
    >>> round(predictor.predict(), 3)
    0.612
    >>> predictor
    NMLPredictor(1 of 3 rounds played, exact)
    >>> predictor.play(["yes", "yes", "no"]).round(3)
    array([0.5  , 0.612, 0.3  ])
    """

    def __init__(
        self,
        X: object,
        epsilon: float | None = None,
        intercept: bool = False,
        rng: Seed = None,
        *,
        radius: float | None = None,
        formula: str | None = None,
    ) -> None:
        as_generator(rng)
        problem = Problem.checked(X, epsilon, radius, intercept, formula=formula)
        self._index = index_of(X)  # of a pandas table, to check that of the labels; never stored
        self._strategy = _choose(problem)
        self._labels = np.zeros(problem.data.size)
        self._played = 0
        self._probability: float | None = None

    @property
    def horizon(self) -> int:
        return len(self._labels)

    @property
    def played(self) -> int:
        return self._played

    @property
    def method(self) -> str:
        return self._strategy.method

    def predict(self) -> float:
        """The probability that the next label is 1, strictly between 0 and 1."""
        if self._probability is None:
            if self._played == len(self._labels):
                raise ValueError(
                    f"all {self.horizon} rounds of the horizon have been played: "
                    "call reset(), or make a predictor with more rows"
                )
            self._probability = self._strategy.predict(self._labels[: self._played])
        return self._probability

    def update(self, label: float) -> None:
        """Reveal the next label: 1 or True for the positive class; 0, -1 or False for the other."""
        positive = as_label(label, self._played)
        self.predict()
        self._reveal(positive)

    def _reveal(self, positive: float) -> None:
        self._labels[self._played] = positive
        self._played += 1
        self._probability = None
        self._strategy.observe(self._labels[: self._played])

    def play(self, y: object) -> Floats:
        """Play a whole sequence from the first row, and return P(1) as predicted before each label.

        ``y`` has a label for each row, of any two classes; the later class counts as 1. Labels
        revealed before are forgotten, and afterwards all rounds have been played.
        """
        refuse_reordered(self._index, {"y": y})
        labels = as_labels(y, self.horizon).values
        self.reset()
        probabilities = np.empty(self.horizon)
        for t, label in enumerate(labels.tolist()):
            probabilities[t] = self.predict()
            self._reveal(label)
        return probabilities

    def reset(self) -> None:
        """Forget the labels and go back to the first row."""
        self._strategy.reset()
        self._played = 0
        self._probability = None

    def __copy__(self, memo: object = None) -> "NMLPredictor":
        # A shallow copy would share the state, and playing either one would corrupt the other.
        other = object.__new__(type(self))
        vars(other).update(copy.deepcopy(vars(self)))
        return other

    __deepcopy__ = __copy__

    def _state(self) -> State:
        state = {**vars(self), "_strategy": _stored(self._strategy)}
        del state["_index"]
        return state

    def _restore(self, state: State) -> None:
        vars(self).update(state, _index=None, _strategy=_restored(state["_strategy"]))

    def __repr__(self) -> str:
        return f"NMLPredictor({self._played} of {self.horizon} rounds played, {self.method})"


class _Coin:
    """With no weights to choose, every label has probability 1/2 and the regret is zero."""

    method = "exact"

    def reset(self) -> None:
        pass

    def predict(self, labels: Floats) -> float:
        return 0.5

    def observe(self, labels: Floats) -> None:
        pass


_KINDS: dict[str, type[Strategy]] = {
    "coin": _Coin,
    "exact": exact.Exact,
    "fixed grid": grid.FixedGrid,
    "moving grid": grid.MovingGrid,
    "propagation": propagation.Propagation,
    "grid and cones": separable.GridAndCones,
}


def _stored(part: Any) -> Any:
    """A strategy or one of its attributes, as plain data."""
    if isinstance(part, Design):
        return {"rows": part.rows, "metric": part.metric, "ball": part.ball}
    for kind, cls in _KINDS.items():
        if type(part) is cls:
            return {"kind": kind} | {name: _stored(item) for name, item in vars(part).items()}
    return part


def _restored(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if "kind" not in part:
        return Design(**part) if "rows" in part else propagation.Effort(**part)
    strategy = object.__new__(_KINDS[part.pop("kind")])
    vars(strategy).update({name: _restored(item) for name, item in part.items()})
    return strategy


def _choose(problem: Problem) -> Strategy:
    if rank_exceeds(problem, propagation.MAX_RANK, KEPT_SHARE):
        raise LimitError(_TOO_MANY_WEIGHTS)
    if problem.rank == 0:
        return _Coin()
    if problem.data.size <= exact.MAX_ROWS:
        return exact.Exact(problem)
    design = unit_design(problem)
    rank = len(design.metric)
    if rank == 0:
        return _Coin()
    if rank > propagation.MAX_RANK:
        raise LimitError(_TOO_MANY_WEIGHTS)
    if rank > grid.MAX_RANK:
        return propagation.Propagation(design, problem.data.intercept)
    strategy = grid.grid_strategy(design, problem.data.intercept)
    if strategy.method == "moving grid" and not design.ball and separable.serves(design):
        return separable.GridAndCones(design, problem.data.intercept)
    return strategy
