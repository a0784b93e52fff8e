"""Twins of the score that chooses a penalty, and of the last-step NML refits."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats
from shtarkov.reference._newton import fit, with_intercept


def jeffreys_score(X: ArrayLike, y: ArrayLike, epsilon: float, intercept: bool = False) -> float:
    """The least penalized loss, plus the log of Jeffreys' integral in place of the regret.

    The integral of ``sqrt(det(H(w) / 2 pi)) exp(-epsilon |w|^2)`` is taken on a grid, which suits
    three weights at most.

    Examples
    --------
    For a coin with no penalty the integral is ``sqrt(pi T / 2)``.

    >>> import numpy as np, shtarkov
    >>> score = shtarkov.reference.jeffreys_score(np.ones((8, 1)), [0, 1] * 4, 0)
    >>> bool(np.isclose(score, 8 * np.log(2) + np.log(4 * np.pi) / 2))
    True
    """
    rows, held = with_intercept(X, intercept)
    penalties = epsilon * held
    nodes, step = np.linspace(-4.5, 4.5, 37, retstep=True)
    grid = np.array(list(itertools.product(nodes, repeat=len(penalties))))
    scale = 0.5 / np.sqrt(np.mean(rows**2, axis=0))
    w, volumes = scale * np.sinh(grid), np.prod(scale * step * np.cosh(grid), axis=1)
    z = w @ rows.T
    curvatures = np.exp(z - 2 * np.logaddexp(0, z))
    hessians = np.tensordot(curvatures, rows[:, :, None] * rows[:, None, :], 1)
    determinants = np.abs(np.linalg.det((hessians + np.diag(2 * penalties)) / (2 * np.pi)))
    integral = volumes @ (np.sqrt(determinants) * np.exp(-(w**2) @ penalties))
    return float(fit(rows, np.atleast_2d(y), penalties)[0][0] + np.log(integral))


def last_step(
    X: ArrayLike, y: ArrayLike, queries: ArrayLike, epsilon: float, intercept: bool = False
) -> tuple[Floats, Floats]:
    """For each query, the last-step NML probability of the label 1, and the log of the normalizer.

    Examples
    --------
    After one head and one tail, either outcome has the maximum likelihood 4/27, against 1/4.

    >>> import numpy as np, shtarkov
    >>> probability, regret = shtarkov.reference.last_step([[1], [1]], [0, 1], [[1]], 0)
    >>> probability.round(9), (27 * np.exp(regret)).round(9)
    (array([0.5]), array([32.]))
    """
    rows, held = with_intercept(X, intercept)
    both = [np.append(y, label) for label in (0, 1)]
    refits = [
        fit(np.vstack([rows, query]), both, epsilon * held)[0]
        for query in with_intercept(queries, intercept)[0]
    ]
    gains = fit(rows, np.atleast_2d(y), epsilon * held)[0] - np.array(refits)
    regrets = np.logaddexp(gains[:, 0], gains[:, 1])
    return np.exp(gains[:, 1] - regrets), regrets
