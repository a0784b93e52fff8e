"""The two ways in which valid input can go unanswered. Invalid input raises ValueError."""

# Predicted seconds on one thread, past which work is refused unless the caller has prepared for it.
LONGEST_UNASKED = 1800.0
YEAR = 31_557_600


class LimitError(ValueError):
    """The input is past a stated limit of the method. The message names one that would serve.

    Examples
    --------
    >>> import numpy as np, shtarkov
    >>> shtarkov.regret(np.arange(100.0), 0.5, method="enumerate")
    Traceback (most recent call last):
    shtarkov.LimitError: method='enumerate' cannot serve this input: ...
    """

    __module__ = "shtarkov"


class ToleranceError(RuntimeError, ValueError):
    """The accuracy asked for could not be reached. The message says what was.

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.regret([1.0, 2.0, 3.0], 0.5, method="enumerate", tol=1e-20)
    Traceback (most recent call last):
    shtarkov.ToleranceError: method='enumerate' could not reach tol=1e-20: ...
    """

    __module__ = "shtarkov"


def duration(seconds: float) -> str:
    """A rough time in words, for messages."""
    for unit, size in (("years", YEAR), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.2g} seconds"
