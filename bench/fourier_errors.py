"""How the Fourier method's true error compares with the error it reports, on random problems."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

import shtarkov
from bench.harness import write_table
from shtarkov._base.types import Floats
from shtarkov._regret.fourier.method import obstacle, predicted_seconds
from shtarkov._regret.problem import Problem

# Problems forecast to take longer are left out, which keeps the study short.
LONGEST = 0.05


class Trial(NamedTuple):
    X: Floats
    intercept: bool
    truth: Callable[[float], float]


def features(rng: np.random.Generator, size: int, d: int) -> Floats:
    """Normal, skewed, rounded or clustered columns, each on a scale of its own."""
    normal = rng.standard_normal((size, d))
    clustered = normal / 5 + np.sign(rng.random((size, 1)) - 0.3)
    X: Floats = (normal, np.exp(normal), np.round(normal), clustered)[rng.integers(4)]
    scales: Floats = rng.choice([0.01, 0.3, 1, 1, 30], d)
    return X * scales


def few_rows(rng: np.random.Generator) -> Trial:
    X = features(rng, int(rng.integers(2, 17)), int(rng.integers(1, 4)))
    free = bool(rng.integers(2))
    return Trial(X, free, lambda e: shtarkov.regret(X, e, intercept=free, method="enumerate").value)


def categories(rng: np.random.Generator) -> Trial:
    free = bool(rng.integers(2))
    levels = rng.integers(-1, 3, (3, 1 if free else int(rng.integers(1, 3))))
    X = rng.choice(levels, int(rng.integers(20, 200))).astype(float)
    return Trial(X, free, lambda e: shtarkov.regret(X, e, intercept=free, method="count").value)


def two_scales(rng: np.random.Generator) -> Trial:
    """A few far entries, tiny rows, or a column that nearly repeats another."""
    size, kind, free = int(rng.integers(5, 13)), rng.integers(3), bool(rng.integers(2))
    X, ratio = rng.standard_normal((size, 2 if kind == 2 else 1)), 10 ** rng.uniform(1, 9)
    if kind == 2:
        X[:, 1] = X[:, 0] + X[:, 1] / ratio
    else:
        X[: rng.integers(1, size)] *= 1 / ratio if kind else ratio
    options = {"intercept": free, "method": "enumerate", "tol": 1e-8}
    return Trial(X, free, lambda e: shtarkov.regret(X, e, **options).value)


def coded(rng: np.random.Generator) -> Trial:
    codes = np.full(rng.integers(1, 30), round(10 ** rng.uniform(1.3, 4)))
    X = np.r_[rng.integers(1, 3, rng.integers(20, 170)), codes].astype(float)
    return Trial(X, False, lambda e: shtarkov.regret(X, e, method="count").value)


def blocks(rng: np.random.Generator) -> Trial:
    d = int(rng.integers(2, 4))
    parts = [features(rng, int(10 ** rng.uniform(1, 3.5)), 1) for _ in range(d)]
    X = block_diag(*parts) @ np.linalg.qr(rng.standard_normal((d, d)))[0]
    return Trial(
        X,
        False,
        lambda e: sum(shtarkov.regret(x, e, method="fourier", tol=1e-9).value for x in parts),
    )


def study(draw: Callable[[np.random.Generator], Trial], count: int) -> tuple[object, ...]:
    rng = np.random.default_rng(0)
    ratios: list[float] = []
    declined = 0
    while len(ratios) + declined < count:
        X, intercept, truth = draw(rng)
        epsilon, tol = 10 ** rng.uniform(-3, 1), 10 ** rng.uniform(-7, -2)
        problem = Problem.checked(X, epsilon, None, intercept)
        if problem.rank == 0 or obstacle(problem) or predicted_seconds(problem, tol) > LONGEST:
            continue
        try:
            estimate = shtarkov.regret(X, epsilon, intercept=intercept, method="fourier", tol=tol)
        except shtarkov.ToleranceError:
            declined += 1
        else:
            ratios.append(abs(estimate.value - truth(epsilon)) / estimate.error)
    held = sum(ratio <= 1 for ratio in ratios)
    return count, declined, held, f"{np.median(ratios):.2f}", f"{max(ratios):.2f}"


if __name__ == "__main__":
    write_table(
        "fourier-errors",
        ("designs", "truth", "problems", "declined", "error held", "median ratio", "worst ratio"),
        [
            ("2 to 16 rows", "`enumerate`", *study(few_rows, 1000)),
            ("three distinct rows, T to 200", "`count`", *study(categories, 200)),
            ("two scales, or nearly equal columns", "`enumerate`", *study(two_scales, 100)),
            ("1, 2 and a missing-value code", "`count`", *study(coded, 40)),
            ("rotated blocks, T to 9,000", "sum over blocks", *study(blocks, 150)),
        ],
        "The ratio is the true error over the reported one. Epsilon runs from 1e-3 to 10 and `tol` "
        f"from 1e-7 to 1e-2; problems forecast to take over {LONGEST} s are left out.",
    )
