"""The speed of `MDLLogisticRegression`, its last-step refits and `select`, beside alternatives."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import abess
import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import shtarkov
from bench.choice_baselines import Bbai, cross_validated, geometric_mean, log_loss
from bench.harness import peak_megabytes, show_seconds, write_table
from bench.public_tables import Array, halves, load, splits

_PREDICTED_ROWS = 5000
_REFITTED_ROWS = 4


def child_seconds() -> float:
    """The processor time of child processes, as `bbai` computes in one. Linux only."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    threads = (path for pid in children.split() for path in Path(f"/proc/{pid}/task").iterdir())
    return 1e-9 * sum(int((path / "schedstat").read_text().split()[0]) for path in threads)


def timed(call: Callable[[], object]) -> float:
    """The least processor time of a call on one thread. A quick one is repeated."""
    found: list[float] = []
    while not found or (sum(found) < 0.15 and len(found) < 7):
        elsewhere, here = child_seconds(), time.process_time()
        call()
        found.append(time.process_time() - here + child_seconds() - elsewhere)
    return min(found)


def gaussian(
    size: int, columns: int, true: int | None = None, signal: float = 2
) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((size, columns)) + 0.5 * rng.standard_normal((size, 1))
    signs = (-1.0) ** np.arange(true or columns)
    log_odds = signal * X[:, : len(signs)] @ signs / math.sqrt(len(signs))
    return X, (log_odds + rng.logistic(size=size) > 0).astype(float)


def refit_loop(model: LogisticRegression, Z: Array, y: Array, queries: Array) -> Array:
    """The last-step probabilities by two warm scikit-learn fits a row."""
    objectives = np.empty((len(queries), 2))
    for row, label in np.ndindex(objectives.shape):
        rows, labels = np.vstack([Z, queries[row]]), np.append(y, label)
        w = model.fit(rows, labels).coef_[0]
        loss = len(labels) * log_loss(labels, rows @ w + model.intercept_)
        objectives[row, label] = loss + w @ w / (2 * model.C)
    return expit(objectives[:, 0] - objectives[:, 1])


def many_classes(size: int, columns: int, classes: int) -> tuple[Array, Array]:
    rng, X = np.random.default_rng(1), gaussian(size, columns)[0]
    z = X @ rng.standard_normal((columns, classes)) * 2 / math.sqrt(columns)
    return X, (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def texts(size: int, vocabulary: int, length: int) -> tuple[Array, Array]:
    """TF-IDF of words with Zipf's frequencies."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(3, vocabulary + 3)
    words = rng.choice(vocabulary, size * length, p=chances / chances.sum()).astype(np.int32)
    rows = np.arange(len(words), dtype=np.int32) // length
    counts = csr_array((np.ones(len(words)), (rows, words)), (size, vocabulary))
    X = TfidfTransformer().fit_transform(counts)
    return X, 3 * X @ rng.standard_normal(vocabulary) + rng.logistic(size=size) > 0


def time_fit(X: Array, y: Array) -> tuple[float, float, float]:
    """Our seconds to fit, and how many times faster we fit and predict than scikit-learn."""
    ours, theirs = shtarkov.MDLLogisticRegression(), cross_validated(not isinstance(X, np.ndarray))
    fits = [timed(partial(model.fit, X, y)) for model in (ours, theirs)]
    rows = X[np.arange(max(X.shape[0], _PREDICTED_ROWS)) % X.shape[0]]
    predictions = [timed(partial(model.predict_proba, rows)) for model in (ours, theirs[-1])]
    return fits[0], fits[1] / fits[0], predictions[1] / predictions[0]


def times(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):,g}×"


def public_table() -> None:
    found: dict[str, dict[str, float]] = {}
    for name in halves()["held-out"]:
        table = load(name)
        for X, _, y, _ in (s for rows in (40, 120, 500, 1500) for s in splits(*table, rows, 1)):
            case, (seconds, over_cv, _) = f"{name}, {X.shape[0]:,} × {X.shape[1]:,}", time_fit(X, y)
            found.setdefault("`LogisticRegressionCV`", {})[case] = over_cv
            if Bbai.suits(X, y):
                found.setdefault("`bbai`", {})[case] = timed(partial(Bbai().fit, X, y)) / seconds
    write_table(
        "mdl_speed_public",
        ["`fit` against", "cases", "geometric mean", "least"],
        [
            [
                rival,
                len(ratios),
                times(geometric_mean([*ratios.values()])),
                f"{times(ratios[worst])} ({worst})",
            ]
            for rival, ratios in found.items()
            for worst in [min(ratios, key=ratios.__getitem__)]
        ],
        "How many times faster, in processor time, on the held-out tables of two classes.",
    )


def shapes_table() -> None:
    shapes = [(100, 3), (1000, 30), (5000, 50), (100_000, 20), (100_000, 200)]
    shapes += [(100, 2000), (500, 300), (500, 1000), (2000, 2000)]
    tables = {f"{size:,} × {d:,}": partial(gaussian, size, d) for size, d in shapes}
    tables["5,000 × 100, ten classes"] = partial(many_classes, 5000, 100, 10)
    tables["TF-IDF, 2,000 × 5,600"] = partial(texts, 2000, 5600, 15)
    tables["TF-IDF, 100,000 × 100,000"] = partial(texts, 100_000, 100_000, 40)
    write_table(
        "mdl_speed",
        ["rows × columns", "`fit`", "over `LogisticRegressionCV`", "`predict_proba`, over its"],
        [
            [name, show_seconds(seconds), *map(times, ratios)]
            for name, make in tables.items()
            for seconds, *ratios in [time_fit(*make())]
        ],
        "How many times faster, in processor time, on simulated rows. At least "
        f"{_PREDICTED_ROWS:,} rows are predicted, and scikit-learn's time for that leaves out "
        "its scaler.",
    )


def last_step_table() -> None:
    lines = []
    for size, columns in ((150, 10), (5000, 50), (100, 2000), (500, 300)):
        X, y = gaussian(size + 64, columns)
        Z, queries, y = (scaler := StandardScaler()).fit_transform(X[64:]), X[:64], y[64:]
        model, few = (
            shtarkov.MDLLogisticRegression().fit(X[64:], y),
            scaler.transform(queries[:_REFITTED_ROWS]),
        )
        expected, loops = model.predict_proba_nml(queries[:_REFITTED_ROWS])[:, 1], []
        for solver in ("lbfgs", "newton-cholesky")[: 1 + (columns <= 200)]:
            ridge = LogisticRegression(
                C=0.5 / model.epsilon_, solver=solver, tol=1e-6, max_iter=1000, warm_start=True
            ).fit(Z, y)
            assert np.allclose(refit_loop(ridge, Z, y, few), expected, atol=1e-3)
            loops.append(timed(partial(refit_loop, ridge, Z, y, few)) / len(few))
        ours = timed(partial(model.predict_proba_nml, queries)) / len(queries)
        lines.append([f"{size:,} × {columns:,}", show_seconds(ours), times(min(loops) / ours)])
    write_table(
        "last_step_speed",
        ["rows × columns", "`predict_proba_nml`, a row", "times faster"],
        lines,
        "Processor time, against two warm `LogisticRegression` refits a row at `tol=1e-6`, with "
        "the faster of its solvers. The first call also decomposes the training rows.",
    )


def select_table() -> None:
    cases = [(100, 8, 4, 2), (500, 12, 4, 2), (5000, 12, 4, 2), (500, 20, 4, 2), (500, 20, 20, 5)]
    cases += [(300, 20, 4, 1e6), (5000, 20, 15, 4), (50_000, 20, 4, 2), (200, 1000, 4, 4)]
    lines = []
    for size, columns, true, signal in cases:
        X, y = gaussian(size, columns, true, signal)
        calls = shtarkov.select, LogisticRegression().fit, abess.LogisticRegression().fit
        ours, one_fit, spliced = (timed(partial(call, X, y)) for call in calls)
        name = f"{size:,} × {columns:,}" + ", separable" * (signal > 1e3)
        lines.append(
            [name, true, show_seconds(ours), f"{ours / one_fit:.0f}", show_seconds(spliced)]
        )
    write_table(
        "select_speed",
        ["rows × columns", "true features", "`select`", "in scikit-learn fits", "abess"],
        lines,
        "Processor time. A scikit-learn fit is `LogisticRegression()` on all columns. abess "
        "follows one path of subsets, and ranks none.",
    )


def memory_table() -> None:
    imports = "from bench.mdl_speed import *\n"
    lines = []
    for name, table, sparse in [
        ("200,000 × 30 (46 MB)", "gaussian(200_000, 30)", False),
        ("TF-IDF, 30,000 × 100,000 (12 MB)", "texts(30_000, 100_000, 40)", True),
    ]:
        # Writing 5 resets the process's peak, so that making the table does not count.
        setup = f"{imports}X, y = {table}; open('/proc/self/clear_refs', 'w').write('5')\n"
        models = "shtarkov.MDLLogisticRegression()", f"cross_validated({sparse})"
        idle, *peaks = map(peak_megabytes, [setup, *(f"{setup}{m}.fit(X, y)" for m in models)])
        lines.append([name, *(f"{peak - idle:.0f} MB" for peak in peaks)])
    header = ["peak memory added by a fit of", "`MDLLogisticRegression`", "`LogisticRegressionCV`"]
    write_table("mdl_memory", header, lines)


TABLES = {
    "public": public_table,
    "shapes": shapes_table,
    "last_step": last_step_table,
    "select": select_table,
    "memory": memory_table,
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The least populated class")
    with threadpool_limits(1):
        for chosen in sys.argv[1:] or TABLES:
            TABLES[chosen]()
