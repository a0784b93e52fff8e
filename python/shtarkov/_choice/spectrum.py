"""The eigenvalues of Z'CZ, for centred columns Z and the diagonal C of the rows' counts."""

from typing import Any

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.table import Matrix

# Up to this many rows or columns, all eigenvalues cost less than a path of fits does.
EXACT_SIZE = 512
# A smaller eigenvalue of a Gram matrix, relative to the largest, is mostly rounding.
RESOLVED = 1e-12
# Lanczos quadrature of this order gives a log determinant to well under its sampling error.
_LANCZOS_STEPS = 20
# The relative error falls with the root of probes times the size of the matrix.
_PROBED_SIZE = 8192
_MOST_PROBES = 8


def gram(rows: Matrix, centre: Floats | None, roots: Floats | None) -> Floats:
    """The smaller of A'A and AA', for ``A = roots * (rows - centre)``. The centre is the mean."""
    A: Any = rows if roots is None else rows * roots[:, None]
    tall = A.shape[0] >= A.shape[1]
    product = A.T @ A if tall else A @ A.T
    if centre is None:
        return np.asarray(product)
    roots = np.ones(A.shape[0]) if roots is None else roots
    if tall:
        return np.asarray(product.toarray() - (roots @ roots) * np.outer(centre, centre))
    cross = np.outer(A @ centre - (centre @ centre / 2) * roots, roots)
    return np.asarray(product.toarray() - cross - cross.T)


def eigenvalues(rows: Matrix, centre: Floats | None, roots: Floats | None) -> tuple[Floats, Floats]:
    """The eigenvalues above zero and their multiplicities, or if many, a quadrature rule."""
    if min(rows.shape) > EXACT_SIZE:
        return _lanczos_rule(rows, centre, roots)
    values = np.linalg.eigvalsh(gram(rows, centre, roots))
    values = values[values > RESOLVED * values.max(initial=0)]
    return values, np.ones(len(values))


def _lanczos_rule(
    rows: Matrix, centre: Floats | None, roots: Floats | None
) -> tuple[Floats, Floats]:
    """Nodes and weights for sums of f(eigenvalue), where f(0) = 0 (Ubaru, Chen and Saad, 2017).

    For random signs u, one a row, the mean of u'A g(A'A) A'u is that sum if g(x) = f(x) / x. As the
    signs belong to rows, the rule does not depend on the order or the signs of the columns.
    """
    size, columns = rows.shape
    probes = int(np.clip(_PROBED_SIZE // min(size, columns), 1, _MOST_PROBES))
    centre = np.zeros(columns) if centre is None else centre
    transposed = rows.T

    # One array of the rows' length is alive at a time, and is changed in place.
    def weighted(u: Floats) -> Floats:
        return u if roots is None else np.multiply(u, roots[:, None], out=u)

    def back(u: Floats) -> Floats:
        u = weighted(u)
        return np.asarray(transposed @ u - np.outer(centre, u.sum(axis=0)))

    def norms(v: Floats) -> Floats:
        return np.asarray(np.sqrt(np.einsum("jp,jp->p", v, v)) + 1e-150)

    v = back(
        np.where(np.random.default_rng(0).integers(2, size=(size, probes), dtype=bool), 1.0, -1.0)
    )
    first = length = norms(v)
    previous = np.zeros_like(v)
    tridiagonal = np.zeros((probes, _LANCZOS_STEPS + 1, _LANCZOS_STEPS))
    for step in range(_LANCZOS_STEPS):
        v /= length
        forward = np.asarray(rows @ v)
        forward -= centre @ v
        tridiagonal[:, step, step] = diagonal = norms(weighted(forward)) ** 2
        v, previous = back(forward) - diagonal * v - length * previous, v
        del forward
        tridiagonal[:, step + 1, step] = length = norms(v)
    nodes, vectors = np.linalg.eigh(tridiagonal[:, :-1])
    kept = nodes > max(RESOLVED * nodes.max(), 1e-200)
    masses = (first[:, None] * vectors[:, 0]) ** 2 / probes
    return nodes[kept], masses[kept] / nodes[kept]
