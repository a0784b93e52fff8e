"""What the model-choice benchmarks compare against."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.public_tables import Array

Mask = NDArray[np.bool_]

# Keeps the maximum-likelihood weights of separated subsets finite.
_FAINT_RIDGE = 1e-4


def log_loss(labels: Array, log_odds: Array) -> float:
    return float(np.logaddexp(0, (1 - 2 * labels) * log_odds).mean())


def geometric_mean(ratios: list[float] | Array) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def cross_validated(sparse: bool = False, lasso: bool = False) -> Pipeline:
    """`LogisticRegressionCV` scored by log loss. Dense columns are standardized."""
    options = {"l1_ratios": (0,), "max_iter": 1000}
    if lasso:
        # liblinear penalizes the intercept, less so the larger its column.
        options = {"l1_ratios": (1,), "solver": "liblinear", "intercept_scaling": 10, "tol": 1e-3}
        options |= {"Cs": np.geomspace(0.01, 100, 9), "random_state": 0}
    model = LogisticRegressionCV(scoring="neg_log_loss", use_legacy_attributes=False, **options)
    return make_pipeline(model) if sparse else make_pipeline(StandardScaler(), model)


class Bbai:
    """The ridge fit of least approximate leave-one-out loss, by `bbai`, on scaled columns."""

    @staticmethod
    def suits(X: Array, y: Array) -> bool:
        """It takes only dense rows, and with many weights a separable fit can take minutes."""
        weights = X.shape[1] * max(len(np.unique(y)) - 1, 1)
        return isinstance(X, np.ndarray) and weights <= 150

    def fit(self, X: Array, y: Array) -> "Bbai":
        from bbai.glm import LogisticRegression

        self._centre, self._spread = X.mean(axis=0), X.std(axis=0)
        self._model = LogisticRegression()
        self._model.fit(self._scaled(X), y.astype(int))
        return self

    def predict_proba(self, X: Array) -> Array:
        return self._model.predict_proba(self._scaled(X))

    def _scaled(self, X: Array) -> Array:
        varies = self._spread > 0
        return np.ascontiguousarray((X - self._centre)[:, varies] / self._spread[varies])


class SubsetFits:
    """Maximum-likelihood fits to subsets of the standardized columns, batched in NumPy."""

    def __init__(self, X: Array, y: Array) -> None:
        self._scaler = StandardScaler().fit(X)
        self._rows, self._labels = _with_ones(self._scaler.transform(X)), y
        self._columns = X.shape[1]

    def best(self, *prices: float) -> list[Mask]:
        """For each price of a column in nats, the subset of least loss plus price.

        The search is exhaustive up to 12 columns, and stepwise in both directions beyond.
        """
        if self._columns > 12:
            return [self._stepwise(price) for price in prices]
        masks = np.array(list(itertools.product([False, True], repeat=self._columns)))
        losses = self._losses(masks)
        return [masks[np.argmin(losses + price * masks.sum(axis=1))] for price in prices]

    def finds(self, truth: Mask, price: float) -> bool:
        """Whether that subset is ``truth``. A better neighbour saves the search."""
        masks = np.vstack([truth, truth ^ np.eye(self._columns, dtype=bool)])
        has_better = np.argmin(self._losses(masks) + price * masks.sum(axis=1)) > 0
        return not has_better and np.array_equal(self.best(price)[0], truth)

    def log_odds(self, mask: Mask, X: Array) -> Array:
        weights = self._fit(np.flatnonzero(np.r_[True, mask])[None])[0][0]
        return _with_ones(self._scaler.transform(X)[:, mask]) @ weights

    def _stepwise(self, price: float) -> Mask:
        mask = np.zeros(self._columns, bool)
        while True:
            masks = np.vstack([mask, mask ^ np.eye(self._columns, dtype=bool)])
            choice = np.argmin(self._losses(masks) + price * masks.sum(axis=1))
            if choice == 0 or masks[choice].sum() > len(self._labels) / 4:
                return mask
            mask = masks[choice]

    def _losses(self, masks: Mask) -> Array:
        losses, sizes = np.empty(len(masks)), masks.sum(axis=1)
        for size in np.unique(sizes):
            members = np.nonzero(_with_ones(masks[sizes == size]))[1].reshape(-1, size + 1)
            losses[sizes == size] = self._fit(members)[1]
        return losses

    def _fit(self, members: NDArray[np.intp]) -> tuple[Array, Array]:
        columns = self._rows.T[members]
        w, z = np.zeros(members.shape), np.zeros((len(members), len(self._labels)))
        ridge = _FAINT_RIDGE * np.eye(members.shape[1])
        for _ in range(12):
            p = expit(z)
            gradient = (columns @ (p - self._labels)[:, :, None])[:, :, 0] + _FAINT_RIDGE * w
            hessian = (columns * (p * (1 - p))[:, None]) @ columns.transpose(0, 2, 1) + ridge
            step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
            w -= step
            z = (w[:, None] @ columns)[:, 0]
            if (gradient * step).sum(axis=1).max() < 1e-3:
                break
        return w, np.logaddexp(0, (1 - 2 * self._labels) * z).sum(axis=1)


def _with_ones(X: Array | Mask) -> Array:
    return np.column_stack([np.ones(len(X)), X])
