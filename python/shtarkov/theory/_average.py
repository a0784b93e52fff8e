"""Averages over sampled designs."""

import math
from dataclasses import dataclass

import numpy as np

from shtarkov._base.arguments import as_count, as_generator, as_nonnegative, as_positive
from shtarkov._base.errors import LONGEST_UNASKED, LimitError, ToleranceError, duration
from shtarkov._base.results import Estimate, with_error
from shtarkov._base.types import Floats, Seed
from shtarkov._regret.problem import Problem
from shtarkov._regret.regret import predicted_seconds, solve
from shtarkov._run.shards import Runner
from shtarkov.theory._law import Law, LawName
from shtarkov.theory._mean_sum import log_expected_sum

_MOST_ENTRIES = 10**8
_FEWEST_DESIGNS = 40
_OVERHEAD_SECONDS = 1e-4
_TAIL = 0.005  # on each side of a 99% interval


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


def random_design(T: float, d: int, features: LawName = "ball", *, rng: Seed = None) -> Floats:
    """Draw ``T`` independent rows.

    Parameters
    ----------
    T, d, features
        As in `log_expected_sum`; ``T * d`` may be up to 1e8.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    ndarray, shape (T, d)

    Examples
    --------
    >>> from shtarkov import theory
    >>> X = theory.random_design(4, 3, "sphere", rng=0)
    >>> (X**2).sum(axis=1).round(12)
    array([1., 1., 1., 1.])
    """
    law, size = Law.checked(d, features), as_count(T, "T")
    if size * law.dimension > _MOST_ENTRIES:
        raise LimitError(
            f"a design of {size} x {law.dimension} has over {_MOST_ENTRIES:.0e} entries; "
            "log_expected_sum and asymptotic_regret need no design"
        )
    generator = as_generator(rng)
    if law.gaussian:
        return generator.standard_normal((size, law.dimension))
    points = generator.standard_normal((size, int(law.ambient)))
    rows: Floats = points[:, : law.dimension] / np.linalg.norm(points, axis=1, keepdims=True)
    return rows


def average_regret(
    T: float,
    d: int,
    epsilon: float,
    features: LawName = "ball",
    *,
    tol: float = 0.01,
    rng: Seed = None,
    threads: int | None = None,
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
    rng : int or numpy.random.Generator, optional
    threads : int, optional
        The default is OpenMP's current limit. It does not change the result.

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
    designs = _Designs(T, d, epsilon, features, rng, threads)
    # The gap is of second order in each regret's error; the plain mean is of first order.
    log_mean = designs.log_mean(min(tol / 10, 1e-4))
    each_tol = min(tol / 3 if log_mean is None else 2 * tol, 0.02)
    count = _FEWEST_DESIGNS
    while True:
        designs.extend(count, each_tol)
        value, spread, floor = designs.plain_mean() if log_mean is None else designs.gap(log_mean)
        if spread + floor <= tol:
            return Estimate(max(value, 0.0), spread + floor, "sample")
        if floor > 0.7 * tol:
            raise ToleranceError(f"average_regret could not reach tol={tol:g}, only {floor:.2g}")
        needed = count * (spread / (tol - floor)) ** 2
        designs.check_duration(needed / 3)
        count = math.ceil(min(1.2 * needed, 4 * count))


def relative_variance(
    T: float,
    d: int,
    epsilon: float,
    features: LawName = "ball",
    *,
    designs: int = 200,
    rng: Seed = None,
    threads: int | None = None,
) -> Estimate:
    r"""The relative variance :math:`\mathrm{Var}[S] / E[S]^2`, from sampled designs.

    Theorem 1(ii) says that it falls as a power of ``T``.

    Parameters
    ----------
    T, d, epsilon, features, rng, threads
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
    count = as_count(designs, "designs", _FEWEST_DESIGNS)
    sample = _Designs(T, d, epsilon, features, rng, threads)
    sample.extend(count, min(0.25 / math.sqrt(as_count(T, "T")), 0.02))
    values, errors = np.transpose(sample.regrets)
    ratios = np.exp(values - values.max())
    ratios /= ratios.mean()
    squares = (ratios - 1) ** 2 * (count / (count - 1))
    floor = sample.bias(2 * np.abs(ratios - 1) * ratios * errors, (ratios * errors) ** 2)
    return Ratio(float(squares.mean()), _spread_of_squares(squares) + floor, "sample")


class _Designs:
    """A growing sample of designs, and their regrets."""

    def __init__(
        self, T: float, d: int, epsilon: float, features: LawName, rng: Seed, threads: int | None
    ) -> None:
        self.law, self.size, self.features = Law.checked(d, features), as_count(T, "T"), features
        self.epsilon, self.threads = as_nonnegative(epsilon, "epsilon"), threads
        self.generator = as_generator(rng)
        self.regrets: list[tuple[float, float]] = []
        self.sampled: list[bool] = []
        self.method, self.tol, self.seconds_each = "auto", 0.0, 0.0

    def log_mean(self, tol: float) -> Estimate | None:
        """log E[S], where the quadrature is quick."""
        d = self.law.dimension
        if self.size < 2 * d or not 0.01 <= self.epsilon * self.size**2 < math.inf:
            return None
        try:
            return log_expected_sum(
                self.size, d, self.epsilon, self.features, tol=tol, threads=self.threads
            )
        except ToleranceError:
            return None

    def check_duration(self, count: float) -> None:
        if self.seconds_each == math.inf:
            raise LimitError(
                f"no method serves a design of {self.size} x {self.law.dimension}; use "
                "log_expected_sum, which the average regret approaches as T grows"
            )
        if count * self.seconds_each > LONGEST_UNASKED:
            raise LimitError(
                f"{count:.3g} designs would take about {duration(count * self.seconds_each)} on "
                "one thread. Ask for less accuracy, or use log_expected_sum, which the average "
                "regret approaches as T grows"
            )

    def extend(self, count: int, tol: float) -> None:
        while len(self.regrets) < count:
            X = random_design(self.size, self.law.dimension, self.features, rng=self.generator)
            problem = Problem.checked(X, self.epsilon, None, False, self.threads)
            if not self.regrets:
                self._choose_method(problem, tol)
                self.check_duration(count)
            runner = Runner(self.generator, self.threads, progress=False)
            try:
                estimate = solve(problem, runner, self.method, self.tol)
            except (LimitError, ToleranceError):
                estimate = solve(problem, runner, "auto", tol)
            self.regrets.append((estimate.value, estimate.error))
            self.sampled.append(estimate.method == "sample")

    def _choose_method(self, problem: Problem, tol: float) -> None:
        """The quickest. Sampling gets the looser tolerance, since its noise averages out."""
        seconds = predicted_seconds(problem, tol / 30)
        seconds["sample"] = predicted_seconds(problem, tol)["sample"]
        self.method = min(seconds, key=seconds.__getitem__)
        self.tol = tol if self.method == "sample" else tol / 30
        self.seconds_each = seconds[self.method] + _OVERHEAD_SECONDS

    def bias(self, first_order: Floats, second_order: Floats) -> float:
        """What the regrets' own errors can add to a mean, from the two orders of their effect.

        A sampled S has no bias, and its standard deviation is the error over 2.58.
        """
        return float(np.where(self.sampled, second_order / 6, first_order + second_order).mean())

    def plain_mean(self) -> tuple[float, float, float]:
        """The mean regret, its sampling error, and the error that more designs would not remove."""
        from scipy.special import stdtrit

        values, errors = np.transpose(self.regrets)
        count = len(values)
        # The last factor allows for the skewness of the regrets.
        quantile = stdtrit(count - 1, 1 - _TAIL) * (1 + 1 / math.sqrt(count))
        spread = quantile * values.std(ddof=1) / math.sqrt(count)
        return float(values.mean()), float(spread), self.bias(errors, errors**2)

    def gap(self, log_mean: Estimate) -> tuple[float, float, float]:
        """The same from E[log S] = log E[S] - E[exp(x) - 1 - x], where x = log(S / E[S])."""
        values, errors = np.transpose(self.regrets)
        x = values - log_mean.value
        gaps = np.expm1(x) - x
        floor = self.bias(np.abs(np.expm1(x)) * errors, np.exp(x) * errors**2) + log_mean.error
        return log_mean.value - float(gaps.mean()), _spread_of_squares(gaps), floor


def _spread_of_squares(squares: Floats) -> float:
    """The error of a mean of positive, skewed terms, by the chi-squared law that they resemble."""
    from scipy.special import chdtri

    mean = float(squares.mean())
    if mean <= 0:
        return 0.0
    freedom = (len(squares) - 1) * 2 / max(float(np.var(squares / mean, ddof=1)), 2)
    return mean * (freedom / float(chdtri(freedom, 1 - _TAIL)) - 1)
