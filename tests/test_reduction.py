"""The reduction of large tables, by each of its routes, against LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shtarkov._data.basis import Basis
from shtarkov._data.dataset import Dataset

CHANGES = {
    "none": lambda X: X,
    "huge": lambda X: X * 1e150,
    "tiny, with a zero column": lambda X: np.column_stack([X, 0 * X[:, 0]]) * 1e-150,
    "repeats": lambda X: np.pad(X, (0, 1), "edge"),
    "graded": lambda X: X * np.geomspace(1, 1e-4, X.shape[1]),
    "far from zero": lambda X: X + 1e4,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(700, 45), (50, 50), (45, 200)])
def test_is_a_singular_value_decomposition(shape, intercept, change):
    X = CHANGES[change](np.random.default_rng(0).standard_normal(shape))
    basis = Basis.of(X, intercept)
    centred = X - intercept * X.mean(axis=0)
    values = np.linalg.svd(centred, compute_uv=False)
    scales, directions = basis.scales[intercept:], basis.directions[:, intercept:]
    assert_allclose(scales, values[values > 1e-10 * values[0]], rtol=1e-9)
    assert_allclose(centred @ directions, basis.rows[:, intercept:], atol=1e-9)
    for columns in basis.rows, directions * scales:
        assert_allclose(columns.T @ columns, np.eye(columns.shape[1]), atol=1e-9)


def test_threads_change_no_bit():
    X = np.random.default_rng(0).standard_normal((40_000, 40))
    assert np.array_equal(Basis.of(X, True, 1).rows, Basis.of(X, True, 3).rows)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(30, 3), (700, 45), (45, 200)])
def test_counts_stand_for_repeated_rows(shape, intercept):
    rng = np.random.default_rng(0)
    X, counts = rng.standard_normal(shape), rng.integers(1, 5, shape[0])
    counted = Basis.of(X, intercept, counts=counts.astype(float))
    repeated = Basis.of(np.repeat(X, counts, axis=0), intercept)
    assert_allclose(counted.scales, repeated.scales, rtol=1e-9)
    assert_allclose(np.abs(np.repeat(counted.rows, counts, axis=0)), abs(repeated.rows), atol=1e-8)


@pytest.mark.parametrize("noise", [0, 1e-15, 1e-12, 1e-9])
def test_the_rank_and_the_aliased_columns_agree(noise):
    a, b, c = np.random.default_rng(0).standard_normal((3, 500))
    data = Dataset(np.column_stack([a, b, a + noise * c, 7 + noise * b * c * 7]), True)
    assert data.aliased.tolist() == ([3, 4] if noise < 1e-13 else [])
    assert data.rank == 5 - len(data.aliased)
