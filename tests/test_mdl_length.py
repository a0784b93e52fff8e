"""The classifier's choice of penalty, and its code length."""

import itertools
import math
import pickle

import numpy as np
import pytest
from mdl_tables import noisy, standardized

import shtarkov
from shtarkov import MDLLogisticRegression, reference
from shtarkov._choice.penalty import length_curve, shortest_code
from shtarkov._data.dataset import Dataset
from shtarkov.reference._newton import fit as newton_fit


@pytest.mark.parametrize(
    ("size", "columns", "signal", "shift"),
    [(16, 2, 3, 0), (16, 3, 0, 0), (16, 3, 2, -3), (18, 4, 2, 0), (18, 2, 2, -3.5)],
)
def test_no_penalty_gives_a_much_shorter_true_code(size, columns, signal, shift):
    X = standardized(noisy(size, columns)[0])
    noise = np.random.default_rng(1).logistic(size=size)
    y = (signal * X.sum(axis=1) / math.sqrt(columns) + shift + noise > 0).astype(int)
    ones = [*itertools.combinations(range(size), int(y.sum()))]
    labelings = np.zeros((len(ones), size))
    np.put_along_axis(labelings, np.array(ones), 1, axis=1)
    labelings = labelings[np.random.default_rng(0).permutation(len(ones))[:1500]]
    rows, chosen = np.column_stack([np.ones(size), X]), MDLLogisticRegression().fit(X, y).epsilon_
    lengths = []
    for factor in (1, 1 / 10, 1 / 3, 3, 10, 1000):
        fits = newton_fit(rows, np.vstack([y, labelings]), chosen * factor * (rows[0] != 1))[0]
        lengths.append(fits[0] + np.log(np.mean(np.exp(-fits[1:]))))
    assert lengths[0] <= min(lengths) + 1


@pytest.mark.parametrize(
    ("size", "columns", "signal"), [(14, 1, 100), (60, 2, 0), (300, 8, 2), (30, 40, 3), (900, 3, 9)]
)
def test_the_length_and_its_error_match_the_twin(size, columns, signal):
    X, y = noisy(size, columns, signal)
    length, epsilon = reference.mixture_length(standardized(X), y)
    data = Dataset.labelled(X, y, intercept=True)
    code = shortest_code(data)
    assert abs(code.code_length - length) <= code.error
    assert (
        code.epsilon
        == MDLLogisticRegression().fit(X, y).epsilon_
        == pytest.approx(epsilon, rel=0.02)
    )
    # The mixture of the curve's lengths, under the prior for the penalty, is that length too.
    t = np.arange(-12, 16, 0.5)
    curve = length_curve(data, columns / (2 * np.exp(t))) + 2 * np.log(2 * np.cosh((t - 1) / 2))
    assert -np.logaddexp.reduce(-curve) - math.log(0.5) == pytest.approx(length, abs=0.002)


def test_with_no_weights_the_code_is_complete():
    lengths = [
        shortest_code(Dataset.labelled(np.ones(9), np.arange(9) < k, intercept=True)).code_length
        for k in range(1, 9)
    ]
    np.testing.assert_allclose(
        lengths, [math.log(10 * math.comb(9, k)) for k in range(1, 9)], atol=0.005
    )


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


def test_displaying_a_model_does_not_compute_its_code_length():
    X, y = noisy(210, 205)
    model = MDLLogisticRegression(10).fit(X, y)
    assert model.score(X, y) > 0.7
    assert "MDLLogisticRegression" in model._repr_html_()
    assert "_code_length" not in vars(model)


def test_the_code_length_needs_whole_weights():
    model = MDLLogisticRegression(class_weight="balanced").fit(*noisy(31, 2))
    with pytest.raises(ValueError, match="class_weight must be a whole number"):
        _ = model.code_length_


def test_an_unfitted_model_has_no_code_length():
    assert not hasattr(MDLLogisticRegression(), "code_length_")
