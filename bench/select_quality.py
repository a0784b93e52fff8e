"""`select` against BIC, AIC and abess: finding the true features, and held-out log loss."""

import math
from collections.abc import Iterator

import abess
import numpy as np
import pandas as pd

import shtarkov
from bench.choice_baselines import Mask, SubsetFits, geometric_mean, log_loss
from bench.harness import write_table
from bench.public_tables import Array, halves, load, splits

# Columns, the sizes of the true weights, and the intercept.
MODELS = {
    "10 columns, none true": (10, [], 0),
    "10 columns, 3 strong": (10, [2, 1.5, 1], 0),
    "10 columns, 3 weak": (10, [0.7, 0.6, 0.5], 0),
    "10 columns, 6 mixed": (10, [1.5, 1.5, 1, 1, 0.6, 0.6], 0),
    "50 columns, 3 strong": (50, [2, 1.5, 1], 0),
    "3% events, none true": (10, [], -3.5),
    "3% events, 3 true": (10, [1.2, 1, 0.8], -4.7),
}
SIZES = (60, 150, 400)
RARE_SIZES = (300, 600, 1200)
RUNS = 150


def by_select(X: Array, y: Array) -> Mask:
    return np.isin(np.arange(X.shape[1]), shtarkov.select(X, y).features)


def by_abess(X: Array, y: Array) -> Mask:
    varying = X.std(axis=0) > 0
    chosen = varying.copy()
    chosen[varying] = abess.LogisticRegression().fit(X[:, varying], y).coef_ != 0
    return chosen


def held_out_losses(X: Array, X_test: Array, y: Array, y_test: Array) -> dict[str, float]:
    fits, losses = SubsetFits(X, y), {}
    by_bic, by_aic = fits.best(math.log(len(y)) / 2, 1)
    masks = {"`select`": by_select(X, y), "BIC": by_bic, "AIC": by_aic, "abess": by_abess(X, y)}
    for name, mask in (masks | {"all columns": np.ones(X.shape[1], bool)}).items():
        # Columns of zeros stand in for those left out.
        model = shtarkov.MDLLogisticRegression().fit(X * mask, y)
        losses[name] = log_loss(y_test, model.decision_function(X_test))
    return losses | {"plain": log_loss(y_test, fits.log_odds(masks["BIC"], X_test))}


def simulate(
    columns: int, weights: list[float], intercept: float, size: int
) -> Iterator[tuple[Mask, Array, Array]]:
    """Gaussian columns; in every other run, neighbours have correlation 0.6."""
    rng = np.random.default_rng([2, columns, len(weights), size])
    lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    for run in range(RUNS):
        X = rng.multivariate_normal(np.zeros(columns), (0.6 * (run % 2)) ** lags, size)
        w = np.zeros(columns)
        w[rng.permutation(columns)[: len(weights)]] = rng.choice([-1, 1], len(weights)) * weights
        yield w != 0, X, (X @ w + intercept + rng.logistic(size=size) > 0).astype(float)


def listed(sizes: tuple[int, ...]) -> str:
    return " / ".join(f"{size:,}" for size in sizes)


def support_table() -> None:
    records = []
    for model, (columns, weights, intercept) in MODELS.items():
        for size in RARE_SIZES if intercept else SIZES:
            for truth, X, y in simulate(columns, weights, intercept, size):
                fits = SubsetFits(X, y)
                found = {
                    "`select`": np.array_equal(by_select(X, y), truth),
                    "BIC": fits.finds(truth, math.log(size) / 2),
                    "AIC": fits.finds(truth, 1),
                    "abess": np.array_equal(by_abess(X, y), truth),
                }
                records.append({"model": model, "rows": size} | found)
    runs = pd.DataFrame(records).set_index(["model", "rows"]).astype(int)

    def line(name: str, part: pd.DataFrame) -> list[str]:
        gains = part["`select`"] - part[part[["BIC", "abess"]].sum().idxmax()]
        spread = gains.std() * math.sqrt(len(gains))
        return [name, *(f"{part[c].sum():,}" for c in part), f"{gains.sum():+} ± {spread:.0f}"]

    lines = [line(model, part) for model, part in runs.groupby("model", sort=False)]
    write_table(
        "select_support",
        ["simulated model", *runs.columns, "against the better of BIC and abess"],
        [*lines, line(f"all {len(runs):,} runs", runs)],
        f"Runs in which exactly the true features were chosen, of {RUNS} at each of "
        f"{listed(SIZES)} rows, or with rare events {listed(RARE_SIZES)}. The last column is the "
        "paired difference, with its standard error.",
    )


def loss_table() -> None:
    records = []
    for half, names in halves().items():
        for name in names:
            X, y = load(name)
            for rows, count in (
                {50: 4, 150: 2, 500: 1}.items() if X.ndim == 2 and X.shape[1] <= 20 else ()
            ):
                place = {"half": half, "table": name, "rows": rows}
                records += [place | held_out_losses(*split) for split in splits(X, y, rows, count)]
    means = pd.DataFrame(records).groupby(["half", "table", "rows"], sort=False).mean()
    ratios = means.drop(columns="plain").div(means["plain"], axis=0)
    write_table(
        "select_loss",
        ["public tables", *ratios.columns],
        [
            [f"{half} half", *(f"{geometric_mean(part[c]):.3f}" for c in part)]
            for half, part in ratios.groupby("half")
        ],
        "Test log loss of `MDLLogisticRegression` on each method's subset, over that of the "
        "maximum-likelihood fit to BIC's. Geometric means over the tables of at most 20 columns, "
        "at 50 to 500 training rows.",
    )


if __name__ == "__main__":
    support_table()
    loss_table()
