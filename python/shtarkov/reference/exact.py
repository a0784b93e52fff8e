"""The Shtarkov sum from its definition: one fit for each labeling, or for each value of X'y."""

import math
from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats
from shtarkov.reference._newton import fit, fit_in_ball, with_intercept


def log_maxima(
    X: ArrayLike,
    labelings: ArrayLike,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
) -> Floats:
    """F for each labeling: the supremum of its log-likelihood less the penalty.

    Parameters
    ----------
    X : array_like, shape (T, d)
    labelings : array_like of 0 and 1, shape (n, T)
    epsilon, radius, intercept
        As in `shtarkov.regret`.

    Returns
    -------
    ndarray, shape (n,)

    Examples
    --------
    >>> from shtarkov import reference
    >>> np.exp(reference.log_maxima([1, 1], [[0, 1], [1, 1]], 0)).round(9)
    array([0.25, 1.  ])
    """
    rows, held = with_intercept(X, intercept)
    if radius is not None:
        return -fit_in_ball(rows, labelings, held, radius)[0]
    assert epsilon is not None
    return -fit(rows, labelings, epsilon * held)[0]


def enumerate_regret(
    X: ArrayLike,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
) -> float:
    """The twin of ``method="enumerate"``, for T up to about 16.

    Parameters
    ----------
    X, epsilon, radius, intercept
        As in `shtarkov.regret`.

    Returns
    -------
    float

    Examples
    --------
    >>> from shtarkov import reference
    >>> round(math.exp(reference.enumerate_regret([1, 1, 1, 1], 0)) * 32, 6)
    103.0
    """
    size = len(np.asarray(X))
    labelings = np.arange(2**size)[:, None] >> np.arange(size) & 1
    maxima = log_maxima(X, labelings, epsilon, radius=radius, intercept=intercept)
    return float(np.logaddexp.reduce(maxima))


def count_regret(
    X: ArrayLike,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
) -> float:
    """The twin of ``method="count"``, for rows of small integers.

    Parameters
    ----------
    X, epsilon, radius, intercept
        As in `shtarkov.regret`.

    Returns
    -------
    float

    Examples
    --------
    >>> from shtarkov import reference
    >>> round(math.exp(reference.count_regret([1] * 8, 0)) * 131072, 3)
    556403.0
    """
    rows = np.asarray(X, dtype=float).reshape(len(np.asarray(X)), -1)
    keyed = np.column_stack([rows, np.full(len(rows), intercept)])
    origin = (0.0,) * keyed.shape[1]
    counts, example = Counter({origin: 1}), {origin: np.zeros(len(rows))}
    for t, row in enumerate(keyed):
        before, examples_before = counts.copy(), example.copy()
        for s, count in before.items():
            moved = tuple(s + row)
            counts[moved] += count
            example[moved] = examples_before[s] + (np.arange(len(rows)) == t)
    labelings = [example[s] for s in counts]
    maxima = log_maxima(rows, labelings, epsilon, radius=radius, intercept=intercept)
    return float(np.logaddexp.reduce(maxima + [math.log(count) for count in counts.values()]))
