"""Deterministic values lie within their errors on columns that a basis blurs."""

import math

import numpy as np
import pytest
from numpy.random import default_rng
from sweep import oracle
from sweep.identities import equal
from sweep.problems import MIXED
from sweep.run import sweep

import shtarkov
from shtarkov._regret.problem import Problem


def coded(code):
    return np.r_[np.arange(170) % 2 + 1, np.full(30, code)]


def test_a_column_in_two_units_is_one_column():
    cm = default_rng(5).normal(500, 200, 12).round(1)
    both = shtarkov.regret(np.c_[cm, (cm / 2.54).round(9)], radius=10, intercept=True)
    equal(both, shtarkov.regret(cm * math.hypot(1, 1 / 2.54), radius=10, intercept=True))
    assert both.value == pytest.approx(3.496121, abs=1e-6) and both.error <= 1e-9


def test_a_ball_on_columns_of_unlike_scales():
    X = default_rng(0).normal(size=(12, 4)) * [1e-6, 1e-2, 1, 1e6]
    result = shtarkov.regret(X, radius=1e-3, intercept=True)
    assert result.value == pytest.approx(3.4861386, abs=1e-7) and result.error <= 1e-9


@pytest.mark.parametrize("method", ["auto", "count"])
@pytest.mark.parametrize(("code", "tol"), [(1e10, 1e-2), (1e10, 1e-4), (1e10, None), (1e13, None)])
def test_a_missing_value_code_hides_no_part_of_the_sum(code, tol, method):
    result = shtarkov.regret(coded(code), 0.5, tol=tol, method=method)
    assert abs(result.value - 2.6863547) <= result.error + 1e-7
    assert result.error <= (tol or 1e-9)


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"epsilon": 0.5}, {"radius": 3}])
def test_the_size_of_a_code_beside_an_intercept_barely_matters(options):
    small, large = (shtarkov.regret(coded(c), intercept=True, **options) for c in (1e11, 1e13))
    assert small.error <= 1e-9 and large.error <= 1e-9
    assert small.value == pytest.approx(large.value, abs=1e-8)


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"epsilon": 0.5}, {"radius": 30}])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_fit_of_a_long_table_with_a_code(options, intercept):
    rng = default_rng(1)
    X = rng.normal(size=(120, 2))
    y = rng.random(120) < 1 / (1 + np.exp(-2 * X[:, 0]))
    X[:9, 0], y[:9] = 999_999_999, True
    problem = Problem.checked(X, options.get("epsilon"), options.get("radius"), intercept)
    loss, error = problem.least_loss(y * 1.0)
    assert abs(loss - oracle.least_loss(X, y, intercept=intercept, **options)) <= error < 1e-8


@pytest.mark.parametrize("gap", [1e-5, 1e-8, 1e-11])
def test_a_near_tie_is_no_tie(gap):
    # With unbounded weights and an intercept, only the spacing of the first three rows differs.
    x = np.array([1, 1 + gap, 1 + 3 * gap, 2, 4])[:, None]
    truth = shtarkov.Estimate(oracle.regret(x, 0, intercept=True), oracle.ERROR, "oracle")
    result = shtarkov.regret(x, 0, intercept=True)
    equal(result, truth)
    assert result.error <= 1e-9


@pytest.mark.parametrize("last", [[0.5, 2], [0.5, 2e9], [0.5, 0.500001, 0.500002]])
def test_rows_that_tie_but_for_rounding_stay_tied(last):
    rounded, exact = ([first, 0.3, 0.3, *last] for first in (0.1 + 0.2, 0.3))
    equal(*(shtarkov.regret(x, 0, intercept=True, method="enumerate") for x in (rounded, exact)))


def test_a_huge_code_beside_a_column_of_counts_makes_no_false_ties():
    # The line from (0.94, 2) to (code, 3) passes (0.90, 2) at 3e-14.
    code = 999_999_999_999
    X = np.array([[code, 3], [code, 0], [0.94, 2], [0.90, 2], [1.0, 2], [0.16, 1]])
    truth = shtarkov.Estimate(oracle.regret(X, 0, intercept=True), oracle.ERROR, "oracle")
    equal(shtarkov.regret(X, 0, intercept=True), truth)


def test_repeated_rows_beside_a_huge_code_are_as_their_counts():
    X = np.array([[1e13, 0], [1e13, 3], [0.25, 2], [0.5, 2], [0.75, 1]])
    trials = [1, 1, 1, 1, 70]
    equal(
        shtarkov.regret(X.repeat(trials, axis=0), 0, intercept=True, method="count"),
        shtarkov.regret(X, 0, intercept=True, trials=trials, method="count"),
    )


def test_columns_that_share_a_huge_code_are_not_taken_for_one():
    X = default_rng(0).normal(size=(8, 2))
    X[0] = 3e13
    with pytest.raises(shtarkov.LimitError, match="mark missing values"):
        shtarkov.regret(X, 0.5)


def test_a_long_lattice_with_a_tiny_row():
    tally = sweep(MIXED, [1424])
    assert tally.faults == [] and tally.comparisons[MIXED] >= 3


@pytest.mark.parametrize(("size", "value"), [(2, 2.5), (3, 26 / 9), (4, 103 / 32)])
def test_the_oracle_gives_the_coin(size, value):
    assert oracle.regret(np.ones((size, 1)), 0) == pytest.approx(math.log(value), abs=oracle.ERROR)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_wide_table_with_a_code(intercept):
    X = default_rng(0).normal(size=(5, 3))
    X[:2, 0] = 999_999_999
    wide = np.column_stack([X[:, 0], np.repeat(X[:, 1:] / 16, 256, axis=1)])
    truth = shtarkov.Estimate(oracle.regret(X, 0.5, intercept=intercept), oracle.ERROR, "oracle")
    equal(shtarkov.regret(wide, 0.5, intercept=intercept, method="enumerate"), truth)


def test_a_huge_ball_whose_multiplier_falls_to_zero():
    tally = sweep("repeated rows", [1091])
    assert tally.faults == [] and tally.comparisons["repeated rows"] >= 3
