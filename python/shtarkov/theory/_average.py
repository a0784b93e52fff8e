"""Averages over sampled designs."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shtarkov._base.arguments import as_count, as_generator, as_nonnegative, as_positive, as_threads
from shtarkov._base.errors import LONGEST_UNASKED, LimitError, ToleranceError, duration
from shtarkov._base.native import threads_for
from shtarkov._base.results import Estimate, with_error
from shtarkov._base.types import Floats, Seed
from shtarkov._regret.choice import predicted_seconds, solve
from shtarkov._regret.problem import Problem
from shtarkov._run.precision import Interval, draw_until
from shtarkov._run.shards import Job, Runner
from shtarkov.theory._law import Law, LawName
from shtarkov.theory._mean_sum import log_expected_sum

_MOST_ENTRIES = 10**8
_FEWEST_DESIGNS = 40
_OVERHEAD_SECONDS = 1e-4  # of one call of a method
_LONGEST_SIDE_BY_SIDE = 0.25  # seconds for a design; Ctrl-C waits for those under way
_LOOSEST_TOL = 0.02  # for one design's regret
_EXACT_TOL_RATIO = 30  # a deterministic error does not average out, so it must be this much less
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
    designs = _Designs(T, d, epsilon, features, Runner(rng, as_threads(threads), progress))
    # The gap is of second order in each regret's error; the plain mean is of first order.
    log_mean = designs.log_mean(min(tol / 10, 1e-4))
    each_tol = min(tol / 3 if log_mean is None else 2 * tol, _LOOSEST_TOL)

    def interval(count: int) -> Interval:
        designs.extend(count, each_tol)
        return designs.plain_mean() if log_mean is None else designs.gap(log_mean)

    # The margins on a few designs overstate the need, by up to three times.
    return draw_until(tol, _FEWEST_DESIGNS, interval, lambda need: designs.check_duration(need / 3))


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
    count = as_count(designs, "designs", _FEWEST_DESIGNS)
    sample = _Designs(T, d, epsilon, features, Runner(rng, as_threads(threads), progress))
    sample.extend(count, min(0.25 / math.sqrt(as_count(T, "T")), _LOOSEST_TOL))
    values, errors = sample.regrets.T[:2]
    ratios = np.exp(values - values.max())
    ratios /= ratios.mean()
    squares = (ratios - 1) ** 2 * (count / (count - 1))
    floor = sample.bias(2 * np.abs(ratios - 1) * ratios * errors, (ratios * errors) ** 2)
    return Ratio(float(squares.mean()), _spread_of_squares(squares) + floor, "sample")


class _Regrets(Job):
    """Each shard draws a design, and gives its regret, the error, and whether it was sampled."""

    def run(self, first: int, count: int, threads: int | None) -> Floats:
        designs, start = self.arguments
        indices, each = range(start + first, start + first + count), self.seconds / self.count
        # Brief designs would only queue for the interpreter, and long ones use threads themselves.
        if (workers := threads_for(each, threads)) < 2 or each > _LONGEST_SIDE_BY_SIDE:
            return np.array([designs.regret(index, threads) for index in indices])
        with ThreadPoolExecutor(workers) as pool:
            return np.array(list(pool.map(designs.regret, indices, [1] * count)))


class _Designs:
    """A growing sample of designs, and their regrets."""

    def __init__(self, T: float, d: int, epsilon: float, features: LawName, runner: Runner) -> None:
        self.law, self.size, self.features = Law.checked(d, features), as_count(T, "T"), features
        self.epsilon, self.runner = as_nonnegative(epsilon, "epsilon"), runner
        self.regrets = np.empty((0, 3))  # the rows of `_Regrets`
        self.method, self.tols, self.seconds_each = "auto", {"auto": 0.0}, 0.0

    def log_mean(self, tol: float) -> Estimate | None:
        """log E[S], where the quadrature is quick."""
        d = self.law.dimension
        if self.size < 2 * d or not 0.01 <= self.epsilon * self.size**2 < math.inf:
            return None
        try:
            return log_expected_sum(
                self.size, d, self.epsilon, self.features, tol=tol, threads=self.runner.threads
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
        if len(self.regrets) == 0:
            self._choose_method(self._draw(0, self.runner.threads)[0], tol)
            self.check_duration(count)
        more = count - len(self.regrets)
        job = _Regrets("regrets", (self, len(self.regrets)), more, more * self.seconds_each)
        self.regrets = np.concatenate([self.regrets, self.runner.stack(job)])

    def regret(self, index: int, threads: int | None) -> tuple[float, float, bool]:
        problem, runner = self._draw(index, threads)
        try:
            estimate = solve(problem, runner, self.method, self.tols[self.method])
        except (LimitError, ToleranceError):
            estimate = solve(problem, runner, "auto", self.tols["auto"])
        return estimate.value, estimate.error, estimate.method == "sample"

    def _draw(self, index: int, threads: int | None) -> tuple[Problem, Runner]:
        rng = np.random.default_rng([self.runner.seed(), index])
        X = random_design(self.size, self.law.dimension, self.features, rng=rng)
        return Problem.checked(X, self.epsilon, None, False, threads), Runner(rng, threads, False)

    def _choose_method(self, problem: Problem, tol: float) -> None:
        """The quickest. Sampling gets the looser tolerance, since its noise averages out."""
        seconds = predicted_seconds(problem, tol / _EXACT_TOL_RATIO)
        seconds["sample"] = predicted_seconds(problem, tol)["sample"]
        self.method = min(seconds, key=seconds.__getitem__)
        self.tols = {self.method: tol / _EXACT_TOL_RATIO} | {"sample": tol, "auto": tol}
        self.seconds_each = seconds[self.method] + _OVERHEAD_SECONDS

    def bias(self, first_order: Floats, second_order: Floats) -> float:
        """What the regrets' own errors can add to a mean, from the two orders of their effect.

        A sampled S has no bias, and its standard deviation is the error over 2.58.
        """
        sampled = self.regrets[:, 2]
        return float(np.where(sampled, second_order / 6, first_order + second_order).mean())

    def plain_mean(self) -> Interval:
        from scipy.special import stdtrit

        values, errors = self.regrets.T[:2]
        count = len(values)
        # The last factor allows for the skewness of the regrets.
        quantile = stdtrit(count - 1, 1 - _TAIL) * (1 + 1 / math.sqrt(count))
        spread = quantile * values.std(ddof=1) / math.sqrt(count)
        return Interval(float(values.mean()), float(spread), self.bias(errors, errors**2))

    def gap(self, log_mean: Estimate) -> Interval:
        """The mean from E[log S] = log E[S] - E[exp(x) - 1 - x], where x = log(S / E[S])."""
        values, errors = self.regrets.T[:2]
        x = values - log_mean.value
        gaps = np.expm1(x) - x
        floor = self.bias(np.abs(np.expm1(x)) * errors, np.exp(x) * errors**2) + log_mean.error
        return Interval(log_mean.value - float(gaps.mean()), _spread_of_squares(gaps), floor)


def _spread_of_squares(squares: Floats) -> float:
    """The error of a mean of positive, skewed terms, by the chi-squared law that they resemble."""
    from scipy.special import chdtri

    mean = float(squares.mean())
    if mean <= 0:
        return 0.0
    freedom = (len(squares) - 1) * 2 / max(float(np.var(squares / mean, ddof=1)), 2)
    return mean * (freedom / float(chdtri(freedom, 1 - _TAIL)) - 1)
