"""Draws of the sampling method, the work that they take, and the jobs that make them.

Work is counted in the seconds that one core of the machine in the benchmarks would take. It comes
from sizes and counts and never from a clock, so a budget of it ends at the same draw everywhere.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._run.shards import Job, Runner

# A shard holds about this much work, unless that leaves a job with too few to share out.
_SHARD_WORK = 0.02
_FEWEST_SHARDS = 8
# What a draw from one component takes, until a pilot has counted; and what building one takes.
TYPICAL_HESSIANS = 16
_BUILDING_HESSIANS = 50
_SOURCE_HESSIANS = 60  # of a fit on the caller's own columns
_REFITTING_HESSIANS = 3  # under a further penalty


def hessian_work(size: int, rank: int, single: bool = False) -> float:
    """One Hessian, with its share of the products, exponentials and factoring around it."""
    factoring = min(0.1 * rank, 8 + 0.03 * rank) * rank**2
    return 1e-9 * (
        size * ((0.005 if single else 0.012) * rank**2 + 0.2 * rank + 2) + factoring + 400
    )


@dataclass
class Ledger:
    """The work that one call has spent, and the random streams that it has used."""

    runner: Runner
    seed: int
    work: float = 0.0
    draws: int = 0

    def records(
        self,
        kernel: str,
        arguments: Callable[..., tuple[Any, ...]],
        count: int,
        group: int,
        work: float,
        multiple: int = 1,
    ) -> Floats:
        """At least ``count`` records, each of ``group`` draws that take ``work`` apiece.

        ``arguments(seed, first_draw, shard_records, record_draws)`` gives the kernel's. The records
        of a shard are a multiple of ``multiple``.
        """
        per_shard = max(1, min(int(_SHARD_WORK / (work * group)), count // _FEWEST_SHARDS))
        per_shard = max(per_shard // multiple, 1) * multiple
        shards = math.ceil(count / per_shard)
        draws = shards * per_shard * group
        job = Job(kernel, arguments(self.seed, self.draws, per_shard, group), shards, draws * work)
        self.draws += draws
        self.work += job.seconds
        return self.runner.stack(job).reshape(shards * per_shard, -1)


class Counted(IntEnum):
    """The labelings that are summed in another way, and so are left out of the draws."""

    NONE = 0
    CONSTANT = 1
    PERFECT = 2


class Effort(NamedTuple):
    """What one draw may spend; see cpp/methods/sample/sample.hpp."""

    candidates: int
    attempts: int
    smooths: bool
    points: int
    screened: int
    single: bool = False
    refits: bool = False


class Proposal(NamedTuple):
    """A mixture of components, the narrowest first, and how to draw from it."""

    components: Sequence[Floats]
    shares: Floats
    log_levels: Floats  # see ``Sampling`` in cpp/methods/sample/sample.hpp
    effort: Effort
    hessians: float  # that one draw takes


class Described(NamedTuple):
    """One entry, or row, for each draw; see ``record_size`` in cpp/methods/sample/sample.hpp."""

    log_weights: Floats
    log_prior_weights: Floats
    effective_shares: Floats
    hessians: Floats
    log_evidences: Floats


@dataclass
class Labelings:
    """Draws of labelings, whose weights have a part of the Shtarkov sum as their mean."""

    design: Design
    counted: Counted
    positives: int | None
    tolerance: float  # of each fit
    ledger: Ledger
    factors: Floats = field(default_factory=lambda: np.ones(1))  # of the metric; a sum for each

    def build(
        self,
        held_rows: Floats,
        penalty: Floats,
        precision: Floats,
        scale: float,
        order: float,
        base_share: float,
    ) -> Floats:
        """A component; see ``ComponentOptions`` in cpp/methods/sample/proposal.hpp."""
        work = _BUILDING_HESSIANS * hessian_work(*self.design.rows.shape)
        self.ledger.work += work
        options = (held_rows, penalty, precision, scale, order, base_share, self._positives)
        return core.build_component(tuple(self.design), *options, threads_for(work, 1))

    def work(self, proposal: Proposal) -> float:
        """Of one draw."""
        size, rank = self.design.rows.shape
        candidates, attempts, _, points, screened, single, refits = proposal.effort
        count = len(proposal.shares)
        picking = rank * (150 + rank * (4 + 0.12 * rank))
        attempt = size * (0.06 * rank + 0.7) + rank * (rank + 30) + 100
        densities = points * count * (count - 1) * rank * (40 + rank * (2 + 0.04 * rank))
        labels = self.label_steps * (1 if self.positives is None else 20)
        screening = (
            points * count * screened * (size * (0.02 * rank + 0.3) + rank * (3 + 0.03 * rank))
        )
        others = screening + candidates * (picking + (attempts - 1) * attempt) + densities + labels
        hessians = proposal.hessians + _REFITTING_HESSIANS * (len(self.factors) - 1)
        hessians += refits * _SOURCE_HESSIANS
        return hessians * hessian_work(size, rank, single) + 1e-9 * float(others)

    @property
    def label_steps(self) -> float:
        """A row takes a step for each copy, or about 18 for each deviation of its ones."""
        counts = self.design.counts
        return (
            len(self.design.rows) if counts is None else np.minimum(counts, 9 * counts**0.5).sum()
        )

    def describe(self, proposal: Proposal, count: int) -> Described:
        table = self._records(proposal, count, 1, True)
        rest = table[:, 2 * len(self.factors) :]
        return Described(table[:, 0], rest[:, 0], rest[:, 1], rest[:, 2], rest[:, 3:])

    def draw(self, proposal: Proposal, count: int, group: int) -> Floats:
        """For each record, and in it for each factor, a log weight and its relative error."""
        return self._records(proposal, count, group, False)

    @property
    def _positives(self) -> float:
        return -1 if self.positives is None else self.positives

    def _records(self, proposal: Proposal, count: int, group: int, described: bool) -> Floats:
        sampling = (
            tuple(self.design),
            tuple(proposal.components),
            proposal.shares,
            proposal.log_levels,
            self.factors,
            tuple(proposal.effort),
            int(self.counted),
            self._positives,
            self.tolerance,
        )
        return self.ledger.records(
            "draw_records",
            lambda *streams: ((*sampling, *streams), described),
            count,
            group,
            self.work(proposal),
        )
