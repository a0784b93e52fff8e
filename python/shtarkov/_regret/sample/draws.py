"""How one draw of the sampling method is made, what it costs, and the jobs that make many."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._run.shards import Job, Runner

# A shard holds a multiple of the widest pack, and about this much work.
_DRAW_GROUP = 16
_SHARD_SECONDS = 0.02


class Prior(NamedTuple):
    """``g(w) = exp(-sum(precision * w**2) / 2) * crowd(w) ** power``.

    ``crowd(w) = 1 + sum(influence * exp(-(rows @ w)**2 / (2 * width)))``, where the influences are
    ``exp(exponent * log_influence)``. A positive ``softness`` fades g out just beyond a ball.
    """

    precision: Floats
    log_influence: Floats
    exponent: float
    power: int
    width: float
    softness: float


class Effort(NamedTuple):
    """What one draw may spend; see cpp/methods/sample/sample.hpp."""

    candidates: int
    sweeps: int
    points: int
    stages: int
    single: bool


class Records(NamedTuple):
    """One entry, or row, for each draw; see ``record`` in cpp/methods/sample/sample.hpp."""

    log_weight: Floats
    log_ratio: Floats
    solve_error: Floats
    overlap: Floats
    derivatives: Floats


def draw_seconds(size: int, rank: int, effort: Effort) -> float:
    """A rough time for one draw on one thread."""
    hessian = size * (rank * rank / 2 + 3 * rank + 40) + rank**3 / 2
    point = size * (rank + 30) + rank * (rank + 100)
    weighing = (9 + 2 * effort.sweeps) * hessian + effort.points * point + 5000
    operations = effort.stages * weighing + effort.candidates * (rank / 2 + 1) * point
    return operations * (1.3e-11 if effort.single else 2.4e-11)


@dataclass
class Draws:
    """The source of one call's draws. No two of them share a random stream."""

    design: Design
    skip_separable: bool
    tolerance: float
    runner: Runner
    skip_constant: bool = False
    made: int = 0

    def seconds(self, effort: Effort, count: float = 1) -> float:
        return count * draw_seconds(len(self.design.rows), len(self.design.metric), effort)

    def record(self, prior: Prior, effort: Effort, count: int) -> Records:
        """At least ``count`` draws, one by one."""
        for job, made in self._jobs("record_draws", prior, effort, count):
            table = self.runner.stack(job).reshape(made, -1)
            if np.isfinite(table).all() and table[:, 2].max() <= 2 * self.tolerance:
                break
        return Records(table[:, 0], table[:, 1], table[:, 2], table[:, 3], table[:, 4:])

    def sum(self, prior: Prior, effort: Effort, count: int, reference: float) -> Floats:
        """The number of draws, at least ``count``, and then their ``WeightSums``."""
        for job, made in self._jobs("sum_draws", prior, effort, count, reference):
            sums = np.append(made, self.runner.sum(job))
            if np.isfinite(sums).all() and sums[4] <= 2 * self.tolerance * (made + sums[1]):
                break
        return sums

    def _jobs(
        self, kernel: str, prior: Prior, effort: Effort, count: int, *extra: float
    ) -> Iterator[tuple[Job, int]]:
        """A job and its number of draws; after one in single precision, the same in double."""
        groups = math.ceil(count / _DRAW_GROUP)
        timely = int(_SHARD_SECONDS / self.seconds(effort, _DRAW_GROUP))
        per_shard = _DRAW_GROUP * max(1, min(timely, groups // 16))
        shards = math.ceil(count / per_shard)
        count, first_stream = shards * per_shard, self.made
        self.made += count
        influence = np.exp(prior.exponent * prior.log_influence)
        for single in (True, False) if effort.single else (False,):
            sampling = (
                tuple(self.design),
                (
                    prior.precision,
                    influence,
                    prior.log_influence,
                    prior.power,
                    prior.width,
                    prior.softness,
                ),
                tuple(effort._replace(single=single)),
                self.skip_separable,
                self.tolerance,
                self.runner.seed(),
                first_stream,
                per_shard,
                self.skip_constant,
            )
            yield Job(kernel, (sampling, *extra), shards, self.seconds(effort, count)), count
