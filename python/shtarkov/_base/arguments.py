"""Checks of the arguments that are not data: numbers, switches and seeds."""

import math
import numbers
import reprlib

import numpy as np

from shtarkov._base.types import Floats, Seed


def as_numbers(
    values: object,
    argument: str,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> Floats:
    """Check finite numbers in a range, of any shape."""
    if isinstance(values, float | int) and max(above, at_least) < values < min(at_most, 1e308):
        return np.array(values, dtype=np.float64)
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or values is None:
            raise TypeError
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{argument} must be a number or numbers, not {values!r}") from None
    valid = np.isfinite(array) & (array > above) & (array >= at_least) & (array <= at_most)
    if not valid.all():
        limits = {"above": above, "at least": at_least, "at most": at_most}
        wanted = "".join(f" and {name} {x:g}" for name, x in limits.items() if math.isfinite(x))
        raise ValueError(f"{argument} must be finite{wanted}, not {array[~valid][0]}")
    return array


def as_nonnegative(value: object, argument: str) -> float:
    """Check a number in [0, inf]."""
    number = _as_number(value, argument)
    if not number >= 0:
        raise ValueError(f"{argument} must be zero or positive, not {number}")
    return number


def as_positive(value: object, argument: str) -> float:
    """Check a number in (0, inf)."""
    number = _as_number(value, argument)
    if not 0 < number < math.inf:
        raise ValueError(f"{argument} must be positive and finite, not {number}")
    return number


def as_count(value: object, argument: str, least: int = 1) -> int:
    """Check a whole number; a float such as 1e6 will do."""
    number = _as_number(value, argument)
    if not (number >= least and number.is_integer()):
        raise ValueError(f"{argument} must be a whole number of at least {least}, not {value!r}")
    return int(number)


def as_switch(value: object, argument: str) -> bool:
    """Check a bool. Text such as "False" would count as true, so only 0 and 1 also pass."""
    if not (isinstance(value, int | np.integer | np.bool_) and value in (0, 1)):
        raise ValueError(f"{argument} must be True or False, not {value!r}")
    return bool(value)


def as_generator(rng: Seed) -> np.random.Generator:
    """Check a seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(
            f"rng must be a whole number of at least 0 or a numpy.random.Generator, not {rng!r}"
        ) from None


def as_threads(threads: object) -> int | None:
    """Check a number of threads. None stands for OpenMP's limit."""
    return None if threads is None else as_count(threads, "threads")


def is_auto(value: object, argument: str) -> bool:
    """Check an argument that is a number or "auto", and say which."""
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{argument} must be a number or 'auto', not {value!r}")
    return isinstance(value, str)


def _as_number(value: object, argument: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, float | int | numbers.Real):
        shown = f"a {type(value).__name__}" if getattr(value, "ndim", 0) else reprlib.repr(value)
        raise ValueError(f"{argument} must be a number, not {shown}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{argument} is too large for a float") from None
