"""The ways in which `NMLPredictor` works out its probabilities."""

from typing import Protocol

from shtarkov._base.types import Floats


class Strategy(Protocol):
    """Each round is one call of `predict` and then one of `observe`.

    ``labels`` holds all labels seen, so in `observe` it ends with the new one.
    """

    method: str

    def reset(self) -> None: ...

    def predict(self, labels: Floats) -> float: ...

    def observe(self, labels: Floats) -> None: ...
