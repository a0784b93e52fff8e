"""The normalized maximum likelihood itself: ratios of partial Shtarkov sums."""

import copy

from shtarkov._base.types import Floats
from shtarkov._regret.exact import enumerate as enumeration
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner

MAX_ROWS = 24


class Exact:
    """Holds, for every start of a sequence, the sum of exp F over all its continuations.

    Flipping all labels changes no sum. So level t keeps only the starts whose label t is 0,
    indexed by their first t labels as bits, and reversing a level flips those labels.
    """

    method = "exact"

    def __init__(self, problem: Problem) -> None:
        levels = [enumeration.terms(problem, Runner())]
        while half := len(levels[-1]) // 2:
            levels.append(levels[-1][:half] + levels[-1][::-1][:half])
        self._levels = levels[::-1]
        self._index = 0

    def __deepcopy__(self, memo: object) -> "Exact":
        return copy.copy(self)  # the sums never change

    def reset(self) -> None:
        self._index = 0

    def predict(self, labels: Floats) -> float:
        level = self._levels[len(labels)]
        zero, one = level.item(self._index), level.item(-1 - self._index)
        return one / (zero + one)

    def observe(self, labels: Floats) -> None:
        self._index |= int(labels[-1]) << (len(labels) - 1)
