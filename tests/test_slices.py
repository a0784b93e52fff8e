"""The exact methods on rows with counts, and on the labelings with a given number of ones."""

import math
from itertools import combinations

import numpy as np
import pytest
from sweep import oracle
from sweep.identities import equal

import shtarkov
from shtarkov._data.dataset import Dataset
from shtarkov._regret.choice import solve
from shtarkov._regret.problem import Problem
from shtarkov._run.shards import Runner

CLASSES = [{"epsilon": 0}, {"epsilon": 0.3}, {"radius": 2}]


def regret(X, epsilon=None, *, radius=None, intercept, method, trials=None, positives=None):
    data = Dataset.checked(X, intercept=intercept, trials=trials)
    return solve(Problem(data, epsilon, radius, positives), Runner(), method)


@pytest.mark.parametrize("options", CLASSES)
@pytest.mark.parametrize("intercept", [False, True])
def test_a_slice_is_the_sum_of_its_terms(options, intercept):
    X = np.array([[1, 0], [1, 0], [0, 0], [-1, 2], [2, 1], [0, -1.0]])
    for ones in 0, 2, 3, 5:
        labelings = (np.isin(range(6), chosen) for chosen in combinations(range(6), ones))
        losses = [oracle.least_loss(X, y, intercept=intercept, **options) for y in labelings]
        truth = shtarkov.Estimate(math.log(np.exp(-np.array(losses)).sum()), 1e-12, "oracle")
        for method in "enumerate", "count":
            equal(regret(X, intercept=intercept, method=method, positives=ones, **options), truth)


@pytest.mark.parametrize("options", CLASSES)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("positives", [None, 4])
@pytest.mark.parametrize("method", ["enumerate", "count"])
def test_trials_are_repeated_rows(options, intercept, positives, method):
    X, trials = np.array([[0, 0], [1, 0.5], [1, 0.5], [-2, 1], [0.3, 3]]), [2, 3, 1, 4, 1]
    options = options | {"intercept": intercept, "positives": positives}
    repeated = regret(X.repeat(trials, axis=0), method="enumerate", **options)
    equal(regret(X, trials=trials, method=method, **options), repeated)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_slice_of_a_long_table_with_few_ones(intercept):
    # Without an intercept every term is below the least double.
    X = np.tile([[1.0], [-1], [2], [-2]], (300, 1))
    options = {"intercept": intercept, "positives": 1}
    enumerated = regret(X, 0.5, method="enumerate", **options)
    equal(enumerated, regret(X, 0.5, method="count", **options))
    assert (enumerated.value < -750) != intercept
