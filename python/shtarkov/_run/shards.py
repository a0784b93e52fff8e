"""The one shard runner. Long work is a list of pure shards, reduced in a fixed order."""

import os
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from shtarkov._base.arguments import as_generator
from shtarkov._base.native import core, threads_for
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats, Seed
from shtarkov._run.progress import Progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from shtarkov._run.checkpoint import Checkpoint
    from shtarkov._run.executor import Dispatcher

_Blocks: TypeAlias = tuple[Floats, ...]

# Python regains control about this often, to show progress and to save it.
_BATCH_SECONDS = 0.25


@dataclass(slots=True)
class Job:
    """``count`` shards, each a pure function of ``arguments`` and its index.

    ``core.<kernel>(*arguments, first, count, threads)`` returns one row of floats for each shard
    from ``first`` on. The arguments are arrays, numbers and tuples of them. ``seconds`` is a rough
    time for the whole job on one thread; it steers batching and never changes a result. A
    deterministic method gives ``agree``, which tells whether two rows of one shard are equal to
    within their errors; it can then resume the checkpoints of other releases.
    """

    kernel: str
    arguments: tuple[Any, ...]
    count: int
    seconds: float
    agree: Callable[[Floats, Floats], bool] | None = None

    def run(self, first: int, count: int, threads: int | None) -> Floats:
        threads = threads_for(self.seconds * count / self.count, threads)
        rows: Floats = getattr(core, self.kernel)(*self.arguments, first, count, threads)
        return rows


@dataclass
class Runner:
    """Runs the jobs of one call, one stage after another.

    The caller must be deterministic: the same `seed` and the same results of earlier stages lead
    it to the same next job. That is what lets a checkpoint resume it. A checkpoint is open inside
    ``with runner:``, and belongs to ``problem``: the arrays and options that define the call.
    """

    rng: Seed = None
    threads: int | None = None
    progress: bool | None = None
    executor: "Executor | None" = None
    checkpoint: str | os.PathLike[str] | None = None
    problem: tuple[object, ...] = ()
    _seed: int | None = field(default=None, init=False)
    _seeds_given: int = field(default=0, init=False)
    _progress: Progress = field(init=False)
    _saved: "Checkpoint | None" = field(default=None, init=False)
    _dispatcher: "Dispatcher | None" = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._progress = Progress(self.progress)
        if self.executor is not None:
            from shtarkov._run.executor import Dispatcher

            self._dispatcher = Dispatcher(self.executor, self.threads)

    def __enter__(self) -> Self:
        self._progress.outlasts_jobs = True
        if self.checkpoint is not None:
            from shtarkov._run.checkpoint import Checkpoint

            self._saved = Checkpoint(self.checkpoint, self.problem)
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress.close()
        if self._saved is not None:
            self._saved.flush()

    @property
    def allows_long_run(self) -> bool:
        """An executor or a checkpoint shows that the caller has prepared for one."""
        return self.executor is not None or self.checkpoint is not None

    @property
    def resumes_0_1(self) -> bool:
        """Was the checkpoint started by release 0.1, which never split a problem into blocks?"""
        return self._saved is not None and self._saved.started_by.startswith("0.1.")

    def seed(self) -> int:
        """The 63 bits from which all the randomness of this call derives."""
        if self._seed is None:
            seed = int(as_generator(self.rng).integers(2**63))
            self._seed = self._saved.keep_seed(seed, self.rng is not None) if self._saved else seed
        return self._seed

    def next_seed(self) -> int:
        """A seed for one of several estimates of this call, whose errors must be independent."""
        self._seeds_given += 1
        return self.seed() + self._seeds_given - 1

    def expect(self, seconds: float) -> None:
        """Tell the progress bar of the work that is left, in the unit of `Job.seconds`."""
        self._progress.expect(seconds)

    def result(self, compute: Callable[[], Estimate]) -> Estimate:
        """The result of the whole call: that of a finished checkpoint, or computed and saved."""
        if self._saved is None:
            return compute()
        if self._saved.seed is not None:
            self.seed()  # refuses a checkpoint of another seed
        return self._saved.result or self._saved.finish(compute())

    def sum(self, job: Job) -> Floats:
        """The rows of all shards, added one at a time in order, so that batching changes no bit."""
        rows = job.run(0, job.count, self.threads) if self._is_brief(job) else self._run(job, _add)
        total: Floats = rows[0] if len(rows) == 1 else rows.cumsum(axis=0)[-1]
        return total

    def stack(self, job: Job) -> Floats:
        """The rows of all shards."""
        if self._is_brief(job):
            return job.run(0, job.count, self.threads)
        return self._run(job, _append)

    def _is_brief(self, job: Job) -> bool:
        return job.seconds < _BATCH_SECONDS and not self.progress and not self.allows_long_run

    def _run(self, job: Job, fold: Callable[[_Blocks, Floats], _Blocks]) -> Floats:
        done, blocks = self._resume(job, fold is _add)
        if done < job.count:
            with (
                self._progress.job(job.seconds, job.count, done) as advance,
                closing(self._batches(job, done)) as batches,
            ):
                for rows in batches:
                    done, blocks = done + len(rows), fold(blocks, rows)
                    if self._saved is not None:
                        self._saved.record(done, blocks, rows[-1])
                    advance(len(rows))
        return np.concatenate(blocks)

    def _resume(self, job: Job, summed: bool) -> tuple[int, _Blocks]:
        if self._saved is None:
            return 0, ()
        identity = (job.kernel, job.arguments, job.count, "sum" if summed else "stack")
        return self._saved.begin(
            identity, job.count, lambda shard: job.run(shard, 1, 1)[0], job.agree
        )

    def _batches(self, job: Job, done: int) -> Generator[Floats, None, None]:
        seconds_each = job.seconds / job.count
        if self._dispatcher is not None:
            yield from self._dispatcher.batches(job.run, range(done, job.count), seconds_each)
            return
        threads = self.threads or core.available_threads()
        while done < job.count:
            rounds = max(1, int(_BATCH_SECONDS / max(seconds_each, 1e-6)))
            count = min(rounds * threads, job.count - done)
            started = time.monotonic()
            rows = job.run(done, count, threads)
            seconds_each = (time.monotonic() - started) / rounds
            done += count
            yield rows


def _add(blocks: _Blocks, rows: Floats) -> _Blocks:
    return (np.concatenate((*blocks, rows)).cumsum(axis=0)[-1:].copy(),)


def _append(blocks: _Blocks, rows: Floats) -> _Blocks:
    return (*blocks, rows)
