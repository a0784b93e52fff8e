"""The coordinates in which a ridge fit is made. Where it pays, they are the principal axes."""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats, Positions
from shtarkov._choice import spectrum
from shtarkov._choice.scaled import Scaled
from shtarkov._data.basis import Basis
from shtarkov._data.dataset import Dataset
from shtarkov._data.table import MAX_DENSE_CELLS, Matrix

# Up to this many columns, a row's full variance is predicted in about the time of its mean.
FEW_COLUMNS = 32
# A Gram matrix cannot resolve columns whose sums of squares are further apart.
_LIKE_SQUARES = 1e8
# Under this ratio of eigenvalues, turning the rows costs more than the steps that it saves.
_WELL_CONDITIONED = 30
# Free columns are stretched this far beyond the others, so that the leading axes span them.
_FREE_STRETCH = 1e11
_FREE_AXIS = 1e3


class Coordinates(NamedTuple):
    """Rows for the solver, and the way back to the scaled columns.

    At the log variance t, the prior gives a row's log odds the mean variance ``exp(t)``. The
    weight of scaled column j then has the precision ``exp(log_precision - t)``, and that of
    coordinate j has ``exp(log_metric[j] - t)``.
    """

    rows: Matrix
    centre: Floats | None
    squares: Floats
    log_metric: Floats  # minus infinity where free
    log_precision: float
    eigenvalues: Floats  # of the penalized columns' Gram matrix, over exp(log_precision)
    multiplicities: Floats
    maps: tuple[Floats, ...] = ()  # applied in turn, they give the weights of the scaled columns
    basis: Basis | None = None  # if the coordinates are its columns, without the intercept's

    @staticmethod
    def of(data: Dataset, scaled: Scaled, free: Positions, exact: bool = False) -> "Coordinates":
        """``exact`` asks for every axis of a dense matrix, however short."""
        squares, columns = scaled.squares, len(scaled.squares)
        if columns <= FEW_COLUMNS and data.size * columns <= MAX_DENSE_CELLS:
            return Coordinates.orthonormal(data, scaled, free)
        if not data.is_sparse and min(data.size, columns) <= spectrum.EXACT_SIZE:
            if exact or squares.max() > _LIKE_SQUARES * squares[squares > 0].min(initial=math.inf):
                return Coordinates.orthonormal(data, scaled, free)
            if not len(free):
                return _on_principal_axes(data, scaled)
        return _as_they_are(data, scaled, free)

    @staticmethod
    def orthonormal(data: Dataset, scaled: Scaled, free: Positions) -> "Coordinates":
        Z, log_precision = scaled.dense(), _log_precision(data, scaled, free)
        if len(free):
            size = math.exp(log_precision / 2) * math.sqrt(data.total)
            stretch = np.ones(Z.shape[1])
            lengths = np.sqrt(scaled.squares[free])
            stretch[free] = _FREE_STRETCH * size * (lengths > 0) / np.where(lengths > 0, lengths, 1)
            basis = Basis.of(Z * stretch, data.intercept, data.threads, data.counts)
            basis = basis._replace(
                directions=basis.directions * stretch[:, None],
                centre=basis.centre / np.where(stretch > 0, stretch, 1),
                scales=np.where(basis.scales > _FREE_AXIS * size, math.inf, basis.scales),
            )
        else:
            basis = Basis.of(Z, data.intercept, data.threads, data.counts)
        axes = slice(data.intercept, None)
        log_metric = log_precision - 2 * np.log(basis.scales[axes])
        values = np.exp(-(log_metric[log_metric > -math.inf] if len(free) else log_metric))
        ones = np.ones(len(log_metric))
        rows, maps = np.asfortranarray(basis.rows[:, axes]), (basis.directions[:, axes],)
        return Coordinates(
            rows, None, ones, log_metric, log_precision, values, ones[: len(values)], maps, basis
        )

    def table(self, weights: Floats) -> Floats:
        """Columns of weights, the intercept last, as those of the scaled columns, with it first."""
        slopes, intercepts = weights[:-1], weights[-1:]
        for matrix in self.maps:
            slopes = matrix @ slopes
        if self.basis is not None:
            intercepts = intercepts - self.basis.centre @ slopes
        return np.concatenate([intercepts, slopes])


def _log_precision(data: Dataset, scaled: Scaled, free: Positions) -> float:
    squares = np.delete(scaled.squares, free) if len(free) else scaled.squares
    return math.log(squares.sum() / data.total or 1)


def _on_principal_axes(data: Dataset, scaled: Scaled) -> Coordinates:
    Z, roots = scaled.dense(), None if data.counts is None else np.sqrt(data.counts)
    values, vectors = np.linalg.eigh(spectrum.gram(Z, None, roots))
    first = np.searchsorted(values, spectrum.RESOLVED * values[-1], side="right")
    values, vectors = values[first:], vectors[:, first:]
    maps: tuple[Floats, ...]
    squares = values
    if len(values) == Z.shape[1] and values[-1] < _WELL_CONDITIONED * values[0]:
        rows, maps, squares = Z, (), scaled.squares
    elif Z.shape[0] >= Z.shape[1]:
        rows, maps = (vectors.T @ Z.T).T, (vectors,)
    else:
        rows, mixing = vectors * np.sqrt(values), vectors / np.sqrt(values)
        if roots is not None:
            rows, mixing = rows / roots[:, None], mixing * roots[:, None]
        maps = (mixing, Z.T)
    log_precision = _log_precision(data, scaled, np.empty(0, np.intp))
    log_metric, relative = np.full(len(values), log_precision), values / math.exp(log_precision)
    return Coordinates(
        rows, None, squares, log_metric, log_precision, relative, np.ones(len(values)), maps
    )


def _as_they_are(data: Dataset, scaled: Scaled, free: Positions) -> Coordinates:
    rows, centre, log_precision = (
        scaled.rows,
        scaled.pending_centre,
        _log_precision(data, scaled, free),
    )
    log_metric = np.full(len(scaled.squares), log_precision)
    log_metric[free] = -math.inf
    penalized = log_metric > -math.inf
    values, multiplicities = spectrum.eigenvalues(
        rows[:, penalized] if len(free) else rows,
        None if centre is None else centre[penalized],
        None if data.counts is None else np.sqrt(data.counts),
    )
    relative = values / math.exp(log_precision)
    # A constant column of sparse rows is centred only to within rounding, which must not move it.
    squares = np.where(scaled.squares > 0, scaled.squares, data.total)
    return Coordinates(rows, centre, squares, log_metric, log_precision, relative, multiplicities)
