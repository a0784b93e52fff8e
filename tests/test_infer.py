"""Firth's method and maximum likelihood, against closed forms, the twin and a general optimizer."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, minimize
from scipy.sparse import csr_array
from scipy.special import expit, xlogy
from scipy.stats import chi2

from shtarkov import LimitError, diagnose, infer, reference, separation

RISE = chi2.ppf(0.95, 1) / 2


def simulated(seed, n, p, signal=1.5, shift=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = rng.logistic(size=n) < shift + signal * X.sum(axis=1) / math.sqrt(p)
    return X, np.r_[0, 1, y[2:]]


def clinic(seed=0, n=120):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(50, 9, n), "site": rng.choice(["a", "b", "c"], n)})
    X["treated"] = rng.random(n) < 0.4
    return X, rng.logistic(size=n) < (X.age - 50) / 10 + (X.site == "c") - X.treated


def table_of(result):
    return np.c_[result.coef, result.low, result.high, result.p_value]


def least(X, y, firth, held, starts):
    """The least objective with some coefficients held, by BFGS on the definition."""
    Z = np.c_[np.ones(len(X)), X]
    free = [j for j in range(Z.shape[1]) if j not in held]

    def objective(values):
        w = np.array([held.get(j, 0.0) for j in range(Z.shape[1])])
        w[free] = values
        roots = np.exp(-(np.logaddexp(0, Z @ w) + np.logaddexp(0, -Z @ w)) / 2) + 1e-150
        penalty = np.log(np.abs(np.linalg.qr(Z * roots[:, None]).R.diagonal()) + 1e-300).sum()
        return np.logaddexp(0, (1 - 2.0 * y) * (Z @ w)).sum() - firth * penalty

    return min(minimize(objective, np.asarray(start)[free], tol=1e-9).fun for start in starts)


@pytest.mark.parametrize("method", ["firth", "mle"])
@pytest.mark.parametrize(
    ("n", "p", "shift", "level"), [(60, 2, 0, 0.95), (300, 5, -3, 0.999), (530, 14, 1, 0.3)]
)
def test_the_table_is_the_twins(method, n, p, shift, level):
    X, y = simulated(n, n, p, shift=shift)
    ours = infer(X, y, method=method, level=level)
    twin = reference.profile_table(X, y, method == "firth", level)
    np.testing.assert_allclose(ours.coef, twin[:, 0], atol=2e-9)
    np.testing.assert_allclose(table_of(ours)[:, 1:3], twin[:, 1:3], atol=2e-7)
    np.testing.assert_allclose(ours.p_value, twin[:, 3], rtol=2e-6)
    Z = np.c_[np.ones(n), X]
    information = (Z.T * expit(Z @ ours.coef) * expit(-Z @ ours.coef)) @ Z
    np.testing.assert_allclose(ours.standard_error**2, np.linalg.inv(information).diagonal(), 1e-7)


@pytest.mark.parametrize("trials", [[12, 7, 1], [10**9, 10**6, 3]])
def test_firth_adds_a_half_to_each_cell_of_a_saturated_table(trials):
    successes = np.array([trials[0] // 3, 0, trials[2]])
    result = infer(pd.DataFrame({"arm": ["a", "b", "c"]}), successes, trials=trials)
    log_odds = np.log((successes + 0.5) / (trials - successes + 0.5))
    np.testing.assert_allclose(result.coef, np.r_[log_odds[0], log_odds[1:] - log_odds[0]], 1e-8)
    assert result.columns == ("intercept", "arm=b", "arm=c")
    assert np.isfinite(table_of(result)).all()
    assert (result.n_rows, result.n_positive) == (sum(trials), successes.sum())


def test_a_factor_is_tested_whole_by_the_g_test():
    successes, trials = np.array([3, 9, 0]), np.array([10, 12, 5])
    result = infer(pd.DataFrame({"arm": ["a", "b", "c"]}), successes, trials=trials, method="mle")

    def likelihood(k, n):
        return np.sum(xlogy(k, k / n) + xlogy(n - k, 1 - k / n))

    g = 2 * (likelihood(successes, trials) - likelihood(successes.sum(), trials.sum()))
    assert result.test("arm") is result.tests["arm"] is result.test(["arm=c", "arm=b"])
    assert result.test("arm").statistic == pytest.approx(g, abs=2e-6)
    assert result.test("arm").p_value == pytest.approx(chi2.sf(g, 2), rel=2e-6)


@pytest.mark.parametrize("method", ["firth", "mle"])
def test_any_set_of_coefficients_can_be_tested(method):
    X, y = clinic()
    result, coded = infer(X, y, method=method), pd.get_dummies(X, drop_first=True)
    coded = coded[["age", "site_b", "site_c", "treated"]].to_numpy(float)
    zero, firth = [np.zeros(5)], method == "firth"
    for names, held in [(["site", "treated"], (2, 3, 4)), (["intercept", "age"], (0, 1))]:
        rise = least(coded, y, firth, dict.fromkeys(held, 0.0), zero)
        rise -= least(coded, y, firth, {}, [result.coef])
        assert result.test(names).statistic == pytest.approx(2 * rise, abs=1e-5)
        assert result.test(names).degrees_of_freedom == len(held)
    assert result.test("age").p_value == pytest.approx(result.p_value[1], rel=1e-5)


def test_under_quasi_complete_separation_only_the_flag_is_infinite():
    X, y = simulated(1, 80, 2)
    flag = (np.arange(80) % 9 == 0) & (y == 1)
    result = infer(np.c_[X, flag], y, method="mle")
    twin = reference.profile_table(X[~flag], y[~flag], firth=False)
    np.testing.assert_allclose(table_of(result)[:3], twin, atol=1e-6)
    assert (result.coef[3], result.high[3], result.odds_ratio[3]) == (math.inf,) * 3
    zero, infimum = [np.zeros(4)], least(X[~flag], y[~flag], False, {}, [np.zeros(3)])
    at_end, at_zero = (least(np.c_[X, flag], y, False, {3: b}, zero) for b in (result.low[3], 0))
    assert at_end - infimum == pytest.approx(RISE, abs=1e-5)
    assert result.p_value[3] == pytest.approx(chi2.sf(2 * (at_zero - infimum), 1), rel=1e-4)


def test_under_complete_separation_a_coefficient_of_either_sign_is_undetermined():
    result = infer([-2, -1, 1, 2], [0, 0, 1, 1], method="mle")
    end = brentq(lambda b: 2 * np.logaddexp(0, [-b, -2 * b]).sum() - RISE, 0, 5)
    expected = [
        [math.nan, -math.inf, math.inf, 1],
        [math.inf, end, math.inf, chi2.sf(8 * math.log(2), 1)],
    ]
    np.testing.assert_allclose(table_of(result), expected, atol=1e-6)
    assert "aliased" not in str(result)


@pytest.mark.parametrize("seed", range(6))
def test_firth_is_finite_and_profiled_under_complete_separation(seed):
    """Some of these profiles have several branches, and each end must lie on one."""
    X, y = simulated(seed, 200, 2, signal=1e4)
    y[:2] = X[:2].sum(axis=1) > 0
    result = infer(X, y)
    assert result.separation.kind == "complete"
    assert np.abs(X @ result.coef[1:]).max() > 40  # probabilities round to 0 and 1
    mode = least(X, y, True, {}, [result.coef, np.zeros(3)])
    for end in result.low[1], result.high[1]:
        starts = [
            result.coef * end / result.coef[1] * [shift, 1, k]
            for shift in (0, 1)
            for k in (0.9, 1, 1.1)
        ]
        rises = (least(X, y, True, {1: end}, [start]) - mode for start in starts)
        assert any(rise == pytest.approx(RISE, abs=1e-4) for rise in rises)


@pytest.mark.parametrize("method", ["firth", "mle"])
@pytest.mark.parametrize("code", [999, 999_999_999])
def test_a_code_for_a_missing_value_is_a_wall_at_zero(method, code):
    X, y = simulated(3, 200, 2, signal=3)
    without = infer(X, y, method=method)
    result = infer(np.r_[X, [[code, 0]]], np.r_[y, 1], method=method)
    np.testing.assert_allclose(table_of(result)[:, :3], table_of(without)[:, :3], atol=1e-5)
    X, y = simulated(4, 30, 2, signal=0.5)
    weak = infer(np.r_[X, [[code, 0]]], np.r_[y, 1], method=method)
    assert infer(X, y, method=method).low[1] < -0.1
    assert abs(weak.low[1]) < 10 / code
    assert (weak.low[1] > 0) == (weak.p_value[1] < 0.05)


@pytest.mark.parametrize("method", ["firth", "mle"])
def test_awkward_tables_give_intervals_that_agree_with_their_tests(method):
    rng = np.random.default_rng(5)
    for case in range(150):
        n = int(rng.choice([6, 12, 30]))
        X, y = simulated(case, n, int(rng.integers(1, 5)), signal=rng.choice([1, 30]))
        X = [X, X > 0.7, np.exp(2 * X)][case % 3]
        result = infer(X, y, method=method)
        kept = ~np.isnan(result.p_value)
        coef, low, high, p_value = table_of(result)[kept].T
        assert ((p_value < 0.05) == ((low > 0) | (high < 0))).all()
        assert (((low < coef) & (coef < high)) | (~np.isfinite(coef) & (method == "mle"))).all()


@pytest.mark.parametrize(("n", "p", "shift"), [(20, 2, 0), (300, 3, -4), (40, 12, 0)])
def test_intervals_cover(n, p, shift):
    rng, covered = np.random.default_rng(n), []
    truth = np.full(p, 1 / math.sqrt(p))
    while len(covered) < 1200:
        X = rng.standard_normal((n, p))
        if 0 < (y := rng.logistic(size=n) < shift + X @ truth).sum() < n:
            result = infer(X, y)
            covered += list((result.low[1:] < truth) & (truth < result.high[1:]))
    assert 0.93 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("method", ["firth", "mle"])
def test_units_origins_and_collinearity_change_nothing(method):
    X, y = simulated(6, 100, 3)
    plain, units = infer(X, y, method=method), np.array([1e-120, 1, 1e120])
    moved = infer((X + np.array([0, 1e6, 0])) * units, y, method=method)
    np.testing.assert_allclose(
        table_of(moved)[1:, :3] * units[:, None], table_of(plain)[1:, :3], atol=1e-6
    )
    mixed = infer(np.c_[X[:, 0], X[:, 0] + 1e-8 * X[:, 1], X[:, 2]], y, method=method)
    np.testing.assert_allclose(table_of(mixed)[3], table_of(plain)[3], atol=1e-6)
    np.testing.assert_allclose(table_of(mixed)[2, :3] * 1e-8, table_of(plain)[2, :3], atol=1e-6)


@pytest.mark.parametrize("method", ["firth", "mle"])
def test_counts_are_repeated_rows_and_offsets_shift_coefficients(method):
    X, y = simulated(7, 40, 2)
    counts = np.random.default_rng(7).integers(0, 4, 40)
    weighted = infer(X, y, sample_weight=counts, method=method)
    repeated = infer(X.repeat(counts, axis=0), y.repeat(counts), method=method)
    np.testing.assert_allclose(table_of(weighted), table_of(repeated), atol=1e-9)
    shifted = infer(
        np.c_[X, X[:, 0]], y, sample_weight=counts, offset=4 * X[:, 1] - 7, method=method
    )
    np.testing.assert_allclose(
        table_of(shifted)[:3, :3] + np.c_[[-7, 0, 4]], table_of(weighted)[:, :3], atol=1e-6
    )
    assert np.isnan(table_of(shifted)[3]).all()
    assert shifted.separation.aliased == (2,) and "aliased" in str(shifted)


def test_threads_change_no_bit():
    X, y = simulated(8, 3000, 20)
    assert (table_of(infer(X, y, threads=1)) == table_of(infer(X, y, threads=3))).all()


def test_the_frame_and_the_report():
    X, y = clinic()
    outcome = pd.Categorical(np.where(y, "case", "control"), ["control", "case"], ordered=True)
    result = infer(X, outcome, formula="age + site * treated", level=0.9)
    frame = result.to_frame()
    assert list(frame.index[:3]) == ["intercept", "age", "site=b"]
    assert list(frame) == [
        *("coef", "standard_error", "low", "high", "p_value"),
        *("odds_ratio", "odds_ratio_low", "odds_ratio_high"),
    ]
    np.testing.assert_allclose(np.log(frame.iloc[:, 5:]), frame[["coef", "low", "high"]])
    assert result.positive == "case" and list(result.tests) == ["site:treated"]
    for words in (
        "Firth",
        "Positive class: case",
        "90% interval",
        "All of site:treated",
        "Separation",
    ):
        assert words in str(result) and words in result._repr_html_()


def test_names_stay_text():
    X, y = simulated(9, 30, 2)
    result = infer(pd.DataFrame(X, columns=["<script>$x$", "a\x1b[2J"]), y)
    assert "<script>" not in result._repr_html_() and "$x$" not in result._repr_html_()
    assert "\x1b" not in str(result)


def test_a_result_keeps_its_own_rows_and_a_pickle_keeps_none():
    X, y = simulated(10, 2000, 3)
    expected, result = infer(X, y).test([0, 1]), infer(X, y)
    X[:] = 0
    assert copy.deepcopy(result).test([0, 1]) == expected
    assert len(pickle.dumps(result)) < 3000
    loaded = pickle.loads(pickle.dumps(original := infer(*clinic())))
    assert loaded.test("site") == original.test("site")
    with pytest.raises(ValueError, match="a pickle does not hold"):
        loaded.test(["age", "site"])


def test_a_column_of_ones_called_intercept_shifts_no_test():
    X, y = clinic()
    assert infer(X.assign(intercept=1), y).test(["age"]) == infer(X, y).test(["age"])


def test_more_columns_than_rows_and_sparse_rows():
    X, y = simulated(11, 8, 20)
    result = infer(csr_array(X), y)
    np.testing.assert_allclose(
        np.c_[np.ones(8), X[:, :7]] @ result.coef[:8], np.log(3) * (2 * y - 1)
    )
    assert result.separation.aliased == tuple(range(7, 20))


def test_models_with_only_an_intercept_or_with_none():
    assert infer(np.zeros((5, 0)), [1, 0, 0, 0, 0]).coef == pytest.approx([math.log(1.5 / 4.5)])
    result = infer([0, 0, 1, 1, 1], [1, 0, 1, 1, 0], intercept=False, method="mle")
    assert result.columns == (0,) and result.coef == pytest.approx([math.log(2)])
    tied = infer([0, 0, 1], [1, 0, 1], intercept=False, method="mle")
    assert tied.low == pytest.approx([-math.log(math.expm1(RISE))], abs=1e-6)


def test_bad_input_is_named():
    X, y = clinic()
    for options, message in [({"method": "wald"}, "method must be"), ({"level": 95}, "level")]:
        with pytest.raises(ValueError, match=message):
            infer(X, y, **options)
    for names, message in [("sight", "site"), ([], "no name"), ("copy", "copy is aliased")]:
        with pytest.raises(ValueError, match=message):
            infer(X.assign(copy=X.age), y).test(names)
    with pytest.raises(ValueError, match="values, not its name"):
        infer(X, "treated")
    with pytest.raises(ValueError, match="no coefficient"):
        infer(np.zeros((4, 2)), [0, 1, 0, 1], intercept=False)
    with pytest.raises(LimitError, match="at most 500"):
        infer(pd.DataFrame({"id": pd.Categorical(np.arange(4000) // 2)}), np.arange(4000) % 2)


def test_reports_count_each_row_as_often_as_it_stands_for():
    X, counts = [[0, 0], [1, 0], [2, 1]], {"trials": [1000, 1000, 1000]}
    assert "1,000 rows are predicted" in str(infer(X, [300, 400, 1000], **counts))
    assert separation(X, [300, 400, 1000], **counts).n_separated == 1000
    assert "without 1,000" in str(diagnose(X, [300, 600, 1000], **counts, rng=0))


def test_an_exact_joint_test_is_not_printed_as_a_chi_square():
    X = pd.DataFrame({"arm": ["a", "b", "c"]})
    result = infer(X, [1, 4, 6], trials=[7, 7, 7], method="exact")
    for text in str(result), str(result.test("arm=b")):
        assert "(exact probability test)" in text and "freedom" not in text


def test_rows_far_out_and_on_their_own_side_do_not_stall_the_search():
    X = np.c_[[-1.225e8, 8.447e7, 0.1717, 0.5828, 1.248e8, 0.4544], [1, 0, 0, 0, 1, 1]]
    y = np.array([1, 0, 1, 0, 0, 1])

    def objective(v):
        z = X @ (v * [1e-8, 1])
        losses = np.logaddexp(0, np.outer((-1, 1), z))
        information = (X.T * np.exp(-losses.sum(axis=0))) @ X
        return np.where(y, *losses).sum() - np.linalg.slogdet(information)[1] / 2

    expected = minimize(objective, [0, 0], method="Nelder-Mead", tol=1e-9).x
    assert infer(X, y, intercept=False).coef * [1e8, 1] == pytest.approx(expected, abs=1e-5)
