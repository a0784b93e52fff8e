import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logsumexp
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import shtarkov
from shtarkov import MDLLogisticRegression, reference
from shtarkov._base.native import core
from shtarkov._choice.penalty import shared_draws
from shtarkov._data.basis import Basis


def noisy(size, columns, signal=2.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, columns))
    y = signal * X.sum(axis=1) / math.sqrt(columns) + 0.5 + rng.logistic(size=size) > 0
    return X, y.astype(int)


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@parametrize_with_checks([MDLLogisticRegression(), MDLLogisticRegression(0.5, False, False)])
def test_follows_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


def test_works_in_a_pipeline_and_a_grid_search():
    X, _ = noisy(200, 2)
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    pipeline = make_pipeline(PolynomialFeatures(), MDLLogisticRegression())
    grid = {"polynomialfeatures__degree": [1, 2], "mdllogisticregression__epsilon": ["auto", 100]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, y)
    assert search.best_params_ == {name: values[name[0] == "p"] for name, values in grid.items()}
    assert search.best_estimator_.score(X, y) > 0.95


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_coefficients_are_the_ridge_fit_in_the_units_of_x(intercept, standardize):
    X, y = noisy(120, 4)
    X = X * [1, 10, 0.1, 3] + [0, 5, 0, -1]
    model = MDLLogisticRegression("auto", intercept, standardize).fit(X, y)
    spread = np.sqrt(np.mean((X - intercept * X.mean(axis=0)) ** 2, axis=0)) ** standardize
    ridge = LogisticRegression(
        C=0.5 / model.epsilon_, fit_intercept=intercept, solver="newton-cholesky", tol=1e-12
    ).fit(X / spread, y)
    np.testing.assert_allclose(model.coef_, ridge.coef_ / spread, rtol=1e-6)
    np.testing.assert_allclose(model.intercept_, ridge.intercept_, rtol=1e-6)
    np.testing.assert_array_equal(model.predict(X), ridge.predict(X / spread))


@pytest.mark.parametrize(
    ("size", "columns", "signal"),
    [(16, 2, 3), (16, 5, 100), (16, 30, 100), (16, 3, 0), (150, 8, 2), (100, 2, 1e3), (60, 25, 5)],
)
def test_no_penalty_gives_a_much_shorter_code(size, columns, signal):
    X, y = noisy(size, columns, signal)
    chosen = MDLLogisticRegression().fit(X, y).epsilon_
    options = {"method": "enumerate"} if size <= 16 else {"method": "sample", "tol": 0.06, "rng": 0}
    lengths = [
        shtarkov.code_length(standardized(X), y, chosen * factor, intercept=True, **options).value
        for factor in (1, 1 / 10, 1 / 2, 2, 10, 1000)
    ]
    assert lengths[0] <= min(lengths) + 0.2


def test_finds_a_signal_that_lies_in_a_narrow_direction():
    rng = np.random.default_rng(0)
    common, narrow = rng.standard_normal((2, 200))
    X = np.column_stack([common, common + 1e-3 * narrow, rng.standard_normal(200)])
    y = 4 * narrow + rng.logistic(size=200) > 0
    assert MDLLogisticRegression().fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_noise_in_many_columns_is_not_fitted(seed):
    X, y = noisy(50, 48, signal=0, seed=seed)
    assert MDLLogisticRegression().fit(X, y).epsilon_ > 1


@pytest.mark.parametrize("intercept", [True, False])
def test_score_matches_the_twin(intercept):
    X, y = noisy(60, 2)
    X[:, 1] = X[:, 1] > 0.8
    basis = Basis.of(X, intercept)
    draws = shared_draws(2, 4096, np.random.default_rng(0))
    log_epsilon, score = core.choose_penalty(*basis[:3], y, draws, 0)
    at = [
        reference.jeffreys_score(X, y, math.exp(log_epsilon + k), intercept) for k in (0, -0.3, 0.3)
    ]
    assert score == pytest.approx(at[0], abs=0.03)
    assert at[0] < min(at[1:])


@pytest.mark.parametrize(("size", "columns"), [(14, 3), (200, 6)])
def test_code_length_is_that_of_the_standardized_columns(size, columns):
    X, y = noisy(size, columns)
    model = MDLLogisticRegression(random_state=np.random.RandomState(0))
    for labels in (np.roll(y, 1), y):
        model.fit(7 * X + 3, labels)
        length = shtarkov.code_length(
            standardized(X), labels, model.epsilon_, intercept=True, rng=1
        )
        assert abs(model.code_length_ - length.value) <= model.code_length_error_ + length.error
        assert model.code_length_error_ <= 0.021
    assert pickle.loads(pickle.dumps(model)).code_length_ == model.code_length_


def test_a_model_past_the_limit_of_code_length_still_predicts_and_displays():
    X, y = noisy(210, 205)
    model = MDLLogisticRegression(10).fit(X, y)
    assert model.score(X, y) > 0.7
    assert "MDLLogisticRegression" in model._repr_html_()
    with pytest.raises(shtarkov.LimitError, match="rank"):
        _ = model.code_length_


def test_an_unfitted_model_has_no_code_length():
    assert not hasattr(MDLLogisticRegression(), "code_length_")


def test_probabilities_are_near_the_exact_posterior_mean():
    X, y = noisy(30, 2, signal=3)
    model = MDLLogisticRegression(0.2, False, False).fit(X, y)
    grid = np.stack(np.meshgrid(*[np.linspace(-8, 8, 161)] * 2)).reshape(2, -1)
    log_density = -np.logaddexp(0, (1 - 2 * y)[:, None] * (X @ grid)).sum(0) - 0.2 * (grid**2).sum(
        0
    )
    queries = 4 * noisy(200, 2, seed=1)[0]
    exact = expit(queries @ grid) @ np.exp(log_density - logsumexp(log_density))
    averaged_error = np.abs(model.predict_proba(queries)[:, 1] - exact).mean()
    assert averaged_error < 0.02
    assert averaged_error < 0.5 * np.abs(expit(queries @ model.coef_[0]) - exact).mean()


def test_averaging_beats_the_plug_in_fit_on_a_small_sample():
    X, y = load_breast_cancer(return_X_y=True)
    averaged = plug_in = 0
    for start in range(8):
        model = MDLLogisticRegression().fit(X[start::8], y[start::8])
        rest = np.arange(len(y)) % 8 != start
        averaged += log_loss(y[rest], model.predict_proba(X[rest]))
        plug_in += log_loss(y[rest], expit(X[rest] @ model.coef_[0] + model.intercept_))
    assert averaged < plug_in


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("size", "columns", "signal", "epsilon"),
    [(80, 5, 2, 0.5), (40, 3, 100, 1e-4), (12, 30, 2, 0.3), (100, 3, 1, 0), (300, 40, 3, 2)],
)
def test_last_step_matches_two_plain_refits(size, columns, signal, epsilon, intercept):
    X, y = noisy(size, columns, signal)
    queries = noisy(19, columns, seed=1)[0] * np.geomspace(0.01, 1000, 19)[:, None]
    queries = np.vstack([queries, X[:1], np.zeros(columns)])
    model = MDLLogisticRegression(epsilon, intercept, standardize=False).fit(X, y)
    probabilities, regrets = reference.last_step(X, y, queries, epsilon, intercept)
    np.testing.assert_allclose(model.predict_proba_nml(queries)[:, 1], probabilities, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba_nml(queries).sum(axis=1), 1, rtol=1e-14)
    np.testing.assert_allclose(model.predict_regret(queries), regrets, atol=1e-9)


def test_last_step_is_the_same_on_any_number_of_threads(monkeypatch):
    X, y = noisy(300, 20)
    model = MDLLogisticRegression().fit(X, y)
    results, used, refit = [], [], core.refit_with_queries
    monkeypatch.setattr("shtarkov._base.native.BRIEF_SECONDS", 0)
    monkeypatch.setattr(core, "refit_with_queries", lambda *a: used.append(a[-1]) or refit(*a))
    for threads in (1, 2):
        monkeypatch.setattr(core, "available_threads", lambda threads=threads: threads)
        results.append(model.predict_regret(X))
    assert used == [1, 2]
    np.testing.assert_array_equal(*results)


def test_regret_flags_rows_off_the_training_data():
    X, y = noisy(200, 2)
    X = np.column_stack([X, X[:, 1]])
    model = MDLLogisticRegression().fit(X, y)
    assert model.predict_regret([[0, 3, -3]])[0] > 3 * model.predict_regret(X).max()


def test_units_row_order_and_containers_change_nothing():
    X, y = noisy(90, 4)
    clean = MDLLogisticRegression().fit(X, y)
    units = np.array([1e-150, 1e150, 1e6, 1])
    names = list("abcd")
    for table, labels, order in [
        (X * units + [0, 0, 1e9, 0], 2 * y - 1, slice(None)),
        (X[::-1], y[::-1], slice(None, None, -1)),
        (pd.DataFrame(X, columns=names), pd.Series(np.where(y, "yes", "no")), slice(None)),
        (pl.DataFrame(X, schema=names), pl.Series(y > 0), slice(None)),
        (X.tolist(), (y + 1).tolist(), slice(None)),
    ]:
        model = MDLLogisticRegression().fit(table, labels)
        assert model.epsilon_ == pytest.approx(clean.epsilon_, rel=1e-8)
        for method in ("predict_proba", "predict_regret"):
            expected = getattr(clean, method)(X)[order]
            np.testing.assert_allclose(getattr(model, method)(table), expected, atol=1e-9)


def awkward_tables():
    X, y = noisy(40, 3)
    return {
        "repeated and constant": (np.column_stack([X, X, np.ones(40), np.zeros(40)]), y),
        "all constant": (np.ones((40, 2)), y),
        "all zero": (np.zeros((40, 2)), y),
        "separable": (X, X[:, 0] > 0),
        "quasi-separable": (np.column_stack([X, y * (X[:, 0] > 0)]), y),
        "wide": noisy(8, 200),
        "two rows": (X[:2], [0, 1]),
        "one positive": (X, np.arange(40) == 7),
        "scales": (X * [1e-150, 1, 1e150], y),
        "tiny": (X * 1e-150, y),
        "huge": (X * 1e150, y),
    }


@pytest.mark.parametrize("name", awkward_tables())
@pytest.mark.parametrize("epsilon", ["auto", 1e-8, 1e300, math.inf])
@pytest.mark.parametrize(("intercept", "standardize"), [(1, 1), (0, 1), (1, 0), (0, 0)])
def test_awkward_tables_give_sound_predictions(name, epsilon, intercept, standardize):
    X, y = awkward_tables()[name]
    model = MDLLogisticRegression(epsilon, bool(intercept), bool(standardize)).fit(X, y)
    assert np.isfinite([*model.coef_[0], *model.intercept_]).all()
    queries = np.vstack([X, X[::-1] + 1, 1e9 * X, 1e150 * np.ones_like(X[:1])])
    for probabilities in (model.predict_proba(queries), model.predict_proba_nml(queries)):
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    regrets = model.predict_regret(queries)
    assert ((regrets >= 0) & (regrets <= math.log(2))).all()


@pytest.mark.parametrize(
    ("epsilon", "y", "message"),
    [
        (-1, [0, 1, 0, 1], "epsilon must be zero or positive"),
        (math.nan, [0, 1, 0, 1], "epsilon must be zero or positive"),
        ("best", [0, 1, 0, 1], "a number or 'auto', not 'best'"),
        (0, [0, 0, 1, 1], "separated, so epsilon=0 has no finite fit"),
        ("auto", [1, 1, 1, 1], "only one class"),
        ("auto", [0, 1, 2, 1], "3 classes"),
    ],
)
def test_bad_input_is_named(epsilon, y, message):
    with pytest.raises(ValueError, match=message):
        MDLLogisticRegression(epsilon).fit([[1], [2], [3], [4]], y)


def test_constant_columns_have_the_code_length_of_a_coin():
    model = MDLLogisticRegression(random_state=0).fit(np.ones((300, 2)), np.arange(300) % 2)
    coin = shtarkov.code_length(np.ones(300), np.arange(300) % 2, 0)
    assert abs(model.code_length_ - coin.value) <= model.code_length_error_ + coin.error


def test_an_overflowing_row_leaves_its_neighbours_as_they_were():
    X, y = shtarkov.probit.sample(3000, 3, 0.5, rng=0)
    model = shtarkov.MDLLogisticRegression().fit(X[:100], y[:100])
    scores = model.decision_function(np.vstack([X, np.full(3, 1e200)]))
    assert np.isfinite(scores[-1])
    np.testing.assert_allclose(scores[:-1], model.decision_function(X), rtol=1e-10, atol=1e-12)
