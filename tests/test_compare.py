"""The ranking of named models."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy

import shtarkov
from shtarkov import compare
from shtarkov._choice import compare as module
from shtarkov._data.basis import Basis

MODELS = {"none": [], "dose": ["dose"], "both": ["dose", "site"], "crossed": "dose * site"}


def study(seed=0, n=300, shift=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.lognormal(size=n), "site": rng.choice(["a", "b", "c"], n)})
    return X, rng.logistic(size=n) < shift + 0.8 * (X.dose - 1.5) + 1.5 * (X.site == "b")


def test_the_true_model_leads_a_table_in_order():
    result = compare(*study(), MODELS)
    frame = result.to_frame()
    assert result.best == frame.index[0] == "both" and frame.index[-1] == "none"
    assert list(frame) == ["code_length", "error", "excess", "epsilon", "aic", "bic"]
    assert frame.code_length.is_monotonic_increasing
    np.testing.assert_allclose(frame.excess, frame.code_length - frame.code_length.min())
    assert result.tied.tolist() == (frame.excess <= 2).tolist()
    assert "Positive class: True" in str(result) and "<th>crossed</th>" in result._repr_html_()


def test_the_default_is_the_length_that_select_uses():
    X, y = study(1)
    lengths = compare(X, y, MODELS).to_frame().code_length
    best = shtarkov.select(X, y).ranking[0]
    assert best.features == ("dose", "site")
    assert lengths["both"] == pytest.approx(best.code_length - best.naming, abs=2 * best.error)


@pytest.mark.parametrize("epsilon", ["auto", 0])
def test_units_cannot_decide_between_age_and_its_logarithm(epsilon):
    age, girls = np.linspace(9, 17.5, 25), np.full(25, 150)
    reached = np.round(girls * expit(21 * np.log(age / 13)))
    models = {"age": ["age"], "log age": "log(age)"}
    years, days = (
        compare(
            pd.DataFrame({"age": age * unit}), reached, models, trials=girls, epsilon=epsilon, rng=0
        )
        for unit in (1, 365.25)
    )
    assert years.best == days.best == "log age"
    assert (abs(years.code_length - days.code_length) <= years.error + days.error).all()
    assert years.excess[1] == pytest.approx((years.aic[1] - years.aic[0]) / 2, abs=0.5)


def test_the_names_of_levels_and_the_positive_class_change_nothing():
    X, y = study(2)
    plain, renamed = compare(X, y, MODELS), compare(X.replace({"site": {"a": "z"}}), ~y, MODELS)
    np.testing.assert_allclose(renamed.to_frame(), plain.to_frame(), rtol=1e-6, atol=1e-6)


def test_a_rare_outcome_is_not_overcharged():
    rng, found = np.random.default_rng(3), []
    for _ in range(40):
        X = rng.standard_normal((2000, 2))
        y = rng.logistic(size=2000) < 0.6 * X[:, 0] - 4.5
        result = compare(X, y, {"none": [], "true": [0], "noise": [1]})
        found.append(
            (
                result.best == "true",
                result.models[result.bic.argmin()] == "true",
                result.best == "noise",
            )
        )
    ours, bic, fooled = np.sum(found, axis=0)
    assert ours > bic and fooled <= 2


def test_a_saturated_model_is_a_sum_of_coins():
    successes, trials = np.array([0, 4, 9]), np.array([6, 7, 12])

    def log_maximum(k, n):
        return xlogy(k, k / n) + xlogy(n - k, 1 - k / n)

    regret = sum(
        math.log(sum(math.comb(n, k) * math.exp(log_maximum(k, n)) for k in range(n + 1)))
        for n in trials.tolist()
    )
    loss = -log_maximum(successes, trials).sum()
    result = compare(
        pd.DataFrame({"arm": [*"abc"]}), successes, {"arm": ["arm"]}, trials=trials, epsilon=0
    )
    assert abs(result.code_length[0] - (loss + regret)) <= result.error[0] + 1e-12
    assert (result.aic[0], result.bic[0]) == pytest.approx(
        (2 * loss + 6, 2 * loss + 3 * math.log(25))
    )


def test_a_given_penalty_is_that_of_code_length_and_counts_are_repeated_rows():
    X, y = shtarkov.probit.sample(6, 2, 1, rng=4)
    counts = np.arange(6) % 3 + 1
    result = compare(X, y, {"both": [0, 1]}, epsilon=0.3, sample_weight=counts, rng=0)
    length = shtarkov.code_length(X.repeat(counts, axis=0), y.repeat(counts), 0.3, intercept=True)
    assert abs(result.code_length[0] - length.value) <= result.error[0] + length.error


def test_only_places_in_doubt_are_measured_more_finely(monkeypatch):
    asked = []

    def coarse(problem, runner, method, tol):
        asked.append((problem.data.X.shape[1], tol))
        return shtarkov.Estimate(0.0, tol, "sample")

    monkeypatch.setattr(module, "solve", coarse)
    X, y = shtarkov.probit.sample(200, 1, 0.5, rng=5)
    compare(np.c_[X, X], y, {"none": [], "one": [0], "copy": [1]}, epsilon=0)
    assert asked == [(0, 0.5), *((1, tol) for tol in (0.5, 0.5, 0.2, 0.2, 0.1, 0.1))]


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({}, {}, "must map names"),
        ([["dose"]], {}, "must map names"),
        ({"a": 3}, {}, "model 'a' must be a list"),
        ({"a": ["dos"]}, {}, "model 'a'.*dose"),
        ({"a": "dose + sight"}, {}, "model 'a'.*site"),
        (MODELS, {"epsilon": "best"}, "epsilon"),
        (MODELS, {"epsilon": 0, "sample_weight": np.full(300, 0.5)}, "whole"),
    ],
)
def test_bad_input_is_named(models, options, message):
    with pytest.raises(ValueError, match=message):
        compare(*study(), models, **options)


@pytest.mark.parametrize(
    "formula", ["temp * arm", "temp * age * arm", "temp + I(temp**2)", "temp + age + I(temp * age)"]
)
def test_products_and_powers_do_not_depend_on_units_or_origin(formula):
    rng = np.random.default_rng(0)
    temp, age, arm = rng.normal(0, 0.7, 1500), rng.normal(0, 1, 1500), rng.integers(0, 2, 1500)
    y = rng.logistic(size=1500) < temp * (2 * arm - 1 + age - temp)
    found = []
    for scale, origin in (1, 0), (1.8, 98.6), (-1, 2000):
        X = pd.DataFrame({"temp": scale * temp + origin, "age": age + origin, "arm": arm})
        X["arm"] = X.arm.map({0: "placebo", 1: "drug"})
        result = compare(X, y, {"sum": "temp + age + arm", "product": formula})
        selection = shtarkov.select(X, y, formula=formula)
        assert result.best == "product" and "temp" in selection.features
        found.append([*result.code_length, selection.code_length])
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=0.01)


def test_a_square_that_adds_nothing_is_not_scored_by_its_rounding():
    X, y = study()
    X["b"] = 0.1 + 0.7 * (X.site == "b")
    result = compare(X, y, {"line": "b", "curve": "b + I(b**2)"})
    assert result.excess[1] < 0.01


def test_a_model_of_thousands_of_levels_is_ranked_with_no_reduction(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"p{i // 2}" for i in range(4400)]})
    y = rng.integers(0, 2, 4400)
    monkeypatch.setattr(Basis, "of", None)
    result = compare(X, y, {"id": ["id"]})
    assert np.isfinite(result.code_length[0]) and np.isnan([result.aic, result.bic]).all()
    assert "AIC and BIC are left out" in str(result)
    with pytest.raises(shtarkov.LimitError, match=r"model 'id'.*rank"):
        compare(X, y, {"id": ["id"]}, epsilon=0.5)


def test_the_empty_model_has_no_penalty():
    result = compare(*study(), {"none": [], "dose": ["dose"]})
    assert np.isnan(result.epsilon).tolist() == [False, True] and "nan" not in str(result)
