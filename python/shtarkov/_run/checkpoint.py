"""The saved state of a long run. docs/long-runs.md specifies the format, which must stay open."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shtarkov import __version__
from shtarkov._base.atomic import write_whole
from shtarkov._base.native import instruction_set
from shtarkov._base.types import Floats

_MAGIC = b"shtarkov checkpoint "
_FORMAT = b"1"
_SAVE_SECONDS = 1.0
_SAVE_SHARE = 0.01  # on a slow disk, saves grow rarer to stay within this share of the run


class _Stage(NamedTuple):
    """How far one job has come."""

    job: str  # its fingerprint
    done: int
    blocks: tuple[Floats, ...]  # the rows so far, or the one row of their sum
    last: Floats  # the row of shard done - 1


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


class Checkpoint:
    """The stages of one call, as found at a path and as they advance.

    Nothing is written until the call has replayed every saved stage and gone further, so a file
    that is refused stays as it was.
    """

    def __init__(self, path: str | os.PathLike[str], problem: object) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be a path, not {path!r}")
        self._seed: int | None = None
        self._release = __version__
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
        if self._seed is None or not self._stages:
            self._seed = seed
        elif chosen and seed != self._seed:
            raise self._refusal("was started with another seed")
        return self._seed

    def begin(self, job: object, shard: Callable[[int], Floats]) -> tuple[int, tuple[Floats, ...]]:
        """Move on to the next job, and return how many of its shards are done, and their rows."""
        self._current += 1
        self._job = fingerprint(job)
        if not self._stages:
            self._save()  # a path that cannot be written fails before the work, not during it
        if self._current == len(self._stages):
            return 0, ()
        saved = self._stages[self._current]
        # Another release may go on with a job if it repeats a saved shard to the bit.
        if saved.job != self._job or (
            self._release != __version__ and shard(saved.done - 1).tobytes() != saved.last.tobytes()
        ):
            raise self._refusal(
                f"was computed in another way: resume it with shtarkov {self._release} on the "
                "kind of machine that wrote it"
            )
        return saved.done, saved.blocks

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

    def _save(self) -> None:
        started = time.monotonic()
        header = {
            "release": __version__,
            "instruction_set": instruction_set(),
            "problem": self._problem,
            "seed": self._seed,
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
            write_whole(self._path, content + hashlib.sha256(content).digest())
        except OSError as error:
            kept = "; it keeps its last good state" if self._path.exists() else ""
            message = f"cannot save the checkpoint ({error.strerror}){kept}"
            raise OSError(error.errno, message, str(self._path)) from None
        cost = time.monotonic() - started
        # The lesser of two costs: one stall of the disk is no reason to save less often.
        self._due = started + max(_SAVE_SECONDS, min(cost, self._last_cost) / _SAVE_SHARE)
        self._last_cost = cost

    def _load(self) -> None:
        if not self._path.is_file():
            raise ValueError(f"checkpoint {str(self._path)!r} is not a file; give a file's path")
        with self._path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise self._refusal("is damaged, or is not a checkpoint")
            content = _MAGIC + file.read()
        content, checksum = content[:-32], content[-32:]
        if hashlib.sha256(content).digest() != checksum:
            raise self._refusal("is damaged: its checksum is wrong")
        first_line, _, content = content.partition(b"\n")
        if first_line != _MAGIC + _FORMAT:
            raise self._refusal("has a newer format: upgrade shtarkov to resume it")
        second_line, _, content = content.partition(b"\n")
        header = json.loads(second_line)
        if header["problem"] != self._problem:
            raise self._refusal("belongs to another problem: the features or the options differ")
        if header["instruction_set"] != instruction_set():
            raise self._refusal(
                f"was computed with {header['instruction_set']}, which rounds differently from "
                f"{instruction_set()}: resume it with SHTARKOV_ISA={header['instruction_set']} "
                "on a processor that has it"
            )
        self._seed, self._release = header["seed"], header["release"]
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
