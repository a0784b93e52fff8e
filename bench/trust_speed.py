"""The constrained estimator and `separation` beside the alternatives, on one thread."""

import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import cvxpy
import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from numpy.typing import NDArray
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

from bench.harness import best_seconds, show_seconds, write_table
from shtarkov import ConstrainedLogisticRegression, probit, separation

Array = NDArray[np.float64]
ACCURACY = 1e-6
WIDEST_FOR_NEWTON = 200  # past it, the peers that form a Hessian are ten times behind lbfgs


def ours(X: Array, y: Array, radius: float | str = "auto") -> Array:
    model = ConstrainedLogisticRegression(radius).fit(X, y)
    return np.append(model.intercept_, model.coef_)


def scikit_learn(solver: str, X: Array, y: Array, tol: float) -> Array:
    model = LogisticRegression(C=1e300, solver=solver, tol=tol, max_iter=300).fit(X, y)
    return np.append(model.intercept_, model.coef_)


def statsmodels(X: Array, y: Array, tol: float) -> Array:
    return sm.Logit(y, np.column_stack([np.ones(len(X)), X])).fit(disp=False, tol=tol).params


def glum(X: Array, y: Array, tol: float) -> Array:
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol).fit(X, y)
    return np.append(model.intercept_, model.coef_)


PEERS: dict[str, Callable[[Array, Array, float], Array]] = {
    "lbfgs": partial(scikit_learn, "lbfgs"),
    "newton-cholesky": partial(scikit_learn, "newton-cholesky"),
    "statsmodels": statsmodels,
    "glum": glum,
}


def time_at_accuracy(call: Callable[[float], Array], exact: Array) -> float:
    """The time at the loosest tolerance that is accurate enough, or infinity if none is."""
    for tol in (1e-3, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10):
        if np.abs(call(tol) - exact).max() <= ACCURACY:
            return best_seconds(partial(call, tol), budget=0.2, repeats=2)
    return np.inf


def peak_copies(call: Callable[[], object], X: Array) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def unconstrained() -> None:
    rows = []
    for n, p, correlation in [
        (1000, 10, 0),
        (100_000, 50, 0),
        (500_000, 4, 0),
        (10_000, 200, 0),
        (10_000, 200, 0.5),
        (10_000, 500, 0),
        (20_000, 2000, 0),
    ]:
        X, y = probit.sample(n, p, 0.5, rng=0)
        X[:, 1:] += np.sqrt(correlation / (1 - correlation)) * X[:, :1]
        exact = scikit_learn("newton-cholesky", X, y, 1e-13)
        assert np.abs(ours(X, y) - exact).max() <= ACCURACY
        mine = best_seconds(partial(ours, X, y))
        peers = [*PEERS.values()][: 1 if p > WIDEST_FOR_NEWTON else None]
        theirs = [time_at_accuracy(partial(peer, X, y), exact) for peer in peers]
        rows.append(
            [
                f"{n:,} × {p:,}" + (", correlated" if correlation else ""),
                show_seconds(mine),
                *(show_seconds(t) if t < np.inf else "not reached" for t in theirs),
                *["not run"] * (len(PEERS) - len(peers)),
                f"{min(theirs) / mine:.1f}×",
                f"{peak_copies(partial(ours, X, y), X):.2f}",
            ]
        )
    header = ["rows × features", "shtarkov", *PEERS, "against the best", "peak NumPy memory / X"]
    note = (
        "Whole calls of `fit`, with an intercept, on probit labels with σ = 0.5. Each alternative "
        f"runs at the loosest tolerance that puts every coefficient within {ACCURACY:g}; lbfgs and "
        "newton-cholesky are scikit-learn's."
    )
    write_table("trust-fit", header, rows, note)


def by_cvxpy(X: Array, y: Array, radius: float) -> Array:
    coef, intercept = cvxpy.Variable(X.shape[1]), cvxpy.Variable()
    loss = cvxpy.sum(cvxpy.logistic(cvxpy.multiply(1 - 2 * y, X @ coef + intercept)))
    cvxpy.Problem(cvxpy.Minimize(loss), [cvxpy.norm(coef) <= radius]).solve(solver="CLARABEL")
    return np.append(intercept.value, coef.value)


def constrained() -> None:
    rows = []
    for n, p, sigma, radius in [(1000, 10, 0.5, 2), (1000, 10, 0, 20), (5000, 20, 0.5, 2)]:
        X, y = probit.sample(n, p, sigma, rng=0)
        difference = np.abs(ours(X, y, radius) - by_cvxpy(X, y, radius)).max()
        mine = best_seconds(partial(ours, X, y, radius))
        theirs = best_seconds(partial(by_cvxpy, X, y, radius), repeats=2)
        size = f"{n:,} × {p:,}" + (", separable" if sigma == 0 else "")
        times = show_seconds(mine), show_seconds(theirs)
        rows.append([size, radius, *times, f"{theirs / mine:.0f}×", f"{difference:.0e}"])
    header = ["rows × features", "radius", "shtarkov", "cvxpy", "ratio", "largest difference"]
    write_table("trust-ball", header, rows, "cvxpy uses Clarabel, and builds its model each time.")


def by_highs(X: Array, y: Array) -> bool:
    """Konis's test: the largest sum of margins, over a box, with none negative."""
    rows = np.column_stack([np.ones(len(X)), X]) * (2 * y - 1)[:, None]
    return bool(linprog(-rows.sum(axis=0), -rows, np.zeros(len(X)), bounds=(-1, 1)).fun < -1e-6)


def verdicts() -> None:
    rows = []
    for n, p in [(100, 5), (10_000, 50)]:
        X, noisy = probit.sample(n, p, 0.5, rng=0)
        flagged = np.column_stack([X[:, :-1], noisy * (np.arange(n) % 10 == 0)])
        for table, y in [(X, noisy), (flagged, noisy), (X, 1 * (X.sum(axis=1) > 0))]:
            kind = separation(table, y).kind
            assert by_highs(table, y) == (kind != "none")
            mine = best_seconds(partial(separation, table, y), budget=0.2)
            signs = best_seconds(lambda X=table, y=y: separation(X, y).infinite, budget=0.2)
            theirs = best_seconds(partial(by_highs, table, y), budget=0.2)
            times = map(show_seconds, (mine, signs, theirs))
            rows.append([f"{n:,} × {p:,}", kind, *times, f"{theirs / mine:.1f}×"])
    header = ["rows × features", "separation", "verdict", "with signs", "HiGHS", "ratio"]
    note = "HiGHS solves one programme through SciPy, which says only whether the fit exists."
    write_table("trust-separation", header, rows, note)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the alternatives warn at the tolerances that are too loose
    unconstrained()
    constrained()
    verdicts()
