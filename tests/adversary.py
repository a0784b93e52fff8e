"""An adversary that searches for the labels on which a sequential predictor has most regret."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer

from shtarkov._base.types import Floats
from shtarkov.reference._newton import fit, fit_in_ball, with_intercept


def table(columns: str, size: int, width: int) -> Floats:
    """The rows of the measured tables."""
    X = np.random.default_rng([size, width]).standard_normal((size, width))
    if columns == "breast cancer":
        X = load_breast_cancer().data
        return (X - X.mean(axis=0)) / X.std(axis=0)
    return {
        "Gaussian": X,
        "binary": (X > 0.5).astype(float),
        "unlike scales": X * np.geomspace(30, 0.1, width),
        "lognormal": np.exp(1.5 * X),
    }[columns]


class Predictor(Protocol):
    def predict(self) -> float: ...
    def update(self, label: float) -> None: ...
    def reset(self) -> None: ...


class Adversary:
    """Plays sequences against one predictor, and remembers the regret on each."""

    def __init__(
        self,
        predictor: Predictor,
        X: Floats,
        epsilon: float | None,
        intercept: bool,
        seed: int = 0,
        radius: float | None = None,
    ) -> None:
        self.predictor = predictor
        self.rng = np.random.default_rng(seed)
        rows, held = with_intercept(X, intercept)
        scales = np.sqrt(np.mean(rows**2, axis=0))
        self.rows = rows / scales
        self.held, self.epsilon, self.radius = held / scales**2, epsilon, radius
        self.results: list[tuple[float, str, Floats]] = []

    def best_fit(self, y: Floats) -> tuple[float, Floats]:
        """The least penalized loss in hindsight, and its weights."""
        if self.radius is None:
            least, w = fit(self.rows, y[None], self.epsilon * self.held)
        else:
            least, w = fit_in_ball(self.rows, y[None], self.held, self.radius)
        return float(least[0]), w[0]

    def play(self, kind: str, choose: Callable[[int, float], float]) -> float:
        """The regret when ``choose(round, prediction)`` gives the labels."""
        self.predictor.reset()
        y, predictions = np.empty((2, len(self.rows)))
        for t in range(len(y)):
            predictions[t] = probability = self.predictor.predict()
            y[t] = label = choose(t, probability)
            self.predictor.update(label)
        loss = -np.log(np.where(y == 1, predictions, 1 - predictions)).sum()
        self.results.append((float(loss) - self.best_fit(y)[0], kind, y))
        return self.results[-1][0]

    def play_labels(self, kind: str, y: Floats) -> float:
        labels = y.tolist()
        return self.play(kind, lambda t, _: labels[t])

    def play_drawn(self) -> float:
        """Labels drawn from the predictions. The mean of exp(regret) over them is exactly S."""
        draws = self.rng.random(len(self.rows)).tolist()
        return self.play("drawn", lambda t, probability: draws[t] < probability)

    def play_narrowing(self, start: int, rarest: float = 0.01) -> float:
        """From round ``start`` on, the less likely label whenever the labels stay separable."""
        signs = np.empty(len(self.rows))
        w = self.rng.standard_normal(self.rows.shape[1])

        def choose(t: int, probability: float) -> float:
            signs[t] = 1 if self.rows[t] @ w > 0 else -1
            chance = probability if signs[t] > 0 else 1 - probability
            if t >= start and 0.5 <= chance < 1 - rarest:
                walls = -signs[: t + 1, None] * self.rows[: t + 1]
                walls[t] *= -1
                found = linprog(np.zeros(len(w)), walls, -np.ones(t + 1), bounds=(None, None))
                if found.success:
                    w[:], signs[t] = found.x, -signs[t]
            return float(signs[t] > 0)

        return self.play("narrowing", choose)

    def search(self, effort: int) -> tuple[float, str]:
        """The largest regret found in about ``4 + 6 * effort`` sequences, and its kind."""
        size, width = self.rows.shape
        self.play("greedy", lambda _, probability: probability < 0.5)
        self.play("agreeable", lambda _, probability: probability >= 0.5)
        self.play_labels("constant", np.ones(size))
        self.play_labels("switching", (self.rows[:, -1] > 0) == (np.arange(size) < 0.7 * size))
        for _ in range(effort):
            kept = self.rng.random(width) < self.rng.choice([1 / width, 1])
            kept[self.rng.integers(width)] = True
            score = self.rows @ (self.rng.standard_normal(width) * kept)
            self.play_labels("separable", score > 0)
            noise = score.std() * size ** -self.rng.random() * self.rng.logistic(size=size)
            self.play_labels("noisy", score + noise > 0)
            self.play_drawn()
        for _ in range(3 * effort):
            self.play_labels("improved", self._neighbour(self.worst()[2]))
        return self.worst()[:2]

    def worst(self) -> tuple[float, str, Floats]:
        return max(self.results, key=lambda result: result[0])

    def _neighbour(self, y: Floats) -> Floats:
        """Labels near these: a few flips, or those of a shaken, sharper or blunter fit."""
        w = self.best_fit(y)[1]
        move = self.rng.integers(4)
        if move < 2:
            order = np.argsort(np.abs(self.rows @ w))
            flipped = self.rng.choice(order[: 8 if move else None], self.rng.integers(1, 3))
            return np.where(np.isin(np.arange(len(y)), flipped), 1 - y, y)
        w = w + 0.2 * np.sqrt(np.mean(w**2)) * self.rng.standard_normal(len(w))
        score = self.rows @ w * np.exp(self.rng.standard_normal())
        return (score + (move == 2) * self.rng.logistic(size=len(y)) > 0).astype(float)
