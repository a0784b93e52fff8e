"""The separable labelings, which are most of the sum when the weights are unbounded.

Each adds exactly 1, and sampling finds them badly: their cells differ enormously in volume.
Cover's formula is an upper bound on their number. Times the share of sets of d - 1 rows that are
independent and span no further row, it is a lower bound, and that share is easy to sample.
"""

import math
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._run.shards import Job, Runner

_SETS_PER_SHARD = 64
_FIRST_STREAM = 2**62  # clear of the streams of the draws
_LONGEST_SECONDS = 60.0


class Separable(NamedTuple):
    """The log of the number of separable labelings, and its error at 99.9%."""

    log_count: float
    error: float


def _distinct_directions(rows: Floats) -> Floats:
    units = rows / np.sqrt(np.einsum("tj,tj->t", rows, rows))[:, None]
    # Rows that are equal up to sign share this key; other rows almost never do.
    keys = np.abs(np.einsum("tj,j->t", units, np.sin(np.arange(1, rows.shape[1] + 1))))
    distinct: Floats = units[np.sort(np.unique(keys, return_index=True)[1])]
    return distinct


def count_separable(rows: Floats, error: float, runner: Runner) -> Separable | None:
    """The count to within ``error``, or None if the rows, none of them zero, are too degenerate."""
    units = _distinct_directions(rows)
    size, rank = units.shape
    if size < rank:
        return None
    closeness = max(1e-4 / (size * math.sqrt(rank)), 1e-11)
    shard_seconds = _SETS_PER_SHARD * 5e-11 * (size * (rank + 4) + 4 * rank**3 + 1e4)

    def degenerate_sets(first: int, shards: int) -> float:
        arguments = (units, closeness, runner.seed(), _FIRST_STREAM + first * _SETS_PER_SHARD)
        job = Job("count_degenerate", arguments, shards, shards * shard_seconds)
        return float(runner.sum(job)[0])

    if degenerate_sets(0, 1) > 1 + 4 * error * _SETS_PER_SHARD:
        return None
    shards = math.ceil(min(max(16 / error / _SETS_PER_SHARD, 16), _LONGEST_SECONDS / shard_seconds))
    found = degenerate_sets(1, shards)
    sets = shards * _SETS_PER_SHARD
    # Above the 99.9% Poisson limit for every count.
    width = -math.log1p(-min((found + 3.3 * math.sqrt(found) + 7) / sets, 0.99))
    shortfall = found / sets / 2
    if width - shortfall > error:
        return None
    cover = 2 * sum(math.comb(size - 1, k) for k in range(rank))
    return Separable(math.log(cover) - shortfall, width - shortfall)
