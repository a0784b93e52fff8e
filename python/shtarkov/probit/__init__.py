"""Logistic regression on probit labels: the model's data and its formulas.

The model is that of Kuchelmeister and van de Geer, *Finite sample rates for logistic
regression with small noise or few samples* (arXiv 2305.15991v1), whose numbering is used:
``x ~ N(0, I_p)`` and ``y = sign(x . direction + sigma * noise)``, with a unit ``direction``,
standard normal noise and no intercept. Below, ``z`` is standard normal and
``s = sqrt(1 + sigma^2)``.
"""

from shtarkov.probit._noise import h1, h2, h3, noise_level, target_norm, wrong_label_probability
from shtarkov.probit._rates import (
    Rates,
    cover_probability,
    large_noise_rates,
    separation_boundary,
    small_noise_rates,
)
from shtarkov.probit._risk import (
    classification_error,
    disagreement_probability,
    risk,
    risk_hessian,
    sample,
    star_distance,
)

__all__ = [
    "Rates",
    "classification_error",
    "cover_probability",
    "disagreement_probability",
    "h1",
    "h2",
    "h3",
    "large_noise_rates",
    "noise_level",
    "risk",
    "risk_hessian",
    "sample",
    "separation_boundary",
    "small_noise_rates",
    "star_distance",
    "target_norm",
    "wrong_label_probability",
]
