"""A checkpoint gives the bits of a plain run, whatever happens on the way."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from long_runs import CALLS, SMALL, Watch, assert_refused, header, rewrite, shards_saved
from numpy._core._multiarray_umath import __cpu_dispatch__ as CPU_DISPATCH

import shtarkov
from shtarkov._regret.choice import solve
from shtarkov._regret.problem import Problem
from shtarkov._run import checkpoint as _checkpoint
from shtarkov._run import shards as _shards
from shtarkov._run.shards import Job, Runner


def test_a_killed_run_resumes_to_the_same_bits(case, path, tmp_path, monkeypatch):
    call, expected = case
    np.save(tmp_path / "X.npy", call["X"])
    options = {key: value for key, value in call.items() if key != "X"}
    # It saves without pause, so that a kill is likely to land in a save.
    script = f"""
import numpy, shtarkov, shtarkov._run.checkpoint as c, shtarkov._run.shards as s
s._BATCH_SECONDS, c._SAVE_SECONDS, c._SAVE_SHARE = 0, 0, numpy.inf
shtarkov.regret(numpy.load("X.npy"), **{options!r}, threads=1, checkpoint={path.name!r})
"""
    for _ in range(3):
        before = shards_saved(path)
        with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as child:
            while child.poll() is None and shards_saved(path) <= before:
                time.sleep(0.001)
            child.kill()
        assert child.returncode == -signal.SIGKILL
    saved, watch = shards_saved(path), Watch(monkeypatch)
    assert shtarkov.regret(**call, checkpoint=path) == expected
    assert 0 < watch.shards == shards_saved(path) - saved


def test_ctrl_c_saves_and_a_finished_run_replays(case, path, monkeypatch):
    call, expected = case
    monkeypatch.setattr(_shards, "_BATCH_SECONDS", 0.002)
    watch = Watch(monkeypatch)
    watch.limit = 5
    with pytest.raises(KeyboardInterrupt):
        shtarkov.regret(**call, checkpoint=path)
    assert shards_saved(path) == watch.shards
    for _ in range(2):
        assert shtarkov.regret(**call, checkpoint=path) == expected
        assert shards_saved(path) == watch.shards


def test_an_unseeded_run_resumes_with_its_own_seed(path, tmp_path, monkeypatch, often):
    call = CALLS["sample"] | {"rng": None}
    watch = Watch(monkeypatch)
    watch.limit = 5
    with pytest.raises(KeyboardInterrupt):
        shtarkov.regret(**call, checkpoint=path)
    assert_refused(path, "another seed", **CALLS["sample"])
    twin = shutil.copy(path, tmp_path / "twin")
    result = shtarkov.regret(**call, checkpoint=path)
    assert shards_saved(path) == watch.shards
    assert result == shtarkov.regret(**call, checkpoint=twin)


def test_another_problem_is_refused(path):
    shtarkov.regret(SMALL, 0.5, checkpoint=path)
    assert_refused(path, "another problem", X=SMALL[::-1])
    assert_refused(path, "another problem", epsilon=0.25)
    assert_refused(path, "another problem", epsilon=None, radius=0.5)
    assert_refused(path, "another problem", intercept=True)
    assert_refused(path, "another problem", method="sample")


def test_of_two_problems_that_start_on_one_path_the_second_is_refused(path):
    with Runner(checkpoint=path, problem=("another",)) as second:
        first = shtarkov.regret(SMALL, 0.5, checkpoint=path)
        with pytest.raises(ValueError, match="taken by another problem"):
            second.sum(Job("unused", (), 1, 1.0))
    assert header(path)["result"]["value"] == first.value


def test_of_many_problems_that_race_for_one_path_one_is_served(path):
    barrier = threading.Barrier(6)

    def race(epsilon):
        with suppress(ValueError), Runner(checkpoint=path, problem=(epsilon,)) as runner:
            barrier.wait()
            return runner.result(
                lambda: solve(Problem.checked(SMALL, epsilon, None, False), runner)
            )

    with ThreadPoolExecutor(6) as pool:
        (served,) = filter(None, pool.map(race, range(1, 7)))
    assert header(path)["result"]["value"] == served.value


@pytest.mark.parametrize("method", ["sample", "fourier"])
def test_a_run_resumes_where_numpy_rounds_otherwise(method, path):
    """NumPy and its BLAS choose their instructions by the processor, whatever SHTARKOV_ISA says."""
    script = f"""
import sys, numpy, shtarkov, shtarkov._run.shards as s
X = numpy.random.default_rng(0).normal(size=(200, {4 if method == "sample" else 2}))
run, left = s.Job.run, [int(sys.argv[1])]
def stopping(job, *rest):
    left[0] -= 1
    return run(job, *rest) if left[0] else sys.exit()
s.Job.run, s._BATCH_SECONDS = stopping, 0
result = shtarkov.regret(X, 0.5, method={method!r}, rng=1, threads=1, checkpoint={str(path)!r})
print(result.value, result.error)
"""
    other = {"NPY_DISABLE_CPU_FEATURES": " ".join(CPU_DISPATCH), "OPENBLAS_CORETYPE": "Nehalem"}

    def run(calls, **environment):
        command = [sys.executable, "-c", script, str(calls)]
        return list(
            map(float, subprocess.check_output(command, env=os.environ | environment).split())
        )

    value, error = run(-1)
    total = shards_saved(path)
    path.unlink()
    assert run(total - 1, **other) == [] and 0 < shards_saved(path) < total
    assert abs(run(-1)[0] - value) <= error / 10


def test_the_same_problem_in_another_form_resumes(path):
    first = shtarkov.regret(SMALL, 1.0, checkpoint=path)
    assert shtarkov.regret(SMALL.tolist(), 1, threads=2, checkpoint=str(path)) == first


def test_a_damaged_or_foreign_file_is_refused(path):
    shtarkov.regret(SMALL, 0.5, checkpoint=path)
    good = path.read_bytes()
    for at in range(0, len(good), 7):
        for content in good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]:
            path.write_bytes(content)
            assert_refused(path, "damaged")
    path.write_text("dose,outcome\n1,0\n")
    assert_refused(path, "not a checkpoint")
    path.write_bytes(good)
    rewrite(path, b"checkpoint 1", b"checkpoint 2")
    assert_refused(path, "newer format")
    path.write_bytes(good)
    rewrite(path, b'"result"', b'"unfinished"')
    rewrite(path, shtarkov.instruction_set().encode(), b"other")
    assert_refused(path, "SHTARKOV_ISA=other")


def test_a_bad_path_fails_before_the_work(tmp_path, monkeypatch):
    watch = Watch(monkeypatch)
    with pytest.raises(FileNotFoundError, match="cannot save the checkpoint"):
        shtarkov.regret(SMALL, 0.5, checkpoint=tmp_path / "absent" / "run")
    with pytest.raises(ValueError, match="not a file"):
        shtarkov.regret(SMALL, 0.5, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="must be a path"):
        shtarkov.regret(SMALL, 0.5, checkpoint=True)
    assert watch.shards == 0


def test_a_mistaken_call_leaves_no_checkpoint_in_the_way(path):
    with pytest.raises(ValueError, match="method must be"):
        shtarkov.regret(SMALL, 0.5, method="enumerat", checkpoint=path)
    assert not path.exists()


def test_a_full_disk_keeps_the_last_good_state(case, path, monkeypatch, often):
    call, expected = case
    good = []

    def fill_up(descriptor):
        if shards_saved(path):
            good.append(path.read_bytes())
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(OSError, match=r"No space left.*last good state") as caught:
            shtarkov.regret(**call, checkpoint=path)
    assert caught.value.errno == errno.ENOSPC
    assert [path.read_bytes()] == good and [*path.parent.iterdir()] == [path]
    assert shtarkov.regret(**call, checkpoint=path) == expected


def test_a_finished_checkpoint_gives_its_result_to_any_release(case, path, monkeypatch):
    call, expected = case
    shtarkov.regret(**call, checkpoint=path)
    monkeypatch.setattr(_checkpoint, "__version__", "a later release")
    monkeypatch.setattr(_checkpoint, "instruction_set", lambda: "another")
    monkeypatch.setattr(Job, "run", None)
    before = path.read_bytes()
    assert shtarkov.regret(**call, checkpoint=path) == expected
    assert path.read_bytes() == before
    if "rng" in call:
        assert_refused(path, "another seed", **call | {"rng": 2})
