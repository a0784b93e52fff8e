"""Forecasts of time on one thread. `python -m bench.costs` refits them.

They choose methods, threads and batches, and refuse hopeless work. They are the same on every
machine, so those choices are too. No error bound and no division into shards may rest on them.
"""

from collections.abc import Callable
from operator import mul
from typing import NamedTuple


class Cost(NamedTuple):
    """Called with the sizes of a piece of work, it gives seconds: a weighted sum of terms."""

    terms: Callable[..., tuple[float, ...]]
    nanoseconds: tuple[float, ...]

    def __call__(self, *sizes: float) -> float:
        return 1e-9 * float(sum(map(mul, self.terms(*sizes), self.nanoseconds)))


# T is a number of rows, d of columns or weights, and n of like items.
standardize = Cost(lambda T, d: (T, T * d), (4.2, 0.25))
reduce = Cost(lambda T, d: (T * d, T * d * min(T, d), d * min(T, d) ** 2), (5.5, 0.0, 1.5))
fit = Cost(lambda T, d: (T, T * d, T * d * d), (6.4, 1.6, 0.1))
profile = Cost(lambda T, d: (d * d, T * d, T * d**3, d**4), (3000, 70, 0.13, 1))
# What `profile` takes besides under complete separation. About 10 d rows keep any leverage.
branches = Cost(lambda T, d: (T * d**3, (d * min(T, 10 * d)) ** 2), (5, 6))
inversion = Cost(lambda bounds, products: (1, bounds, products), (53000, 0.9, 0.11))
least_loss = Cost(lambda T, d: (T, T * d, T * d * d), (100.0, 0.0, 1.6))
enumerate_labeling = Cost(lambda T, d: (T, T * d, T * d * d, d**3), (0.4, 0.03, 0.03, 0.008))
count_statistic = Cost(lambda T, d, axes: (T, T * d, T * d * d, axes), (2, 0.5, 0.05, 3))
count_table = Cost(lambda n, in_logs: (0, n) if in_logs else (n, 0), (0.06, 0.5))
build_grid = Cost(lambda T, d: (T * 20**d,), (4.4,))  # about 20 atoms along each axis
refit_site = Cost(lambda d: (1, d * d), (200.0, 1.8))
polarizer_labeling = Cost(lambda T: (T,), (3.1,))
polarizer_draw = Cost(lambda T: (1, T), (2000, 50))
information_eigenvalues = Cost(lambda n: (n,), (1200.0,))
information_integrals = Cost(lambda n: (n,), (200,))
# N is a number of stored entries, K of classes less one, and Q of products for each row.
ridge_path = Cost(lambda T, N, K: (1, T * K, N, N * K), (2e4, 100, 15, 3))
propagate_posterior = Cost(lambda T, d: (T, T * d * d), (30, 0.3))
predict_averaged = Cost(lambda T, N, Q, n: (T * n, N, N * Q), (5, 0.4, 0.04))
last_step = Cost(lambda T, d: (T, T * d), (10, 1))
score_subset = Cost(lambda T, d: (1, T, T * d, T * d * d, d**3), (1e4, 20, 3, 0.2, 5))
