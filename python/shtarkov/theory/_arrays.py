"""Results that may be one number or an array of them."""

from typing import Any, TypeAlias

from shtarkov._base.types import Floats

# A float for a number and an array for an array.
Numbers: TypeAlias = float | Any


def unwrapped(numbers: Floats) -> Numbers:
    return numbers if numbers.ndim else float(numbers)
