"""The three laws of a row."""

import math
from typing import Literal, NamedTuple, Self, TypeAlias

from shtarkov._base.arguments import as_count
from shtarkov._base.errors import LimitError

LawName: TypeAlias = Literal["ball", "sphere", "gaussian"]

_EXTRA_DIMENSIONS = {"ball": 2, "sphere": 0, "gaussian": math.inf}
_MOST_DIMENSIONS = 10_000


class Law(NamedTuple):
    """The first ``dimension`` coordinates of a point on the unit sphere of R^ambient.

    The ball is such a projection of a sphere with two more dimensions. Infinity means the Gaussian.
    """

    dimension: int
    ambient: float

    @classmethod
    def checked(cls, d: object, features: object) -> Self:
        if not isinstance(features, str) or features not in _EXTRA_DIMENSIONS:
            raise ValueError(f"features must be 'ball', 'sphere' or 'gaussian', not {features!r}")
        dimension = as_count(d, "d")
        if dimension > _MOST_DIMENSIONS:
            raise LimitError(f"d must be at most {_MOST_DIMENSIONS}, not {dimension}")
        return cls(dimension, dimension + _EXTRA_DIMENSIONS[features])

    @property
    def gaussian(self) -> bool:
        return self.ambient == math.inf

    @property
    def signs(self) -> bool:
        """Is this the sphere in one dimension, which is the two points ±1?"""
        return self.ambient == 1

    @property
    def variance(self) -> float:
        """Of one coordinate."""
        return 1.0 if self.gaussian else 1 / self.ambient

    def log_large_norm_factors(self) -> tuple[float, float]:
        """The limits of log(|w|^3 lambda) and log(|w| phi).

        With c the density of a coordinate at zero, they are c pi^2 / 3, and c times the variance of
        one coordinate given that another is zero.
        """
        if self.gaussian:
            density, variance = 1 / math.sqrt(2 * math.pi), 1.0
        else:
            log_ratio = math.lgamma(self.ambient / 2) - math.lgamma((self.ambient - 1) / 2)
            density, variance = math.exp(log_ratio) / math.sqrt(math.pi), 1 / (self.ambient - 1)
        return math.log(density * math.pi**2 / 3), math.log(density * variance)
