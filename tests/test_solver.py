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
