"""The one progress bar of a call."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 2.0
_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"


class Progress:
    """Counts the predicted seconds of the jobs. The total moves as a method learns what is left."""

    def __init__(self, wanted: bool | None) -> None:
        self.outlasts_jobs = False  # until `close`
        self._wanted, self._started = wanted, time.monotonic()
        self._done = self._total = 0.0
        self._bar: Any = None

    def expect(self, seconds: float) -> None:
        self._total = self._done + max(seconds, 0)

    @contextmanager
    def job(self, seconds: float, count: int, done: int) -> Iterator[Callable[[int], None]]:
        """Gives a function to call as more shards finish, after ``done`` of ``count``."""
        self._total = max(self._total, self._done + seconds)
        self._done += seconds * done / count
        if self._bar is None and self._is_watched():
            from tqdm.auto import tqdm

            quiet = 0 if self._wanted else self._started + _QUIET_SECONDS - time.monotonic()
            self._bar = tqdm(
                total=self._total,
                initial=self._done,
                bar_format=_FORMAT,
                delay=max(quiet, 0),
                leave=False,
            )
        try:
            yield lambda shards: self._advance(seconds * shards / count)
        finally:
            if not self.outlasts_jobs:
                self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _is_watched(self) -> bool:
        if self._wanted is not None:
            return self._wanted
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    def _advance(self, seconds: float) -> None:
        self._done += seconds
        if self._bar is not None:
            # Rounding must not carry the count past the total, which tqdm warns of.
            self._bar.total = max(self._total, self._done) * (1 + 1e-9)
            self._bar.update(self._done - self._bar.n)
