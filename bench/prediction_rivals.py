"""Other sequential predictors, behind the interface of NMLPredictor."""

import itertools

import numpy as np
from adversary import Floats
from river import linear_model, optim
from scipy.special import expit, softmax


class Leader:
    """Follow the regularized leader: the best penalized fit so far, by warm Newton steps."""

    def __init__(self, X: Floats, epsilon: float) -> None:
        self.X, self.ridge = X, 2 * epsilon * np.eye(X.shape[1])
        self.reset()

    def reset(self) -> None:
        self.t, self.w, self.y = 0, np.zeros(self.X.shape[1]), np.empty(len(self.X))

    def predict(self) -> float:
        return float(expit(self.X[self.t] @ self.w))

    def update(self, label: float) -> None:
        self.y[self.t] = label
        self.t += 1
        X, y = self.X[: self.t], self.y[: self.t]
        decrement = 1.0
        while decrement > 1e-3:
            p = expit(X @ self.w)
            descent = (y - p) @ X - self.ridge @ self.w
            step = np.linalg.solve((X.T * (p * (1 - p))) @ X + self.ridge, descent)
            decrement = np.sqrt(abs(step @ descent))
            self.w += step / (1 + decrement)


class River:
    """river's online logistic regression, without an intercept."""

    def __init__(self, X: Floats, optimizer: optim.base.Optimizer | None = None) -> None:
        self.rows = [dict(enumerate(row)) for row in X.tolist()]
        self.optimizer = optimizer
        self.reset()

    def reset(self) -> None:
        optimizer = self.optimizer and self.optimizer.clone()
        self.t, self.model = 0, linear_model.LogisticRegression(optimizer, intercept_lr=0)

    def predict(self) -> float:
        return min(max(self.model.predict_proba_one(self.rows[self.t])[True], 1e-15), 1 - 1e-15)

    def update(self, label: float) -> None:
        self.model.learn_one(self.rows[self.t], bool(label))
        self.t += 1


class NumPyMixture:
    """Jeffreys' mixture on one grid in asinh(w) that resolves every maximizer of Gaussian rows."""

    def __init__(self, X: Floats, epsilon: float) -> None:
        size, width = X.shape
        reach = (0.4 * size / epsilon) ** (1 / 3) + 2 / np.sqrt(epsilon)
        step = min(2 / np.sqrt(0.4 * size * reach ** (width > 1)), 0.3)
        axis = np.arange(-np.arcsinh(reach), np.arcsinh(reach), step)
        nodes = np.array(list(itertools.product(axis, repeat=width)))
        self.X, self.w = X, np.sinh(nodes)
        outer = X[:, :, None] * X[:, None, :]
        parts = np.array_split(self.w, 1 + len(self.w) * size // 100_000)
        hessians = np.concatenate(
            [np.tensordot(0.5 / (1 + np.cosh(part @ X.T)), outer, 1) for part in parts]
        )
        volumes = np.linalg.slogdet(hessians + 2 * epsilon * np.eye(width))[1] / 2
        self.prior = volumes + (np.log(np.cosh(nodes)) - epsilon * self.w**2).sum(axis=1)
        self.reset()

    def reset(self) -> None:
        self.t, self.log_weights = 0, self.prior.copy()

    def predict(self) -> float:
        self.one = 1 / (1 + np.exp(self.w @ -self.X[self.t]))
        return float(softmax(self.log_weights) @ self.one)

    def update(self, label: float) -> None:
        self.log_weights += np.log((self.one if label else 1 - self.one) + 1e-300)
        self.t += 1
