"""From a ridge fit to its predictive law. The fewer the weights, the closer to the exact one."""

import itertools
import math
from functools import cache

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats, Positions
from shtarkov._choice.calibration import calibrate, sharpness_of
from shtarkov._choice.coordinates import FEW_COLUMNS
from shtarkov._choice.penalty import RidgeProblem
from shtarkov._choice.predictive import Predictive
from shtarkov._data.dataset import Dataset
from shtarkov._fit.ridge import RidgeFit
from shtarkov._run import costs

_KAPPA = math.pi / 8  # as in Predictive
# How far a posterior is from normal shows in how far its moments are from Laplace's. Under the
# first of these distances it is as good as normal, and from the second on it may have sharp edges.
_NORMAL, _SHARP = 0.25, 0.5
# Quadrature divides the posterior of up to four weights into cells, each of which is near to
# normal. By the number of weights, without and with sharp edges: nodes, and cells an axis.
_QUADRATURE = {
    1: ((512, 8), (1024, 32)),
    2: ((2048, 6), (4096, 14)),
    3: ((4096, 4), (8192, 8)),
    4: ((4096, 3), (16384, 5)),
}
# The cells are of equal width out to about this many standard deviations.
_CELLS_REACH = 1.9
_QUADRATURE_ROWS = 2000
_LEAST_CELL_SHARE = 1e-6
# Nodes follow a logistic law of this scale, whose tails are heavier than the posterior's.
_NODE_SCALE = 0.6
# If no training row's log odds have this variance, it moves no probability by more than 0.002.
_SLIGHT_VARIANCE = 0.04
# Where rows left out ask for outputs this much larger, the normal prior is far from the truth, as
# when a few of many directions hold all the signal. Predictions then come from a fit whose penalty
# is lighter by this power of the sharpness.
_RELAXED_SHARPNESS = 2.5
_RELAXATION = 2.5
# Rounding gives rows inside the training span a part outside it. This cap on the prior variance
# there keeps that part harmless.
_LARGEST_OUTSIDE_LOG_VARIANCE = 30.0
_LOG_METRIC_RANGE = (-60.0, 200.0)


def predictive_of(problem: RidgeProblem, fit: RidgeFit) -> Predictive:
    few = problem.coordinates.basis is not None and len(problem.scaled.squares) <= FEW_COLUMNS
    averaged = _averaged(problem, fit) if few and problem.classes == 2 else None
    return averaged or _hedged(problem, fit, few)


def _averaged(problem: RidgeProblem, fit: RidgeFit) -> Predictive | None:
    """The posterior by expectation propagation or, where that is too rough, by quadrature.

    None if it does not settle, as when a class counts for a small fraction of one row.
    """
    data, coordinates, scaled = problem.data, problem.coordinates, problem.scaled
    assert coordinates.basis is not None
    rows, first = coordinates.basis.rows, int(data.intercept)
    rank, root_total = rows.shape[1], math.sqrt(data.total)
    # Two penalties, a standard deviation either side of the mean, stand for all.
    shifts = (-fit.deviation, fit.deviation) if fit.deviation else (0.0,)
    metrics = np.zeros((len(shifts), rank))
    log_metrics = np.add.outer(shifts, coordinates.log_metric - fit.log_variance)
    metrics[:, first:] = np.exp(log_metrics.clip(*_LOG_METRIC_RANGE))
    mode = np.concatenate([root_total * fit.weights[-1, :first], fit.weights[:-1, 0]])

    threads = threads_for(costs.propagate_posterior(data.size, rank), data.threads)
    mean, covariance, left_out = np.zeros(rank), np.zeros((rank, rank)), np.zeros(data.size)
    for metric in metrics:
        centre, root, margins, largest, converged = core.propagate_posterior(
            rows, data.y, data.counts, metric, mode, threads
        )
        if not converged:
            return None
        mean += centre / len(shifts)
        covariance += root.T @ root / len(shifts)
        left_out += margins / len(shifts)

    means, loadings, shares, sharpness = mean[:, None], np.ones((1, rank)), np.ones(1), 1.0
    if rank > max(_QUADRATURE):
        projections = _root(covariance)
        if fit.deviation:
            sharpness = sharpness_of(left_out, data.counts)
    else:
        variances, axes = np.linalg.eigh(covariance)
        deviations = np.sqrt(variances.clip(1e-200))
        projections = axes * deviations
        # In these units the mean is zero and the covariance is the identity.
        offset = (mode - mean) @ axes / deviations
        curvatures = (
            (1 - np.tanh(fit.outputs[0] / 2) ** 2) / 4 * (1 if data.counts is None else data.counts)
        )
        hessian = (rows.T * curvatures) @ rows + np.diag(metrics.prod(axis=0) ** (1 / len(metrics)))
        stretch = projections.T @ hessian @ projections - np.eye(rank)
        if (distance := math.hypot(*offset, *stretch.flat)) > _NORMAL:
            distinct = Dataset(scaled.dense(), labels=data.y, counts=data.counts).merged()[0]
            if distinct.size <= _QUADRATURE_ROWS:
                distinct.matrix = rows[distinct.origin]
                means, projections, loadings, shares = _cells(
                    distinct, metrics, mean, projections, distance > _SHARP
                )

    weights = np.concatenate([means, projections], axis=1)
    intercepts = weights[:1] / root_total if first else np.zeros((1, weights.shape[1]))
    table = coordinates.table(np.concatenate([weights[first:], intercepts]))
    spans_all = rank - first == np.count_nonzero(scaled.factor)
    if spans_all and len(shares) == 1 and largest < _SLIGHT_VARIANCE:
        # Only the mean size of so slight a variance is kept, which spares most of the products.
        radial = covariance.trace() / (scaled.squares.sum() or 1)
        fields = (table[:, :1].copy(), np.empty((1, 0)), shares, radial, sharpness, True)
        return Predictive(scaled.centre, scaled.factor, *fields)
    return _with_outside(problem, fit, table, loadings, shares, sharpness, normal=True)


def _root(covariance: Floats) -> Floats:
    """R with R R' equal to the covariance, whose diagonal is raised by more than its rounding."""
    covariance.flat[:: len(covariance) + 1] *= 1 + 1e-13
    return np.asarray(np.linalg.cholesky(covariance), np.float64)


@cache
def _nodes(rank: int, sharp: bool) -> tuple[Floats, Floats, Positions]:
    """Standard nodes as columns, the log of their density, and the cell of each.

    They are the same under any change of signs, so the signs of the axes do not matter.
    """
    count, cells = _QUADRATURE[rank][sharp]
    count >>= rank
    # A Kronecker sequence in one orthant, whose first coordinate is evenly spaced.
    steps = np.array([1 / count, (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1, math.sqrt(3) - 1])
    uniform = np.outer(steps[:rank], np.arange(count) + 0.5) % 1
    signs = np.array(list(itertools.product([-1, 1], repeat=rank))).T
    logistic = (signs[:, :, None] * 2 * np.arctanh(uniform)[:, None]).reshape(rank, -1)
    nodes = _NODE_SCALE * logistic
    edges = np.linspace(-_CELLS_REACH, _CELLS_REACH, cells + 1)[1:-1]
    log_density = -2 * np.log(np.cosh(logistic / 2)).sum(axis=0)
    return nodes, log_density, cells ** np.arange(rank) @ np.searchsorted(edges, nodes)


def _cells(
    data: Dataset, metrics: Floats, mean: Floats, root: Floats, sharp: bool
) -> tuple[Floats, Floats, Floats, Floats]:
    """The exact posterior as a mixture of its cells: means, projections, loadings and shares."""
    rank = len(mean)
    nodes, log_density, cells = _nodes(rank, sharp)
    w = mean[:, None] + root @ nodes
    logs = -core.losses_at(data.X, data.y, data.counts, w) - log_density - metrics @ w**2 / 2
    masses = np.exp(logs - logs.max(axis=1, keepdims=True))
    masses = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0)

    i, j = np.triu_indices(rank)
    powers = np.vstack([np.ones_like(masses), nodes, nodes[i] * nodes[j]]) * masses
    moments = np.column_stack([np.bincount(cells, row) for row in powers])
    moments = moments[moments[:, 0] > _LEAST_CELL_SHARE]
    shares, centres = moments[:, 0], moments[:, 1 : rank + 1] / moments[:, :1]
    covariances = moments[:, rank + 1 :] / moments[:, :1] - centres[:, i] * centres[:, j]
    # u'Cu is a sum of the squares of u_i + u_j, for i <= j, with these loadings.
    pairs = np.eye(rank)[:, i] + np.eye(rank)[:, j]
    loadings = covariances.copy()
    loadings[:, i == j] = (covariances[:, i == j] - covariances[:, i < j] @ pairs[:, i < j].T) / 4
    return mean[:, None] + root @ centres.T, root @ pairs, loadings, shares / shares.sum()


def _hedged(problem: RidgeProblem, fit: RidgeFit, few: bool) -> Predictive:
    """The fit's own outputs for a row of typical variance, and smaller ones for a row of more.

    The posterior's mean lies beyond its mode by about the factor that averaging then takes back.
    Variances are those of the log odds, were every training row to have the mean curvature.
    """
    data, coordinates, scaled = problem.data, problem.coordinates, problem.scaled
    typical, sharpness, shifts = _calibrated(problem, fit)
    if fit.deviation and sharpness > _RELAXED_SHARPNESS:
        relaxed = fit.log_variance + _RELAXATION * math.log(sharpness)
        fit = problem.fit(problem.epsilon_at(relaxed))
        typical, sharpness, shifts = _calibrated(problem, fit)
    sharpness *= math.sqrt(1 + _KAPPA * typical)

    table, shares = coordinates.table(fit.weights), np.ones(1)
    table[0] += shifts if problem.classes > 2 else shifts[1] - shifts[0]
    if not few:
        radial = typical * data.total / (scaled.squares.sum() or 1)
        fields = (table, np.empty((1, 0)), shares, radial, sharpness, False)
        return Predictive(scaled.centre, scaled.factor, *fields)
    metric = np.exp((coordinates.log_metric - fit.log_variance).clip(*_LOG_METRIC_RANGE))
    projections = coordinates.table(np.eye(len(metric) + 1, len(metric)))
    table, loadings = (
        np.hstack([table, projections]),
        1 / (fit.curvature / problem.halves + metric[None]),
    )
    return _with_outside(problem, fit, table, loadings, shares, sharpness, normal=False)


def _calibrated(problem: RidgeProblem, fit: RidgeFit) -> tuple[float, float, Floats]:
    """The typical variance of a row left out, and the calibration of such rows' outputs."""
    data, values = problem.data, problem.coordinates.eigenvalues
    curvature = fit.curvature / problem.halves
    precision = math.exp(min(max(-fit.log_variance, _LOG_METRIC_RANGE[0]), _LOG_METRIC_RANGE[1]))
    variances = values / (curvature * values + precision)
    inside = float(problem.coordinates.multiplicities @ variances) / data.total
    typical = inside / max(1 - curvature * inside, 1 / (1 + data.total))
    outputs = fit.outputs if problem.classes > 2 else np.outer([-0.5, 0.5], fit.outputs)
    return typical, *calibrate(data, outputs, typical / 2)


def _with_outside(
    problem: RidgeProblem,
    fit: RidgeFit,
    table: Floats,
    loadings: Floats,
    shares: Floats,
    sharpness: float,
    normal: bool,
) -> Predictive:
    """Add the prior's variance along the directions in which no training row varies."""
    coordinates, scaled = problem.coordinates, problem.scaled
    directions, used = coordinates.maps[0], scaled.factor > 0
    if directions.shape[1] < np.count_nonzero(used):
        used[problem.free] = False
        spanning = directions[used][:, np.isfinite(coordinates.log_metric)]
        complement = np.linalg.qr(spanning, mode="complete")[0][:, spanning.shape[1] :]
        outside = np.zeros((len(table), complement.shape[1]))
        outside[1:][used] = complement
        log_variance = min(fit.log_variance, _LARGEST_OUTSIDE_LOG_VARIANCE)
        variance = math.exp(log_variance - coordinates.log_precision)
        table = np.hstack([table, outside])
        loadings = np.hstack([loadings, np.full((len(shares), outside.shape[1]), variance)])
    return Predictive(scaled.centre, scaled.factor, table, loadings, shares, 0.0, sharpness, normal)
