"""The classifier's probabilities: the posterior mean, and last-step NML."""

import itertools

import numpy as np
import pandas as pd
import pytest
from mdl_tables import classes_of, noisy, sites
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss

from shtarkov import MDLLogisticRegression, reference
from shtarkov._base.native import core
from shtarkov.reference._newton import fit as newton_fit


def small_problems():
    X, y = noisy(30, 3, signal=3)
    frame, events = sites("west")
    levels = np.eye(3)[np.repeat([0, 1, 2], [12, 3, 1])]
    return {
        "one column": (X[:, :1], y),
        "two columns": (X[:, :2], y),
        "three columns": (X[:20], y[:20]),
        "separable by one": (X[:12, :1], X[:12, 0] > 0.3),
        "separable by two": (X[:, :2], X[:, 0] > X[:, 1]),
        "separable by three": (X[:10], X[:10].sum(axis=1) > 0),
        "two rows": (X[:2, :2], [0, 1]),
        "one event": (X[:, :2], np.arange(30) == 3),
        "a site with no events": (pd.get_dummies(frame, drop_first=True).to_numpy(float), events),
        "rare levels": (levels, np.arange(16) % 15 < 5),
    }


@pytest.mark.parametrize("name", small_problems())
@pytest.mark.parametrize(
    ("epsilon", "intercept"), [(2, True), (0.1, True), (1e-3, True), (0.01, False)]
)
def test_probabilities_are_near_the_exact_posterior_mean(name, epsilon, intercept):
    X, y = small_problems()[name]
    queries = np.vstack([np.unique(X, axis=0), 2 * noisy(30, X.shape[1], seed=1)[0]])
    chances = MDLLogisticRegression(epsilon, intercept, False).fit(X, y).predict_proba(queries)
    exact = reference.posterior_mean(X, y, queries, epsilon, intercept)
    np.testing.assert_allclose(chances[:, 1], exact, atol=0.02)


@pytest.mark.parametrize("epsilon", [0.03, 0.5])
def test_probabilities_are_near_the_exact_posterior_mean_for_many_rare_levels(epsilon):
    sizes, events = np.array([40, 30, 20, 5, 3, 2, 1, 1]), np.array([10, 2, 0, 0, 3, 1, 0, 1])
    level = np.repeat(np.arange(8), sizes)
    y = np.concatenate([np.arange(n) < k for n, k in zip(sizes, events, strict=True)])
    # Given the intercept b, the levels' log odds z are independent.
    b, z = np.linspace(-12, 12, 241), np.linspace(-35, 35, 701)
    likelihoods = np.exp(np.outer(z, events) - np.outer(np.logaddexp(0, z), sizes))
    prior = np.exp(-epsilon * np.subtract.outer(b, z) ** 2)
    masses = (prior @ likelihoods).prod(axis=1)
    exact = masses @ ((prior * expit(z)) @ likelihoods / (prior @ likelihoods)) / masses.sum()
    model = MDLLogisticRegression(epsilon, standardize=False).fit(np.eye(8)[level], y)
    np.testing.assert_allclose(model.predict_proba(np.eye(8))[:, 1], exact, atol=0.02)


def test_many_rows_have_the_posterior_mean_too():
    X, y = noisy(4000, 2, signal=1)
    chances = MDLLogisticRegression(1.0, standardize=False).fit(X, y).predict_proba(3 * X[:50])
    draws = np.random.default_rng(0).standard_normal((4000, 3))
    rows = np.column_stack([np.ones(4000), X])
    w = newton_fit(rows, y[None], np.array([0, 1.0, 1]))[1][0]
    covariance = np.linalg.inv((rows.T * expit(rows @ w) * expit(-rows @ w)) @ rows)
    weights = w + np.vstack([draws, -draws]) @ np.linalg.cholesky(covariance).T
    np.testing.assert_allclose(
        chances[:, 1], expit(weights @ (rows[:50] * [1, 3, 3]).T).mean(0), atol=2e-3
    )


def test_classes_far_apart_among_many_columns_are_predicted_boldly():
    rng = np.random.default_rng(0)
    kind = np.arange(440) % 5
    X = rng.standard_normal((5, 300))[kind] + rng.standard_normal((440, 300))
    model = MDLLogisticRegression().fit(X[:40], kind[:40] == 0)
    assert log_loss(kind[40:] == 0, model.predict_proba(X[40:])) < 0.02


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


def test_last_step_counts_a_weight_as_repeated_rows():
    X, y = noisy(30, 3)
    copies = np.arange(30) % 3
    model = MDLLogisticRegression(0.5, standardize=False).fit(X, y, copies)
    expected = reference.last_step(X.repeat(copies, axis=0), y.repeat(copies), X[:5], 0.5, True)
    np.testing.assert_allclose(model.predict_regret(X[:5]), expected[1], atol=1e-9)


@pytest.mark.parametrize(("size", "columns", "classes"), [(30_000, 20, 2), (15_000, 40, 3)])
def test_results_are_the_same_on_any_number_of_threads(size, columns, classes, monkeypatch):
    X = noisy(size, columns)[0]
    y, results, used = classes_of(X, classes), [], []
    kernels = ["fit_ridge", "predict_averaged"]
    kernels += ["propagate_posterior", "refit_with_queries"] * (classes == 2)
    for name in kernels:
        kernel = getattr(core, name)
        monkeypatch.setattr(
            core, name, lambda *a, n=name, k=kernel: used.append((n, a[-1])) or k(*a)
        )
    monkeypatch.setattr("shtarkov._base.native.BRIEF_SECONDS", 0)
    for threads in (1, 2):
        monkeypatch.setattr(core, "available_threads", lambda threads=threads: threads)
        model = MDLLogisticRegression().fit(X, y)
        regrets = model.predict_regret(X[:80]) if classes == 2 else []
        results.append(np.append(model.predict_proba(X), regrets))
    assert set(used) == set(itertools.product(kernels, (1, 2)))
    np.testing.assert_array_equal(*results)


def test_regret_flags_rows_off_the_training_data():
    X, y = noisy(200, 2)
    X = np.column_stack([X, X[:, 1]])
    model = MDLLogisticRegression().fit(X, y)
    assert model.predict_regret([[0, 3, -3]])[0] > 3 * model.predict_regret(X).max()
