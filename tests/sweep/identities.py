"""What must hold between the regrets of related problems, whichever solver computes them.

Each function takes X, the options of its class of weights, its regret, and a function that gives
others. It asserts its identity within the stated errors, or returns False if it does not apply.
"""

import math

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from shtarkov import Estimate


def at_most(low, high, slack=0.0):
    assert low.value <= high.value + slack + low.error + high.error, (low, high)


def equal(first, second):
    at_most(first, second)
    at_most(second, first)


def a_column_never_lowers_it(X, options, whole, regret):
    if X.shape[1] == 1:
        return False
    at_most(regret(X[:, :-1], options), whole)


def a_row_adds_at_most_log_2(X, options, whole, regret):
    if len(X) == 1:
        return False
    fewer = regret(X[:-1], options)
    at_most(fewer, whole)
    at_most(whole, fewer, math.log(2))


def freer_weights_never_lower_it(X, options, whole, regret):
    if options.get("epsilon") == 0:
        at_most(regret(X, options | {"epsilon": 1e-9}), whole)
    elif "radius" in options:
        at_most(whole, regret(X, options | {"radius": 1.001 * options["radius"]}))
    else:
        at_most(whole, regret(X, options | {"epsilon": 0.999 * options["epsilon"]}))


def independent_blocks_add(X, options, whole, regret):
    if options["intercept"] or "radius" in options:
        return False
    block = np.array([[1.0], [0.375], [-2.5]])
    part = regret(block, options)
    total = Estimate(whole.value + part.value, whole.error + part.error, whole.method)
    equal(regret(block_diag(X, block), options), total)


def four_copies_of_a_column_are_twice_the_column(X, options, whole, regret):
    equal(regret(np.column_stack([X[:, 1:], *[X[:, 0] / 2] * 4]), options), whole)


def the_slices_add_up(X, options, whole, regret):
    slices = [regret(X, options | {"positives": ones}) for ones in range(len(X) + 1)]
    value = float(logsumexp([part.value for part in slices]))
    error = sum(math.exp(part.value - value) * part.error for part in slices)
    equal(Estimate(value, error + 1e-14, whole.method), whole)


IDENTITIES = (
    a_column_never_lowers_it,
    a_row_adds_at_most_log_2,
    freer_weights_never_lower_it,
    independent_blocks_add,
    four_copies_of_a_column_are_twice_the_column,
    the_slices_add_up,
)
