"""Simulated tables for the classifier's tests."""

import math
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV


def noisy(size, columns, signal=2.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, columns))
    y = signal * X.sum(axis=1) / math.sqrt(columns) + 0.5 + rng.logistic(size=size) > 0
    return X, y.astype(int)


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def classes_of(X, classes, seed=0):
    rng = np.random.default_rng(seed)
    weights = 2 * rng.standard_normal((X.shape[1], classes)) / math.sqrt(X.shape[1])
    return (X @ weights + rng.gumbel(size=(len(X), classes))).argmax(axis=1)


def words(size, vocabulary, seed=0):
    """Counts of 12 words a text, with Zipf's frequencies, and labels that depend on them."""
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(2, vocabulary + 2)
    used = rng.choice(vocabulary, (size, 12), p=chances / chances.sum())
    X = sparse.csr_array(
        (np.ones(used.size), (np.arange(used.size) // 12, used.ravel())), (size, vocabulary)
    )
    z = X @ rng.standard_normal(vocabulary)
    return X, (z - z.mean() + rng.logistic(size=size) > 0).astype(int)


def cross_validated(X, y):
    # Each of scikit-learn's releases has other defaults, and warns of the next one's.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000).fit(X, y)


# A shape for each kind of coordinates: orthonormal, tall and wide principal axes, and as they are.
SHAPES = [(60, 3), (90, 8), (150, 40), (40, 70), (530, 520)]


def sites(third):
    frame = pd.DataFrame({"site": np.repeat(["east", "north", third], [1500, 500, 20])})
    return frame, np.concatenate([np.arange(1500) < 15, np.arange(500) < 100, np.zeros(20, bool)])
