"""The picture of an `Inference`."""

import math

import numpy as np

from shtarkov._base.results import printable
from shtarkov._data.checks import INTERCEPT
from shtarkov._data.columns import spelled
from shtarkov._inference.table import Inference, odds_ratio_text
from shtarkov._plots.axes import AS_TEXT, GREY, Axes, labelled_rows, wrapped

# The axis shows log odds ratios up to this size. An interval that goes further ends in an arrow.
_FURTHEST = math.log(1e6)
_MOST_DECADES = 5  # that are labelled: 0.0001 and 100,000 are wide
_METHODS = {"firth": "Firth", "mle": "maximum likelihood", "exact": "exact conditional"}


def forest(inference: Inference, *, ax: Axes | None = None) -> Axes:
    """Draw each odds ratio with its interval, on a logarithmic axis.

    The intercept is left out, unless it is alone. An interval that leaves the axis ends in an
    arrow.

    Parameters
    ----------
    inference : Inference
        The result of `shtarkov.infer`.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.plot.forest(shtarkov.infer([0, 1], [3, 12], trials=[12, 12])).get_xscale()
    'log'
    """
    first = int(inference.columns[0] == INTERCEPT and len(inference.columns) > 1)
    ax = labelled_rows(ax, [wrapped(printable(name)) for name in inference.columns[first:]], 7.5)
    table = np.column_stack([inference.coef, inference.low, inference.high])[first:]
    shown = np.append(table[np.isfinite(table)], 0).clip(-_FURTHEST, _FURTHEST)
    room = 0.1 * (float(np.ptp(shown)) or 10)
    left, right = shown.min() - room, shown.max() + room
    texts = []
    for place, (coef, low, high) in enumerate(table.tolist()):
        interval = f"({odds_ratio_text(low)} to {odds_ratio_text(high)})"
        texts.append("aliased" if math.isnan(low) else f"{odds_ratio_text(coef)} {interval}")
        ax.plot(np.exp(np.clip([low, high], left, right)), [place, place], color="C0")
        if left < coef < right:
            ax.plot(math.exp(coef), place, "s", color="C0")
        for beyond, edge, arrow in ((low < left, left, "<"), (high > right, right, ">")):
            if beyond:
                ax.plot(math.exp(edge), place, arrow, color="C0", clip_on=False)
    ax.axvline(1, color=GREY, linewidth=0.8)
    ax.set(xscale="log", xlim=(math.exp(left), math.exp(right)))
    _label_ratios(ax, right - left)
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(range(len(texts)), texts)
    numbers.tick_params(length=0, pad=8)
    outcome = printable(spelled(inference.positive))
    interval = f"{100 * inference.level:g}% interval, {_METHODS[inference.method]}"
    ax.set_xlabel(f"odds ratio for class {outcome} ({interval})", **AS_TEXT)
    return ax


def _label_ratios(ax: Axes, log_width: float) -> None:
    """Plain numbers, as densely as the axis has room for."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    decades = log_width / math.log(10)
    steps = (1.0, 2.0, 5.0) if decades < 3 else (1.0,)
    ax.xaxis.set_major_locator(
        MaxNLocator(6)
        if decades < 0.8
        else LogLocator(subs=steps, numticks=None if decades < 3 else _MOST_DECADES)
    )
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
