"""Bounds on the regret of a ball of weights, from regrets with a penalty (Lemma 1)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shtarkov._base.arguments import as_count, as_positive
from shtarkov._base.errors import ToleranceError
from shtarkov._base.migrations import Stored
from shtarkov._base.results import Estimate
from shtarkov._data.dataset import Dataset
from shtarkov._regret.regret import regret
from shtarkov.theory._law import Law, LawName
from shtarkov.theory._mean_sum import log_expected_sum

# The bounds try this many values of k = epsilon * radius^2. The upper one gains at most the least
# k from going lower; the lower one is within exp(-margin) of its best past the log of the cells.
_PENALTIES, _LEAST_PENALTY, _PENALTY_MARGIN = 16, 0.02, 3
_MOST_ENUMERATED = 20  # rows; beyond, sampling is accurate enough for a bound and far quicker


@dataclass(frozen=True)
class Bounds(Stored):
    """An interval that holds a regret. It unpacks as ``lower, upper``.

    Attributes
    ----------
    lower, upper : float
        In nats.

    Examples
    --------
    >>> from shtarkov import theory
    >>> lower, upper = theory.radius_bounds(1000, 3, 10)
    >>> lower < upper
    True
    """

    lower: float
    upper: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))


def radius_bounds(T: float, d: int, radius: float, features: LawName = "ball") -> Bounds:
    r"""Bounds on :math:`\log E[S_R]` for weights of norm at most ``radius``: (27), with constants.

    They are Lemma 1 applied to `log_expected_sum`, and hold at any ``T``. The upper bound also
    holds for the average regret :math:`E[\log S_R]`; the lower one does as the sum concentrates.

    Parameters
    ----------
    T, d, features
        As in `log_expected_sum`.
    radius : float
        The bound on the norm of the weights, above zero.

    Returns
    -------
    Bounds

    Examples
    --------
    >>> from shtarkov import theory
    >>> [round(bound, 2) for bound in theory.radius_bounds(1e6, 5, 10)]
    [26.0, 33.33]
    """
    return _sandwich(
        lambda epsilon: log_expected_sum(T, d, epsilon, features, tol=1e-4),
        as_count(T, "T"),
        Law.checked(d, features).dimension,
        radius,
    )


def design_radius_bounds(X: object, radius: float, **options: Any) -> Bounds:
    """Lemma 1's bounds on ``shtarkov.regret(X, radius=radius)``, from regrets with a penalty.

    Parameters
    ----------
    X : array_like or data frame, shape (T, d)
        The features, used as given.
    radius : float
        The bound on the norm of the weights, above zero.
    **options
        ``intercept``, ``formula``, ``trials``, ``method``, ``tol``, ``rng`` and ``threads``, for
        `shtarkov.regret`. The bounds allow for the error of each regret. They are loose, so past
        20 rows the regrets are sampled unless ``method`` or ``tol`` is given.

    Returns
    -------
    Bounds

    Examples
    --------
    >>> import shtarkov
    >>> x = [-3, -2, -1, 1, 2, 3]
    >>> lower, upper = shtarkov.theory.design_radius_bounds(x, 2)
    >>> lower < shtarkov.regret(x, radius=2).value < upper
    True
    """
    reading = {name: options.pop(name, None) for name in ("formula", "trials")}
    intercept = options.pop("intercept", False)
    data = Dataset.checked(X, intercept=intercept, penalized=True, whole_counts=True, **reading)
    if data.total > _MOST_ENUMERATED and options.get("tol") is None:
        options.setdefault("method", "sample")
    options |= {"intercept": data.intercept, "trials": data.counts}
    dimension = len(data.names) + data.intercept
    return _sandwich(
        lambda epsilon: regret(data.matrix, epsilon, **options), int(data.total), dimension, radius
    )


def _sandwich(
    regret_at: Callable[[float], Estimate], size: int, dimension: int, radius: float
) -> Bounds:
    """The best of S_eps - S_inf exp(-k) <= S_R <= S_eps exp(k) over a few k = epsilon R^2."""
    radius = as_positive(radius, "radius")
    if not 1e-150 <= radius <= 1e150:
        raise ValueError(f"radius must be from 1e-150 to 1e150, not {radius}")
    # A label is 1 when x.w passes a random threshold. Whatever the thresholds, their T hyperplanes
    # cut the weights into at most sum_(k <= d) C(T, k) cells, which therefore bounds S_inf.
    steps = np.arange(min(size, dimension))
    log_cells = float(np.logaddexp.reduce(np.log((size - steps) / (steps + 1)).cumsum(), initial=0))
    lower, upper = 0.0, log_cells
    # The upper bound is best at a small k. The lower one needs exp(-k) S_inf below S_eps.
    for k in np.geomspace(_LEAST_PENALTY, log_cells + _PENALTY_MARGIN, _PENALTIES).tolist()[::-1]:
        try:
            estimate = regret_at(k / radius**2)
        except ToleranceError:
            # Small penalties are the hard ones, and the bounds so far hold without them.
            if upper == log_cells and lower == 0:
                raise
            break
        least, most = estimate.value - estimate.error, estimate.value + estimate.error
        if log_cells - k < least:
            lower = max(lower, least + math.log(-math.expm1(log_cells - k - least)))
        upper = min(upper, most + k)
        if most >= upper:
            break
    return Bounds(lower, upper)
