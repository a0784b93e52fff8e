"""The ball-constrained logistic fit, as a ridge fit whose penalty is found by bisection."""

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats
from shtarkov.reference._newton import fit_in_ball, with_intercept


def constrained_fit(
    X: ArrayLike, y: ArrayLike, radius: float, intercept: bool = True
) -> tuple[Floats, float]:
    """Minimize the log loss subject to ``|coef| <= radius``.

    It serves well-scaled columns, at a radius where the loss does not underflow.

    Parameters
    ----------
    X : array_like of shape (n, p)
    y : array_like of shape (n,)
        Labels, 0 or 1.
    radius : float
    intercept : bool
        Whether to add an intercept, which is not constrained.

    Returns
    -------
    coef : ndarray of shape (p,)
    intercept : float

    Examples
    --------
    >>> constrained_fit([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1], radius=3)[0].round(9)
    array([3.])
    """
    rows, held = with_intercept(X, intercept)
    w = fit_in_ball(rows, np.atleast_2d(y), held, radius)[1][0]
    return w[int(intercept) :], float(w[0]) if intercept else 0.0
