"""Refits the forecasts of time in shtarkov/_run/costs.py.

With --write it updates that file: the forecasts that are named after it, or else all.

The fit is nonnegative least squares on the relative error. To add a forecast, add its `Cost` there,
and here a generator of the same name that yields (sizes, seconds) for work of several sizes.
"""

import ast
import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

import shtarkov
from bench.harness import ball_design, best_seconds, write_table
from shtarkov import polarizer, theory
from shtarkov._base.native import core
from shtarkov._choice.penalty import RidgeProblem
from shtarkov._data.basis import Basis
from shtarkov._data.dataset import Dataset
from shtarkov._data.scaling import Scaling
from shtarkov._inference.exact.inversion import Inversion
from shtarkov._predict.grid import MovingGrid
from shtarkov._predict.mixing import unit_design
from shtarkov._regret.exact import count
from shtarkov._regret.problem import Problem
from shtarkov._run import costs
from shtarkov._solver import minimize

Timings = Iterator[tuple[tuple[float, ...], float]]
SHAPES = ((100_000, 2), (20_000, 10), (10_000, 40), (3000, 150), (400, 200))
RNG = np.random.default_rng(0)
seconds = partial(best_seconds, budget=0.03, repeats=2)


def on_tables(prepare: Callable[..., Callable[[], object]]) -> Timings:
    """Times ``prepare(X, y)()`` on Gaussian rows with noisy labels."""
    for size, width in SHAPES:
        X = RNG.standard_normal((size, width))
        yield (size, width), seconds(prepare(X, (X[:, 0] > RNG.logistic(size=size)) * 1.0))


def standardize() -> Timings:
    return on_tables(lambda X, y: partial(Scaling.of, X, True))


def reduce() -> Timings:
    return on_tables(lambda X, y: partial(Basis.of, X, True))


def fit() -> Timings:
    return on_tables(lambda X, y: partial(minimize, Dataset.labelled(X, y, intercept=False)))


def profile() -> Timings:
    for size, width in (100, 5), (1000, 10), (30_000, 5), (10_000, 20), (1000, 50), (3000, 90):
        X = RNG.standard_normal((size, width))
        yield (
            (size, width + 1),
            seconds(partial(shtarkov.infer, X, X[:, 0] > RNG.logistic(size=size))),
        )


def inversion() -> Timings:
    for size, width, levels in (200, 4, 2), (200, 5, 2), (80, 6, 2), (3000, 5, 2), (60, 3, 20):
        X = RNG.integers(levels, size=(size, width))
        exact = shtarkov.infer(X, RNG.random(size) < 0.5, method="exact")._tester
        plan = Inversion(exact._cells, 1, exact._odds, 1)
        yield plan._sum.work, seconds(plan.law)


def ridge_path() -> Timings:
    for (size, width), classes in itertools.product((*SHAPES, (100, 5)), (2, 6)):
        X = RNG.standard_normal((size, width))
        y = np.digitize(X[:, 0] + RNG.logistic(size=size), np.linspace(-2, 2, classes + 1)[1:-1])
        problem = RidgeProblem(Dataset.labelled(X, y, intercept=True, classes="many"))
        yield (size, X.size, classes - 1), seconds(partial(problem.fit, None))


def propagate_posterior() -> Timings:
    for size, width in (50_000, 2), (20_000, 10), (5000, 30):
        X, y = RNG.standard_normal((size, width)), RNG.integers(2, size=size)
        call = partial(core.propagate_posterior, X, y, None, np.ones(width), np.zeros(width), 0)
        yield (size, width), seconds(call)


def predict_averaged() -> Timings:
    for size, width, classes in (30, 2, 2), (200, 10, 2), (200, 30, 2), (200, 200, 2), (200, 90, 9):
        X, y = RNG.standard_normal((20_000, width)), np.arange(size) % classes
        model = shtarkov.MDLLogisticRegression(0.1).fit(X[:size] + y[:, None], y)
        law = model._classifier.predictive
        sizes = len(X), X.size, law.table.shape[1], len(law.shares)
        yield sizes, seconds(partial(model.predict_proba, X))


def last_step() -> Timings:
    for size, width in (2000, 2), (2000, 10), (1000, 50):
        X = RNG.standard_normal((size, width))
        model = shtarkov.MDLLogisticRegression().fit(X, X[:, 0] > RNG.logistic(size=size))
        yield (size, width + 1), seconds(partial(model.predict_regret, X[:256])) / 256


def score_subset() -> Timings:
    for size, width in (30, 2), (100, 8), (5000, 2), (5000, 8), (2000, 40), (200, 100):
        columns = RNG.standard_normal((width, size))
        y, members = columns[0] > RNG.logistic(size=size), np.tile(np.arange(width), (8, 1))
        call = partial(core.score_subsets, columns, None, y, None, 0.25, members, 0.03, 0, 8, 0)
        yield (size, width), seconds(call) / 8


def least_loss() -> Timings:
    return on_tables(lambda X, y: partial(Problem.checked(X, 0.5, None, False).least_loss, y))


def enumerate_labeling() -> Timings:
    for size, width in itertools.product((16, 19), (1, 2, 3, 5, 8, 12)):
        call = partial(shtarkov.regret, ball_design(size, width), 0.5, method="enumerate")
        yield (size, width), seconds(call) / 2 ** (size - 1)


def count_statistic() -> Timings:
    for size, width, levels in (900, 2, 2), (300, 2, 4), (120, 3, 2), (70, 3, 3), (45, 4, 2):
        X = RNG.integers(levels, size=(size, width))
        groups = count._groups(Problem.checked(X, 0.5, None, False))
        whole = seconds(partial(shtarkov.regret, X, 0.5, method="count"))
        solving = max(whole - costs.count_table(groups.plan.taps, False), whole / 10)
        yield (len(groups.counts), width, groups.plan.steps.shape[1]), solving / groups.plan.points


def count_table() -> Timings:
    for size, levels in (600, 60), (900, 100), (1500, 20), (3000, 10):
        groups = count._groups(Problem.checked(1 + RNG.integers(levels, size=size), 1, None, False))
        call = partial(core.count_first_table, groups.steps, groups.counts, 0)
        yield (groups.plan.taps, size > count.MOST_PLAIN_ROWS), seconds(call)


def build_grid() -> Timings:
    for size, width in (20_000, 1), (2000, 2), (500, 3):
        design = unit_design(Problem.checked(RNG.standard_normal((size, width)), 0.5, None, False))
        yield (size, width), seconds(partial(MovingGrid, design))


def refit_site() -> Timings:
    for width in 5, 20, 60, 150:
        design = unit_design(Problem.checked(RNG.standard_normal((400, width)), 0.5, None, False))
        table = core.start_sites(design, np.ones((width, 8)), np.ones(8))
        call = partial(core.refit_sites, design, np.zeros(200), (400, 400, 247), table, 0)
        yield (width,), seconds(call) / 400


def polarizer_labeling() -> Timings:
    for size in 16, 18, 20:
        call = partial(polarizer.regret, RNG.random(size) * np.pi, method="enumerate")
        yield (size,), seconds(call) / 2 ** (size - 1)


def polarizer_draw() -> Timings:
    for size in 20, 200, 5000:
        call = partial(core.polarizer_sample, RNG.random(size) * np.pi, 0, 0, 0, 100, 0)
        yield (size,), seconds(call) / 100


def information_eigenvalues() -> Timings:
    for width in 2, 10:
        yield (5000,), seconds(partial(theory.information_eigenvalues, RNG.random(5000) * 9, width))


def information_integrals() -> Timings:
    for width in 2, 10:
        epsilon = np.geomspace(1e-3, 1, 20_000)
        yield (len(epsilon),), seconds(partial(theory.asymptotic_regret, 1000, width, epsilon))


def rewrite(name: str, nanoseconds: tuple[float, ...]) -> None:
    path = Path(costs.__file__)
    source = path.read_text(encoding="utf-8")
    statements = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    node = next(node for node in statements if ast.unparse(node.targets[0]) == name)
    old, weights = (ast.get_source_segment(source, part) for part in (node, node.value.args[1]))
    path.write_text(source.replace(old, repr(nanoseconds).join(old.rsplit(weights, 1))), "utf-8")


def main() -> None:
    rows = []
    for name, cost in vars(costs).items():
        if not isinstance(cost, costs.Cost):
            continue
        sizes, times = zip(*globals()[name](), strict=True)
        terms = np.array([cost.terms(*each) for each in sizes]) / (1e9 * np.array(times)[:, None])
        refitted = tuple(float(f"{x:.2g}") for x in nnls(terms, np.ones(len(terms)))[0])
        if written := sys.argv[1:2] == ["--write"] and name in (sys.argv[2:] or [name]):
            rewrite(name, refitted)
        ratios = terms @ (refitted if written else cost.nanoseconds)
        print(name, "refits to", refitted)
        rows.append([f"`{name}`", len(ratios), f"{ratios.min():.2g} to {ratios.max():.2g}"])
    write_table("costs", ["forecast", "sizes", "forecast over measured time"], rows, "One thread.")


if __name__ == "__main__":
    main()
