"""The classifier: its fit, its options, and its input."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mdl_tables import SHAPES, classes_of, cross_validated, noisy, sites, standardized, words
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import shtarkov
from shtarkov import MDLLogisticRegression
from shtarkov._choice import spectrum


@parametrize_with_checks([MDLLogisticRegression(), MDLLogisticRegression(0.5, True, False)])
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


@pytest.mark.parametrize("classes", [2, 3, 11])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("size", "columns"), SHAPES[1:4])
def test_epsilon_is_that_of_scikit_learn_with_any_classes_and_weights(size, columns, form, classes):
    X = noisy(size, columns)[0] + 1
    y, weights = np.arange(size) % classes, np.random.default_rng(0).uniform(0.2, 3, size)
    model = MDLLogisticRegression(2.0, standardize=False).fit(form(X), y, weights)
    ridge = LogisticRegression(C=0.25, solver="newton-cg", tol=1e-11).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, ridge.coef_, atol=1e-6)
    np.testing.assert_allclose(model.intercept_, ridge.intercept_, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("size", "columns"), SHAPES[1:4])
def test_unpenalized_columns_have_no_gradient(size, columns, classes):
    X = noisy(size, columns)[0]
    X, y = X * np.geomspace(1e-2, 1e2, columns), classes_of(X, classes)
    model = MDLLogisticRegression(unpenalized=[0, 2]).fit(X, y)
    z = X @ model.coef_.T + model.intercept_
    residuals = np.eye(classes)[y] - softmax(z if classes > 2 else z * [0, 1], axis=1)
    gradient = (residuals.T @ standardized(X))[-len(model.coef_) :]
    expected = 2 * model.epsilon_ * model.coef_ * X.std(axis=0)
    expected[:, [0, 2]] = 0
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_an_unpenalized_factor_keeps_its_frequencies_under_any_penalty():
    frame = pd.DataFrame({"arm": np.repeat(["a", "b", "c"], 40), "x": noisy(120, 1)[0][:, 0]})
    y = np.arange(120) % 40 < np.repeat([5, 20, 30], 40)
    model = MDLLogisticRegression(1e12, unpenalized="arm").fit(frame, y)
    assert model.coef_names_ == ("arm=a", "arm=b", "arm=c", "x")
    expected = np.repeat([5, 20, 30], 40) / 40
    np.testing.assert_allclose(model.predict_proba(frame)[:, 1], expected, atol=0.005)
    hedged = model.predict_proba_nml(frame)[:, 1]
    np.testing.assert_allclose(hedged, expected, atol=0.015)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("size", "columns"), SHAPES[:4])
def test_weights_are_repeated_rows_and_sparse_rows_are_dense_ones(size, columns, classes):
    X = noisy(size, columns)[0]
    X, y = X * (X > 0.3), classes_of(X, classes)
    X[:, 0] = X[:, 0] == 0
    copies = np.random.default_rng(0).integers(0, 4, size)
    repeated = MDLLogisticRegression().fit(X.repeat(copies, axis=0), y.repeat(copies))
    for form in (np.asarray, sparse.csr_array, sparse.csc_matrix):
        model = MDLLogisticRegression().fit(form(X), y, copies)
        assert model.epsilon_ == pytest.approx(repeated.epsilon_, rel=1e-5)
        np.testing.assert_allclose(
            model.predict_proba(form(X)), repeated.predict_proba(X), atol=1e-6
        )


def test_sparse_rows_may_be_unsorted_repeated_or_faulty():
    X, y = words(200, 300)
    model = MDLLogisticRegression().fit(X, y)
    expected = model.predict_proba(X.toarray())
    ends = X.nnz - X.indptr[::-1]
    backwards = sparse.csr_array((X.data[::-1], X.indices[::-1], ends), X.shape)
    np.testing.assert_allclose(model.predict_proba(backwards), expected[::-1])
    halves = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    np.testing.assert_allclose(model.predict_proba(halves), expected)
    assert halves.nnz == 2 * X.nnz
    X.data[X.indptr[7]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7"):
        model.predict_proba(X)


def test_sparse_rows_may_have_columns_far_from_zero():
    X, y = noisy(80, 50)
    X = X * (X > 0) + 1e10 * (np.arange(50) % 7 == 0)
    queries = np.vstack([X, X[:1] * (np.arange(50) > 0)])
    expected = MDLLogisticRegression().fit(X, y).predict_proba(queries)
    model = MDLLogisticRegression().fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(model.predict_proba(sparse.csr_array(queries)), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_twelve_orders_apart_still_give_the_ridge_fit(classes, form):
    X, y = noisy(60, 40)[0], np.arange(60) % classes
    weights = np.geomspace(1e-6, 1e6, 60)
    model = MDLLogisticRegression(1e-3, standardize=False).fit(form(X), y, weights)
    z = X @ model.coef_.T + model.intercept_
    residuals = np.eye(classes)[y] - softmax(z if classes > 2 else z * [0, 1], axis=1)
    gradient = ((residuals.T * weights) @ X)[-len(model.coef_) :]
    np.testing.assert_allclose(gradient, 2e-3 * model.coef_, atol=1e-6)


def test_the_origin_of_a_variable_in_a_product_changes_nothing():
    X = noisy(200, 2)[0]
    frame = pd.DataFrame({"t": X[:, 0], "arm": np.where(X[:, 1] > 0, "a", "b")})
    y = 2 * X[:, 0] * np.sign(X[:, 1]) + np.random.default_rng(1).logistic(size=200) > 0
    found = []
    for table in (frame, frame.assign(t=frame.t + 2000)):
        model = MDLLogisticRegression(formula="t * arm + I(t**2)").fit(table, y)
        z = model._rows(table) @ model.coef_[0] + model.intercept_
        chances = pickle.loads(pickle.dumps(model)).predict_proba(table)[:, 1]
        found.append([z, chances, model.predict_regret(table)])
        np.testing.assert_allclose(expit(z), chances, atol=0.05)
        assert model.score(table, y) > 0.7
    np.testing.assert_allclose(*found, atol=1e-5)


def test_class_weights_are_sample_weights():
    X, y = noisy(100, 5)
    for class_weight, weights in [({0: 3}, [3, 1]), ("balanced", 50 / np.bincount(y))]:
        model = MDLLogisticRegression(class_weight=class_weight).fit(X, y)
        weighted = MDLLogisticRegression().fit(X, y, np.take(weights, y))
        np.testing.assert_allclose(model.predict_proba(X), weighted.predict_proba(X), atol=1e-12)


def test_large_sparse_rows_stay_sparse():
    X, y = words(6000, 30_000)
    tracemalloc.start()
    model = MDLLogisticRegression().fit(X[:4000], y[:4000])
    accuracy = model.score(X[4000:], y[4000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.7 and peak < 20e6  # dense rows would take 960 MB


@pytest.mark.parametrize("weighted", [False, True])
def test_the_lanczos_rule_gives_the_log_determinant(weighted):
    X = words(600, 900)[0]
    counts = np.random.default_rng(0).uniform(0.5, 3, 600) if weighted else np.ones(600)
    centre = counts @ X / counts.sum()
    exact = np.linalg.svd(np.sqrt(counts)[:, None] * (X.toarray() - centre), compute_uv=False) ** 2
    nodes, weights = spectrum.eigenvalues(X, centre, np.sqrt(counts) if weighted else None)
    for scale in (0.001, 0.03, 1):
        terms = np.log1p(scale * exact)
        deviation = math.sqrt(2 * terms @ terms / 8)  # at most, for the mean of 8 probes
        assert abs(weights @ np.log1p(scale * nodes) - terms.sum()) < 2 * deviation


@pytest.mark.parametrize("threshold", [0, 1])
def test_it_follows_a_stock_column_transformer(threshold):
    frame, y = sites("west")
    steps = make_column_transformer((OneHotEncoder(), ["site"]), sparse_threshold=threshold)
    piped = make_pipeline(steps, MDLLogisticRegression()).fit(frame, y).predict_proba(frame)
    np.testing.assert_allclose(piped, MDLLogisticRegression().fit(frame, y).predict_proba(frame))


def test_rare_outcomes_are_predicted_as_well_as_by_cross_validation():
    rng = np.random.default_rng(0)
    w = rng.standard_normal(30)
    X = rng.standard_normal((23_000, 30))
    y = rng.random(len(X)) < expit(X @ w / np.linalg.norm(w) - 4)
    model = MDLLogisticRegression().fit(X[:3000], y[:3000])
    chances = model.predict_proba(X[3000:])[:, 1]
    assert chances.min() < 0.002 and chances.max() > 0.25
    rival = cross_validated(X[:3000], y[:3000]).predict_proba(X[3000:])
    assert log_loss(y[3000:], chances) < 1.005 * log_loss(y[3000:], rival)


def test_a_site_with_no_events_is_not_the_riskiest():
    frame, y = sites("west")
    X = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    chances = MDLLogisticRegression().fit(X, y).predict_proba(X[[0, 1500, -1]])[:, 1]
    np.testing.assert_allclose(chances[:2], [0.01, 0.2], rtol=0.05)
    assert chances[2] < 0.012


def test_the_names_and_order_of_levels_change_nothing():
    frame, y = sites("west")
    model = MDLLogisticRegression().fit(frame, y)
    chances = model.predict_proba(frame)
    assert chances[-1, 1] < 0.025
    reordered = frame.astype(pd.CategoricalDtype(["west", "north", "east"]))
    for other in (sites("airport")[0], reordered):
        np.testing.assert_allclose(
            MDLLogisticRegression().fit(other, y).predict_proba(other), chances, atol=1e-8
        )
    unseen = model.predict_proba(pd.DataFrame({"site": ["south"]}))[0, 1]
    assert chances[0, 1] < unseen < chances[1500, 1]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("size", "columns"), SHAPES)
def test_the_order_signs_and_units_of_columns_change_nothing(size, columns, classes):
    rng = np.random.default_rng(1)
    X = noisy(size, columns)[0]
    y = classes_of(X, classes)
    X[:, 0], X[:, 1] = X[:, 0] > 1.5, np.exp(2 * X[:, 1])
    units = rng.choice([-1, 1], columns) * 10 ** rng.uniform(-6, 6, columns)
    other = ((X + 3) * units)[:, rng.permutation(columns)]
    expected = MDLLogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        MDLLogisticRegression().fit(other, y).predict_proba(other), expected, atol=1e-6
    )


def test_short_texts_are_predicted_as_well_as_by_cross_validation():
    counts, y = words(4400, 2000)
    X = TfidfTransformer().fit(counts[:400]).transform(counts)
    model, rival = MDLLogisticRegression().fit(X[:400], y[:400]), cross_validated(X[:400], y[:400])
    losses = [log_loss(y[400:], fitted.predict_proba(X[400:])) for fitted in (model, rival)]
    assert losses[0] < losses[1]


def test_a_rare_dummy_is_scaled_like_a_common_one():
    X, y = noisy(200, 3)
    X = np.column_stack([X > [0, 1, 2], X[:, 0] < 1.7]).astype(float)
    model = MDLLogisticRegression(2.0).fit(X, y)
    plain = MDLLogisticRegression(0.5, standardize=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, plain.coef_, rtol=1e-6)


def test_more_classes_are_predicted_better_than_by_cross_validation():
    X, y = load_wine(return_X_y=True)
    X, losses = standardized(X), np.zeros(2)
    for start in range(3):
        rows, rest = slice(start, None, 3), np.arange(len(y)) % 3 != start
        fits = MDLLogisticRegression().fit(X[rows], y[rows]), cross_validated(X[rows], y[rows])
        losses += [log_loss(y[rest], fitted.predict_proba(X[rest])) for fitted in fits]
    assert losses[0] < losses[1]


def arrays_in(value):
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
    elif isinstance(value, np.ndarray):
        yield value


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("size", "columns"), [(997, 3), (997, 8), (997, 40), (41, 70)])
def test_a_pickle_holds_the_rows_only_if_asked(size, columns, form):
    X, y = noisy(size, columns)
    model = MDLLogisticRegression().fit(form(X), y)
    regrets = model.predict_regret(X[:3])
    assert all(size not in array.shape for array in arrays_in(model.__getstate__()))
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes / 2
    loaded = pickle.loads(stored)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    for use in (loaded.predict_proba_nml, loaded.predict_regret, lambda _: loaded.code_length_):
        with pytest.raises(ValueError, match="keep_data=True"):
            use(X)
    loaded = pickle.loads(pickle.dumps(model.set_params(keep_data=True)))
    np.testing.assert_array_equal(loaded.predict_regret(X[:3]), regrets)


def test_the_model_does_not_follow_later_changes_to_its_input():
    X, y = noisy(50, 3)
    queries, weights = X.copy(), np.full(50, 2.0)
    expected = MDLLogisticRegression().fit(X, y, weights).predict_regret(queries)
    model = MDLLogisticRegression().fit(X, y, weights)
    X[:], y[:], weights[:] = 0, 0, 1
    np.testing.assert_array_equal(model.predict_regret(queries), expected)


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
        ("auto", [0, 1.5, 2, 1], "continuous values are not classes"),
        (0, [0, 1, 0, 2], "separated, so epsilon=0 has no finite fit"),
    ],
)
def test_bad_input_is_named(epsilon, y, message):
    with pytest.raises(ValueError, match=message):
        MDLLogisticRegression(epsilon).fit([[1], [2], [3], [4]], y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "even"}, "a dict, 'balanced' or None"),
        ({"class_weight": {2: 1}}, "names 2, but the classes are"),
        ({"class_weight": {1: -1}}, "each class_weight must be positive"),
        ({"unpenalized": "age"}, "unpenalized names 'age'"),
        ({"unpenalized": 1}, "the unpenalized columns separate"),
        ({"keep_data": "no"}, "keep_data"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        MDLLogisticRegression(**options).fit([[1, 0], [2, 0], [3, 0], [4, 1]], [0, 1, 0, 1])


def test_what_is_only_for_two_classes_says_so():
    X = noisy(90, 2)[0]
    model = MDLLogisticRegression(0).fit(X, np.arange(90) % 3)
    for use in (model.predict_proba_nml, model.predict_regret, lambda _: model.code_length_):
        with pytest.raises(ValueError, match="is for two classes, but this model has 3"):
            use(X)


@pytest.mark.parametrize("name", awkward_tables())
@pytest.mark.parametrize("epsilon", ["auto", 1e-8, math.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
def test_awkward_tables_with_more_columns_and_classes_are_sound(name, epsilon, form, standardize):
    X, y = awkward_tables()[name]
    X, y = np.tile(X, (2, 1 + 40 // X.shape[1])), np.append(y, np.add(y, 1))
    for labels in (y, y % 2):
        model = MDLLogisticRegression(epsilon, standardize=standardize).fit(form(X), labels)
        assert np.isfinite(model.coef_).all() and np.isfinite(model.intercept_).all()
        queries = np.vstack([X, 1e9 * X, 1e150 * np.ones_like(X[:1])])
        np.testing.assert_allclose(model.predict_proba(form(queries)).sum(axis=1), 1)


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
