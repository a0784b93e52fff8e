"""What the plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

try:
    from matplotlib.axes import Axes as Axes
except ImportError as error:
    raise ImportError("plots need matplotlib: pip install matplotlib") from error

GREY = "0.45"
LABEL_WIDTH = 46  # characters
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # for what holds users' names


def new_axes(width: float = 6.4, height: float = 4.2) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def wrapped(label: str) -> str:
    return textwrap.fill(label, LABEL_WIDTH, max_lines=3, placeholder=" …")


def labelled_rows(ax: Axes | None, labels: Sequence[str], width: float) -> Axes:
    """Axes with a row for each label, from the top down."""
    lines = 1 + max(label.count("\n") for label in labels)
    ax = ax or new_axes(width, 1.4 + len(labels) * (0.12 + 0.15 * lines))
    ax.set_yticks(range(len(labels)), labels, **AS_TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(axis="y", alpha=0.3)
    return ax
