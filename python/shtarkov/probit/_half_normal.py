"""Expectations over ``|z|``, for a standard normal ``z``, to about 1e-15 at any scale."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from shtarkov._base.types import Floats

ROOT_2PI = math.sqrt(2 * math.pi)


def logistic_density(u: Floats) -> Floats:
    tail = np.exp(-np.abs(u))
    return np.asarray(tail / (1 + tail) ** 2)


def expect(function: Callable[[Floats], Floats], norm: float) -> float:
    """Return ``E function(norm |z|)`` for a smooth function that decays like ``exp(-u)``."""
    z, weights = rule(norm)
    return float(weights @ function(norm * z))


def rule(norm: float) -> tuple[Floats, Floats]:
    """Return nodes and weights for ``|z|`` that resolve the scales 1 and ``1 / norm``."""
    nodes, weights = _panels()
    width = 1 / max(1.0, norm)
    z = width * nodes
    return z, width * weights * 2 * np.exp(-z * z / 2) / ROOT_2PI


@cache
def _panels() -> tuple[Floats, Floats]:
    """Return Gauss-Legendre panels of width 2 on [0, 48]; ``exp(-48)`` is below rounding."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    centres = np.arange(1.0, 48.0, 2.0)
    return np.add.outer(centres, nodes).ravel(), np.tile(weights, centres.size)
