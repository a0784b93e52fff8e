"""Checkpoints that earlier releases wrote open in this one."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from long_runs import SMALL, Watch, header, shards_saved

import shtarkov
from shtarkov._run import checkpoint as _checkpoint
from shtarkov._run import shards as _shards
from shtarkov._run.shards import Job, Runner

DATA = Path(__file__).parent / "data"
VERSION_1 = DATA / "version-1.checkpoint"
ANSWERS_0_1 = json.loads((DATA / "0.1" / "answers.json").read_text())["checkpoints"]


def assert_migrated(path, answer):
    before = path.read_bytes()
    with pytest.warns(UserWarning, match="computed again"):
        result = shtarkov.regret(**answer["call"], checkpoint=path)
    assert abs(result.value - answer["value"]) <= result.error + answer["error"]
    assert path.with_name("run.checkpoint.0.1").read_bytes() == before
    assert shtarkov.regret(**answer["call"], checkpoint=path) == result


@pytest.mark.parametrize("state", ["unfinished", "finished"])
@pytest.mark.parametrize("method", ["enumerate", "count", "fourier"])
def test_a_deterministic_checkpoint_of_0_1_resumes(method, state, path, monkeypatch):
    answer, watch = ANSWERS_0_1[method], Watch(monkeypatch)
    shutil.copy(DATA / "0.1" / f"{method}-{state}.checkpoint", path)
    saved, stages = shards_saved(path), len(header(path)["stages"])
    # Runs without the checkpoint's runner, such as a forecast, count too.
    shtarkov.regret(**answer["call"])
    afresh, watch.shards = watch.shards, 0
    result = shtarkov.regret(**answer["call"], checkpoint=path)
    assert abs(result.value - answer["value"]) <= result.error + answer["error"]
    assert watch.shards <= afresh - saved + 2 * stages < afresh
    assert header(path)["result"]["value"] == result.value


@pytest.mark.parametrize("method", ["enumerate", "count", "fourier"])
def test_a_checkpoint_of_0_1_whose_shard_disagrees_is_computed_again(method, path):
    first, second, rest = (
        (DATA / "0.1" / f"{method}-unfinished.checkpoint").read_bytes().split(b"\n", 2)
    )
    numbers = np.frombuffer(rest[:-32], "<f8") * (1 + 1e-6)
    content = b"\n".join([first, second, numbers.tobytes()])
    path.write_bytes(content + hashlib.sha256(content).digest())
    assert_migrated(path, ANSWERS_0_1[method])


def test_a_run_of_0_1_stays_whole_where_this_release_would_split_it(path, monkeypatch, often):
    X, watch = np.kron(np.eye(2), SMALL[:11]), Watch(monkeypatch)
    with monkeypatch.context() as as_0_1:
        as_0_1.setattr(_checkpoint, "__version__", "0.1.0")
        watch.limit = 3
        with pytest.raises(KeyboardInterrupt):
            shtarkov.regret(X, 0.5, checkpoint=path)
    watch.limit = watch.shards + 5
    with pytest.raises(KeyboardInterrupt):
        shtarkov.regret(X, 0.5, checkpoint=path)
    assert header(path)["release"] == shtarkov.__version__
    whole, split = shtarkov.regret(X, 0.5, checkpoint=path), shtarkov.regret(X, 0.5)
    assert abs(whole.value - split.value) <= whole.error + split.error
    assert [stage["done"] for stage in header(path)["stages"]] == [2**7]


@pytest.mark.parametrize("state", ["unfinished", "finished"])
def test_a_sampled_checkpoint_of_0_1_is_drawn_again(state, path):
    shutil.copy(DATA / "0.1" / f"sample-{state}.checkpoint", path)
    assert_migrated(path, ANSWERS_0_1["sample"])


def test_another_file_is_not_lost_to_the_copy_of_a_checkpoint_of_0_1(path):
    shutil.copy(DATA / "0.1" / "sample-finished.checkpoint", path)
    (other := path.with_name("run.checkpoint.0.1")).write_text("mine")
    with pytest.raises(ValueError, match=r"resume it with shtarkov 0\.1\.0"):
        shtarkov.regret(**ANSWERS_0_1["sample"]["call"], checkpoint=path)
    assert other.read_text() == "mine"


def squares(runner):
    """A call in two stages whose arithmetic is exact, and so the same in every release."""
    rows = runner.stack(Job("squares", (np.array([1.0, 0.5]),), 3, 1.0))
    return runner.sum(Job("squares", (rows[-1] + runner.seed() % 8,), 10, 10.0))


@pytest.mark.parametrize("changed_kernel", [False, True])
def test_a_version_1_file_still_resumes(path, monkeypatch, changed_kernel):
    def kernel(weights, first, count, threads):
        return np.arange(first, first + count)[:, None] ** 2 * weights + changed_kernel

    monkeypatch.setattr(_shards.core, "squares", kernel, raising=False)
    monkeypatch.setattr(_checkpoint, "instruction_set", lambda: "baseline")
    monkeypatch.setattr(_checkpoint, "__version__", "a later release")
    shutil.copy(VERSION_1, path)
    watch = Watch(monkeypatch)
    with Runner(checkpoint=path, problem=(np.eye(2), 0.5, None, False, "auto")) as runner:
        if changed_kernel:
            with pytest.raises(ValueError, match=r"resume it with shtarkov 0\.1\.0"):
                squares(runner)
            return
        assert squares(runner).tolist() == [285 * (4 + 5), 285 * (2 + 5)]
    assert watch.shards == 2 + 6  # one to check each stage, and the six that were left
