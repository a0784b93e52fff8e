"""A slice of the sweep of awkward problems."""

import numpy as np
import pytest
from designs import agree
from scipy.stats import binom
from sweep.problems import KINDS, MIXED
from sweep.run import sweep

import shtarkov


@pytest.mark.parametrize("kind", [*KINDS, MIXED])
def test_methods_agree_within_their_errors_and_nothing_breaks(kind):
    tally = sweep(kind, range(1, 101), oracle_seeds=range(0 if kind == MIXED else 4))
    assert tally.faults == [] and tally.slow == []
    assert tally.unconverged[kind] == 0
    assert tally.comparisons[kind] > 500
    assert tally.intervals[kind] >= 18
    assert tally.misses[kind] <= binom.ppf(0.999, tally.intervals[kind], 0.01)


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"epsilon": 1e-25}, {"radius": 1e12}])
def test_sampling_sees_a_tiny_row_that_free_weights_can_fit(options):
    X = np.random.default_rng(0).integers(-2, 3, (8, 5)).astype(float)
    X[1] *= 1e-5
    sampled = shtarkov.regret(X, method="sample", rng=0, **options)
    assert agree(sampled, shtarkov.regret(X, method="enumerate", tol=1e-6, **options))


@pytest.mark.parametrize(
    ("kind", "seed"), [(MIXED, 3904), (MIXED, 5120), ("missing-value code", 4224)]
)
def test_the_last_step_survives_a_hessian_that_has_vanished(kind, seed):
    assert sweep(kind, [seed]).faults == []
