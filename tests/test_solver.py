"""The solver's fit of one dataset, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from shtarkov._data.dataset import Dataset
from shtarkov._solver import Curvature, minimize


def _standardized(data):
    return np.column_stack([np.ones(data.size), data.scaling.apply(data.X)])


def test_curvature_has_the_factor_determinant_and_leverages():
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 3, (300, 4)), rng.integers(2, size=300) * 1.0
    data = Dataset(X, True, y, counts=rng.uniform(0.5, 3, 300), offsets=rng.normal(size=300))
    metric = np.array([0, 1, 2, 3, 4.0])
    w = minimize(data, metric).w
    Z = _standardized(data)
    p = expit(Z @ w + data.offsets)
    weighted = Z * (data.counts * p * (1 - p))[:, None]
    hessian = weighted.T @ Z + np.diag(metric)

    curvature = Curvature.at(data, w, metric)
    assert_allclose(curvature.root @ curvature.root.T, hessian, atol=1e-10)
    assert curvature.log_determinant == pytest.approx(np.linalg.slogdet(hessian)[1])
    assert_allclose(curvature.leverages(), np.diag(weighted @ np.linalg.solve(hessian, Z.T)))


@pytest.mark.parametrize("agreement", [6.0, -6.0])
def test_offsets_neither_fake_separation_nor_stop_the_fit(agreement):
    # Offsets that agree with the labels bring the loss below log 2. The others raise it far
    # above its value without them.
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2.0
    data = Dataset(X, True, y, offsets=agreement * (2 * y - 1))
    solution = minimize(data)
    assert solution.converged and not solution.separated
    Z = _standardized(data)
    assert_allclose(Z.T @ (y - expit(Z @ solution.w + data.offsets)), 0, atol=1e-7)


def _many_columns(change):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (3000, 70))
    y = (rng.random(3000) < expit(0.1 * (X - 3).sum(axis=1))) * 1.0
    if change == "a rare level with no events":
        X[:, 5] = np.isin(np.arange(3000), np.flatnonzero(y == 0)[[3, 400, 900]])
    if change == "a column that nearly repeats":
        X[:, 5] = X[:, 6] + 1e-5 * rng.normal(size=3000)
    return X, y, rng.integers(1, 4, 3000) * 1.0 if change == "counts" else None


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("change", ["none", "counts", "a column that nearly repeats"])
def test_many_columns_get_the_fit_of_newtons_method(change, intercept):
    data = Dataset((case := _many_columns(change))[0], intercept, *case[1:])
    solution = minimize(data)
    by_newton = minimize(data, start=np.zeros(70 + intercept))
    assert solution.converged and solution.overlaps == by_newton.overlaps
    assert_allclose(solution.w, by_newton.w, atol=1e-6, rtol=1e-4 * ("nearly" in change))
    if intercept:
        assert np.isnan(solution.least_margin) == ("nearly" not in change)  # no Hessian was needed


def test_a_few_separated_rows_among_many_columns_are_noticed():
    X, y, _ = _many_columns("a rare level with no events")
    assert not minimize(Dataset(X, True, y)).overlaps
