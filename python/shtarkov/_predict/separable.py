"""A grid with one more atom for each separable labeling, for two or three unbounded weights.

Each of those labelings adds 1 to the Shtarkov sum, however narrow its cone of separating weights.
A smooth prior gives a narrow cone too little.
"""

import itertools

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._predict import grid
from shtarkov._predict.mixing import with_least_penalty

# By rank: the largest typical margin of the grid, over T. Labelings that are all but separable
# need it; beyond, the grid would spend its weight on those that the cones' atoms serve.
_GRID_MARGIN = {2: 22.0, 3: 3.0}
# An atom adds what the grid lacks: nearly 1 for the narrowest cone, and less by a power of its
# width. The rate and the power, by rank, are fitted to what the grid gives cones of Gaussian rows.
_NARROWEST_WEIGHT, _WIDTH_DISCOUNT = 0.9, {2: (2.0, 3), 3: (0.5, 1)}
_MOST_MARGINS = 3 * 10**7  # cones times rows
_TIE = 1e-11  # a cosine that rounding cannot tell from zero
_LEAST_MARGIN = 15.0  # of an atom on its own labeling, which it then fits to 1e-6
_FREE_MARGIN = 50.0  # times T: a penalty that allows typical margins this large counts as none


def serves(design: Design) -> bool:
    size, rank = design.rows.shape
    affordable = rank in (2, 3) and 2 * size**rank <= _MOST_MARGINS
    return affordable and design.metric.max() * (_FREE_MARGIN * size) ** 2 <= 1


class GridAndCones:
    """The Bayesian mixture of a moving grid and the atoms of the cones."""

    method = "moving grid"

    def __init__(self, design: Design, intercept: bool) -> None:
        size, rank = design.rows.shape
        largest_margin = _GRID_MARGIN[rank] * size
        self._grid = grid.MovingGrid(with_least_penalty(design, intercept, largest_margin))
        centres, margins = cone_centres(design.rows)
        rate, power = _WIDTH_DISCOUNT[rank]
        weights = _NARROWEST_WEIGHT / (1 + rate * margins / np.median(margins)) ** power
        points = centres * (_LEAST_MARGIN / margins[:, None])
        self._cones = grid.FixedGrid(design, grid.table_of_atoms(points, weights))
        mass = float(weights.sum())
        self._first_share = mass / (mass + self._grid.prior_mass())
        self.reset()

    def reset(self) -> None:
        self._grid.reset()
        self._cones.reset()
        self._share, self._from_cones, self._one = self._first_share, 0.5, 0.5

    def predict(self, labels: Floats) -> float:
        from_grid = self._grid.predict(labels)
        self._from_cones = self._cones.predict(labels)
        self._one = from_grid + self._share * (self._from_cones - from_grid)
        return self._one

    def observe(self, labels: Floats) -> None:
        self._grid.observe(labels)
        self._cones.observe(labels)
        own, whole = self._from_cones, self._one
        self._share *= own / whole if labels[-1] else (1 - own) / (1 - whole)


def cone_centres(rows: Floats) -> tuple[Floats, Floats]:
    """A unit vector inside each cone of the rows' hyperplanes, and its least |x.w|.

    Each edge of a cone lies in d - 1 of the hyperplanes, and the centre is the mean of its edges.
    """
    lengths = np.linalg.norm(rows, axis=1)
    normals = np.unique(rows[lengths > _TIE] / lengths[lengths > _TIE, None], axis=0)
    rank = normals.shape[1]
    walls = normals[np.array(list(itertools.combinations(range(len(normals)), rank - 1)))]
    _, singular, axes = np.linalg.svd(walls)
    walls, rays = walls[singular[:, -1] > _TIE], axes[singular[:, -1] > _TIE, -1]
    clearances = np.abs(rays @ normals.T)
    clearance = clearances.min(axis=1, where=clearances > _TIE, initial=1, keepdims=True)
    found, inverses = [], np.linalg.pinv(walls)
    for sides in itertools.product((-1.0, 1.0), repeat=rank - 1):
        # A step off the ray, to these sides of its walls, that is too short to cross another.
        steps = inverses @ sides
        points = rays + steps * (clearance / 2 / np.linalg.norm(steps, axis=1, keepdims=True))
        margins = points @ normals.T
        inside = np.abs(margins).min(axis=1) > _TIE / 100
        flips = np.sign(margins[:, :1])  # a cone and its mirror image are found together
        found.append((np.packbits(margins * flips > 0, axis=1)[inside], (points * flips)[inside]))
    labelings, points = map(np.concatenate, zip(*found, strict=True))
    _, cones = np.unique(labelings.view(f"V{labelings.shape[1]}").ravel(), return_inverse=True)
    sums = np.column_stack([np.bincount(cones, coordinate) for coordinate in points.T])
    centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    margins = np.abs(centres @ rows[lengths > _TIE].T).min(axis=1)
    return np.concatenate((centres, -centres)), np.tile(margins, 2)
