"""Random designs, and a growing sample of their regrets."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shtarkov._base.arguments import as_count, as_generator, as_nonnegative
from shtarkov._base.errors import LONGEST_UNASKED, LimitError, ToleranceError, duration
from shtarkov._base.native import threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats, Seed
from shtarkov._regret.choice import predicted_seconds, solve
from shtarkov._regret.problem import Problem
from shtarkov._run.precision import Interval
from shtarkov._run.shards import Job, Runner
from shtarkov.theory._law import Law, LawName

_MOST_ENTRIES = 10**8
FEWEST_DESIGNS = 40
_OVERHEAD_SECONDS = 1e-4  # of one call of a method
_LONGEST_SIDE_BY_SIDE = 0.25  # seconds for a design; Ctrl-C waits for those under way
_EXACT_TOL_RATIO = 30  # a deterministic error does not average out, so it must be this much less
_CHEAP_TOL = 1e-6  # the exact methods take little longer to reach this than any looser one
_TAIL = 0.005  # on each side of a 99% interval
# Designs unlike all n drawn, such as nearly singular ones, may have this probability, over n.
UNSEEN_DESIGNS = -math.log(_TAIL)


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


class Designs:
    """A growing sample of designs, and their regrets."""

    def __init__(self, T: float, d: int, epsilon: float, features: LawName, runner: Runner) -> None:
        self.law, self.size, self.features = Law.checked(d, features), as_count(T, "T"), features
        self.epsilon, self.runner = as_nonnegative(epsilon, "epsilon"), runner
        self.regrets = np.empty((0, 3))  # the rows of `_Regrets`
        self.method, self.tols, self.seconds_each = "auto", {"auto": 0.0}, 0.0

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
            self.choose_method(tol)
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

    def choose_method(self, tol: float) -> None:
        """The quickest. Sampling gets the looser tolerance, since its noise averages out."""
        problem = self._draw(0, self.runner.threads)[0]
        seconds = predicted_seconds(problem, tol / _EXACT_TOL_RATIO)
        seconds["sample"] = predicted_seconds(problem, tol)["sample"]
        self.method = min(seconds, key=seconds.__getitem__)
        own = tol / _EXACT_TOL_RATIO
        own = own if self.method == "fourier" else min(own, _CHEAP_TOL)
        self.tols = {self.method: own} | {"sample": tol, "auto": tol}
        self.seconds_each = seconds[self.method] + _OVERHEAD_SECONDS

    def bias(self, first_order: Floats, second_order: Floats) -> float:
        """What the regrets' own errors can add to a mean, from the two orders of their effect.

        A sampled S has no bias, and its standard deviation is at most the error over 2.58.
        """
        sampled = self.regrets[:, 2]
        return float(np.where(sampled, second_order / 6, first_order + second_order).mean())

    def plain_mean(self) -> Interval:
        values, errors = self.regrets.T[:2]
        return Interval(float(values.mean()), _mean_error(values), self.bias(errors, errors**2))

    def log_of_mean(self) -> Interval:
        """log E[S]. S is bounded, and nearly constant where most labelings are separable."""
        values, errors = self.regrets.T[:2]
        ratios = np.exp(values - values.max())
        spread = _mean_error(ratios / ratios.mean())
        unseen = UNSEEN_DESIGNS / len(values)
        value = float(values.max()) + math.log(ratios.mean())
        return Interval(value, spread + unseen, float(errors.max()), unseen / (spread + unseen))

    def gap(self, log_mean: Estimate) -> Interval:
        """The mean from E[log S] = log E[S] - E[exp(x) - 1 - x], where x = log(S / E[S])."""
        values, errors = self.regrets.T[:2]
        x = values - log_mean.value
        gaps = np.expm1(x) - x
        floor = self.bias(np.abs(np.expm1(x)) * errors, np.exp(x) * errors**2) + log_mean.error
        return Interval(log_mean.value - float(gaps.mean()), spread_of_squares(gaps), floor)


def _mean_error(values: Floats) -> float:
    from scipy.special import stdtrit

    count = len(values)
    # The last factor allows for skewness.
    quantile = stdtrit(count - 1, 1 - _TAIL) * (1 + 1 / math.sqrt(count))
    return float(quantile * values.std(ddof=1) / math.sqrt(count))


def spread_of_squares(squares: Floats) -> float:
    """The error of a mean of positive, skewed terms, by the chi-squared law that they resemble."""
    from scipy.special import chdtri

    mean = float(squares.mean())
    if mean <= 0:
        return 0.0
    freedom = (len(squares) - 1) * 2 / max(float(np.var(squares / mean, ddof=1)), 2)
    return mean * (freedom / float(chdtri(freedom, 1 - _TAIL)) - 1)
