"""The minimax regret and the code length."""

import os
from concurrent.futures import Executor
from typing import Literal

from shtarkov._base.results import CodeLength, Estimate
from shtarkov._base.types import Seed
from shtarkov._regret.choice import refuse_high_rank, solve
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner


def regret(
    X: object,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
    formula: str | None = None,
    trials: object = None,
    positives: int | None = None,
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
        The features, used as given: they are not standardized. A factor gets a dummy for each
        level, or at ``epsilon=0`` for all but the first.
    epsilon : float, optional
        The penalty on the summed loss, ``1 / (2 C)`` in scikit-learn's terms. Zero leaves the
        weights unbounded.
    radius : float, optional
        A bound on the norm of the weights, in place of a penalty. Give it or ``epsilon``.
    intercept : bool
        Add an intercept, which is never penalized or bounded.
    formula : str, optional
        The model's terms over the columns of X, such as ``"dose * sex"``.
    trials : int or array_like, shape (T,), optional
        How many labels each row has. The result is that of the rows repeated so often.
    positives : int, optional
        Sum only the labelings with this many ones.
    method : {"auto", "enumerate", "count", "fourier", "sample"}
        ``"auto"`` splits X into independent blocks where it can. It takes the most accurate method
        that should finish in a few seconds, and otherwise the cheapest that can reach ``tol``.
    tol : float, optional
        The largest error to accept. The default is 1e-9 for ``enumerate`` and ``count``, and 1e-6
        for ``fourier``. By default ``sample`` aims at 0.02, stops at a fixed budget of work, and
        returns the error that it has reached.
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
    problem = Problem.checked(
        X, epsilon, radius, intercept, threads, positives, formula=formula, trials=trials
    )
    return _run(problem, method, tol, rng, progress, executor, checkpoint)


def code_length(
    X: object,
    y: object,
    epsilon: float | None = None,
    *,
    radius: float | None = None,
    intercept: bool = False,
    formula: str | None = None,
    sample_weight: object = None,
    trials: object = None,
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
        Labels of at most two classes; with ``trials``, the numbers of successes.
    sample_weight : array_like, shape (T,), optional
        Whole numbers: each row, with its label, stands for that many.
    trials : int or array_like, shape (T,), optional
        How many labels each row has. The length is that of the labels one by one, in any order.
    epsilon, radius, intercept, formula, method, tol, rng, threads, progress, executor, checkpoint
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
    reading = {"y": y, "formula": formula, "sample_weight": sample_weight, "trials": trials}
    problem = Problem.checked(X, epsilon, radius, intercept, threads, **reading)
    refuse_high_rank(problem)
    fit = problem.least_loss(problem.data.y)
    return with_fit(fit, _run(problem, method, tol, rng, progress, executor, checkpoint))


def with_fit(fit: tuple[float, float], complexity: Estimate) -> CodeLength:
    """The code length, from the least loss with its error, and the regret."""
    value, error = fit[0] + complexity.value, fit[1] + complexity.error
    return CodeLength(value, error, complexity.method, fit[0], complexity.value)


def _run(
    problem: Problem,
    method: str,
    tol: float | None,
    rng: Seed,
    progress: bool | None,
    executor: "Executor | None",
    checkpoint: str | os.PathLike[str] | None,
) -> Estimate:
    if problem.data.counts is not None:
        problem = problem.merged
    identity: tuple[object, ...] = (
        problem.data.X,
        problem.epsilon,
        problem.radius,
        problem.data.intercept,
        method,
        tol,
    )
    if problem.data.counts is not None or problem.positives is not None:
        identity += (problem.data.counts, problem.positives)
    with Runner(rng, problem.data.threads, progress, executor, checkpoint, identity) as runner:
        return runner.result(lambda: solve(problem, runner, method, tol))
