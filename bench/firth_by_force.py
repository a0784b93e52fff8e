"""Firth's table straight from its definition, by many starts and very short steps.

It shares nothing with the library. Rows are multiplied by the signs of their labels.
"""

import numpy as np
from numba import njit

STEP = 0.02  # the most that a step changes the margin of a row that matters


@njit(cache=True)
def cholesky(A):
    """NaN where A is not positive definite."""
    L = np.zeros_like(A)
    for i in range(len(A)):
        for j in range(i + 1):
            rest = A[i, j]
            for k in range(j):
                rest -= L[i, k] * L[j, k]
            L[i, j] = rest / L[j, j] if j < i else np.sqrt(rest) if rest > 0 else np.nan
    return L


@njit(cache=True)
def inverse_root(A):
    """R with R A R' = I."""
    L, R = cholesky(A), np.eye(len(A))
    for i in range(len(A)):
        for j in range(i + 1):
            for k in range(j, i):
                R[i, j] -= L[i, k] * R[k, j]
            R[i, j] /= L[i, i]
    return R


@njit(cache=True)
def evaluate(Z, w):
    """The objective, its gradient and Hessian, the information, and each margin's longest step."""
    margins = Z @ w
    losses = np.logaddexp(0, -margins)
    q, skew = np.exp(-2 * losses - margins), -np.tanh(margins / 2)
    information = (Z.T * q) @ Z
    R = inverse_root(information)
    solved = Z @ R.T
    covariance = solved @ solved.T
    variances = np.diag(covariance)
    h, sloped = q * variances, Z.T * (q * skew)
    hessian = (Z.T * (q - h * (1 - 6 * q) / 2)) @ Z + sloped @ covariance**2 @ sloped.T / 2
    gradient = Z.T @ (np.expm1(-losses) - h * skew / 2)
    room = STEP * (1 + 3 * np.maximum(0, -np.log(h * (1 + variances) + 1e-300) - 5))
    room = np.minimum(room, STEP + np.abs(margins) / 10)
    return losses.sum() + np.log(np.diag(R)).sum(), gradient, hessian, information, room


@njit(cache=True)
def descend(Z, w, free, pace):
    """Steepest descent in the information's metric, along the columns of `free`, to a minimum."""
    for _ in range(100_000):
        value, gradient, hessian, information, room = evaluate(Z, w)
        if not np.isfinite(value):
            break
        root = inverse_root(free.T @ hessian @ free) @ free.T
        step = -root.T @ (root @ gradient)
        if -gradient @ step < 1e-10:
            return w + step, value, hessian, room
        if not (np.abs(Z @ step) < pace * room).all():
            root = inverse_root(free.T @ information @ free) @ free.T
            if not np.isfinite(root).all():
                break
            rates, axes = np.linalg.eigh(root @ hessian @ root.T)
            pulls, axes = axes.T @ (root @ gradient) + 1e-10, root.T @ axes
            time = 30 / max(-rates[0], 0.03)
            while True:  # the exact flow of the quadratic model
                step = axes @ (pulls * np.expm1(-rates * time) / rates)
                if (np.abs(Z @ step) < pace * room).all() and (
                    pace == 1 or evaluate(Z, w + step)[0] < value
                ):
                    break
                if (time := time / 2) < 1e-30:
                    return w, np.inf, hessian, room
        w = w + step
    return w, np.inf, hessian, room


@njit(cache=True)
def highest_mode(Z, starts):
    best, least = starts[0].copy(), np.inf
    for start in starts:
        w, value, _, _ = descend(Z, start.copy(), np.eye(len(start)), 200.0)
        if value < least:
            best, least = w, value
    return best, least


@njit(cache=True)
def follow(Z, w, held, direction, distance, ceiling):
    """Move the held coefficients by `distance` times `direction`, or until the objective first
    reaches `ceiling`. Returns the point, and the objective there."""
    free = np.ascontiguousarray(np.eye(len(w))[:, ~held])
    w, value, hessian, room = descend(Z, w, free, 1.0)
    longest = np.inf
    while distance > 0 and ceiling - value > 1e-8:
        root = inverse_root(free.T @ hessian @ free) @ free.T
        tangent = direction - root.T @ (root @ (hessian @ direction))
        length = min(distance, longest, 1 / (np.abs(Z @ tangent) / room).max())
        found = descend(Z, w + length * tangent, free, 1.0)
        if not np.isfinite(found[1]):
            return w, np.nan
        if found[1] > ceiling + 1e-8:
            longest = length / 4
        else:
            (w, value, hessian, room), distance = found, distance - length
    return w, value


def table(Z, mode, rise, joint):
    """Each coefficient's ends and statistic, and the statistic of the coefficients in `joint`."""
    least, rows = evaluate(Z, mode)[0], []
    for j, unit in enumerate(np.eye(len(mode))):
        held, inwards = unit > 0, -unit if mode[j] > 0 else unit
        at_zero, value = follow(Z, mode, held, inwards, abs(mode[j]), np.inf)
        inner = at_zero if value < least + rise else mode
        ends = [
            follow(Z, start, held, direction, np.inf, least + rise)[0][j]
            for start, direction in ((inner, inwards), (mode, -inwards))
        ]
        rows.append([*sorted(ends), 2 * (value - least)])
    return np.array(rows), 2 * (follow(Z, mode, joint, -mode * joint, 1.0, np.inf)[1] - least)
