"""Firth's method by scoring and root finding, and exact conditional inference in integers."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logsumexp
from scipy.stats import chi2

from shtarkov._base.types import Floats
from shtarkov.reference._newton import with_intercept


def profile_table(X: ArrayLike, y: ArrayLike, firth: bool = True, level: float = 0.95) -> Floats:
    """Rows of estimate, lower end, upper end and p-value, for the intercept and each column.

    Each restricted fit is solved directly, so this agrees with `infer` where its maximum is unique.

    Examples
    --------
    >>> profile_table([0, 0, 1, 1], [0, 0, 1, 1])[1, 0].round(6) == np.log(25).round(6)
    np.True_
    """
    rows, labels = with_intercept(X, True)[0], np.asarray(y, dtype=float)
    every = np.arange(rows.shape[1])

    def evaluate(w: Floats) -> tuple[float, Floats, Floats]:
        p = expit(rows @ w)
        variances = p * expit(-rows @ w)
        basis, triangle = np.linalg.qr(rows * np.sqrt(variances)[:, None])
        leverages = firth * (basis**2).sum(axis=1)
        value = np.logaddexp(0, (1 - 2 * labels) * (rows @ w)).sum()
        value -= firth * np.log(np.abs(triangle.diagonal())).sum()
        gradient = rows.T @ (p - labels - leverages * (0.5 - p))
        return value, gradient, (rows.T * variances * (1 + leverages)) @ rows

    def minimum(start: Floats, held: int, value: float) -> tuple[float, Floats]:
        w, free = np.where(every == held, value, start), every != held
        objective, gradient, hessian = evaluate(w)
        for _ in range(5000):
            step = np.zeros(len(w))
            step[free] = -np.linalg.solve(hessian[free][:, free], gradient[free])
            if -gradient @ step < 1e-18:
                return objective, w
            step /= max(1, np.abs(rows @ step).max() / 5)
            while (trial := evaluate(w + step))[0] > objective + 1e-10:
                step /= 2
            w, (objective, gradient, hessian) = w + step, trial
        raise ArithmeticError("scoring did not converge")

    least, mode = minimum(np.zeros(len(every)), -1, 0)
    covariance, quantile = np.linalg.inv(evaluate(mode)[2]), chi2.ppf(level, 1)

    def row(j: int) -> list[float]:
        def statistic(value: float) -> float:
            start = mode + (value - mode[j]) * covariance[j] / covariance[j, j]
            return 2 * (minimum(start, j, value)[0] - least)

        error = math.sqrt(covariance[j, j])
        ends = [_root(lambda b: statistic(b) - quantile, mode[j], s * error) for s in (-1, 1)]
        return [mode[j], *ends, float(chi2.sf(statistic(0), 1))]

    return np.array([row(j) for j in range(len(every))])


def exact_table(X: ArrayLike, y: ArrayLike, level: float = 0.95) -> Floats:
    """Rows of estimate, lower end, upper end and p-value, for each column of whole numbers.

    Examples
    --------
    >>> exact_table([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1])[0, 3].round(12)
    np.float64(0.1)
    """
    rows = with_intercept(X, True)[0].astype(int)
    observed = (np.asarray(y, dtype=int) @ rows).tolist()
    counts = Counter({(0,) * rows.shape[1]: 1})
    for row in rows.tolist():
        for sums, count in list(counts.items()):
            if sums[0] < observed[0]:
                counts[tuple(a + b for a, b in zip(sums, row, strict=True))] += count

    def table_row(j: int) -> list[float]:
        others = (*observed[:j], *observed[j + 1 :])
        law = {sums[j]: n for sums, n in counts.items() if sums[:j] + sums[j + 1 :] == others}
        t, logs = np.array([*law]) - observed[j], np.array([*map(math.log, law.values())])

        def probabilities(b: float) -> Floats:
            return np.asarray(np.exp(logs + b * t - logsumexp(logs + b * t)))

        def where_tail(side: int, size: float) -> float:
            if (side * t >= 0).all():
                return -side * math.inf
            return _increasing_root(lambda b: side * (probabilities(b) @ (side * t >= 0) - size))

        if t.min() < 0 < t.max():
            estimate = _increasing_root(lambda b: float(probabilities(b) @ t))
        else:
            estimate = where_tail(1 if t.max() == 0 else -1, 0.5)
        tails = [probabilities(0) @ (side * t >= 0) for side in (1, -1)]
        return [
            estimate,
            *(where_tail(s, (1 - level) / 2) for s in (1, -1)),
            min(1, 2 * min(tails)),
        ]

    return np.array([table_row(j) for j in range(1, rows.shape[1])])


def _increasing_root(function: Callable[[float], float]) -> float:
    return _root(function, 0, -1 if function(0) > 0 else 1)


def _root(function: Callable[[float], float], start: float, step: float) -> float:
    """The first change of sign, in steps that grow."""
    positive = function(start) > 0
    while (function(start + step) > 0) == positive:
        start, step = start + step, 1.3 * step
    return float(brentq(function, start, start + step, xtol=1e-13))
