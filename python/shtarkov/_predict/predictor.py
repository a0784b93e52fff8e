"""Sequential prediction with the least worst-case regret."""

import copy

import numpy as np

from shtarkov._base.arguments import as_nonnegative
from shtarkov._base.errors import LimitError
from shtarkov._base.migrations import State, Stored
from shtarkov._base.types import Floats, Seed
from shtarkov._data.basis import Design
from shtarkov._data.checks import as_label
from shtarkov._predict import exact, grid, propagation
from shtarkov._predict.mixing import unit_design
from shtarkov._predict.strategy import Strategy
from shtarkov._regret.problem import Problem


class NMLPredictor(Stored):
    """Predicts the labels of known rows one after another, with the least worst-case regret.

    The regret on a sequence is the summed log loss of the predictions, less the least
    ``loss + epsilon * |w|^2`` of any weights in hindsight. No predictor can keep it below
    ``regret(X, epsilon)`` on all sequences. Up to 24 rows this one attains that value on every
    sequence; beyond, it is a Bayesian mixture that comes close.

    Parameters
    ----------
    X : array_like, shape (T, d)
        The rows, in the order in which they will be played. They are used as given.
    epsilon : float
        The penalty on the weights that the predictor competes with; 0 for none.
    intercept : bool, default False
        Whether those weights include an unpenalized intercept.
    rng : int or numpy.random.Generator, optional
        Seeds the choice of prior in the method ``"propagation"``. The others draw nothing.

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
    """

    def __init__(
        self, X: object, epsilon: float, intercept: bool = False, rng: Seed = None
    ) -> None:
        problem = Problem.checked(X, as_nonnegative(epsilon, "epsilon"), None, intercept)
        self._strategy = _choose(problem, rng)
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
        self._labels[self._played] = positive
        self._played += 1
        self._probability = None
        self._strategy.observe(self._labels[: self._played])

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
        kind = next(kind for kind, cls in _KINDS.items() if cls is type(self._strategy))
        return {**vars(self), "kind": kind}

    def _restore(self, state: State) -> None:
        strategy, stored = object.__new__(_KINDS[state.pop("kind")]), state["_strategy"]
        if "_design" in stored:
            stored["_design"] = Design(**stored["_design"])
        vars(strategy).update(stored)
        vars(self).update(state, _strategy=strategy)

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
}


def _choose(problem: Problem, rng: Seed) -> Strategy:
    if problem.rank == 0:
        return _Coin()
    if problem.data.size <= exact.MAX_ROWS:
        return exact.Exact(problem)
    design = unit_design(problem)
    rank = len(design.metric)
    if rank > propagation.MAX_RANK:
        raise LimitError(
            f"X has rank {rank}, but NMLPredictor serves at most {propagation.MAX_RANK} weights "
            f"on more than {exact.MAX_ROWS} rows: keep fewer columns"
        )
    if rank > grid.MAX_RANK:
        return propagation.Propagation(design, problem.data.intercept, rng)
    return grid.grid_strategy(design, problem.data.intercept) if rank else _Coin()
