"""Shards on a `concurrent.futures.Executor`: a bounded number in flight, returned in order."""

import math
import os
import pickle
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from time import monotonic
from typing import NamedTuple, TypeAlias

from shtarkov import __version__
from shtarkov._base.native import instruction_set
from shtarkov._base.types import Floats

_Work: TypeAlias = Callable[[int, int, int], Floats]  # (first, count, threads) -> rows
_Outcome: TypeAlias = Future[tuple[Floats, float]]

_LEAST_IN_FLIGHT, _MOST_IN_FLIGHT = 8, 8192
_MOST_WINDOWS_WAITING = 8  # finished tasks wait in memory behind a slow one
_TASK_SECONDS = 0.5
_POLL_SECONDS = 0.2
_SHORTEST_SECONDS = 0.005
# What one client and one scheduler can pass on with ease. Tasks grow longer to stay below these.
_TASKS_PER_SECOND = 200
_BYTES_PER_SECOND = 2e8


class _Task(NamedTuple):
    submitted: float
    shards: int


class Dispatcher:
    """Keeps an executor busy without knowing its size, which may change during a run.

    With W tasks in flight on P workers, a task's round trip lasts W / P times its work. The
    window W moves so as to hold that ratio between 2 and 3.
    """

    def __init__(self, executor: Executor, threads: int | None) -> None:
        if not hasattr(executor, "submit") or hasattr(executor, "get_executor"):
            raise ValueError(
                "executor must be a concurrent.futures.Executor (for Dask, "
                f"client.get_executor()), not {type(executor).__name__}"
            )
        self._executor = executor
        self._threads = threads or 1  # the executor is the parallelism
        self._window: float = _LEAST_IN_FLIGHT

    def batches(
        self, work: _Work, shards: range, seconds_each: float
    ) -> Generator[Floats, None, None]:
        """Yield the rows of all the shards in order. ``seconds_each`` is a first guess."""
        first, payload_bytes = shards.start, _size(work)
        in_order: deque[_Outcome] = deque()
        running: dict[_Outcome, _Task] = {}
        try:
            while first < shards.stop or in_order:
                while (
                    first < shards.stop
                    and len(running) < self._window
                    and len(in_order) < _MOST_WINDOWS_WAITING * self._window
                ):
                    count = self._task_size(shards.stop - first, seconds_each, payload_bytes)
                    task = _Task(monotonic(), count)
                    # Dask merges calls with equal arguments, and then cancels them together.
                    unique = os.urandom(8).hex()
                    future = self._executor.submit(
                        run_shards, work, first, count, self._threads, _build(), unique
                    )
                    running[future] = task
                    in_order.append(future)
                    first += count
                finished, _ = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
                # `wait` never sees a future that a shutdown has cancelled (CPython issue 109934).
                if any(future.cancelled() for future in finished or running):
                    raise RuntimeError(
                        "the executor cancelled the work: it was shut down, or lost its scheduler"
                    )
                for future in finished:
                    task, (_, seconds) = running.pop(future), future.result()
                    seconds_each = seconds / task.shards
                    self._adapt(monotonic() - task.submitted, seconds)
                while in_order and in_order[0] not in running:
                    yield in_order.popleft().result()[0]
        finally:
            for future in running:
                future.cancel()

    def _task_size(self, remaining: int, seconds_each: float, payload_bytes: int) -> int:
        sending = max(1 / _TASKS_PER_SECOND, payload_bytes / _BYTES_PER_SECOND)
        # Tasks shrink towards the end, so that the workers finish together.
        share = max(remaining * seconds_each / self._window, _SHORTEST_SECONDS, 4 * sending)
        seconds = min(max(_TASK_SECONDS, self._window * sending), share)
        return min(math.ceil(seconds / max(seconds_each, 1e-9)), remaining)

    def _adapt(self, round_trip: float, seconds: float) -> None:
        # Every task in flight reports the same queue: a full step down would empty the window.
        step = 1 if round_trip < 2 * seconds else -0.25 if round_trip > 3 * seconds else 0
        self._window = min(max(self._window + step, _LEAST_IN_FLIGHT), _MOST_IN_FLIGHT)


def run_shards(
    work: _Work, first: int, count: int, threads: int, build: str, unique: str
) -> tuple[Floats, float]:
    """What a worker runs. It returns the rows and the seconds they took."""
    if build != _build():
        raise RuntimeError(
            f"a worker runs {_build()} but the caller runs {build}, so their results would "
            "differ: install one release everywhere, and set SHTARKOV_ISA to a level that all have"
        )
    started = monotonic()
    return work(first, count, threads), monotonic() - started


def _size(work: _Work) -> int:
    """The bytes that travel with each task, counted without copying the arrays."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(work, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(array.raw().nbytes for array in arrays)


def _build() -> str:
    return f"shtarkov {__version__} on {instruction_set()}"
