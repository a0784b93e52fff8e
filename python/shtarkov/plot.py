"""Pictures of the results, drawn with matplotlib. Each function takes ``ax=`` and returns it."""

import contextlib
import math
import textwrap
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from shtarkov._base.arguments import as_count, as_nonnegative
from shtarkov._base.errors import LimitError, ToleranceError
from shtarkov._base.results import Estimate, printable
from shtarkov._base.types import Floats, Seed
from shtarkov._data.checks import as_labels, as_vector
from shtarkov._data.dataset import Dataset
from shtarkov._predict.predictor import NMLPredictor
from shtarkov._regret import regret as _regret
from shtarkov._regret.problem import Problem

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("plots need matplotlib: pip install 'shtarkov[plot]'") from error

if TYPE_CHECKING:
    from shtarkov._choice.select import Selection
    from shtarkov._inference.diagnose import Diagnosis

__all__ = ["code_length", "diagnosis", "ranking", "regret", "running_regret"]

_Result = TypeVar("_Result", bound=Estimate)

_GREY = "0.45"
_PENALTIES = 13
_CHECKPOINTS = 200
_LABEL_WIDTH = 46
# A tenth of a nat is about the width of a line.
_TOL = 0.1


def regret(
    X: object,
    epsilon: float | Sequence[float] | None = None,
    *,
    intercept: bool = False,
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
    intercept : bool, default False
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    **as_regret
        ``method``, ``tol`` (0.1 by default), ``rng`` and ``threads``, as in `shtarkov.regret`.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.regret([-2, -1, 1, 3], 0.5).get_ylabel()
    'regret (nats)'
    """
    problem = Problem.checked(X, 0, None, intercept)
    options = {"intercept": intercept, **_with_tol(as_regret)}
    penalties, results = _sweep(
        problem, epsilon, lambda e: _regret.regret(problem.data.X, e, **options)
    )
    ax = _penalty_axes(ax, epsilon, "regret (nats)")
    _draw_estimates(ax, penalties, results, "regret")
    lower, upper = np.transpose([_bounds(problem, penalty) for penalty in penalties])
    ax.plot(penalties, upper, "--", color=_GREY, label="upper bound")
    ax.plot(penalties, lower, ":", color=_GREY, label="lower bound")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


def code_length(
    X: object,
    y: object,
    epsilon: float | Sequence[float] | None = None,
    *,
    intercept: bool = False,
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

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.code_length([-2, -1, 1, 3], [0, 0, 1, 1]).get_ylabel()
    'code length (nats)'
    """
    problem = Problem.checked(X, 0, None, intercept)
    labels = as_labels(y, problem.data.size).values
    options = {"intercept": intercept, **_with_tol(as_regret)}
    penalties, results = _sweep(
        problem, epsilon, lambda e: _regret.code_length(problem.data.X, labels, e, **options)
    )
    fits, totals = np.transpose([(result.fit, result.value) for result in results])
    ax = _penalty_axes(ax, epsilon, "code length (nats)")
    _draw_estimates(ax, penalties, results, "code length")
    ax.fill_between(penalties, fits, totals, color="C1", alpha=0.35, lw=0, label="complexity")
    ax.fill_between(penalties, 0, fits, color=_GREY, alpha=0.25, lw=0, label="fit")
    best = totals.argmin()
    label = f"shortest drawn: {totals[best]:.1f} at $\\epsilon$ = {penalties[best]:.2g}"
    ax.plot(penalties[best], totals[best], "*", color="C3", markersize=12, label=label)
    ax.set_ylim(bottom=0)
    ax.legend(loc="lower right")
    return ax


def ranking(selection: "Selection", *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Draw how much longer than the best each leading subset's code is, with errors and ties.

    Parameters
    ----------
    selection : Selection
        The result of `shtarkov.select`. If its lists of names are long, all but the best are
        shown as changes from the best.
    top : int, default 12
        The number of subsets to draw.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import shtarkov
    >>> ax = shtarkov.plot.ranking(shtarkov.select(range(12), [0] * 6 + [1] * 6))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['0', '(none)']
    """
    candidates = selection.ranking[: as_count(top, "top")]
    names = _subset_labels([candidate.features for candidate in candidates])
    lines = 1 + max(name.count("\n") for name in names)
    ax = ax or _new_axes(7.5, 1.4 + len(names) * (0.1 + 0.15 * lines))
    for tied, color, label in ((True, "C0", "best, or tied with it"), (False, _GREY, "longer")):
        places = [place for place, candidate in enumerate(candidates) if candidate.tied == tied]
        if places:
            excess = [candidates[place].code_length - selection.code_length for place in places]
            errors = [candidates[place].error for place in places]
            ax.errorbar(excess, places, xerr=errors, fmt="o", color=color, capsize=3, label=label)
    ax.set_yticks(range(len(names)), names, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.9)
    ax.set_xlabel(f"nats above the shortest code, {selection.code_length:.1f}")
    ax.grid(axis="y", alpha=0.3)
    ax.legend(loc="upper right")
    return ax


def running_regret(
    X: object,
    y: object,
    epsilon: float,
    *,
    intercept: bool = False,
    rng: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """Play `NMLPredictor` on the labels, and draw its regret so far against the round.

    The regret so far is its log loss less that of the best penalized fit to the same rounds. A
    line marks the minimax regret of the whole horizon, if a method serves it.

    Parameters
    ----------
    X, epsilon, intercept, rng
        As in `shtarkov.NMLPredictor`.
    y : array_like, shape (T,)
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.running_regret([-2, -1, 1, 3], [0, 1, 1, 1], 0.5).get_xlabel()
    'round'
    """
    problem = Problem.checked(X, as_nonnegative(epsilon, "epsilon"), None, intercept)
    labels = as_labels(y, problem.data.size).values
    predictor = NMLPredictor(problem.data.X, epsilon, intercept, rng)
    losses = [0.0]
    for label in labels.tolist():
        one = predictor.predict()
        losses.append(losses[-1] - math.log(one if label else 1 - one))
        predictor.update(label)
    rounds = np.unique(np.linspace(1, problem.data.size, _CHECKPOINTS).round().astype(int))
    regrets = [
        losses[t]
        - Problem(Dataset(problem.data.X[:t], intercept), epsilon).least_loss(labels[:t])[0]
        for t in rounds
    ]
    ax = ax or _new_axes()
    ax.plot([0, *rounds], [0, *regrets], label="NMLPredictor")
    with contextlib.suppress(LimitError, ToleranceError):
        minimax = _regret.regret(
            problem.data.X, epsilon, intercept=intercept, tol=_TOL / 2, rng=rng
        )
        ax.axhline(minimax.value, linestyle="--", color=_GREY, label=f"minimax: {minimax}")
    ax.set(xlabel="round", ylabel="regret so far (nats)", xlim=(0, problem.data.size))
    ax.locator_params(axis="x", integer=True)
    ax.legend(loc="lower right")
    return ax


def diagnosis(diagnosis: "Diagnosis", *, ax: Axes | None = None) -> Axes:
    """Draw the margins of a fit, and the place of its data on the separation boundary.

    Parameters
    ----------
    diagnosis : Diagnosis
        The result of `shtarkov.diagnose`.
    ax : matplotlib.axes.Axes, optional
        The two panels fill it, and are its ``child_axes``.

    Examples
    --------
    >>> import shtarkov
    >>> report = shtarkov.diagnose(*shtarkov.probit.sample(200, 5, sigma=0.5, rng=0), rng=0)
    >>> len(shtarkov.plot.diagnosis(report).child_axes)
    2
    """
    ax = ax or _new_axes(9.5, 4)
    ax.set_axis_off()
    _draw_margins(ax.inset_axes((0, 0, 0.44, 1)), diagnosis)
    _draw_boundary(ax.inset_axes((0.56, 0, 0.44, 1)), diagnosis)
    return ax


def _new_axes(width: float = 6.4, height: float = 4.2) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def _with_tol(as_regret: dict[str, Any]) -> dict[str, Any]:
    return {**as_regret, "tol": _TOL} if as_regret.get("tol") is None else as_regret


def _sweep(
    problem: Problem, epsilon: object, compute: Callable[[float], _Result]
) -> tuple[Floats, list[_Result]]:
    """Falling penalties, and the result at each."""
    if np.ndim(epsilon):  # type: ignore[arg-type]
        penalties = np.unique(as_vector(epsilon, "epsilon"))[::-1]
        if len(penalties) == 0:
            raise ValueError("epsilon is empty: give some penalties, or None for a suitable range")
        if penalties[-1] <= 0:
            raise ValueError(f"epsilon must be positive on a logarithmic axis, not {penalties[-1]}")
        return penalties, [compute(penalty) for penalty in penalties.tolist()]
    penalties = _range_of_penalties(problem, _marked(epsilon))
    results = [compute(penalties[0])]
    with contextlib.suppress(LimitError, ToleranceError):
        for penalty in penalties[1:].tolist():
            results.append(compute(penalty))
    return penalties[: len(results)], results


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
    loose = scales[len(scales) // 2] ** 2 / (100 * problem.data.size)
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
    upper += problem.data.intercept * math.log(problem.data.size + 1)
    return float(lower), min(float(upper), problem.data.size * math.log(2))


def _penalty_axes(ax: Axes | None, epsilon: object, ylabel: str) -> Axes:
    ax = ax or _new_axes()
    ax.set(xscale="log", xlabel=r"penalty $\epsilon$", ylabel=ylabel, xmargin=0.02)
    if (marked := _marked(epsilon)) is not None:
        ax.axvline(marked, color=_GREY, linewidth=0.8, label=f"$\\epsilon$ = {marked:.3g}")
    return ax


def _draw_estimates(ax: Axes, penalties: Floats, results: Sequence[Estimate], label: str) -> None:
    values, errors = np.transpose([(result.value, result.error) for result in results])
    (line,) = ax.plot(penalties, values, ".-", label=label)
    band = f"error band, ± {errors.max():.2g} at its widest"
    ax.fill_between(
        penalties, values - errors, values + errors, color=line.get_color(), alpha=0.3, label=band
    )


def _subset_labels(subsets: Sequence[Sequence[Hashable]]) -> list[str]:
    labels = [", ".join(map(printable, subset)) or "(none)" for subset in subsets]
    if max(map(len, labels)) <= _LABEL_WIDTH:
        return labels
    best = subsets[0]
    for place, subset in enumerate(subsets[1:], 1):
        added = [f"+ {printable(name)}" for name in subset if name not in best]
        removed = [f"− {printable(name)}" for name in best if name not in subset]
        labels[place] = ", ".join(added + removed)
    return [textwrap.fill(label, _LABEL_WIDTH, max_lines=3, placeholder=" …") for label in labels]


def _draw_margins(ax: Axes, diagnosis: "Diagnosis") -> None:
    margins = diagnosis.margins[np.isfinite(diagnosis.margins)]
    width = float(np.ptp(np.append(margins, 0))) / min(10 + len(margins) // 10, 40) or 0.1
    # Zero is an edge, so that no bar mixes the two sides.
    edges = width * np.arange(margins.min() // width, margins.max() // width + 2)
    wrong = margins < 0
    labels = [f"on the wrong side: {wrong.sum()}", f"other rows: {np.sum(~wrong)}"]
    sides = [margins[wrong], margins[~wrong]]
    ax.hist(sides, edges.tolist(), stacked=True, color=["C3", "C0"], label=labels)
    ax.axvline(0, color=_GREY, linewidth=0.8)
    ax.set(xlabel="margin (standard deviations of the score)", ylabel="rows", ymargin=0.3)
    ax.set_title(f"Separation: {diagnosis.separation.kind}")
    ax.locator_params(axis="y", integer=True)
    ax.legend(loc="upper right")


def _draw_boundary(ax: Axes, diagnosis: "Diagnosis") -> None:
    from shtarkov.probit import separation_boundary

    ratio = diagnosis.n_features / diagnosis.n_rows
    # The boundary falls like 1 / signal, so it passes this ratio well within the axis.
    strongest = max(20, 3 / ratio)
    signals = np.append(np.linspace(0, 1, 6)[:-1], np.geomspace(1, strongest, 25))
    boundary = [separation_boundary(signal, "probit") for signal in signals.tolist()]
    top = max(1, 2 * ratio)
    ax.fill_between(signals, boundary, top, color="C1", alpha=0.25, lw=0, label="separable")
    ax.plot(signals, boundary, color="C1")

    def signal(sigma: float | None) -> float:
        return 0 if sigma is None else 1 / max(sigma, 1 / strongest)

    level = f"{100 * diagnosis.level:g}%"
    if diagnosis.sigma_interval:
        ends = [signal(sigma) for sigma in diagnosis.sigma_interval]
        ax.plot(ends, [ratio] * 2, "|-", color="C0")
        ax.plot(signal(diagnosis.sigma), ratio, "o", color="C0", label=f"these data, {level}")
    else:
        weakest = signal(diagnosis.sigma_bound)
        label = f"these data, {level} bound" if weakest else "these data, signal unknown"
        ax.plot([weakest, strongest], [ratio] * 2, color="C0", marker="|", label=label)
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.set(yscale="log", xlim=(0, strongest), ylim=(boundary[-1] / 2, top))
    ax.set(xlabel=r"signal $1/\sigma$", ylabel="features per row")
    ax.set_title(f"Regime: {diagnosis.regime}")
    ax.legend(loc="lower left")
