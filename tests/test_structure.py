"""What `regret` makes of counted rows, blocks and saturated designs; and the growth function."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.optimize import linprog
from scipy.stats import binom

import shtarkov
from shtarkov._regret.curve import regret_curve
from shtarkov._regret.problem import Problem
from shtarkov.theory import separable_labelings


def gaussian(size, dimension, seed=0):
    return np.random.default_rng(seed).normal(size=(size, dimension))


def log_coin(size):
    ones = np.arange(size + 1)
    return math.log(binom.pmf(ones, size, ones / size).sum())


def test_a_saturated_design_is_a_sum_of_coins():
    table = pd.DataFrame(itertools.product("abcdef", "mf"), columns=["department", "sex"])
    trials = [825, 108, 560, 25, 325, 593, 417, 375, 191, 393, 1, 250_000]
    result = shtarkov.regret(table, 0, intercept=True, formula="department * sex", trials=trials)
    assert result.value == pytest.approx(sum(map(log_coin, trials)), abs=1e-9)
    assert result.error < 1e-11


def test_rank_equal_to_the_rows_fits_every_labeling():
    X = gaussian(300, 400)
    assert shtarkov.regret(X, 0).value == pytest.approx(300 * math.log(2), abs=1e-11)
    assert shtarkov.regret(X, 0, positives=7).value == pytest.approx(math.log(math.comb(300, 7)))


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_blocks_are_found_and_their_regrets_add(epsilon):
    blocks = [gaussian(11, 3, seed) for seed in range(6)]
    X = np.random.default_rng(0).permutation(block_diag(*blocks))
    if epsilon == 0:  # only the span matters
        X = X @ gaussian(18, 18)
    result = shtarkov.regret(X, epsilon, tol=1e-7)
    truth = sum(shtarkov.regret(block, epsilon).value for block in blocks)
    assert result.method == "enumerate" and abs(result.value - truth) <= result.error + 1e-8


def test_equal_sampled_blocks_have_independent_errors():
    block = gaussian(60, 5)
    one = shtarkov.regret(block, 0.5, tol=0.005, rng=0)
    X = block_diag(*[block] * 9)
    runs = [shtarkov.regret(X, 0.5, tol=0.1, rng=seed) for seed in range(20)]
    misses = np.array([(run.value - 9 * one.value) / run.error for run in runs])
    assert max(run.error for run in runs) <= 0.1 and misses.std() < 0.65


def test_a_weak_tie_between_blocks_is_not_lost():
    X = block_diag(gaussian(10, 2), gaussian(10, 2, 1))
    X[0, 2] = 1e-12
    whole = shtarkov.regret(X, 0, method="enumerate", tol=1e-3)
    assert shtarkov.regret(X, 0, tol=1e-3).value == pytest.approx(whole.value, abs=2e-3)


def test_trials_and_weights_stand_for_repeated_rows():
    x, trials, ones = np.array([0.0, 1, 2, 4]), np.array([3, 2, 4, 3]), np.array([0, 1, 3, 3])
    labels = np.concatenate([np.arange(n) < k for n, k in zip(trials, ones, strict=True)])
    repeated = shtarkov.code_length(x.repeat(trials), labels, 0.5, intercept=True)
    grouped = shtarkov.code_length(x, ones, 0.5, intercept=True, trials=trials)
    weighted = shtarkov.code_length(
        np.r_[x, x],
        [1] * 4 + [0] * 4,
        0.5,
        intercept=True,
        sample_weight=np.r_[ones, trials - ones],
    )
    for other in (grouped, weighted):
        assert (other.fit, other.complexity) == pytest.approx((repeated.fit, repeated.complexity))
    assert shtarkov.regret(x, 0.5, intercept=True, trials=trials).value == pytest.approx(
        repeated.complexity
    )


@pytest.mark.parametrize("X", [np.zeros(9), gaussian(9, 2)], ids=["no weights", "two"])
def test_the_sums_for_each_number_of_ones_add_up(X):
    parts = [shtarkov.regret(X, 0.5, positives=k).value for k in range(10)]
    assert np.logaddexp.reduce(parts) == pytest.approx(shtarkov.regret(X, 0.5).value, abs=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positives": 4}, "only 3 rows"),
        ({"positives": 1.5}, "positives must be a whole number"),
        ({"trials": [1, 2.5, 1]}, "trials"),
        ({"positives": 1, "method": "fourier"}, "positives"),
    ],
)
def test_bad_counts_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        shtarkov.regret([1, 2, 3], 0.5, **options)


def test_a_curve_from_shared_draws_agrees_with_enumeration():
    X, penalties = gaussian(14, 4), np.geomspace(0.01, 30, 9).tolist()
    data = Problem.checked(X, 1, None, True).data
    for penalty, result in zip(
        penalties, regret_curve(data, penalties, "sample", 0.05, rng=0), strict=True
    ):
        assert result.error <= 0.05
        assert (
            abs(result.value - shtarkov.regret(X, penalty, intercept=True).value)
            < 1.55 * result.error
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_growth_function_agrees_with_linear_programs(seed):
    X = np.c_[np.ones(7), np.random.default_rng(seed).integers(0, 3, (7, 3))]
    signs = np.array(list(itertools.product([1, -1], repeat=7)))[:64]
    feasible = [
        linprog(np.zeros(4), -s[:, None] * X, -np.ones(7), bounds=(None, None)).success
        for s in signs
    ]
    result = separable_labelings(X[:, 1:], intercept=True)
    assert result.method == "count" and math.exp(result.value) == pytest.approx(2 * sum(feasible))


def test_the_growth_function_of_cubes_is_the_number_of_threshold_functions():
    # OEIS A000609.
    for dimension, known in ((4, 1882), (5, 94_572), (6, 15_028_134), (8, 17_561_539_552_946)):
        cube = list(itertools.product([0, 1], repeat=dimension))
        result = separable_labelings(cube, intercept=True, rng=0, tol=0.04)
        assert abs(result.value - math.log(known)) <= 1.55 * result.error + 1e-12
    assert result.method == "sample"


def test_the_growth_function_of_rare_levels_beside_a_slope():
    sizes = [1, 1, 2, 2, 3, 3, 5, 8, 40, 300]
    X = np.c_[np.repeat(np.eye(10), sizes, axis=0), gaussian(365, 1)]
    # Either sign of the slope gives each level a threshold; constant levels suit both signs.
    known = 2 * math.prod(size + 1 for size in sizes) - 2**10
    result = separable_labelings(X, rng=0, tol=0.05)
    assert abs(result.value - math.log(known)) <= 1.55 * result.error


def test_the_twin_counts_separable_labelings():
    X = np.c_[np.ones(16), list(itertools.product([0, 1], repeat=4))]
    weights = shtarkov.reference.separable_weights(X, 500, rng=0)
    assert abs(weights.mean() - 1882) < 4 * weights.std() / math.sqrt(500) < 200
