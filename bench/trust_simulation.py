"""How often `diagnose` names the wrong regime, and how often its interval covers sigma."""

import math
from unittest import mock

import numpy as np

from bench.harness import write_table
from shtarkov import diagnose, probit
from shtarkov._inference.bootstrap import Bootstrap


def regimes(runs: int = 4000) -> None:
    rng = np.random.default_rng(0)
    rows = []
    # The regime is settled before any refit, so the refits are left out here.
    with mock.patch.multiple(Bootstrap, estimate=lambda *_: (None,) * 3, bound=lambda *_: None):
        for p in (5, 20):
            wrong, near = np.zeros((2, runs), dtype=bool)
            for run in range(runs):
                n, sigma = round(200 * 100 ** rng.random()), 10 ** rng.uniform(-4, 0)
                ratio = n * sigma / (p * math.log(n))
                regime = diagnose(*probit.sample(n, p, sigma, rng=rng)).regime
                wrong[run], near[run] = (regime == "large-noise") != (ratio >= 1), 0.5 < ratio < 2
            elsewhere = f"{wrong[~near].sum()} of {(~near).sum():,}"
            rows.append(
                [p, f"{runs:,}", f"{wrong.mean():.2%}", f"{wrong[near].mean():.1%}", elsewhere]
            )
    header = ["p", "runs", "wrong", "wrong within a factor 2 of the edge", "wrong elsewhere"]
    note = "n is log-uniform from 200 to 20,000, and σ from 0.0001 to 1."
    write_table("trust-regime", header, rows, note)


def coverage_row(n: int, p: int, sigma: float, features: str, runs: int) -> list[object]:
    rng = np.random.default_rng([n, p, len(features)])
    threshold = 1.2 if "rare class" in features else 0
    mixing = np.triu(np.ones((p, p))) if "correlated" in features else np.eye(p)
    results = []
    for _ in range(runs):
        white = rng.standard_normal((n, p))
        if features == "binary":
            white = np.sign(white)
        score = white.sum(axis=1) / math.sqrt(p)
        y = score + sigma * rng.standard_normal(n) > threshold
        report = diagnose(white @ mixing, y, rng=rng)
        if report.sigma_interval:
            low, high = report.sigma_interval
            cosine = np.corrcoef(report.margins * (2 * y - 1), score)[0, 1]
            actual = math.sqrt(2 - 2 * cosine)
            results.append((low <= sigma <= high, report.sigma, report.direction_error, actual))
    covered, estimates, stated, errors = np.transpose(results)
    spread = math.sqrt(covered.var() / len(covered))
    return [
        f"{n:,} × {p}",
        sigma,
        features,
        f"{len(covered):,} of {runs:,}",
        f"{100 * covered.mean():.1f} ± {100 * spread:.1f}%",
        f"{np.median(estimates) / sigma:.3f}",
        f"{stated.mean() / errors.mean():.2f}",
    ]


def coverage() -> None:
    cells = [
        (500, 5, 0.4, "Gaussian", 1500),
        (500, 5, 0.1, "Gaussian", 1500),
        (800, 20, 0.25, "Gaussian", 1000),
        (2000, 20, 0.4, "correlated", 600),
        (200, 10, 1.0, "correlated", 1500),
        (600, 4, 0.5, "correlated, rare class", 1500),
        (400, 8, 0.6, "binary", 1500),
        (100, 3, 5.0, "Gaussian", 1000),
    ]
    header = [
        "rows × features",
        "σ",
        "features",
        "called large-noise",
        "95% interval covers",
        "median estimate / σ",
        "direction error, stated / actual",
    ]
    note = "Coverage is among the runs called large-noise, ± one standard error."
    write_table("trust-coverage", header, [coverage_row(*cell) for cell in cells], note)


if __name__ == "__main__":
    regimes()
    coverage()
