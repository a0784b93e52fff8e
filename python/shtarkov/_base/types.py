"""Names for the types that every folder uses."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.intp]
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
