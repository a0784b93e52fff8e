"""Firth's method where its objective has several maxima.

The expected values are those of bench/firth_by_force.py, which shares no code with the library.
"""

import numpy as np
import pytest
from scipy.stats import chi2

from shtarkov import infer, separation


def separated(seed):
    """A small table of Gaussian, skewed, mixed or rounded columns."""
    rng = np.random.default_rng([7, seed])
    while True:
        n = int(rng.choice([10, 12, 16, 24, 40]))
        p = int(rng.integers(2, min(7, n // 3 + 1)))
        X, noise = rng.standard_normal((n, p)), rng.logistic(size=n)
        y = noise < rng.choice([0, -1]) + rng.choice([3, 30]) * X @ rng.standard_normal(p) / p**0.5
        mixed = np.c_[np.exp(X[:, : p // 2]), X[:, p // 2 :] > 0.5]
        X = [X, np.exp(1.5 * X), mixed, np.round(0.8 * X)][seed % 4]
        if 0 < y.sum() < n and (found := separation(X, y)).kind != "none" and not found.aliased:
            return X, y


def table_of(result):
    return np.c_[result.coef, result.low, result.high, result.p_value]


@pytest.mark.parametrize(
    ("seed", "slope"),
    [
        (309, 7.040339),
        (321, 1.196543),
        (489, -3.645661),
        (2066, 2.123583),
        (2984, 3.262282),
        (3701, -5.968844),
    ],
)
def test_the_estimate_is_the_highest_of_several_maxima(seed, slope):
    """At a low level, no interval goes far enough to come upon it."""
    assert infer(*separated(seed), level=0.01).coef[1] == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize(
    ("seed", "j", "expected"),
    [
        (171, 2, [-8.119285, -0.359556, 6.77177]),
        (237, 5, [-0.460194, 0.328136, 0.136399]),
        (759, 1, [-9.420293, -0.952207, 13.990109]),
        (826, 0, [-7.118531, -0.046836, 4.02676]),
        (1952, 0, [-1.084671, 5.564382, 0.391645]),
        (3803, 1, [-4.68926, 0.983811, 1.176815]),
    ],
)
def test_ends_and_tests_stay_on_the_branch_where_longer_steps_would_leave_it(seed, j, expected):
    result = infer(*separated(seed))
    found = [result.low[j], result.high[j], chi2.isf(result.p_value[j], 1)]
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_later_joint_test_follows_its_branch_from_the_same_maximum():
    assert infer(*separated(1321)).test([0, 1]).statistic == pytest.approx(1.844621, abs=1e-5)


def test_an_interval_reaches_across_a_hump_to_a_zero_that_is_accepted():
    """The statistic at zero is 2.824, and it is higher on the way there."""
    X, y = separated(1133)
    short, long = (infer(X, y, level=chi2.cdf(statistic, 1)) for statistic in (2.82, 2.83))
    assert short.p_value[1] == pytest.approx(chi2.sf(2.824284, 1), rel=1e-5) == long.p_value[1]
    assert long.low[1] < 0 < 0.3 < short.low[1]


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_intervals_agree_with_their_tests(level):
    for seed in range(60):
        result = infer(*separated(seed), level=level)
        assert ((result.p_value < 1 - level) == ((result.low > 0) | (result.high < 0))).all()


def test_the_order_of_rows_and_columns_changes_no_bit():
    rng = np.random.default_rng(3)
    for seed in range(12):
        X, y = separated(seed)
        rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
        first, second = infer(X, y), infer(X[rows][:, columns], y[rows])
        np.testing.assert_array_equal(table_of(first)[np.r_[0, columns + 1]], table_of(second))
        assert first.test(columns[:2].tolist()).statistic == second.test([0, 1]).statistic


def test_units_origins_and_the_coding_of_other_columns_change_nothing():
    rng = np.random.default_rng(4)
    for seed in range(60):
        X, y = separated(seed)
        others = X[:, 1:] @ rng.standard_normal((X.shape[1] - 1,) * 2) + 5
        first, second = infer(X, y), infer(np.c_[1000 * X[:, 0] - 70, others], y)
        np.testing.assert_allclose(
            table_of(second)[1] * [1000, 1000, 1000, 1], table_of(first)[1], 1e-5, 1e-5
        )
        rest = range(1, X.shape[1])
        assert second.test([*rest]).statistic == pytest.approx(
            first.test([*rest]).statistic, abs=1e-5
        )


def test_codes_for_missing_values_in_several_columns():
    rng = np.random.default_rng(5)
    for _ in range(20):
        X = rng.standard_normal((300, 4))
        y = rng.logistic(size=300) < 3 * X.sum(axis=1)
        X[rng.integers(300, size=3), rng.integers(4, size=3)] = 999_999_999, -999, 999_999
        coef, low, high, p_value = table_of(infer(X, y)).T
        assert ((low < coef) & (coef < high)).all()
        assert ((p_value < 0.05) == ((low > 0) | (high < 0))).all()
