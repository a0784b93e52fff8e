"""The average regret over random designs, exactly and asymptotically.

The results are those of Drmota, Jacquet, Wu and Szpankowski, "Precise Regularized Minimax Regret
with Unbounded Weights", whose numbering is used throughout. ``features`` names the law of a row:
``"ball"`` or ``"sphere"`` (uniform, of radius one) or ``"gaussian"`` (standard normal).
"""

from shtarkov.theory._asymptotic import (
    asymptotic_regret,
    log_information_integral,
    refined_regret,
    regret_exponent,
    small_epsilon_regret,
)
from shtarkov.theory._average import Ratio, average_regret, relative_variance
from shtarkov.theory._designs import random_design
from shtarkov.theory._growth import separable_labelings
from shtarkov.theory._information import (
    Eigenvalues,
    information_eigenvalues,
    large_norm_eigenvalues,
    mean_information,
)
from shtarkov.theory._mean_sum import log_expected_sum
from shtarkov.theory._radius import Bounds, design_radius_bounds, radius_bounds

__all__ = [
    "Bounds",
    "Eigenvalues",
    "Ratio",
    "asymptotic_regret",
    "average_regret",
    "design_radius_bounds",
    "information_eigenvalues",
    "large_norm_eigenvalues",
    "log_expected_sum",
    "log_information_integral",
    "mean_information",
    "radius_bounds",
    "random_design",
    "refined_regret",
    "regret_exponent",
    "relative_variance",
    "separable_labelings",
    "small_epsilon_regret",
]
