"""Twins of the exact predictor and of the mixture on a grid."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats
from shtarkov.reference.exact import log_maxima


def nml_predictions(X: ArrayLike, y: ArrayLike, epsilon: float, intercept: bool = False) -> Floats:
    """P(label t is 1 | the labels before it) for each t, by fitting all 2^T labelings.

    Examples
    --------
    For a coin with no penalty, 11 has the maximum likelihood 1, and 10 has 1/4.

    >>> import shtarkov
    >>> shtarkov.reference.nml_predictions([[1], [1]], [1, 1], 0).round(9)
    array([0.5, 0.8])
    """
    labelings = np.array(list(itertools.product((0.0, 1.0), repeat=len(np.asarray(X)))))
    maxima = log_maxima(X, labelings, epsilon, intercept=intercept)
    return _conditionals(maxima, labelings, 1 - labelings, y)


def mixture_predictions(X: ArrayLike, y: ArrayLike, epsilon: float) -> Floats:
    """The predictions of the Bayesian mixture that `NMLPredictor` integrates on its moving grid.

    The prior is ``sqrt(det H(w)) exp(-epsilon |w|^2 + c / (1 + |c|))``, with c the first correction
    to Laplace's method. One plain grid serves all rounds, which suits two weights, columns of unit
    scale, a few hundred rows and a penalty near 1.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.reference.mixture_predictions([[1], [2], [-1.5]], [1, 1, 0], 0.5).round(2)
    array([0.5 , 0.61, 0.3 ])
    """
    rows = np.asarray(X, float)
    axis = np.linspace(-8, 8, 121) / np.sqrt(epsilon)
    w = np.array(list(itertools.product(axis, repeat=rows.shape[1])))
    one, zero = np.exp(-np.logaddexp(0, -w @ rows.T)), np.exp(-np.logaddexp(0, w @ rows.T))
    q = one * zero
    outer = rows[:, :, None] * rows[:, None, :]
    hessians = np.tensordot(q, outer, 1) + 2 * epsilon * np.eye(rows.shape[1])
    inverses = np.linalg.inv(hessians)
    fourth = np.sum(q * (1 - 6 * q) * np.tensordot(inverses, outer, ((1, 2), (1, 2))) ** 2, axis=1)
    third = np.tensordot(q * (zero - one), outer[..., None] * rows[:, None, None, :], 1)
    square = np.einsum("nabc,nai,nbj,nck,nijk->n", third, *[inverses] * 3, third)
    c = square / 6 - fourth / 8
    log_prior = np.linalg.slogdet(hessians)[1] / 2 - epsilon * (w**2).sum(axis=1) + c / (1 + abs(c))
    return _conditionals(log_prior, one, zero, y)


def _conditionals(log_weights: Floats, one: Floats, zero: Floats, y: ArrayLike) -> Floats:
    """Bayes' rule, where expert i gives label t the chances one[i, t], zero[i, t]."""
    weights = np.exp(log_weights - log_weights.max())
    predictions = []
    for t, label in enumerate(np.asarray(y)):
        weights /= weights.sum()
        predictions.append(weights @ one[:, t])
        weights *= (one if label else zero)[:, t]
    return np.array(predictions)
