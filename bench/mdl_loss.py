"""Held-out log loss of `MDLLogisticRegression` on public tables, beside cross-validation's."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import shtarkov
from bench.choice_baselines import Bbai, cross_validated, geometric_mean
from bench.harness import save_figure, write_table
from bench.public_tables import Array, halves, load, splits

SPLITS = {40: 8, 120: 5, 500: 3, 1500: 1, 5000: 1}
MDL, CV = "`MDLLogisticRegression`", "`LogisticRegressionCV`"
# Where both mean losses are below this many nats, their ratio says little.
NEAR_ZERO = 0.05
LEAST_PROBABILITY = 1e-15


def probabilities(X: Array, X_test: Array, y: Array) -> dict[str, Array]:
    model, sparse = shtarkov.MDLLogisticRegression().fit(X, y), not isinstance(X, np.ndarray)
    z = X_test @ model.coef_.T + model.intercept_
    found = {
        MDL: model.predict_proba(X_test),
        "its `coef_` alone": softmax(z, axis=1) if z.shape[1] > 1 else expit(z * [-1, 1]),
        CV: cross_validated(sparse).fit(X, y).predict_proba(X_test),
    }
    if Bbai.suits(X, y):
        found["`bbai`"] = Bbai().fit(X, y).predict_proba(X_test)
    if y.max() == 1:
        lasso = cross_validated(sparse, lasso=True)
        found["cross-validated lasso"] = lasso.fit(X, y).predict_proba(X_test)
    return {method: np.maximum(p, LEAST_PROBABILITY) for method, p in found.items()}


def calibration_slope(p: Array, y: Array) -> float:
    """The slope of the labels on the predicted log odds. Below 1 is overconfident."""
    if p.shape[1] > 2:
        return np.nan
    log_odds = np.log(p[:, 1:] / p[:, :1])
    return LogisticRegression(C=1e4, solver="newton-cholesky").fit(log_odds, y).coef_[0, 0]


def measure(many_classes: bool) -> pd.DataFrame:
    """A row for each table, training size, split and method."""
    records = []
    for half, names in halves(many_classes).items():
        for name in names:
            table = load(name)
            for rows, count in SPLITS.items():
                for X, X_test, y, y_test in splits(*table, rows, count):
                    for method, p in probabilities(X, X_test, y).items():
                        loss = -np.log(p[np.arange(len(p)), y_test.astype(int)]).mean()
                        records.append(
                            (half, name, rows, method, loss, calibration_slope(p, y_test))
                        )
    return pd.DataFrame(records, columns=["half", "table", "rows", "method", "loss", "slope"])


def mean_losses(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cases that are compared by ratio, and those whose losses are near zero."""
    losses = results.pivot_table("loss", ["half", "table", "rows"], "method", sort=False)
    near_zero = losses[[MDL, CV]].max(axis=1) < NEAR_ZERO
    return losses[~near_zero], losses[near_zero]


def summarize(name: str, results: pd.DataFrame) -> None:
    losses = mean_losses(results)[0]
    lines = []
    for method in losses:
        ratios = (losses[method] / losses[CV]).dropna()
        by_table = ratios.groupby(["half", "table"]).agg(geometric_mean)
        figures = [geometric_mean(by_table), *by_table.groupby("half").agg(geometric_mean)]
        by_rows = ratios.groupby("rows").agg(geometric_mean).reindex(SPLITS)
        line = [f"{x:.3f}".replace("nan", "") for x in (*figures, by_table.max(), *by_rows)]
        slopes = results.slope[results.method == method].quantile([0.5, 0.1, 0.9])
        lines.append([method, *line, "{:.2f} ({:.2f} to {:.2f})".format(*slopes)])
    header = ["method", "all", "design half", "held-out half", "worst table"]
    header += [*(f"{rows:,} rows" for rows in SPLITS), "calibration slope"]
    shown = len(header) - results.slope.isna().all()
    write_table(
        name,
        header[:shown],
        [line[:shown] for line in lines],
        f"{results.table.nunique()} tables, at {len(losses)} training sizes in all.",
    )


def exceptions(results: pd.DataFrame) -> None:
    losses, near_zero = mean_losses(results)
    lost = losses[losses[MDL] > 1.02 * losses[CV]]
    write_table(
        "mdl_losses",
        ["table", "half", "training rows", "our log loss", "cross-validation's", "compared"],
        [
            [name, half, f"{rows:,}", f"{ours:.3f}", f"{theirs:.3f}", show(ours, theirs)]
            for cases, show in [
                (lost, lambda ours, theirs: f"{ours / theirs:.2f}×"),
                (near_zero, lambda ours, theirs: f"{ours - theirs:+.3f}"),
            ]
            for (half, name, rows), (ours, theirs) in cases[[MDL, CV]].iterrows()
        ],
        f"Every loss by more than 2% in {len(losses)} cases, of which "
        f"{(losses[MDL] < 0.98 * losses[CV]).sum()} are wins by that much. Then the differences "
        f"where both losses are under {NEAR_ZERO} nats; the means above leave those out.",
    )


def draw(results: pd.DataFrame) -> None:
    losses = mean_losses(results)[0]
    ratios = losses[MDL] / losses[CV]
    figure, panels = plt.subplots(1, 2, figsize=(9.5, 6.5), sharex=True, layout="constrained")
    for panel, half in zip(panels, halves(), strict=True):
        table = ratios[half].unstack().reindex(columns=SPLITS).sort_index(ascending=False)
        for rows, marker in zip(SPLITS, "os^Dv", strict=True):
            panel.plot(
                table[rows], range(len(table)), marker, ms=5, alpha=0.8, label=f"{rows:,} rows"
            )
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_yticks(range(len(table)), table.index)
        panel.grid(axis="y", alpha=0.3)
        panel.set(title=f"{half} tables", xlabel="log loss ÷ LogisticRegressionCV's")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save_figure(figure, "mdl_loss")


def report(two: pd.DataFrame, more: pd.DataFrame) -> None:
    summarize("mdl_loss", two)
    summarize("mdl_loss_classes", more)
    exceptions(both := pd.concat([two, more]))
    draw(both)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    warnings.filterwarnings("ignore", "The least populated class")
    with threadpool_limits(1):
        report(measure(many_classes=False), measure(many_classes=True))
