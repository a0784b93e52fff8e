"""Probabilities for new rows, averaged over the uncertainty of the weights."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from shtarkov._base.migrations import State
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._choice.scaled import FAR_CENTRE
from shtarkov._data.table import Matrix, dense
from shtarkov._run import costs

# A row that overflows is drawn in by this factor until it does not. So far out, only its direction
# matters.
_DRAWN_IN = 1e-20
_MOST_DRAWS_IN = 32


@dataclass(eq=False)
class Predictive:
    """A mixture of laws for the outputs of a row. It holds no training rows.

    With ``z = (x - centre) * factor``, the product ``[1, z] @ table`` gives the means of each
    component, and then some projections p. Component c has the variance
    ``loadings[c] @ p**2 + radial * |z|^2``. With ``normal``, it is a normal law for the log odds,
    and the logistic function is averaged over it. Otherwise there is one component, whose means
    are divided by ``sqrt(1 + pi variance / 8)``. Last, the outputs are multiplied by ``sharpness``.
    """

    centre: Floats
    factor: Floats
    table: Floats
    loadings: Floats
    shares: Floats
    radial: float
    sharpness: float
    normal: bool

    def evaluate(self, X: Matrix, probabilities: bool) -> Floats:
        """The outputs or the probabilities of finite rows."""
        results, finite = self.attempt(X, probabilities)
        if not finite:
            rows = np.flatnonzero(np.isnan(results[:, 0]))
            far = dense(X[rows])
            for _ in range(_MOST_DRAWS_IN):
                results[rows] = redone = self.attempt(far, probabilities)[0]
                if not (left := np.isnan(redone[:, 0])).any():
                    break
                rows, far = rows[left], _DRAWN_IN * far[left] + (1 - _DRAWN_IN) * self.centre
        return results

    def attempt(self, X: Matrix, probabilities: bool) -> tuple[Floats, bool]:
        """The same, and whether it held. A row gets NaN if it overflows, or needs a check."""
        seconds = costs.predict_averaged(X.shape[0], X.size, self.table.shape[1], len(self.shares))
        return core.predict_averaged(self._packed, X, probabilities, threads_for(seconds))

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _packed(self) -> tuple[object, ...]:
        """As in ``cpp/methods/choice/predictive.hpp``."""
        table, loadings = self.table, self.loadings
        triangular = len(loadings) == 1 and loadings.size > 0 and loadings.min() >= 0
        if triangular:
            # The same variance, from half of the products.
            means, projections = np.hsplit(table, [-loadings.size])
            lower = np.transpose(np.linalg.qr((projections * np.sqrt(loadings)).T, mode="r"))
            table, loadings = np.hstack([means, lower]), np.ones((1, lower.shape[1]))
        columns = np.column_stack([self.centre, self.factor, table[1:]])
        z = -self.centre * self.factor
        z[far := np.abs(z) > FAR_CENTRE] = 0
        origin = np.append(table[0] + z @ table[1:], z @ z)
        law = (loadings, self.shares, self.radial, self.sharpness, self.normal, bool(triangular))
        return (columns, table[0].copy(), origin, FAR_CENTRE, int(far.sum()), *law)
