"""The minimax regret and the code length, and the choice of a method for them."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from importlib import import_module
from typing import Literal, Protocol, cast

from shtarkov._base.arguments import as_positive
from shtarkov._base.errors import LONGEST_UNASKED, LimitError, ToleranceError, duration
from shtarkov._base.results import CodeLength, Estimate
from shtarkov._base.types import Seed
from shtarkov._data.checks import as_labels
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner

_MODULES = {
    "enumerate": "exact.enumerate",
    "count": "exact.count",
    "fourier": "fourier.method",
    "sample": "sample.method",
}
# From the most accurate down.
_TIERS = (("enumerate", "count"), ("fourier",), ("sample",))
METHODS = tuple(name for tier in _TIERS for name in tier)
# Asked for this much error, fourier gives no more accuracy than sampling, and cost decides.
_LOOSE, _LOOSE_TIERS = 0.02, (_TIERS[0], _TIERS[1] + _TIERS[2])

# Predicted seconds on one thread. They ignore the machine, so that the choice is reproducible.
_AT_ONCE = 0.02
_A_FEW_SECONDS = 5.0
_LONGEST_UNPREPARED = 86_400.0


class _Method(Protocol):
    def default_tol(self, problem: Problem) -> float: ...
    def obstacle(self, problem: Problem) -> str | None: ...
    def predicted_seconds(self, problem: Problem, tol: float) -> float: ...
    def compute(self, problem: Problem, tol: float, runner: Runner) -> Estimate: ...


def regret(
    X: object,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
    method: Literal["auto", "enumerate", "count", "fourier", "sample"] = "auto",
    tol: float | None = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Estimate:
    r"""The minimax regret of logistic regression on these rows, in nats.

    It is the logarithm of the Shtarkov sum
    :math:`S = \sum_y \sup_w P(y \mid X, w)\, e^{-\epsilon |w|^2}` over all labelings :math:`y`.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
        The features, used as given: they are not standardized.
    epsilon : float, optional
        The penalty on the summed loss, ``1 / (2 C)`` in scikit-learn's terms. Zero leaves the
        weights unbounded.
    radius : float, optional
        A bound on the norm of the weights, in place of a penalty. Give it or ``epsilon``.
    intercept : bool
        Add an intercept, which is never penalized or bounded.
    method : {"auto", "enumerate", "count", "fourier", "sample"}
        ``"auto"`` takes the most accurate method that should finish in a few seconds, and
        otherwise the cheapest that can reach ``tol``.
    tol : float, optional
        The largest error to accept. The default is 1e-9 for ``enumerate`` and ``count``, 1e-6 for
        ``fourier`` and 0.02 for ``sample``.
    rng : int or numpy.random.Generator, optional
        Seeds ``sample``. A seeded result is the same for any ``threads`` or ``executor``.
    threads : int, optional
        The default is OpenMP's current limit.
    progress : bool, optional
        By default a bar appears after two seconds in a terminal or notebook, and never in a log.
    executor : concurrent.futures.Executor, optional
        Runs the work elsewhere, for example on a Dask cluster.
    checkpoint : path, optional
        A file that the run saves to, and that the same call resumes from.

    Returns
    -------
    Estimate
        The truth lies in ``value ± error``; for ``sample``, with probability 99%.

    Raises
    ------
    LimitError
        If the method cannot serve this input, or would take more than a day (half an hour for
        ``"auto"``) with neither ``executor`` nor ``checkpoint``.
    ToleranceError
        If ``tol`` cannot be reached.

    Examples
    --------
    A column of ones with unbounded weights is a coin, whose sum over two tosses is 5/2.

    >>> import math, shtarkov
    >>> round(math.exp(shtarkov.regret([1, 1], 0)), 9)
    2.5
    """
    problem = Problem.checked(X, epsilon, radius, intercept, threads)
    return _run(problem, method, tol, rng, progress, executor, checkpoint)


def code_length(
    X: object,
    y: object,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
    method: Literal["auto", "enumerate", "count", "fourier", "sample"] = "auto",
    tol: float | None = None,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> CodeLength:
    """The length of the labels in the normalized maximum likelihood code, in nats.

    Of two models for the same labels, the one with the shorter code is the better.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
        The features, used as given.
    y : array_like, shape (T,)
        Labels of at most two classes.
    epsilon, radius, intercept, method, tol, rng, threads, progress, executor, checkpoint
        As in `regret`.

    Returns
    -------
    CodeLength
        ``value = fit + complexity``: the least penalized log loss, plus the regret.

    Examples
    --------
    >>> import shtarkov
    >>> x = [-3, -2, -1, 1, 2, 3]
    >>> round(shtarkov.code_length(x, [0, 0, 0, 1, 1, 1], 0.5).value, 3)
    2.223
    >>> round(shtarkov.code_length(x, [0, 1, 0, 1, 1, 0], 0.5).value, 3)
    4.857
    """
    problem = Problem.checked(X, epsilon, radius, intercept, threads)
    labels = as_labels(y, problem.data.size).values
    fit, fit_error = problem.least_loss(labels)
    complexity = _run(problem, method, tol, rng, progress, executor, checkpoint)
    value, error = fit + complexity.value, complexity.error + fit_error
    return CodeLength(value, error, complexity.method, fit, complexity.value)


def _run(
    problem: Problem,
    method: str,
    tol: float | None,
    rng: Seed,
    progress: bool | None,
    executor: "Executor | None",
    checkpoint: str | os.PathLike[str] | None,
) -> Estimate:
    identity = (
        problem.data.X,
        problem.epsilon,
        problem.radius,
        problem.data.intercept,
        method,
        tol,
    )
    with Runner(rng, problem.data.threads, progress, executor, checkpoint, identity) as runner:
        return runner.result(lambda: solve(problem, runner, method, tol))


def solve(
    problem: Problem, runner: Runner, method: str = "auto", tol: float | None = None
) -> Estimate:
    """The regret of a checked problem."""
    if method != "auto" and method not in METHODS:
        raise ValueError(f"method must be 'auto' or one of {METHODS}, not {method!r}")
    tol = None if tol is None else as_positive(tol, "tol")
    if problem.rank == 0:
        return Estimate(0.0, problem.rounding, METHODS[0] if method == "auto" else method)
    if method == "auto":
        return _solve_by_best_method(problem, runner, tol)
    try:
        return _Candidate(method, problem, tol).compute(runner, _LONGEST_UNPREPARED)
    except (LimitError, ToleranceError) as error:
        raise type(error)(f"{error}. {_advice(problem, method)}") from None


def predicted_seconds(problem: Problem, tol: float) -> dict[str, float]:
    """What each method should take on one thread; infinity where it cannot serve."""
    return {candidate.name: candidate.seconds for candidate in _by_preference(problem, tol)}


class _Candidate:
    """One method applied to one problem."""

    def __init__(self, name: str, problem: Problem, tol: float | None) -> None:
        self.name, self.problem = name, problem
        self.method = cast(_Method, import_module(f"shtarkov._regret.{_MODULES[name]}"))
        self.tol = tol or self.method.default_tol(problem)
        self.tol_given = tol is not None
        self.obstacle = self.method.obstacle(problem)
        self.seconds = (
            float("inf") if self.obstacle else self.method.predicted_seconds(problem, self.tol)
        )

    def compute(self, runner: Runner, longest: float) -> Estimate:
        if self.obstacle:
            raise LimitError(f"method={self.name!r} cannot serve this input: {self.obstacle}")
        if self.seconds > longest and not runner.allows_long_run:
            raise LimitError(
                f"method={self.name!r} would take about {duration(self.seconds)} on one thread to "
                f"reach tol={self.tol:g}; pass checkpoint= or executor= to run it all the same"
            )
        result = self.method.compute(self.problem, self.tol, runner)
        if self.tol_given and result.error > self.tol:
            raise ToleranceError(
                f"method={self.name!r} could not reach tol={self.tol:g}, only {result.error:.2g}"
            )
        return result


def _by_preference(problem: Problem, tol: float | None) -> Iterator[_Candidate]:
    """The quick methods from the most accurate down, then the others from the cheapest up."""
    slow: list[_Candidate] = []
    for tier in _LOOSE_TIERS if tol is not None and tol >= _LOOSE else _TIERS:
        waiting = []
        for name in tier:
            candidate = _Candidate(name, problem, tol)
            if candidate.seconds <= _AT_ONCE:
                yield candidate
            else:
                waiting.append(candidate)
        waiting.sort(key=lambda candidate: candidate.seconds)
        yield from (candidate for candidate in waiting if candidate.seconds <= _A_FEW_SECONDS)
        slow += (candidate for candidate in waiting if candidate.seconds > _A_FEW_SECONDS)
    yield from sorted(slow, key=lambda candidate: candidate.seconds)


def _solve_by_best_method(problem: Problem, runner: Runner, tol: float | None) -> Estimate:
    failures: list[ValueError] = []
    for candidate in _by_preference(problem, tol):
        try:
            return candidate.compute(runner, LONGEST_UNASKED)
        except (LimitError, ToleranceError) as error:
            failures.append(error)
    reasons = "".join(f"\n- {failure}" for failure in failures)
    if tol is None:
        raise LimitError(f"no method serves this input:{reasons}")
    raise ToleranceError(f"no method reaches tol={tol:g} on this input:{reasons}")


def _advice(problem: Problem, failed: str) -> str:
    for other in _by_preference(problem, None):
        if other.name != failed and other.seconds <= _LONGEST_UNPREPARED:
            return f"method={other.name!r} serves this input, to tol={other.tol:g}."
    return "No other method serves this input."
