"""Pictures of the results, drawn with matplotlib. Each function takes ``ax=`` and returns it."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shtarkov._base.arguments import as_nonnegative
from shtarkov._base.errors import LimitError, ToleranceError
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats, Seed
from shtarkov._data.checks import as_vector
from shtarkov._data.dataset import Dataset
from shtarkov._plots.axes import GREY, Axes, new_axes
from shtarkov._plots.diagnosis import diagnosis
from shtarkov._plots.forest import forest
from shtarkov._plots.rankings import comparison, ranking
from shtarkov._predict.predictor import NMLPredictor
from shtarkov._regret import regret as _regret
from shtarkov._regret.curve import regret_curve
from shtarkov._regret.problem import Problem

__all__ = [
    "code_length",
    "comparison",
    "diagnosis",
    "forest",
    "ranking",
    "regret",
    "running_regret",
]


_PENALTIES = 13
_CHECKPOINTS = 200
_LEAST_DEPTH = 1.0  # nats
# A tenth of a nat is about the width of a line.
_TOL = 0.1


def regret(
    X: object,
    epsilon: float | Sequence[float] | None = None,
    *,
    intercept: bool = False,
    formula: str | None = None,
    trials: object = None,
    ax: Axes | None = None,
    **as_regret: Any,
) -> Axes:
    """Draw the minimax regret against the penalty, with its error band and two bounds.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
    epsilon : float or sequence of float, optional
        The penalties to draw, or one to mark within a range round it. By default the range suits
        the scale of X. A range that was not given ends at the first penalty that no method serves.
    intercept, formula, trials
        As in `shtarkov.regret`.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    **as_regret
        ``method``, ``tol``, ``rng`` and ``threads``, as in `shtarkov.regret`. With no ``tol`` it
        aims at 0.1. Penalties that are sampled share their draws.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.regret([-2, -1, 1, 3], 0.5).get_ylabel()
    'regret (nats)'
    """
    problem = _problem(X, intercept, as_regret, formula=formula, trials=trials)
    penalties, results = _sweep(problem, epsilon, as_regret)
    ax = _penalty_axes(ax, epsilon, "regret (nats)")
    _draw_estimates(ax, penalties, results, "regret")
    lower, upper = np.transpose([_bounds(problem, penalty) for penalty in penalties])
    ax.plot(penalties, upper, "--", color=GREY, label="upper bound")
    ax.plot(penalties, lower, ":", color=GREY, label="lower bound")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


def code_length(
    X: object,
    y: object,
    epsilon: float | Sequence[float] | None = None,
    *,
    intercept: bool = False,
    formula: str | None = None,
    sample_weight: object = None,
    trials: object = None,
    ax: Axes | None = None,
    **as_regret: Any,
) -> Axes:
    """Draw the code length of the labels against the penalty, split into fit and complexity.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
        Used as given.
    y : array_like, shape (T,)
    epsilon, intercept, ax, **as_regret
        As in `regret`.
    formula, sample_weight, trials
        As in `shtarkov.code_length`.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.code_length([-2, -1, 1, 3], [0, 0, 1, 1]).get_ylabel()
    'code length (nats)'
    """
    reading = {"y": y, "formula": formula, "sample_weight": sample_weight, "trials": trials}
    problem = _problem(X, intercept, as_regret, **reading)
    penalties, regrets = _sweep(problem, epsilon, as_regret)
    results = [
        _regret.with_fit(Problem(problem.data, penalty).least_loss(problem.data.y), complexity)
        for penalty, complexity in zip(penalties.tolist(), regrets, strict=True)
    ]
    fits, totals = np.transpose([(result.fit, result.value) for result in results])
    ax = _penalty_axes(ax, epsilon, "code length (nats)")
    _draw_estimates(ax, penalties, results, "code length")
    ax.fill_between(penalties, fits, totals, color="C1", alpha=0.35, lw=0, label="complexity")
    ax.fill_between(penalties, 0, fits, color=GREY, alpha=0.25, lw=0, label="fit")
    best = totals.argmin()
    label = f"shortest drawn: {totals[best]:.1f} at $\\epsilon$ = {penalties[best]:.2g}"
    ax.plot(penalties[best], totals[best], "*", color="C3", markersize=12, label=label)
    ax.axvline(penalties[best], color="C3", linestyle=":", linewidth=1)
    # The dip is about as deep as the complexity there, which may be a small part of the length.
    depth = max(totals[best] - fits[best], _LEAST_DEPTH)
    top = min(totals[best] + 1.2 * depth, totals.max() + 0.3 * depth)
    ax.set_ylim(max(totals[best] - 1.8 * depth, 0), top)
    if (first := int((totals < top).argmax())) > 1 and _marked(epsilon) is None:
        ax.set_xlim(right=penalties[first - 1])
    ax.legend(loc="lower right")
    return ax


def running_regret(
    X: object,
    y: object,
    epsilon: float,
    *,
    intercept: bool = False,
    formula: str | None = None,
    rng: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """Play `NMLPredictor` on the labels, and draw its regret so far against the round.

    The regret so far is its log loss less that of the best penalized fit to the same rounds. A
    line marks the minimax regret of the whole horizon, if a method serves it.

    Parameters
    ----------
    X, epsilon, intercept, formula, rng
        As in `shtarkov.NMLPredictor`.
    y : array_like, shape (T,)
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.running_regret([-2, -1, 1, 3], [0, 1, 1, 1], 0.5).get_xlabel()
    'round'
    """
    epsilon = as_nonnegative(epsilon, "epsilon")
    problem = Problem.checked(X, epsilon, None, intercept, y=y, formula=formula)
    labels, intercept = problem.data.y, problem.data.intercept
    ones = NMLPredictor(problem.data.X, epsilon, intercept, rng).play(labels)
    losses = np.append(0, -np.cumsum(np.log(np.where(labels, ones, 1 - ones))))
    rounds = np.unique(np.linspace(1, problem.data.size, _CHECKPOINTS).round().astype(int))
    regrets = [
        losses[t]
        - Problem(Dataset(problem.data.X[:t], intercept), epsilon).least_loss(labels[:t])[0]
        for t in rounds
    ]
    ax = ax or new_axes()
    ax.plot([0, *rounds], [0, *regrets], label="NMLPredictor")
    with contextlib.suppress(LimitError, ToleranceError):
        minimax = _regret.regret(
            problem.data.X, epsilon, intercept=intercept, tol=_TOL / 2, rng=rng
        )
        ax.axhline(minimax.value, linestyle="--", color=GREY, label=f"minimax: {minimax}")
    ax.set(xlabel="round", ylabel="regret so far (nats)", xlim=(0, problem.data.size))
    ax.locator_params(axis="x", integer=True)
    ax.legend(loc="lower right")
    return ax


def _with_tol(as_regret: dict[str, Any]) -> dict[str, Any]:
    return {**as_regret, "tol": _TOL} if as_regret.get("tol") is None else as_regret


def _problem(X: object, intercept: bool, as_regret: dict[str, Any], **reading: Any) -> Problem:
    """Read as for a positive penalty. It takes ``threads`` out of ``as_regret``."""
    return Problem.checked(X, 1, None, intercept, as_regret.pop("threads", None), **reading)


def _sweep(
    problem: Problem, epsilon: object, as_regret: dict[str, Any]
) -> tuple[Floats, list[Estimate]]:
    """Falling penalties, and the regret at each."""

    def compute(penalties: Floats) -> tuple[Floats, list[Estimate]]:
        return penalties, regret_curve(
            problem.data, penalties[::-1].tolist(), aim=_TOL, **as_regret
        )[::-1]

    if np.ndim(epsilon):  # type: ignore[arg-type]
        penalties = np.unique(as_vector(epsilon, "epsilon"))[::-1]
        if len(penalties) == 0:
            raise ValueError("epsilon is empty: give some penalties, or None for a suitable range")
        if penalties[-1] <= 0:
            raise ValueError(f"epsilon must be positive on a logarithmic axis, not {penalties[-1]}")
        return compute(penalties)
    penalties = _range_of_penalties(problem, _marked(epsilon))
    # The least penalty is the hardest, and is tried first.
    for count in range(len(penalties), 1, -1):
        with contextlib.suppress(LimitError, ToleranceError):
            return compute(penalties[:count])
    return compute(penalties[:1])


def _marked(epsilon: object) -> float | None:
    """The one penalty that was given, if a logarithmic axis can show it."""
    if epsilon is None or np.ndim(epsilon):  # type: ignore[arg-type]
        return None
    penalty = as_nonnegative(epsilon, "epsilon")
    return penalty if 0 < penalty < math.inf else None


def _range_of_penalties(problem: Problem, centre: float | None) -> Floats:
    if centre is not None:
        return centre * np.logspace(2, -2, _PENALTIES)
    # A direction with singular value s is pinned at epsilon = s^2, and loose at s^2 / (100 T).
    scales = np.clip(
        problem.data.basis.scales[problem.data.intercept :], 1e-145, 1e150
    ).tolist() or [1.0]
    loose = scales[len(scales) // 2] ** 2 / (100 * problem.data.total)
    return np.geomspace(scales[0] ** 2, loose, _PENALTIES)


def _bounds(problem: Problem, epsilon: float) -> tuple[float, float]:
    """Bounds on log S from the largest curvature that the loss can have, X'X / 4.

    Below: Jensen's inequality over all labelings. Above: the regret of the mixture with a Gaussian
    prior, taken apart for each number of ones if there is an intercept.
    """
    metric = problem.data.basis.design(epsilon).metric
    lower = np.sum(0.5 / (1 + 4 * metric))
    with np.errstate(divide="ignore"):
        upper = np.log1p(0.25 / metric[problem.data.intercept :]).sum() / 2
    upper += problem.data.intercept * math.log(problem.data.total + 1)
    return float(lower), min(float(upper), problem.data.total * math.log(2))


def _penalty_axes(ax: Axes | None, epsilon: object, ylabel: str) -> Axes:
    ax = ax or new_axes()
    ax.set(xscale="log", xlabel=r"penalty $\epsilon$", ylabel=ylabel, xmargin=0.02)
    if (marked := _marked(epsilon)) is not None:
        ax.axvline(marked, color=GREY, linewidth=0.8, label=f"$\\epsilon$ = {marked:.3g}")
    return ax


def _draw_estimates(ax: Axes, penalties: Floats, results: Sequence[Estimate], label: str) -> None:
    values, errors = np.transpose([(result.value, result.error) for result in results])
    (line,) = ax.plot(penalties, values, ".-", label=label)
    band = f"error band, ± {errors.max():.2g} at its widest"
    ax.fill_between(
        penalties, values - errors, values + errors, color=line.get_color(), alpha=0.3, label=band
    )
