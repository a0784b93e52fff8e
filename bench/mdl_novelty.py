"""How well `predict_regret` tells test rows from rows unlike the training data."""

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import shtarkov
from bench.harness import write_table
from bench.public_tables import Array, halves, load, splits

ROWS, MOST_COLUMNS, QUERIES = 150, 100, 500


def areas(X: Array, y: Array, usual: Array, unusual: Array) -> list[float]:
    """The area under the ROC curve of the regret, the doubt of `predict_proba`, and a distance."""
    model = shtarkov.MDLLogisticRegression().fit(X, y)
    scaler = StandardScaler().fit(X)
    queries = np.vstack([usual, unusual])
    scores = (
        model.predict_regret(queries),
        -np.abs(model.decision_function(queries)),
        LedoitWolf().fit(scaler.transform(X)).mahalanobis(scaler.transform(queries)),
    )
    return [roc_auc_score(np.arange(len(queries)) >= len(usual), score) for score in scores]


def main() -> None:
    rng = np.random.default_rng(0)
    results: dict[str, list[list[float]]] = {}
    digits, written = load_digits(return_X_y=True)
    for name in (name for names in halves().values() for name in names):
        for X, usual, y, _ in splits(*load(name), ROWS, 2):
            if X.shape[1] > MOST_COLUMNS:
                break
            usual = usual[:QUERIES]
            one_wrong = usual.copy()
            columns = rng.choice(np.flatnonzero(X.std(axis=0)), len(usual))
            one_wrong[np.arange(len(usual)), columns] += 6 * X.std(axis=0)[columns]
            kinds = {
                "columns shuffled apart": rng.permuted(usual, axis=0),
                "one entry 6 standard deviations too high": one_wrong,
                "three times as far from the mean": 3 * usual - 2 * X.mean(axis=0),
            }
            if name == "digits 3, 8":
                kinds["other digits, for a model of 3 and 8"] = digits[~np.isin(written, (3, 8))]
            for kind, unusual in kinds.items():
                results.setdefault(kind, []).append(areas(X, y, usual, unusual))
    write_table(
        "mdl_novelty",
        ["unusual rows", "`predict_regret`", "`predict_proba` near 1/2", "Mahalanobis distance"],
        [[kind, *(f"{x:.2f}" for x in np.mean(found, axis=0))] for kind, found in results.items()],
        f"Mean area under the ROC curve over the tables of up to {MOST_COLUMNS} columns, "
        f"with {ROWS} training rows; 0.5 is chance.",
    )


if __name__ == "__main__":
    main()
