r"""The minimax regret of a polarizer: the model :math:`P(1 \mid x, \theta) = \cos^2(\theta - x)`.

It is Section V of Drmota, Jacquet, Wu and Szpankowski, "Precise Regularized Minimax Regret with
Unbounded Weights": a photon of unknown polarization passes a filter at each known angle, or not.
"""

import math
from typing import Literal

import numpy as np

from shtarkov._base.arguments import as_positive, as_threads
from shtarkov._base.errors import LONGEST_UNASKED, LimitError, ToleranceError, duration
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats, Seed
from shtarkov._data.checks import as_vector
from shtarkov._run import costs
from shtarkov._run.precision import Interval, draw_until
from shtarkov._run.shards import Job, Runner

__all__ = ["asymptotic_regret", "regret"]

_ENUMERATE_ERROR, _WEIGHT_ERROR = 2e-10, 1e-6
_SAMPLE_TOL = 0.02
_MOST_ENUMERATED, _MOST_SAMPLED = 36, 1_000_000
_FEWEST_DRAWS = 256
_QUANTILE = 2.576  # of the normal law, for 99% on two sides
_BITS_IN_SHARD = 15
# Predicted seconds on one thread.
_A_FEW_SECONDS = 3.0


def regret(
    angles: object,
    *,
    method: Literal["auto", "enumerate", "sample"] = "auto",
    tol: float | None = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    r"""The logarithm of :math:`S = \sum_y \max_\theta P(y \mid x, \theta)`, in nats.

    Parameters
    ----------
    angles : array_like, shape (T,)
        The angle of the filter in each round, in radians.
    method : {"auto", "enumerate", "sample"}
        ``"enumerate"`` is exact, and takes up to 36 angles; ``"sample"`` takes up to a million.
        ``"auto"`` enumerates up to 26 angles, and beyond that if it is the quicker way to ``tol``.
    tol : float, optional
        The largest error to accept. The default is 1e-9 for ``enumerate`` and 0.02 for ``sample``.
    rng, threads, progress
        As in `shtarkov.regret`.

    Returns
    -------
    Estimate
        The truth lies in ``value ± error``; for ``sample``, with probability 99%.

    Examples
    --------
    A fixed filter makes the photon a coin, whose sum over two tosses is 5/2.

    >>> import math
    >>> from shtarkov import polarizer
    >>> round(math.exp(polarizer.regret([0.3, 0.3]).value), 9)
    2.5
    """
    if method not in ("auto", "enumerate", "sample"):
        raise ValueError(f"method must be 'auto', 'enumerate' or 'sample', not {method!r}")
    x = as_vector(angles, "angles")
    tol = None if tol is None else as_positive(tol, "tol")
    runner = Runner(rng, as_threads(threads), progress)
    if len(x) == 0:
        raise ValueError("angles is empty")
    if method == "auto":
        sampling = costs.polarizer_draw(len(x)) * (1 / max(tol or _SAMPLE_TOL, 1e-12)) ** 2
        exact = _enumerate_seconds(len(x)) <= max(_A_FEW_SECONDS, sampling)
        method = "enumerate" if exact else "sample"
    if method == "enumerate":
        return _enumerate(x, tol or _ENUMERATE_ERROR, runner)
    return _sample(x, tol or _SAMPLE_TOL, runner)


def asymptotic_regret(T: float) -> float:
    r"""The limit :math:`\frac12 \log(2 \pi T)` that `regret` approaches, in nats.

    A round has Fisher information 4 at any angle, and the polarization ranges over :math:`\pi`.
    The angles must be spread: if all are equal modulo :math:`\pi/2`, two polarizations give each
    law, and the regret is less by :math:`\log 2`.

    Parameters
    ----------
    T : float
        The number of rounds.

    Returns
    -------
    float

    Examples
    --------
    >>> from shtarkov import polarizer
    >>> round(polarizer.asymptotic_regret(1000), 3)
    4.373
    """
    return (math.log(2 * math.pi) + math.log(as_positive(T, "T"))) / 2


def _enumerate_seconds(size: int) -> float:
    return (
        costs.polarizer_labeling(size) * 2.0 ** (size - 1) if size <= _MOST_ENUMERATED else math.inf
    )


def _enumerate(angles: Floats, tol: float, runner: Runner) -> Estimate:
    size = len(angles)
    if size > _MOST_ENUMERATED:
        raise LimitError(
            f"method='enumerate' takes at most {_MOST_ENUMERATED} angles, not {size}; "
            "method='sample' serves more"
        )
    if tol < _ENUMERATE_ERROR:
        raise ToleranceError(
            f"method='enumerate' could not reach tol={tol:g}, only {_ENUMERATE_ERROR:g}"
        )
    shard_bits = max(size - _BITS_IN_SHARD, 0)
    job = Job("polarizer_enumerate", (angles, shard_bits), 2**shard_bits, _enumerate_seconds(size))
    return Estimate(math.log(2 * runner.sum(job)[0]), _ENUMERATE_ERROR, "enumerate")


def _sample(angles: Floats, tol: float, runner: Runner) -> Estimate:
    size = len(angles)
    if size > _MOST_SAMPLED:
        raise LimitError(
            f"method='sample' takes at most {_MOST_SAMPLED:,} angles, not {size:,}; "
            "asymptotic_regret serves more"
        )
    # The library's sine reduces a huge angle exactly, which the vector one does not.
    angles = np.arctan2(np.sin(angles), np.cos(angles))
    moments, drawn, each = np.zeros(2), 0, costs.polarizer_draw(size)

    def interval(count: int) -> Interval:
        nonlocal moments, drawn
        arguments, more = (angles, runner.seed(), drawn), count - drawn
        moments += runner.sum(Job("polarizer_sample", arguments, more, more * each))
        drawn = count
        mean, square = (moments / count).tolist()
        # At large T the variance comes from rare labels that put a zero of the likelihood near its
        # peak. One imagined draw, off by the whole mean, stands for those not yet seen.
        variance = max(square / mean**2 - 1, 0) + 1 / count
        relative = _QUANTILE * (1 + 2 / math.sqrt(count)) * math.sqrt(variance / count)
        error = -math.log1p(-relative) if relative < 1 else relative + tol
        return Interval(math.log(mean), error, _WEIGHT_ERROR, 1 / count / variance)

    def permit(count: float) -> None:
        if count * each > LONGEST_UNASKED:
            raise ToleranceError(
                f"method='sample' could not reach tol={tol:g}: it would take about "
                f"{duration(count * each)} on one thread"
            )

    return draw_until(tol, _FEWEST_DRAWS, interval, permit)
