"""Results: frozen dataclasses that print readably."""

import math
from dataclasses import dataclass

from shtarkov._base.migrations import Stored


def with_error(value: float, error: float) -> str:
    """``value ± error``, with the digits that the error supports and the error rounded up."""
    if not 0 < error < math.inf:
        return f"{value:.15g} ± {error:g}"
    decimals = 1 - math.floor(math.log10(error))
    shown = math.ceil(error * 10.0**decimals - 1e-9) / 10.0**decimals if decimals < 300 else error
    return f"{value:.{min(max(decimals, 0), 15)}f} ± {shown:.2g}"


def printable(name: object) -> str:
    """A user's text with its control characters spelled out, so that no terminal obeys them."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@dataclass(frozen=True)
class Estimate(Stored):
    """A number with its error. ``float(estimate)`` is the value.

    Attributes
    ----------
    value : float
        In nats.
    error : float
        The truth lies in ``value ± error``; for a sampled result, with probability 99%.
    method : str
        The method that gave the value.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.Estimate(1.23456, 0.012, "sample")
    1.235 ± 0.012 nats (sample)
    """

    value: float
    error: float
    method: str

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"{with_error(self.value, self.error)} nats ({self.method})"


@dataclass(frozen=True, repr=False)
class CodeLength(Estimate):
    """The length of the labels in the normalized maximum likelihood code.

    Attributes
    ----------
    value, error, method
        As in `Estimate`; ``value = fit + complexity``.
    fit : float
        The least log loss plus penalty that any weights achieve on the labels.
    complexity : float
        The minimax regret.

    Examples
    --------
    >>> import shtarkov
    >>> length = shtarkov.code_length([-2, -1, 1, 2], [0, 0, 1, 1], 0.5)
    >>> length.value == length.fit + length.complexity
    True
    """

    fit: float
    complexity: float

    def __repr__(self) -> str:
        return f"{super().__repr__()} = fit {self.fit:.6g} + complexity {self.complexity:.6g}"
