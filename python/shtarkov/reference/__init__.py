"""Plain NumPy twins of the methods in the C++ core: slow, short, and sharing nothing with it."""

from shtarkov.reference.choice import jeffreys_score, last_step, mixture_length, posterior_mean
from shtarkov.reference.constrained import constrained_fit
from shtarkov.reference.exact import count_regret, enumerate_regret, log_maxima
from shtarkov.reference.fourier import fourier_regret
from shtarkov.reference.inference import exact_table, profile_table
from shtarkov.reference.polarizer import polarizer_regret
from shtarkov.reference.prediction import mixture_predictions, nml_predictions
from shtarkov.reference.sample import (
    determinantal_log_weights,
    sample_log_weights,
    separable_weights,
)
from shtarkov.reference.theory import asymptotic_regret, log_expected_sum

__all__ = [
    "asymptotic_regret",
    "constrained_fit",
    "count_regret",
    "determinantal_log_weights",
    "enumerate_regret",
    "exact_table",
    "fourier_regret",
    "jeffreys_score",
    "last_step",
    "log_expected_sum",
    "log_maxima",
    "mixture_length",
    "mixture_predictions",
    "nml_predictions",
    "polarizer_regret",
    "posterior_mean",
    "profile_table",
    "sample_log_weights",
    "separable_weights",
]
