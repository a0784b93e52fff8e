"""Scores that choose a penalty, and twins of the classifier's two kinds of probability."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats
from shtarkov.reference._newton import fit, with_intercept


def mixture_length(X: ArrayLike, y: ArrayLike) -> tuple[float, float]:
    """The length by which the classifier and `select` choose, and the penalty that it gives.

    The columns are centred, but not scaled. The labels are 0 and 1.

    Examples
    --------
    A column that says nothing costs a little more than sending the count of ones, and then which.

    >>> import math, shtarkov
    >>> length, _ = shtarkov.reference.mixture_length([[0], [0], [1], [1]], [0, 1, 0, 1])
    >>> 0 < length - math.log(5 * math.comb(4, 2)) < 1
    True
    """
    Z, labels = np.array(X, dtype=float), np.asarray(y, dtype=float)
    Z -= Z.mean(axis=0)
    size, ones = len(Z), int(labels.sum())
    rate = ones / size
    t, step = np.linspace(-16, 20, 181, retstep=True)
    epsilons = np.sum(Z**2) / size / (2 * np.exp(t))
    rows, held = with_intercept(Z, True)
    fits = fit(rows, np.tile(labels, (len(t), 1)), np.outer(epsilons, held))[0]
    information = rate * (1 - rate) / np.sqrt(1 + rate * (1 - rate) * np.exp(t))
    ratios = np.multiply.outer(information / (2 * epsilons), Z.T @ Z)
    lengths = fits + np.linalg.slogdet(np.eye(Z.shape[1]) + ratios)[1] / 2
    masses = np.exp(lengths.min() - lengths) * step / (2 * np.cosh((t - 1) / 2)) ** 2
    counts = math.log((size + 1) * math.comb(size, ones))
    counts += ones * math.log(rate) + (size - ones) * math.log(1 - rate)
    length = counts + lengths.min() - math.log(masses.sum())
    return float(length), math.exp(masses @ np.log(epsilons) / masses.sum())


def posterior_mean(
    X: ArrayLike, y: ArrayLike, queries: ArrayLike, epsilon: float, intercept: bool = False
) -> Floats:
    """For each query, the mean probability of the label 1 under the prior ``exp(-epsilon |w|^2)``.

    The intercept's prior is flat. The mean is taken on a grid, which suits four weights at most.

    Examples
    --------
    Under a flat prior on the log odds, the mean is the frequency.

    >>> import numpy as np, shtarkov
    >>> shtarkov.reference.posterior_mean(np.ones((4, 1)), [0, 0, 0, 1], [[1]], 0).round(3)
    array([0.25])
    """
    rows, held = with_intercept(X, intercept)
    signs, penalties = 2 * np.asarray(y, dtype=float) - 1, epsilon * held
    distinct, counts = np.unique(rows * signs[:, None], axis=0, return_counts=True)
    centre = fit(rows, np.atleast_2d(y), penalties)[1][0]
    curvatures = (2 * np.cosh(rows @ centre / 2)) ** -2
    covariance = np.linalg.inv((rows.T * curvatures) @ rows + np.diag(2 * penalties))
    nodes = np.linspace(-2.5, 2.5, {1: 400, 2: 120, 3: 44}.get(len(held), 20))
    grid = np.stack(np.meshgrid(*[nodes] * len(held)), axis=-1).reshape(-1, len(held))
    for _ in range(3):  # Each grid is placed by the moments that the one before it gave.
        w = centre + 1.2 * np.sinh(grid) @ np.linalg.cholesky(covariance).T
        logs = -np.logaddexp(0, -w @ distinct.T) @ counts - w**2 @ penalties
        masses = np.exp(logs - logs.max()) * np.cosh(grid).prod(axis=1)
        masses /= masses.sum()
        centre = masses @ w
        covariance = ((w - centre).T * masses) @ (w - centre)
    return np.asarray((1 + np.tanh(with_intercept(queries, intercept)[0] @ w.T / 2) @ masses) / 2)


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
