"""How close the classifier's closed-form length, and its penalty, come to the true code's."""

import math

import numpy as np

import shtarkov
from bench.harness import write_table
from bench.public_tables import Array, halves, load, splits
from shtarkov._choice.penalty import length_curve
from shtarkov._choice.scaled import Scaled
from shtarkov._data.dataset import Dataset
from shtarkov._fit.fit import fit

FACTORS = np.array([1, 1 / 8, 1 / 2, 2, 8])
SIZES, MOST_COLUMNS, TOLERANCE = (40, 120), 30, 0.15


def gaps(X: Array, y: Array) -> tuple[float, float]:
    """The true length at the penalty chosen, less the shortest; and the closed form, less it."""
    data = Dataset.labelled(X, y, intercept=True)
    Z, epsilons = (
        Scaled.of(data).dense(),
        shtarkov.MDLLogisticRegression().fit(X, y).epsilon_ * FACTORS,
    )
    lengths = []
    for epsilon in epsilons:
        ridge = fit(Dataset(Z, True, y), epsilon=epsilon)
        regret = shtarkov.regret(
            Z, epsilon, intercept=True, positives=int(y.sum()), tol=TOLERANCE, rng=0
        )
        lengths.append(
            math.log(len(y) + 1) + ridge.loss + epsilon * ridge.coef @ ridge.coef + regret.value
        )
    return lengths[0] - min(lengths), length_curve(data, epsilons[:1])[0] - lengths[0]


def main() -> None:
    tables = [load(name) for names in halves().values() for name in names]
    lines = []
    for rows in SIZES:
        cases = [split[::2] for table in tables for split in splits(*table, rows, 1)]
        found = np.array([gaps(X, y) for X, y in cases if X.shape[1] <= MOST_COLUMNS])
        excesses, errors = np.quantile(found[:, 0], [0.5, 1]), np.quantile(found[:, 1], [0.5, 0, 1])
        shown = [
            "{:.2f} ({:.2f})".format(*excesses),
            "{:+.2f} ({:+.2f} to {:+.2f})".format(*errors),
        ]
        lines.append([rows, len(found), *shown])
    write_table(
        "mdl_excess",
        [
            "training rows",
            "tables",
            "true length at `epsilon_`, over the shortest: median (largest)",
            "closed form, less the true length: median (range)",
        ],
        lines,
        f"Nats, on the public tables of up to {MOST_COLUMNS} columns. The shortest is of five "
        f"penalties, from an eighth of `epsilon_` to 8 times it. "
        f"Each regret is good to {TOLERANCE}.",
    )


if __name__ == "__main__":
    main()
