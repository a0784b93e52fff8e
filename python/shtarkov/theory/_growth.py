"""The growth function of a real design: the number of its labelings that a boundary separates."""

import math

from shtarkov._base.arguments import as_positive
from shtarkov._base.errors import LimitError
from shtarkov._base.results import Estimate
from shtarkov._base.types import Seed
from shtarkov._data.dataset import Dataset
from shtarkov._regret.blocks import independent_blocks
from shtarkov._regret.problem import Problem
from shtarkov._regret.sample import method as sample
from shtarkov._regret.sample.perfect import count_separable
from shtarkov._run.shards import Runner


def separable_labelings(
    X: object,
    intercept: bool = False,
    *,
    formula: str | None = None,
    tol: float | None = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    """The logarithm of the number of labelings of these rows that some weights fit without error.

    Cover's formula gives it for rows in general position. This serves any rows, with dummies, ties
    and repeats. Small counts are exact, and others are sampled. Rows of zeros are left out.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
    intercept, formula, tol, rng, threads, progress
        As in `shtarkov.regret`.

    Returns
    -------
    Estimate
        Its ``method`` is ``"count"`` if it is exact. It is a lower bound on the regret at
        ``epsilon=0``.

    Examples
    --------
    A line separates all labelings of the corners of a square but the two diagonals.

    >>> import math, shtarkov
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> round(math.exp(shtarkov.theory.separable_labelings(square, intercept=True)))
    14
    """
    tol = None if tol is None else as_positive(tol, "tol")
    problem = Problem(
        Dataset.checked(X, intercept=intercept, formula=formula, threads=threads), 0.0
    )
    if reason := sample.obstacle(problem):
        raise LimitError(f"the separable labelings of X cannot be counted: {reason}")
    if problem.rank in (0, problem.data.size):
        return Estimate(problem.rank * math.log(2), 1e-15 * problem.rank, "count")
    with Runner(rng, problem.data.threads, progress) as runner:
        return count_separable(independent_blocks(problem.merged), tol, runner)
