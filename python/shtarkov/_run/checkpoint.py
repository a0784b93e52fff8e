"""The saved state of a long run. docs/long-runs.md specifies the format, which must stay open."""

import fcntl
import hashlib
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shtarkov import __version__
from shtarkov._base.atomic import write_whole
from shtarkov._base.native import instruction_set
from shtarkov._base.results import Estimate
from shtarkov._base.types import Floats

_MAGIC = b"shtarkov checkpoint "
_FORMAT = b"1"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_BYTES_TO_PROBLEM = 512  # the digest of the problem stands within this many of the start
# What the last bits of a job's arguments, which NumPy rounds by processor, can do to a sampled row.
_INPUT_ROUNDING = 1e-4
_SAVE_SECONDS = 1.0
_SAVE_SHARE = 0.01  # on a slow disk, saves grow rarer to stay within this share of the run


class _Stage(NamedTuple):
    """How far one job has come."""

    job: str  # its fingerprint
    done: int
    blocks: tuple[Floats, ...]  # the rows so far, or the one row of their sum
    last: Floats  # the row of shard done - 1

    def witnesses(self) -> dict[int, Floats]:
        """The shards to repeat as a check: the last and, where all rows are kept, the largest."""
        rows = np.concatenate(self.blocks)
        largest = int(np.abs(rows).sum(axis=1).argmax())
        return {self.done - 1: self.last} | ({largest: rows[largest]} if len(rows) > 1 else {})


def fingerprint(value: object) -> str:
    """A digest of arrays, numbers, text, None and tuples of them, the same on every machine."""
    if isinstance(value, tuple | list):
        return hashlib.sha256(f"({','.join(map(fingerprint, value))})".encode()).hexdigest()
    if value is None or isinstance(value, str):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()
    if isinstance(value, int):
        return hashlib.sha256(str(int(value)).encode()).hexdigest()
    array = np.asarray(value)
    assert not array.dtype.hasobject
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(array.data)
    return digest.hexdigest()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a folder, so that of two calls that find no file in it only one creates that file."""
    with ExitStack() as stack:
        # A folder may be unreadable, and some network file systems cannot lock one.
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the lock
        yield


def _nearly_equal(first: Floats, second: Floats) -> bool:
    noise = _INPUT_ROUNDING * np.abs(first[np.isfinite(first)]).max(initial=0)
    return bool(np.allclose(first, second, rtol=0, atol=noise, equal_nan=True))


class Checkpoint:
    """The stages of one call, as found at a path and as they advance.

    Nothing is written until the call has replayed every saved stage and gone further, so a file
    that is refused stays as it was.
    """

    def __init__(self, path: str | os.PathLike[str], problem: object) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be a path, not {path!r}")
        self.seed: int | None = None
        self.result: Estimate | None = None
        self._release, self._instruction_set = __version__, instruction_set()
        self.started_by = __version__
        self._path = Path(path)
        self._problem = fingerprint(problem)
        self._stages: list[_Stage] = []
        self._current, self._job = -1, ""
        self._unsaved = False
        self._due = time.monotonic() + _SAVE_SECONDS
        self._last_cost = 0.0
        if self._path.exists():
            self._load()

    def keep_seed(self, seed: int, chosen: bool) -> int:
        """The seed to go on with: the saved one, unless the caller has ``chosen`` another."""
        if self.seed is None or not self._stages:
            self.seed = seed
        elif chosen and seed != self.seed:
            raise self._refusal("was started with another seed")
        return self.seed

    def begin(
        self,
        job: object,
        count: int,
        shard: Callable[[int], Floats],
        agree: Callable[[Floats, Floats], bool] | None,
    ) -> tuple[int, tuple[Floats, ...]]:
        """Move on to the next job, and return how many of its shards are done, and their rows."""
        self._current += 1
        self._job = fingerprint(job)
        if not self._stages:
            self._save()  # a path that cannot be written fails before the work, not during it
        if self._current == len(self._stages):
            return 0, ()
        saved = self._stages[self._current]
        same_job, same_release = saved.job == self._job, self._release == __version__
        if same_job and same_release:
            return saved.done, saved.blocks
        finished = self._current + 1 < len(self._stages)
        fits = saved.done == count if finished else saved.done <= count
        if agree is None and same_release:
            agree = _nearly_equal
        elif agree is None:  # another release may mean something else by the same draws
            fits, agree = fits and same_job, np.array_equal
        if fits and all(agree(row, shard(i)) for i, row in saved.witnesses().items()):
            return saved.done, saved.blocks
        if self._release.startswith("0.1.") and not same_job and self._set_aside():
            del self._stages[self._current :]
            return 0, ()
        raise self._refusal(
            f"was computed in another way: resume it with shtarkov {self._release} and "
            f"SHTARKOV_ISA={self._instruction_set}"
        )

    def finish(self, result: Estimate) -> Estimate:
        """Keep the result, unless it was found without the saved stages, which must not be lost."""
        if self._current + 1 >= len(self._stages):
            self.result, self._unsaved = result, True
        return result

    def record(self, done: int, blocks: tuple[Floats, ...], last: Floats) -> None:
        """Note the progress of the current job, and save it if a save is due."""
        # One assignment, so that Ctrl-C cannot leave the count and the rows at odds.
        self._stages[self._current :] = [_Stage(self._job, done, blocks, last.copy())]
        self._unsaved = True
        if time.monotonic() >= self._due:
            self._save()

    def flush(self) -> None:
        """Save whatever is not yet saved."""
        if self._unsaved:
            self._save()

    def _set_aside(self) -> bool:
        """Copy a file of 0.1 whose sums are to be computed again, unless the name is taken."""
        content, copy = self._path.read_bytes(), self._path.with_name(f"{self._path.name}.0.1")
        if copy.exists() and copy.read_bytes() != content:
            return False
        write_whole(copy, content)
        warnings.warn(
            f"checkpoint {str(self._path)!r} holds sums that shtarkov {self._release} took in "
            f"another way, so they are computed again. The old file is kept as {copy.name!r}",
            stacklevel=2,
        )
        return True

    def _save(self) -> None:
        started = time.monotonic()
        header = {
            "release": __version__,
            "instruction_set": instruction_set(),
            "problem": self._problem,
            "seed": self.seed,
            "started_by": self.started_by,
            "result": self.result and asdict(self.result),
            "stages": [
                {"job": job, "done": done, "rows": sum(map(len, blocks)), "width": len(last)}
                for job, done, blocks, last in self._stages
            ],
        }
        arrays = [array for stage in self._stages for array in (*stage.blocks, stage.last)]
        parts = [_MAGIC, _FORMAT, b"\n", json.dumps(header).encode(), b"\n"]
        content = b"".join(parts + [np.asarray(array, "<f8").tobytes() for array in arrays])
        self._unsaved = False  # also if the save fails, so that it is reported once
        try:
            with nullcontext() if self._path.exists() else _locked(self._path.resolve().parent):
                self._refuse_another_writer()
                write_whole(self._path, content + hashlib.sha256(content).digest())
        except OSError as error:
            kept = "; it keeps its last good state" if self._path.exists() else ""
            message = f"cannot save the checkpoint ({error.strerror}){kept}"
            raise OSError(error.errno, message, str(self._path)) from None
        cost = time.monotonic() - started
        # The lesser of two costs: one stall of the disk is no reason to save less often.
        self._due = started + max(_SAVE_SECONDS, min(cost, self._last_cost) / _SAVE_SHARE)
        self._last_cost = cost

    def _refuse_another_writer(self) -> None:
        """Another call may have taken the path since this one looked at it."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            if self._problem.encode() not in file.read(_BYTES_TO_PROBLEM):
                raise self._refusal("has been taken by another problem since this call began")

    def _load(self) -> None:
        if not self._path.is_file():
            raise ValueError(f"checkpoint {str(self._path)!r} is not a file; give a file's path")
        with self._path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise self._refusal("is damaged, or is not a checkpoint")
            content = _MAGIC + file.read()
        content, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != checksum:
            raise self._refusal("is damaged: its checksum is wrong")
        first_line, _, content = content.partition(b"\n")
        if first_line != _MAGIC + _FORMAT:
            raise self._refusal("has a newer format: upgrade shtarkov to resume it")
        second_line, _, content = content.partition(b"\n")
        header = json.loads(second_line)
        if header["problem"] != self._problem:
            raise self._refusal("belongs to another problem: the features or the options differ")
        self.seed, self._release = header["seed"], header["release"]
        self._instruction_set = header["instruction_set"]
        self.started_by = header.get("started_by", self._release)
        if header.get("result"):
            self.result = Estimate(**header["result"])
        elif self._release == __version__ and self._instruction_set != instruction_set():
            raise self._refusal(
                f"was computed with {header['instruction_set']}, which rounds differently from "
                f"{instruction_set()}: resume it with SHTARKOV_ISA={header['instruction_set']} "
                "on a processor that has it"
            )
        numbers = np.frombuffer(content, "<f8")
        for saved in header["stages"]:
            block, numbers = np.split(numbers, [(saved["rows"] + 1) * saved["width"]])
            rows = block.reshape(saved["rows"] + 1, saved["width"])
            self._stages.append(_Stage(saved["job"], saved["done"], (rows[:-1],), rows[-1]))

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"checkpoint {str(self._path)!r} {cause}. It is untouched; to start afresh, "
            "delete it or give another path"
        )
