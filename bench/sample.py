"""The speed of ``method="sample"``: against batched NumPy, and on scikit-learn's tables."""

import time
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

import shtarkov
from bench.harness import ball_design, best_seconds, peak_megabytes, show_seconds, write_table
from shtarkov._base.native import core
from shtarkov._regret.problem import Problem
from shtarkov._regret.sample.draws import Draws
from shtarkov._regret.sample.pilot import relative_variance, run_pilot
from shtarkov._run.shards import Runner

EPSILON = 0.5
DRAWS_PER_VARIANCE = (2.5758 / 0.02) ** 2
SEEDS = 8


def seconds_to_error(log_weights, budget=0.5):
    """Time to an error of 0.02 is the time of a draw, times the variance of its weight."""
    logs = []
    seconds = best_seconds(lambda: logs.append(log_weights()), budget=budget, repeats=2)
    variance = relative_variance(np.concatenate(logs))
    return seconds / len(logs[0]) * variance * DRAWS_PER_VARIANCE


def piloted(X, epsilon):
    design = Problem.checked(X, epsilon, None, False).design
    draws = Draws(design, False, 1e-3, Runner(0, threads=1))
    return design, draws, *run_pilot(draws, lambda trial: 1000)[:2]


def numpy_seconds(X, epsilon, settings, count, budget=0.5):
    """The twin's time, given the fitted prior, at the best of these (candidates, points)."""
    design, _, prior, _ = piloted(X, epsilon)
    twin = partial(
        shtarkov.reference.sample_log_weights,
        design.rows,
        design.metric / 2,
        count,
        precision=prior.precision,
        influence=np.exp(prior.exponent * prior.log_influence),
        power=prior.power,
        width=prior.width,
        rng=np.random.default_rng(0),
    )
    twins = (partial(twin, candidates=candidates, points=points) for candidates, points in settings)
    return min(seconds_to_error(twin, budget) for twin in twins)


def against_numpy():
    X = scale(datasets.load_breast_cancer().data)
    _, draws, prior, effort = piloted(X, EPSILON)
    numpy = numpy_seconds(X, EPSILON, ((2, 4), (4, 8), (5, 16)), 1536)
    native = seconds_to_error(lambda: draws.record(prior, effort, 4096).log_weight)
    calls = best_seconds(
        lambda: [shtarkov.regret(X, EPSILON, method="sample", rng=seed) for seed in range(SEEDS)]
    )
    times = {
        "batched NumPy, given the fitted prior": numpy,
        "the core, given the fitted prior": native,
        "`regret`, which also reduces X and fits the prior": calls / SEEDS,
    }
    write_table(
        "sample_speed",
        ["the same estimator, to an error of 0.02", "time", "speed-up"],
        [
            [name, show_seconds(seconds), f"{numpy / seconds:.1f}"]
            for name, seconds in times.items()
        ],
        "Standardized breast cancer data, 569 × 30, epsilon 0.5, one thread. NumPy works in double "
        "precision, at the best of three settings; the core works in single precision here.",
    )


def tables():
    for name in ("wine", "breast_cancer", "digits"):
        X = getattr(datasets, f"load_{name}")().data
        yield f"{name.replace('_', ' ')}, raw", X, EPSILON
        yield f"{name.replace('_', ' ')}, standardized", scale(X), EPSILON
    yield "breast cancer, raw", datasets.load_breast_cancer().data, 0
    yield "unit ball", ball_design(10_000, 100), EPSILON
    yield "unit ball", ball_design(1_000_000, 5), EPSILON


def on_tables():
    rows = []
    for name, X, epsilon in tables():
        started = time.perf_counter()
        result = shtarkov.regret(X, epsilon, rng=0, progress=False)
        seconds = time.perf_counter() - started
        shape = f"{len(X):,} × {X.shape[1]}"
        rows.append([name, shape, epsilon, str(result).split(" nats")[0], show_seconds(seconds)])
    call = "import numpy, shtarkov; X = numpy.random.default_rng(0).normal(size=(200_000, 5));"
    extra = peak_megabytes(call + "shtarkov.regret(X, 0.5, method='sample', threads=1)")
    extra -= peak_megabytes(call)
    write_table(
        "sample_tables",
        ["features", "size", "epsilon", "regret", "time"],
        rows,
        f"The default tol; threads: {core.available_threads()}. The named tables are those that "
        "scikit-learn ships. "
        f"At 200,000 × 5, one thread adds {extra:.0f} MB to the 8 MB of X.",
    )


if __name__ == "__main__":
    against_numpy()
    on_tables()
