"""How often the 99% interval of ``method="sample"`` holds the exact regret, over many seeds."""

import time

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit
from scipy.stats import binom, ortho_group

import shtarkov
from bench.harness import ball_design, show_seconds, write_table

SEEDS = 200


def exact(X, **options):
    return shtarkov.regret(X, method="enumerate", tol=1e-6, **options).value


def rotated_blocks(count, size, dimension, epsilon):
    """The regrets of diagonal blocks add, and rotating and shuffling hides the blocks."""
    rng = np.random.default_rng(size)
    blocks = rng.standard_normal((count, size, dimension))
    X = rng.permutation(block_diag(*blocks)) @ ortho_group.rvs(count * dimension, random_state=rng)
    name = f"{count} rotated blocks of {size} × {dimension}"
    return name, X, {"epsilon": epsilon}, sum(exact(block, epsilon=epsilon) for block in blocks)


def small(size, dimension, **options):
    X = ball_design(size, dimension)
    return "unit ball", X, options, exact(X, **options)


def coin(size, **options):
    ones, limit = np.arange(size + 1), expit(options.get("radius", np.inf))
    total = binom.pmf(ones, size, np.clip(ones / size, 1 - limit, limit)).sum()
    return "a column of ones", np.ones((size, 1)), options, np.log(total)


def counted(name, X, trials=None, **options):
    options |= {"trials": trials}
    return name, X, options, shtarkov.regret(X, method="count", tol=1e-4, **options).value


def rare_dummies(epsilon):
    """Levels of one to three rows, tied together by a slope and an intercept."""
    levels = np.repeat(np.arange(6), [9, 1, 1, 2, 2, 3])
    X = np.c_[np.eye(6)[levels, 1:] * 4, np.random.default_rng(0).normal(size=18).round(1)]
    options = {"epsilon": epsilon, "intercept": True}
    return "five rare dummies and a slope", X, options, exact(X, **options)


def cases():
    """Each with its tol and its number of seeds. `method="sample"` never splits blocks."""
    coded = np.c_[[1, 2, 1, 2, 999_999_999, 999_999_999], [0, 0, 1, 1, 0, 1]]
    grid = [[dose, sex] for dose in range(4) for sex in range(2)]
    for epsilon in (0.5, 0):
        free = {"epsilon": epsilon, "intercept": True}
        yield rare_dummies(epsilon), 0.1, SEEDS
        yield counted("repeated rows", grid, [20, 3, 1, 9, 2, 14, 1, 5], **free), 0.1, SEEDS
        yield counted("a missing-value code", coded, [9, 12, 5, 7, 4, 2], **free), 0.1, SEEDS
    yield (
        counted(
            "repeated rows",
            grid,
            [20, 3, 1, 9, 2, 14, 1, 5],
            epsilon=0.5,
            intercept=True,
            positives=6,
        ),
        0.1,
        SEEDS,
    )
    yield rotated_blocks(4, 12, 3, 0.01), 0.2, SEEDS
    yield rotated_blocks(3, 12, 3, 0), 0.2, SEEDS
    yield small(20, 6, radius=20), 0.1, SEEDS
    yield coin(1000, radius=2), 0.02, SEEDS
    yield rotated_blocks(75, 5, 4, 8.0), 0.2, SEEDS


def main():
    rows = []
    for (name, X, options, truth), tol, seeds in cases():
        started = time.process_time()
        runs = [
            shtarkov.regret(X, method="sample", tol=tol, rng=seed, threads=1, **options)
            for seed in range(seeds)
        ]
        seconds = (time.process_time() - started) / seeds
        misses = np.array([(run.value - truth) / run.error for run in runs])
        rows.append(
            [
                "{} × {}, ".format(*np.shape(X)) + name,
                ", ".join(f"{key}={value}" for key, value in options.items() if key != "trials"),
                tol,
                seeds,
                f"{np.mean(np.abs(misses) <= 1):.1%}",
                f"{misses.mean():+.2f}",
                f"{np.abs(misses).max():.2f}",
                show_seconds(seconds),
            ]
        )
        print(*rows[-1], sep=" | ", flush=True)
    header = [
        "design",
        "weights",
        "tol",
        "seeds",
        "coverage",
        "mean miss",
        "worst miss",
        "time a run",
    ]
    note = "A miss is (value − exact) / error."
    write_table("coverage", header, rows, note)


if __name__ == "__main__":
    main()
