"""The picture of a `Diagnosis`."""

from typing import TYPE_CHECKING

import numpy as np

from shtarkov._plots.axes import AS_TEXT, GREY, Axes, new_axes, wrapped
from shtarkov._separation.separation import listed

if TYPE_CHECKING:
    from shtarkov._inference.diagnose import Diagnosis

_MOST_BARS = 40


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
    ax = ax or new_axes(9.5, 4)
    ax.set_axis_off()
    _draw_margins(ax.inset_axes((0, 0, 0.44, 1)), diagnosis)
    _draw_boundary(ax.inset_axes((0.56, 0, 0.44, 1)), diagnosis)
    return ax


def _draw_margins(ax: Axes, diagnosis: "Diagnosis") -> None:
    margins, found = diagnosis.margins, diagnosis.separation
    counts = np.ones(len(margins)) if diagnosis.counts is None else diagnosis.counts
    infinite, wrong = np.isinf(margins), margins < 0
    finite = np.append(margins[~infinite], 0)
    width = float(np.ptp(finite)) / min(10 + len(margins) // 10, _MOST_BARS) or 0.1
    # Zero is an edge, so that no bar mixes the two sides.
    edges = width * np.arange(finite.min() // width, finite.max() // width + 2)
    sides = {"on the wrong side": wrong, "other rows": ~wrong & ~infinite}
    ax.hist(
        [margins[side] for side in sides.values()],
        edges.tolist(),
        weights=[counts[side] for side in sides.values()],
        stacked=True,
        color=["C3", "C0"],
        label=[f"{name}: {counts[side].sum():,.0f}" for name, side in sides.items()],
    )
    title = f"Separation: {found.kind}"
    if found.kind == "quasi-complete":
        title += wrapped(f", by {listed(found.causes, 3)}")
    if separated := counts[infinite].sum():
        place = edges[-1] + (2 + len(edges) / 10) * width
        ax.bar(place, separated, width, color="C1", label=f"separated: {separated:,.0f}")
        ticks = [tick for tick in ax.get_xticks() if edges[0] <= tick <= edges[-1]]
        ax.set_xticks([*ticks, place], [*(f"{tick:.3g}" for tick in ticks), "∞"])
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="margin (standard deviations of the score)", ylabel="rows", ymargin=0.4)
    ax.set_title(title, **AS_TEXT)
    ax.locator_params(axis="y", integer=True)
    ax.legend(loc="upper right")


def _draw_boundary(ax: Axes, diagnosis: "Diagnosis") -> None:
    from shtarkov.probit import separation_boundary

    finite = np.isfinite(diagnosis.margins)
    ratio = diagnosis.n_features / (diagnosis.n_rows * np.average(finite, weights=diagnosis.counts))
    subject = "these data" if finite.all() else "the other rows"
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
        ax.plot(signal(diagnosis.sigma), ratio, "o", color="C0", label=f"{subject}, {level}")
    else:
        weakest = signal(diagnosis.sigma_bound)
        label = f"{subject}, {level} bound" if weakest else f"{subject}, signal unknown"
        ax.plot([weakest, strongest], [ratio] * 2, color="C0", marker="|", label=label)
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.set(yscale="log", xlim=(0, strongest), ylim=(boundary[-1] / 2, top))
    ax.set(xlabel=r"signal $1/\sigma$", ylabel="features per row")
    ax.set_title(f"Regime: {diagnosis.regime}")
    ax.legend(loc="lower left")
