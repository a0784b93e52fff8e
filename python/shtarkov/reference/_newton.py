"""The fit that the twins share: damped Newton on many labelings at once."""

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.types import Floats


def with_intercept(X: ArrayLike, intercept: bool) -> tuple[Floats, Floats]:
    """The rows, after a column of ones if asked for; and 1 for each weight that is held, else 0."""
    features = np.asarray(X, dtype=float)
    rows = np.column_stack([np.ones((len(features), int(intercept))), features])
    return rows, np.where(np.arange(rows.shape[1]) < intercept, 0.0, 1.0)


def fit(rows: Floats, labelings: ArrayLike, penalties: Floats) -> tuple[Floats, Floats]:
    """The minima of ``loss + penalties @ w**2``, and the minimizers.

    ``labelings`` has shape (n, T), and ``penalties`` (d,) or (n, d).
    """
    signs = 2 * np.asarray(labelings, dtype=float) - 1

    def objective(w: Floats) -> Floats:
        value: Floats = np.logaddexp(0, -signs * (w @ rows.T)).sum(1) + (penalties * w**2).sum(1)
        return value

    w, moving = np.zeros((len(signs), rows.shape[1])), np.ones(len(signs), dtype=bool)
    for _ in range(200):
        miss = np.exp(-np.logaddexp(0, signs * (w @ rows.T)))
        gradient = 2 * penalties * w - (signs * miss) @ rows
        hessian = (rows.T * (miss * (1 - miss))[:, None]) @ rows
        diagonal = np.einsum("nii->ni", hessian)
        diagonal += 2 * penalties + 1e-15 * diagonal + 1e-100
        step = -np.linalg.solve(hessian, gradient[..., None])[..., 0] * moving[:, None]
        moving = np.abs((gradient * step).sum(1)) >= 1e-14
        ceiling = objective(w) * (1 + 1e-15) + 1e-13
        while (worse := (value := objective(w + step)) > ceiling).any():
            step[worse] /= 2
        w += step
        if not moving.any():
            return value, w
    raise ArithmeticError("Newton's method did not converge")


def fit_in_ball(
    rows: Floats, labelings: ArrayLike, held: Floats, radius: float
) -> tuple[Floats, Floats]:
    """The same for the loss alone, subject to ``held @ w**2 <= radius**2``.

    By duality it is the penalized fit at the penalty that puts w on the boundary, which bisection
    finds. At any penalized fit the penalty itself is below T.
    """
    count, size = np.shape(labelings)
    low, high = np.outer(np.log([1e-14, size]) - 2 * np.log(radius), np.ones(count))
    for _ in range(34):
        middle = (low + high) / 2
        least, w = fit(rows, labelings, np.outer(np.exp(middle), held))
        outside = w**2 @ held > radius**2
        low, high = np.where(outside, middle, low), np.where(outside, high, middle)
    return least - np.exp(middle) * radius**2, w
