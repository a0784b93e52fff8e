"""The two ways in which valid input can go unanswered. Invalid input raises ValueError."""

# Predicted seconds on one thread, past which work is refused unless the caller has prepared for it.
LONGEST_UNASKED = 1800.0
YEAR = 31_557_600
# On a thousand cores this is about a month. No checkpoint or cluster brings more within reach.
_LONGEST_PREPARED = 100 * YEAR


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
    if seconds > _LONGEST_PREPARED:
        return "a century or more"
    for unit, size in (("years", YEAR), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} seconds" if seconds >= 10 else f"{seconds:.2g} seconds"


def long_run_advice(seconds: float) -> str:
    """The end of the refusal of a run of this length: how to start it, if it could ever finish."""
    if seconds > _LONGEST_PREPARED:
        return ""
    return "; pass checkpoint= or executor= to run it all the same"
