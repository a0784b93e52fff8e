"""Seeded problems with ties, rank loss, separation, and extreme scales or classes of weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MIXED = "mixed"  # the kind of `awkward_problem`


def awkward_problem(
    seed: int, most_rows: int = 10, most_columns: int = 6
) -> tuple[NDArray[np.float64], dict[str, Any]]:
    """X, and the options of `shtarkov.regret` that give its class of weights."""
    rng = np.random.default_rng(seed)
    size, d = rng.integers(1, most_rows + 1), rng.integers(1, most_columns + 1)
    X = [
        rng.normal(size=(size, d)),
        rng.standard_cauchy((size, d)),
        rng.integers(0, 2, (size, d)).astype(float),
        rng.integers(-2, 3, (size, d)).astype(float),
        rng.normal(size=(3, d))[rng.integers(0, 3, size)],
    ][rng.integers(5)]
    if rng.random() < 0.3:
        X = np.column_stack([X, 2 * X[:, 0]])
    spread = rng.choice([0, 0, 3, 150])
    scales = 10.0 ** rng.integers(-spread, spread + 1, rng.choice([1, X.shape[1]]))
    options = [
        {"epsilon": 0.0},
        {"epsilon": 10 ** rng.uniform(-8, 6)},
        {"epsilon": 10 ** rng.uniform(-40, 0)},
        {"epsilon": 10 ** rng.uniform(-300, 300)},
        {"radius": 10 ** rng.uniform(-3, 3)},
        {"radius": 10 ** rng.uniform(-150, 150)},
    ][rng.integers(6)] | {"intercept": bool(rng.random() < 0.4)}
    _blemish(X, rng)
    return X * scales, options


def _blemish(X: NDArray[np.float64], rng: np.random.Generator) -> None:
    """Spoil one row or column of half the problems."""
    size, d = X.shape
    match rng.integers(14):
        case 0:
            X[rng.integers(size)] = 0
        case 1:
            X[:, rng.integers(d)] = rng.choice([0, 1, 0.1])
        case 2:
            X[-1] = -X[0]
        case 3:  # nearly a tie
            X[-1] = X[0] + 10 ** rng.uniform(-9, -3) * rng.normal(size=d)
        case 4:  # nearly collinear
            X[:, -1] = X[:, 0] + 10 ** rng.uniform(-9, -3) * rng.normal(size=size)
        case 5:  # far from zero, as a date is
            X[:, rng.integers(d)] += 10.0 ** rng.integers(3, 10)
        case 6:
            X[rng.integers(size)] *= 10.0 ** rng.choice([-6, 6])


def awkward_labels(X: NDArray[np.float64], seed: int) -> NDArray[np.bool_]:
    """Random labels, or separable ones, or those with one flipped, or a single positive."""
    rng = np.random.default_rng([seed, 1])
    score = (X / np.abs(X).max(axis=0).clip(1e-300)) @ rng.normal(size=X.shape[1])
    separable, one = score > np.median(score), np.arange(len(X)) == rng.integers(len(X))
    return [rng.random(len(X)) < 0.5, separable, separable ^ one, one][rng.integers(4)]


def column_problem(
    kind: str, seed: int, most_rows: int = 10, most_columns: int = 3
) -> tuple[NDArray[np.float64], dict[str, Any]]:
    """Like `awkward_problem`, with one of the `KINDS` of column.

    Ties are exact or no nearer than 1e-11, so reading the entries as exact gives the same regret.
    """
    rng = np.random.default_rng([seed, 2])
    size = rng.integers(max(3, most_rows - 4), most_rows + 1)
    X = rng.normal(size=(size, rng.integers(1, most_columns + 1)))
    for j in np.flatnonzero(rng.random(X.shape[1]) < 0.4):
        X[:, j] = rng.integers(0, rng.choice([2, 4]), size)
    options = [
        {"epsilon": 0.0},
        {"epsilon": 0.5},
        {"epsilon": 10 ** rng.uniform(-14, 2)},
        {"radius": 10 ** rng.uniform(-3, 7)},
    ][rng.integers(4)] | {"intercept": bool(rng.random() < 0.5)}
    return KINDS[kind](X, rng), options


def _some_rows(X, rng):
    return rng.choice(len(X), rng.integers(1, max(2, len(X) * 2 // 3)), replace=False)


def _with_code(X, rng):
    rows, digits = _some_rows(X, rng), rng.integers(3, 13)
    shared = digits <= 8 and rng.random() < 0.3
    X[rows, : 1 + shared] = rng.choice([-1, 1]) * (10.0**digits - 1)
    return X


def _with_two_scales(X, rng):
    X[_some_rows(X, rng), 0] *= 2.0 ** rng.integers(10, 37)
    return X


def _with_redundant_column(X, rng):
    return np.column_stack(
        [X, X[:, 0] / 2.54 + 10 ** rng.uniform(-11, -3) * rng.normal(size=len(X))]
    )


def _with_tiny_rows(X, rng):
    X[_some_rows(X, rng)[:2]] *= 2.0 ** -rng.integers(10, 33)
    return X


def _with_near_ties(X, rng):
    count = rng.integers(1, 3)
    X[-count:] = X[0] + 10 ** rng.uniform(-10, -3) * rng.normal(size=X[-count:].shape)
    return X


def _with_rare_dummies(X, rng):
    levels = np.minimum(rng.permutation(len(X)) // rng.integers(1, 3), 2)
    return np.column_stack([X[:, :2], levels == 0, levels == 1])


KINDS = {
    "missing-value code": _with_code,
    "two scales": _with_two_scales,
    "nearly redundant": _with_redundant_column,
    "tiny rows": _with_tiny_rows,
    "near ties": _with_near_ties,
    "unlike columns": lambda X, rng: X * 2.0 ** rng.integers(-20, 21, X.shape[1]),
    "far from zero": lambda X, rng: X + 2.0 ** rng.integers(5, 27) * (np.arange(X.shape[1]) == 0),
    "rare dummies": _with_rare_dummies,
    "repeated rows": lambda X, rng: X[rng.integers(0, len(X) // 2 + 1, len(X))],
}
