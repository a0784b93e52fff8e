"""Models in the order of their code lengths."""

from collections.abc import Hashable, Sequence

from shtarkov._base.arguments import as_count
from shtarkov._base.results import printable
from shtarkov._choice.compare import Comparison
from shtarkov._choice.select import TIED_NATS, Selection
from shtarkov._plots.axes import GREY, LABEL_WIDTH, Axes, labelled_rows, wrapped

# Past this many nats the axis is logarithmic, or one poor model would hide the band of ties.
_LINEAR_NATS = 10


def ranking(selection: Selection, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Draw how much longer than the best each leading subset's code is, and the band of ties.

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
    rows = [(candidate.code_length, candidate.error, candidate.tied) for candidate in candidates]
    return _draw_ranking(ax, names, rows)


def comparison(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw how much longer than the best each model's code is, and the band of ties.

    Parameters
    ----------
    comparison : Comparison
        The result of `shtarkov.compare`.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import shtarkov
    >>> result = shtarkov.compare(range(12), [0] * 6 + [1] * 6, {"flat": [], "trend": [0]})
    >>> [label.get_text() for label in shtarkov.plot.comparison(result).get_yticklabels()]
    ['trend', 'flat']
    """
    rows = zip(comparison.code_length, comparison.error, comparison.tied, strict=True)
    return _draw_ranking(ax, [wrapped(printable(name)) for name in comparison.models], [*rows])


def _draw_ranking(ax: Axes | None, names: list[str], rows: list[tuple[float, float, bool]]) -> Axes:
    """Each row is a code length, its error, and whether it ties with the first."""
    ax, shortest = labelled_rows(ax, names, 7.5), rows[0][0]
    ax.axvspan(0, TIED_NATS, color="C0", alpha=0.15, lw=0, label="cannot be told from the best")
    for tied, color in ((True, "C0"), (False, GREY)):
        if places := [place for place, row in enumerate(rows) if row[2] == tied]:
            excess = [rows[place][0] - shortest for place in places]
            errors = [rows[place][1] for place in places]
            ax.errorbar(excess, places, xerr=errors, fmt="o", color=color)
    if (longest := rows[-1][0] - shortest) > 3 * _LINEAR_NATS:
        ax.set_xscale("symlog", linthresh=_LINEAR_NATS, linscale=1.5, subs=range(2, 10))
        decades = [10**k for k in range(2, len(str(int(longest))))]
        ax.set_xticks([0, 2, 5, 10, *([20, 50] if len(decades) < 2 else []), *decades])
        ax.xaxis.set_major_formatter("{x:,g}")
        ax.set_xlim(-0.5 - rows[0][1], 1.5 * longest)
    ax.set_xlabel(f"nats above the shortest code, {shortest:.1f}")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    return ax


def _subset_labels(subsets: Sequence[Sequence[Hashable]]) -> list[str]:
    labels = [", ".join(map(printable, subset)) or "(none)" for subset in subsets]
    if max(map(len, labels)) <= LABEL_WIDTH:
        return labels
    best = subsets[0]
    for place, subset in enumerate(subsets[1:], 1):
        added = [f"+ {printable(name)}" for name in subset if name not in best]
        removed = [f"− {printable(name)}" for name in best if name not in subset]
        labels[place] = ", ".join(added + removed)
    return [*map(wrapped, labels)]
