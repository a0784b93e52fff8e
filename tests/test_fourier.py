import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import expit
from scipy.stats import binom

import shtarkov
from shtarkov._base import native
from shtarkov._data.dataset import Dataset
from shtarkov._regret.fourier import method as fourier
from shtarkov._regret.fourier.slices import first_slices, sum_slices
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner

REFERENCE = json.loads((Path(__file__).parent / "data" / "regret.json").read_text())
CASES = {case["name"]: case for group in ("enumerated", "long") for case in REFERENCE[group]}


def normal(size, columns, seed=0):
    return np.random.default_rng(seed).standard_normal((size, columns))


def assert_holds(X, epsilon, truth, tol=1e-6, **options):
    estimate = shtarkov.regret(X, epsilon, method="fourier", tol=tol, **options)
    assert estimate.method == "fourier"
    assert abs(estimate.value - truth.value) <= estimate.error + truth.error
    assert estimate.error <= tol


def assert_matches(method, X, epsilon, tol=1e-6, intercept=False):
    truth = shtarkov.regret(X, epsilon, intercept=intercept, method=method, tol=min(tol / 10, 1e-9))
    assert_holds(X, epsilon, truth, tol, intercept=intercept)


@pytest.mark.parametrize(
    ("name", "tol"),
    [
        ("ball 12x1", 1e-9),
        ("ball 16x2", 1e-6),
        ("repeated and zero rows and columns", 1e-6),
        ("free intercept", 1e-6),
        ("rotated lattice 1000x1", 1e-9),
        ("rotated lattice 200x2", 1e-6),
        ("rotated lattice 60x3", 1e-4),
    ],
)
def test_reference_values(name, tol):
    case = CASES[name]
    truth = shtarkov.Estimate(case["value"], case["within"], "reference")
    options = dict(case["options"])
    assert_holds(case["X"], options.pop("epsilon"), truth, tol, **options)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("epsilon", [1e-12, 1e-3, 0.5, 1e6])
def test_one_feature_to_nine_digits(epsilon, intercept):
    assert_matches("enumerate", normal(12, 1), epsilon, 1e-9, intercept)


@pytest.mark.parametrize("seed", range(120))
def test_the_error_holds_on_a_few_rows_at_any_tolerance(seed):
    rng = np.random.default_rng(seed)
    X = normal(rng.integers(2, 15), 2 if seed % 6 == 0 else 1, seed)
    X = (X, np.exp(X / 2), np.round(X))[seed // 6 % 3]
    epsilon = 10 ** rng.uniform(-1 if X.shape[1] == 2 else -3, 1)
    assert_matches("enumerate", X, epsilon, 10 ** rng.uniform(-5, -2), seed % 4 < 2)


@pytest.mark.parametrize(
    ("X", "epsilon", "intercept", "tol"),
    [
        (normal(12, 3), 2.0, False, 1e-6),
        (normal(10, 3), 4.0, True, 1e-4),
        (normal(9, 4), 10.0, False, 1e-3),
        (normal(12, 2) * [1000, 0.001], 0.5, False, 1e-6),
        (normal(12, 1) * 1e4 + 1e6, 0.5, True, 1e-6),
        (normal(10, 2) / 2, 1e-3, False, 1e-4),
        # One row far out widens the window beyond where the others damp the product.
        (np.r_[np.exp(normal(13, 1)), [[20.0]]], 2e-3, False, 1e-9),
    ],
)
def test_matches_enumeration(X, epsilon, intercept, tol):
    assert_matches("enumerate", X, epsilon, tol, intercept)


def profiled_regret(x, epsilon):
    """One feature and an intercept, by bisection on the raw column, which loses no small entry."""
    labels = np.array(list(itertools.product((0.0, 1.0), repeat=len(x))))[1:-1]

    def root(rising, bound):
        low, high = np.full((2, len(labels)), [[-bound], [bound]])
        for _ in range(75):
            above = rising(middle := (low + high) / 2) > 0
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return middle[:, None]

    def margins(w):
        slopes = w.reshape(-1, 1) * x
        return slopes + root(lambda b: (expit(slopes + b[:, None]) - labels).sum(axis=1), 1e11)

    w = root(lambda w: (expit(margins(w)) - labels) @ x + 2 * epsilon * w, 30.0)
    losses = np.logaddexp(0, (1 - 2 * labels) * margins(w)).sum(axis=1) + epsilon * w[:, 0] ** 2
    return shtarkov.Estimate(math.log(2 + np.exp(-losses).sum()), 1e-9, "bisection")


@pytest.mark.parametrize(("large", "tol"), [(1e3, 1e-6), (1e5, 1e-2), (1e6, 1e-7), (1e9, 1e-3)])
def test_a_cluster_beside_far_rows(large, tol):
    x = np.array([-0.07, -0.58, 0.8, -0.79, 1.4 * large, 1.1 * large])
    assert_holds(x, 0.07, profiled_regret(x, 0.07), tol, intercept=True)


def test_a_missing_value_code():
    """Here the four windows agree with each other by chance, and all are biased."""
    rng = np.random.default_rng(151)
    answers = rng.integers(1, 3, rng.integers(20, 170))
    X = np.r_[answers, np.full(rng.integers(1, 30), round(10 ** rng.uniform(1.3, 4)))]
    assert_matches("count", X, 10 ** rng.uniform(-1.5, 1), 10 ** rng.uniform(-5, -1.7))


@pytest.mark.parametrize("gap", [1e-3, 1e-8, 1e-12])
def test_nearly_redundant_columns(gap):
    x, noise = normal(10, 2).T
    assert_matches("enumerate", np.c_[x, x / 2.54 + gap * noise], 0.5, 1e-5)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("size", "epsilon"), [(60, 1e-2), (400, 0.5)])
@pytest.mark.parametrize("levels", [[0, 0, 1], [-1, 0, 1, 3]])
def test_matches_counting_on_categories(levels, size, epsilon, intercept):
    X = np.random.default_rng(size).choice(levels, size)
    assert_matches("count", X, epsilon, 1e-6, intercept)


@pytest.mark.parametrize(
    ("blocks", "epsilon", "tol"),
    [
        ([normal(3000, 1), normal(2000, 1, 1)], 0.01, 1e-6),
        ([normal(2000, 1), 5 * normal(3000, 1, 1), normal(1000, 1, 2) / 100], 1.0, 1e-4),
        # Along the binary block the product is periodic, while the other block makes it fade.
        ([np.ones((6, 1)), normal(200, 1)], 0.5, 1e-6),
    ],
)
def test_the_regrets_of_rotated_blocks_add(blocks, epsilon, tol):
    parts = [shtarkov.regret(block, epsilon, method="fourier", tol=1e-9) for block in blocks]
    truth = shtarkov.Estimate(sum(part.value for part in parts), 1e-9 * len(parts), "sum")
    rotation = np.linalg.qr(normal(len(blocks), len(blocks)))[0]
    assert_holds(block_diag(*blocks) @ rotation, epsilon, truth, tol)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("x", [[-1.0, 0.3, 2.0], [1.0, 0.0, 1.0]])
def test_counted_rows_are_repeated_rows(x, intercept):
    trials = np.array([30.0, 7.0, 12.0])
    data = Dataset.checked(x, intercept=intercept, trials=trials, whole_counts=True)
    estimate = fourier.compute(Problem(data, 0.5), 1e-6, Runner())
    truth = shtarkov.regret(
        np.repeat(x, trials.astype(int)), 0.5, intercept=intercept, method="count"
    )
    assert abs(estimate.value - truth.value) <= estimate.error + truth.error <= 1.1e-6


@pytest.mark.parametrize("size", [1, 2, 33, 100_000])
def test_an_intercept_alone_is_the_bernoulli_sum(size):
    ones = np.arange(size + 1)
    truth = shtarkov.Estimate(math.log(binom.pmf(ones, size, ones / size).sum()), 1e-10, "sum")
    assert_holds(np.zeros(size), 1.0, truth, intercept=True)


def test_a_long_horizon_matches_the_sum_over_a_binary_feature():
    size, epsilon = 100_000, 1e-3
    ones, w = np.arange(size + 1.0), np.zeros(size + 1)
    for _ in range(40):
        p = 1 / (1 + np.exp(-w))
        w += (ones - size * p - 2 * epsilon * w) / (size * p * (1 - p) + 2 * epsilon)
    terms = binom.pmf(ones, size, 1 / (1 + np.exp(-w))) * np.exp(-epsilon * w**2)
    assert_holds(np.ones(size), epsilon, shtarkov.Estimate(math.log(terms.sum()), 1e-9, "sum"))


@pytest.mark.parametrize(("size", "columns"), [(300, 1), (30, 2)])
def test_matches_the_reference_rule(size, columns):
    X = normal(size, columns) / 2
    expected = shtarkov.reference.fourier_regret(X, 1.0, u_step=0.7, w_step=0.15)
    assert shtarkov.regret(X, 1.0, method="fourier").value == pytest.approx(expected, abs=3e-6)


def test_interpolated_slices_stay_within_their_error():
    size = 5001
    every = np.arange(1, size)
    exact = binom.pmf(every, size, every / size)
    ones = first_slices(size)
    summed = sum_slices(size, ones, exact[ones - 1])
    assert len(ones) < 25
    assert abs(summed.total - exact.sum()) <= summed.errors.sum() < 1e-4 * exact.sum()
    assert summed.sensitivities.sum() == pytest.approx(summed.total)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_bits_do_not_depend_on_threads(intercept, monkeypatch):
    monkeypatch.setattr(native, "BRIEF_SECONDS", 0)  # or jobs this short would run on one thread
    kernel, used = native.core.fourier_shells, set()

    def watched(*arguments):
        used.add(arguments[-1])
        return kernel(*arguments)

    monkeypatch.setattr(native.core, "fourier_shells", watched)
    X = normal(300, 2 - intercept)
    one, three = (
        shtarkov.regret(X, 0.1, intercept=intercept, method="fourier", threads=threads)
        for threads in (1, 3)
    )
    assert one == three and used == {1, 3}


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_scales_change_nothing(scale):
    X = normal(50, 1)
    assert_holds(X * scale, 0.5 * scale**2, shtarkov.regret(X, 0.5, method="fourier"))


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (normal(20, 5), {"epsilon": 1}, "at most 4 weights"),
        (normal(20, 1), {"epsilon": 0}, "positive epsilon"),
        (normal(20, 1), {"radius": 1}, "not a radius"),
    ],
)
def test_refusals_name_the_cause_and_another_method(X, options, cause):
    with pytest.raises(shtarkov.LimitError, match=f"{cause}.*method='enumerate' serves"):
        shtarkov.regret(X, method="fourier", **options)


def test_a_hopeless_problem_is_declined_on_its_forecast():
    with pytest.raises(shtarkov.ToleranceError, match=r"brief try.*method='enumerate' serves"):
        shtarkov.regret(normal(16, 3), 1e-6, method="fourier")


def test_a_tolerance_below_rounding_says_what_was_reached():
    with pytest.raises(shtarkov.ToleranceError, match=r"tol=1e-16: it reached 0\.\d{10}"):
        shtarkov.regret(normal(12, 1), 1.0, method="fourier", tol=1e-16)


def test_a_run_that_overruns_its_budget_says_what_was_reached(monkeypatch):
    monkeypatch.setattr(fourier, "_LEAST_BUDGET", 0.01)
    monkeypatch.setattr(fourier, "_OVERRUN", 0)
    with pytest.raises(shtarkov.ToleranceError, match=r"reached \d.*budget ran out"):
        shtarkov.regret(normal(60, 2), 0.1, method="fourier")
