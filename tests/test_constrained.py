"""The ball-constrained fit, against its optimality conditions, its twin and scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from shtarkov import ConstrainedLogisticRegression as Constrained
from shtarkov import LimitError, MDLLogisticRegression, diagnose, probit, reference
from shtarkov._data.dataset import Dataset
from shtarkov._fit.fit import fit


def parameters(model):
    return np.r_[model.intercept_, model.coef_[0]]


def largest_margin(X, y):
    """The hard-margin hyperplane as (intercept, unit normal), by a quadratic programme."""
    rows = np.c_[np.ones(len(X)), X] * (2 * y - 1)[:, None]
    found = minimize(
        lambda w: w[1:] @ w[1:],
        np.zeros(rows.shape[1]),
        jac=lambda w: np.r_[0, 2 * w[1:]],
        constraints={"type": "ineq", "fun": lambda w: rows @ w - 1, "jac": lambda w: rows},
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 500},
    ).x
    return found / np.linalg.norm(found[1:])


@parametrize_with_checks([Constrained(), Constrained(radius=5.0, fit_intercept=False)])
def test_scikit_learn_conventions(estimator, check):
    if sklearn.__version__.startswith("1.6.") and "sample_weight_equivalence" in repr(check):
        pytest.skip("that release's check merges classes differently for its two fits")
    check(estimator)


def test_matches_r_on_raw_iris():
    X, species = load_iris(return_X_y=True)
    model = Constrained().fit(X, species == 2)
    glm = [-42.6378038130289, -2.46522019518674, -6.68088701407955, 9.42938515392783, 18.2861368879]
    np.testing.assert_allclose(parameters(model), glm, rtol=0, atol=1e-8)
    assert not model.on_boundary_


@pytest.mark.parametrize(("n", "p"), [(50, 1), (700, 40), (30_000, 4), (25_000, 30)])
def test_maximum_likelihood_on_every_route(n, p):
    X, y = probit.sample(n, p, 0.7, rng=n)
    X = X @ np.triu(np.ones((p, p))) + 3
    peer = LogisticRegression(C=1e300, solver="newton-cholesky", tol=1e-13).fit(X, y)
    for radius in ("auto", 1e6):
        model = Constrained(radius).fit(X, y)
        np.testing.assert_allclose(parameters(model), parameters(peer), rtol=0, atol=1e-7)
        assert not model.on_boundary_


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "p", "sigma"), [(200, 4, 0.3), (40, 3, 0), (12, 20, 1)])
@pytest.mark.parametrize("radius", [1e-3, 1.5, 4.0])
def test_matches_the_twin_where_the_constraint_binds(n, p, sigma, radius, intercept):
    X, y = probit.sample(n, p, sigma, rng=0)
    X = np.c_[X, X[:, 0] - X[:, 1]] * np.linspace(0.3, 1, p + 1)
    model = Constrained(radius, intercept).fit(X, y)
    coef, offset = reference.constrained_fit(X, y, radius, intercept)
    np.testing.assert_allclose(parameters(model), [offset, *coef], rtol=0, atol=1e-7 * radius)
    assert model.on_boundary_
    assert model.norm_ == pytest.approx(radius, rel=1e-12)
    np.testing.assert_allclose(model.direction_ * model.norm_, model.coef_[0])


@pytest.mark.parametrize("radius", [1e9, 1e15, 1e300])
@pytest.mark.parametrize(("n", "p"), [(60, 2), (300, 6), (10, 25)])
def test_direction_is_of_largest_margin_where_the_loss_underflows(n, p, radius):
    X, y = probit.sample(n, p, 0, rng=1)
    X = X * np.linspace(1, 5, p) + 2
    model = Constrained(radius).fit(X, y)
    np.testing.assert_allclose(parameters(model) / radius, largest_margin(X, y), rtol=0, atol=1e-6)
    assert model.on_boundary_


def test_direction_is_of_the_gradient_in_a_tiny_ball():
    X, y = probit.sample(100, 3, 1, rng=2)
    X *= [1, 10, 100]
    gradient = (y - y.mean()) @ X
    model = Constrained(1e-200).fit(X, y)
    np.testing.assert_allclose(model.coef_[0] * 1e200, gradient / np.linalg.norm(gradient), 1e-8)
    assert expit(model.intercept_[0]) == pytest.approx(y.mean())


@pytest.mark.parametrize("radius", [300.0, 1e6, 1e200])
def test_quasi_separation_keeps_the_finite_part_and_shares_the_rest(radius):
    X, y = probit.sample(120, 2, 1, rng=3)
    flags = np.zeros((120, 2))
    flags[np.flatnonzero(y == 1)[:5], 0], flags[np.flatnonzero(y == 0)[:5], 1] = 1, 2
    rest = ~flags.any(axis=1)
    model = Constrained(radius).fit(np.c_[X, flags], y)
    finite = parameters(Constrained().fit(X[rest], y[rest]))
    np.testing.assert_allclose(parameters(model)[:3], finite, rtol=0, atol=1e-7)
    # Equal margins need the flag that is half as large to have twice the coefficient.
    expected = np.array([2, -1]) / np.sqrt(5)
    np.testing.assert_allclose(model.direction_[2:], expected, rtol=0, atol=3 / radius + 1e-8)
    assert model.on_boundary_
    assert model.norm_ == pytest.approx(radius, rel=1e-12)


@pytest.mark.parametrize("sigma", [0, 0.5])
def test_auto_does_not_depend_on_units(sigma):
    X, y = probit.sample(80, 4, sigma, rng=4)
    moved = (X + np.array([0, 1e3, 0, -7])) * [1e150, 1e-3, 1e-150, 1e6]
    plain, scaled = Constrained().fit(X, y), Constrained().fit(moved, y)
    np.testing.assert_allclose(scaled.decision_function(moved), plain.decision_function(X), 0, 1e-6)
    assert plain.on_boundary_ == scaled.on_boundary_ == (sigma == 0)
    if sigma == 0:
        assert np.linalg.norm(plain.coef_ * X.std(axis=0)) == pytest.approx(80)


def test_auto_is_maximum_likelihood_with_predictors_in_the_thousands():
    x = np.r_[np.linspace(-100, 100, 200), 0.01, -0.01, 0.02, -0.02][:, None]
    y = np.r_[x[:200, 0] > 0, 0, 1, 1, 0]
    model = Constrained().fit(x, y)
    score = model.decision_function(x)
    assert np.abs(score).max() > 2000
    assert not model.on_boundary_
    np.testing.assert_allclose((y - expit(score)) @ np.c_[np.ones(204), x], 0, atol=1e-10)
    assert np.isfinite(model.predict_log_proba(x)).all()


def test_collinear_columns_get_the_shortest_coefficients():
    X, y = probit.sample(200, 2, 1, rng=5)
    plain = Constrained().fit(X, y)
    b, u, v = parameters(plain)
    wide = np.c_[X * [1e3, 1e-3], 2e3 * X[:, 0], np.full(200, 0.1), np.zeros(200)]
    found = parameters(Constrained().fit(wide, y))
    np.testing.assert_allclose(found, [b, u / 5e3, v * 1e3, 2 * u / 5e3, 0, 0], rtol=1e-7)
    wide *= [1e30, 1e-30, 1e30, 1, 1]
    score = Constrained().fit(wide, y).decision_function(wide)
    np.testing.assert_allclose(score, plain.decision_function(X), rtol=0, atol=1e-8)


@pytest.mark.parametrize("radius", ["auto", 1.0, 1e4])
@pytest.mark.parametrize("sigma", [0, 0.8])
def test_integer_weights_are_repeated_rows(sigma, radius):
    X, y = probit.sample(60, 3, sigma, rng=6)
    counts = np.arange(60) % 4
    weighted = Constrained(radius).fit(X, y, counts)
    repeated = Constrained(radius).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(parameters(weighted), parameters(repeated), rtol=1e-7)


def test_awkward_tables_give_a_feasible_fit_that_improves_with_the_radius():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n, p = rng.choice([4, 12, 60]), rng.integers(1, 7)
        X = np.c_[rng.random((n, p)) < 0.25, rng.integers(-2, 3, n)].astype(float)
        y = np.r_[0, 1, X[2:, 0] + 0.5 * rng.standard_normal(n - 2) > 0.3]
        spread = rng.choice([0, 6, 150])
        X = np.c_[X, X[:, 0]] * 10 ** rng.uniform(-spread, spread, p + 2)
        last = np.inf
        for radius in (1e-50, 1, 30, 1e5):
            model = Constrained(radius).fit(X, y)
            loss = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).sum()
            assert model.norm_ <= radius * (1 + 1e-9)
            assert loss <= last * (1 + 1e-6) + 1e-9
            last = loss


@pytest.mark.parametrize(("n", "p", "epsilon"), [(100, 3, 0.5), (15, 40, 2.0), (30, 3, 1e-6)])
def test_penalized_fit_is_scikit_learns_ridge(n, p, epsilon):
    X, y = probit.sample(n, p, 0.1, rng=7)
    weights = np.linspace(0.5, 2, n)
    ours = fit(Dataset(X, True, y.astype(float), weights), epsilon=epsilon)
    peer = LogisticRegression(C=0.5 / epsilon, solver="newton-cholesky", tol=1e-14)
    peer.fit(X, y, weights)
    np.testing.assert_allclose([ours.intercept, *ours.coef], parameters(peer), 1e-6, 1e-9)


@pytest.mark.parametrize("options", [{"epsilon": 1e-12}, {"radius": 1e6}])
@pytest.mark.parametrize("flagged", [0, 5])
def test_offsets_survive_aliased_columns_and_separation(options, flagged):
    X, y = probit.sample(200, 2, 1, rng=9)
    y, flag = np.r_[np.ones(flagged), y[flagged:]], np.arange(200) < flagged
    plain = fit(Dataset(X[~flag], True, y[~flag]))
    shifted = fit(Dataset(np.c_[X, X[:, 0], flag], True, y, offsets=3 * X[:, 1] - 2), **options)
    found = [shifted.intercept - 2, shifted.coef[0] + shifted.coef[2], shifted.coef[1] + 3]
    np.testing.assert_allclose(found, [plain.intercept, *plain.coef], atol=1e-6)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_and_text_labels(frame):
    X, y = probit.sample(50, 2, 1, rng=8)
    table = frame({"dose": X[:, 0], "smoker": X[:, 1] > 0})
    model = Constrained().fit(table, np.array(["no", "yes"])[y])
    clean = Constrained().fit(np.c_[X[:, 0], X[:, 1] > 0], y)
    np.testing.assert_array_equal(parameters(model), parameters(clean))
    assert list(model.feature_names_in_) == ["dose", "smoker"]
    assert set(model.predict(table)) == {"no", "yes"}
    with pytest.raises(ValueError, match="in that order"):
        model.predict(table[["smoker", "dose"]])


@pytest.mark.parametrize("sigma", [0, 1])
def test_x_is_read_in_place(sigma):
    X, y = probit.sample(20_000, 20, sigma, rng=9)
    X.flags.writeable = False
    tracemalloc.start()
    Constrained().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize(
    ("radius", "y", "weights", "message"),
    [
        ("auto", [1, 1, 1], None, "only one class"),
        ("auto", [0, 1, 1], [0, 1, 1], "only one class"),
        ("auto", [0, 1, 2], None, "3 classes"),
        ("auto", [0, 1, 1], [1, -1, 1], "sample_weight is negative at row 1"),
        ("auto", [0, 1, 1], [1, np.nan, 1], "sample_weight has NaN at row 1"),
        ("large", [0, 1, 1], None, "radius"),
        (-1, [0, 1, 1], None, "radius"),
        (np.inf, [0, 1, 1], None, "radius"),
        (1e308, [0, 1, 1], None, "radius"),
    ],
)
def test_bad_input_is_named(radius, y, weights, message):
    with pytest.raises(ValueError, match=message):
        Constrained(radius).fit([[100], [200], [300]], y, weights)


@pytest.mark.parametrize("radius", [1e10, 1e30])
def test_a_sliver_of_a_gap_is_found_at_any_radius(radius):
    x = np.r_[np.linspace(-1, 0.2, 20), 0.3 - 1e-10, 0.3 + 1e-10, np.linspace(0.4, 1, 20)][:, None]
    model = Constrained(radius).fit(x, x[:, 0] > 0.3)
    assert model.norm_ == pytest.approx(radius)
    assert -model.intercept_[0] / model.coef_[0, 0] == pytest.approx(0.3, abs=1e-12)


@pytest.mark.parametrize(
    ("radius", "intercept"), [(1e-3, True), (3, True), (3, False), (1e3, True), ("auto", True)]
)
def test_large_sparse_rows_stay_sparse(radius, intercept, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(0, 12, 600).astype(str) for name in "ab"})
    X = pd.get_dummies(frame).to_numpy(float)
    y, weights = X @ rng.normal(size=24) > rng.logistic(size=600), rng.uniform(0.5, 2, 600)
    model = Constrained(radius, intercept)
    expected = clone(model).fit(X, y, weights)
    monkeypatch.setattr("shtarkov._fit.constrained._EXPANDED_CELLS", 0)
    monkeypatch.setattr("shtarkov._data.table.MAX_DENSE_CELLS", 0)
    model.fit(csr_array(X), y, weights)
    assert model.on_boundary_ == expected.on_boundary_
    np.testing.assert_allclose(
        model.predict_proba(csr_array(X)), expected.predict_proba(X), atol=1e-5
    )
    if radius != "auto":
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5 * model.norm_)


def test_factors_have_no_reference_level_and_dates_are_refused():
    site, y = np.repeat(["a", "b", "c"], 10), np.arange(30) % 10 < np.repeat([2, 5, 10], 10)
    tables = pl.DataFrame({"site": site}), pl.DataFrame({"site": np.where(site == "a", "z", site)})
    first, second = (Constrained(2).fit(X, y).predict_proba(X) for X in tables)
    np.testing.assert_allclose(first, second, atol=1e-10)
    dates = pl.DataFrame({"day": np.arange(30).astype("M8[D]")})
    with pytest.raises(ValueError, match="date"):
        Constrained().fit(dates, y)


def with_one_code(code):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(100, 3))
    y = rng.random(100) < 1 / (1 + np.exp(-X[:, 0]))
    X[0, 0], y[0] = code, True
    return X, y


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("radius", ["auto", 1.0])
@pytest.mark.parametrize("code", [9999, 9_999_999_999, 1e13])
def test_a_code_on_its_own_side_leaves_the_fit_of_the_other_rows(code, radius, intercept):
    X, y = with_one_code(code)
    coded, rest = (Constrained(radius, intercept).fit(X[first:], y[first:]) for first in (0, 1))
    assert coded.coef_ == pytest.approx(rest.coef_, abs=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("radius", ["auto", 1.0])
def test_a_fill_value_that_hides_its_column_is_named(radius, intercept):
    with pytest.raises(LimitError, match=r"1e\+20 at row 0 of column 0"):
        Constrained(radius, intercept).fit(*with_one_code(1e20))


def test_other_fits_in_raw_units_name_a_fill_value_too():
    for call in (
        diagnose,
        MDLLogisticRegression(0).fit,
        MDLLogisticRegression(standardize=False).fit,
    ):
        with pytest.raises(LimitError, match="marks a missing value"):
            call(*with_one_code(1e20))
