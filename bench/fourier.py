"""The Fourier method against a fixed rule in numba, and its time as T grows."""

import math
from functools import partial

import numba
import numpy as np

import shtarkov
from bench.harness import ball_design, best_seconds, show_seconds, write_table
from shtarkov._base.types import Floats
from shtarkov._regret.fourier.method import predicted_seconds
from shtarkov._regret.problem import Problem

SIZES = (10, 100, 1000, 10_000, 100_000)
LONGEST = 4.0


@numba.njit(fastmath=True)
def fixed_rule(X: Floats, epsilon: float) -> float:
    """``reference.fourier_regret`` for two features, on half of each grid."""
    cutoff, u_step, w_step = 7.0, 0.6, 0.15
    scale = 1 / np.sqrt((X**2).sum(axis=0) / len(X) + 2 * epsilon)
    reach = np.ceil(np.arcsinh(math.sqrt(16 / epsilon) / scale) / w_step).astype(np.int64)
    count, total = int((cutoff + 3.5) / u_step), 0.0
    for i in range(reach[0] + 1):
        for j in range(-reach[1], reach[1] + 1):
            t = w_step * np.array([i, j])
            w = scale * np.sinh(t)
            if epsilon * (w @ w) > 20:
                continue
            p = 1 / (1 + np.exp(-X @ w))
            root = np.linalg.cholesky((X.T * (p * (1 - p))) @ X + 2 * epsilon * np.eye(2))
            whiten = np.linalg.inv(root)
            a, shift = X @ whiten.T, whiten @ (X.T @ p + 2 * epsilon * w)
            inner = 0.0
            for k in range(count + 1):
                for m in range(-count, count + 1):
                    u, v = u_step * k, u_step * m
                    if math.hypot(u, v) > cutoff + 3.5:
                        continue
                    value = np.exp(-1j * (u * shift[0] + v * shift[1]))
                    for row in range(len(X)):
                        phase = u * a[row, 0] + v * a[row, 1]
                        value *= 1 - p[row] + p[row] * complex(math.cos(phase), math.sin(phase))
                    inner += (1 if k else 0.5) * value.real * math.erfc(math.hypot(u, v) - cutoff)
            jacobian = root[0, 0] * root[1, 1] * np.prod(scale * np.cosh(t))
            total += (2 if i else 1) * inner * jacobian * math.exp(-epsilon * (w @ w))
    return math.log(total * (u_step * w_step / (2 * math.pi)) ** 2)


def against_numba() -> None:
    rows = []
    for size, epsilon in ((200, 0.05), (200, 0.5), (1000, 0.05)):
        X = ball_design(size, 2)
        truth = shtarkov.regret(X, epsilon, method="fourier", tol=1e-9).value
        ours = partial(shtarkov.regret, X, epsilon, method="fourier")
        theirs = partial(fixed_rule, X, epsilon)
        errors = [f"{abs(float(call()) - truth):.0e}" for call in (ours, theirs)]
        fast, slow = best_seconds(ours), best_seconds(theirs, repeats=1)
        times = show_seconds(fast), show_seconds(slow), f"{slow / fast:.0f}"
        rows.append((f"{size} x 2", epsilon, *times, *errors))
    header = ("X", "epsilon", "`fourier`", "numba", "ratio", "error of `fourier`", "error of numba")
    note = "Rows uniform in the unit ball, one thread; errors are against a run at `tol=1e-9`."
    write_table("fourier", header, rows, note)


def timed(X: Floats, epsilon: float, intercept: bool, tol: float, longest: float) -> str:
    if predicted_seconds(Problem.checked(X, epsilon, None, intercept), tol) > longest:
        return "–"
    call = partial(shtarkov.regret, X, epsilon, intercept=intercept, method="fourier", tol=tol)
    return show_seconds(best_seconds(call, budget=0.1, repeats=1))


def over_horizons() -> None:
    rows = []
    for d, intercept, epsilon, tol, longest in (
        (1, False, 0.05, 1e-9, LONGEST),
        (1, False, 1e-3, 1e-9, LONGEST),
        (2, False, 0.05, 1e-6, LONGEST),
        (2, False, 1e-3, 1e-6, LONGEST),
        (3, False, 0.2, 1e-6, 4 * LONGEST),
        (3, False, 1e-3, 1e-3, LONGEST),
        (1, True, 0.05, 1e-6, 2 * LONGEST),
        (2, True, 0.2, 1e-3, LONGEST),
    ):
        times = [timed(ball_design(size, d), epsilon, intercept, tol, longest) for size in SIZES]
        rows.append((f"{d}{' + intercept' * intercept}", f"{epsilon:g}", f"{tol:.0e}", *times))
    header = ("features", "epsilon", "`tol`", *(f"T = {size:,}" for size in SIZES))
    note = "Rows uniform in the unit ball, one thread. A dash: forecast too slow for this script."
    write_table("fourier-horizons", header, rows, note)


if __name__ == "__main__":
    against_numba()
    over_horizons()
