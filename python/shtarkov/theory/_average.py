"""Averages over sampled designs."""

import math
from dataclasses import dataclass

import numpy as np

from shtarkov._base.arguments import as_count, as_positive, as_threads
from shtarkov._base.errors import ToleranceError
from shtarkov._base.results import Estimate, with_error
from shtarkov._base.types import Seed
from shtarkov._run.precision import Interval, draw_until
from shtarkov._run.shards import Runner
from shtarkov.theory._designs import FEWEST_DESIGNS, Designs, spread_of_squares
from shtarkov.theory._law import LawName
from shtarkov.theory._mean_sum import log_expected_sum

_LOOSEST_TOL = 0.02  # for one design's regret


@dataclass(frozen=True, repr=False)
class Ratio(Estimate):
    """An `Estimate` of a pure number, which is not in nats.

    Examples
    --------
    >>> from shtarkov import theory
    >>> theory.Ratio(0.0312, 0.004, "sample")
    0.0312 ± 0.004 (sample)
    """

    def __repr__(self) -> str:
        return f"{with_error(self.value, self.error)} ({self.method})"


_Ratio = Ratio  # its name in pickles of 0.1


def average_regret(
    T: float,
    d: int,
    epsilon: float,
    features: LawName = "ball",
    *,
    tol: float = 0.01,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    r"""The average minimax regret :math:`E[\log S]`, in nats, from the regrets of sampled designs.

    Where `log_expected_sum` serves, only Jensen's gap below it is sampled, which takes far fewer
    designs than their plain mean.

    Parameters
    ----------
    T, d, features
        As in `log_expected_sum`. Some method of `shtarkov.regret` must serve a design of this size.
    epsilon : float
        The penalty. Zero leaves the weights unbounded.
    tol : float
        The largest error to accept.
    rng, threads, progress
        As in `shtarkov.regret`.

    Returns
    -------
    Estimate
        The truth lies in ``value ± error`` with probability 99%.

    Raises
    ------
    LimitError
        If it would take more than half an hour on one thread.

    Examples
    --------
    >>> from shtarkov import theory
    >>> round(theory.average_regret(12, 2, 0.1, tol=0.002, rng=0).value, 2)
    1.22
    """
    tol = as_positive(tol, "tol")
    designs = Designs(T, d, epsilon, features, Runner(rng, as_threads(threads), progress))
    # The gap is of second order in each regret's error; the plain mean is of first order.
    log_mean = _log_mean(designs, min(tol / 10, 1e-4))
    each_tol = min(tol / 3 if log_mean is None else 2 * tol, _LOOSEST_TOL)

    def interval(count: int) -> Interval:
        designs.extend(count, each_tol)
        return designs.plain_mean() if log_mean is None else designs.gap(log_mean)

    # The margins on a few designs overstate the need, by up to three times.
    return draw_until(tol, FEWEST_DESIGNS, interval, lambda need: designs.check_duration(need / 3))


def relative_variance(
    T: float,
    d: int,
    epsilon: float,
    features: LawName = "ball",
    *,
    designs: int = 200,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    r"""The relative variance :math:`\mathrm{Var}[S] / E[S]^2`, from sampled designs.

    Theorem 1(ii) says that it falls as a power of ``T``.

    Parameters
    ----------
    T, d, epsilon, features, rng, threads, progress
        As in `average_regret`.
    designs : int
        How many to sample, at least 40. The error is near ``4 / sqrt(designs)`` of the value.

    Returns
    -------
    Estimate
        A pure number. The truth lies in ``value ± error`` with probability 99%.

    Examples
    --------
    >>> from shtarkov import theory
    >>> theory.relative_variance(12, 2, 0.1, rng=0).value < 0.05
    True
    """
    count = as_count(designs, "designs", FEWEST_DESIGNS)
    sample = Designs(T, d, epsilon, features, Runner(rng, as_threads(threads), progress))
    sample.extend(count, min(0.25 / math.sqrt(as_count(T, "T")), _LOOSEST_TOL))
    values, errors = sample.regrets.T[:2]
    ratios = np.exp(values - values.max())
    ratios /= ratios.mean()
    squares = (ratios - 1) ** 2 * (count / (count - 1))
    floor = sample.bias(2 * np.abs(ratios - 1) * ratios * errors, (ratios * errors) ** 2)
    return Ratio(float(squares.mean()), spread_of_squares(squares) + floor, "sample")


def _log_mean(designs: Designs, tol: float) -> Estimate | None:
    """log E[S], where the quadrature is quick."""
    T, d, epsilon = designs.size, designs.law.dimension, designs.epsilon
    if 2 * d > T or not 0.01 <= epsilon * T**2 < math.inf:
        return None
    try:
        return log_expected_sum(
            T, d, epsilon, designs.features, tol=tol, threads=designs.runner.threads
        )
    except ToleranceError:
        return None
