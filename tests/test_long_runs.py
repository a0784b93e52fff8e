"""Checkpoints and executors give the bits of a plain run, whatever happens on the way."""

import errno
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__ as CPU_DISPATCH

import shtarkov
from shtarkov._cli import main
from shtarkov._regret.choice import solve
from shtarkov._regret.problem import Problem
from shtarkov._run import checkpoint as _checkpoint
from shtarkov._run import executor as _executor
from shtarkov._run import shards as _shards
from shtarkov._run.shards import Job, Runner

RNG = np.random.default_rng(0)
CALLS = {
    "enumerate": dict(X=RNG.normal(size=(24, 3)), epsilon=0.5, method="enumerate"),
    "sample": dict(X=RNG.normal(size=(200, 8)), epsilon=0.5, method="sample", tol=0.004, rng=1),
}
SMALL = RNG.normal(size=(15, 2))
DATA = Path(__file__).parent / "data"
VERSION_1 = DATA / "version-1.checkpoint"
ANSWERS_0_1 = json.loads((DATA / "0.1" / "answers.json").read_text())["checkpoints"]


@pytest.fixture(scope="module", params=CALLS)
def case(request):
    call = CALLS[request.param]
    return call, shtarkov.regret(**call)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(_shards, "_BATCH_SECONDS", 0.002)
    monkeypatch.setattr(_checkpoint, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(_checkpoint, "_SAVE_SHARE", np.inf)


class Watch:
    """Counts the shards that are computed, and presses Ctrl-C after `limit` of them."""

    def __init__(self, monkeypatch):
        self.shards, self.limit = 0, np.inf
        run = Job.run

        def counted(job, first, count, threads):
            if self.shards >= self.limit:
                self.limit = np.inf
                raise KeyboardInterrupt
            self.shards += count
            return run(job, first, count, threads)

        monkeypatch.setattr(Job, "run", counted)


def header(path):
    return json.loads(path.read_bytes().split(b"\n")[1])


def shards_saved(path):
    return sum(stage["done"] for stage in header(path)["stages"]) if path.exists() else 0


def rewrite(path, old, new):
    content = path.read_bytes()[:-32].replace(old, new, 1)
    path.write_bytes(content + hashlib.sha256(content).digest())


def assert_refused(path, cause, X=SMALL, epsilon=0.5, **options):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        shtarkov.regret(X, epsilon, checkpoint=path, **options)
    assert path.read_bytes() == before and [*path.parent.iterdir()] == [path]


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
def test_a_checkpoint_of_0_1_whose_shard_disagrees_is_refused(method, path):
    first, second, rest = (
        (DATA / "0.1" / f"{method}-unfinished.checkpoint").read_bytes().split(b"\n", 2)
    )
    numbers = np.frombuffer(rest[:-32], "<f8") * (1 + 1e-6)
    content = b"\n".join([first, second, numbers.tobytes()])
    path.write_bytes(content + hashlib.sha256(content).digest())
    assert_refused(path, r"resume it with shtarkov 0\.1\.0", **ANSWERS_0_1[method]["call"])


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
def test_a_sampled_checkpoint_of_0_1_is_left_and_names_its_release(state, path):
    shutil.copy(DATA / "0.1" / f"sample-{state}.checkpoint", path)
    assert_refused(path, r"resume it with shtarkov 0\.1\.0", **ANSWERS_0_1["sample"]["call"])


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


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_pool_gives_the_same_bits(case, pool, path):
    call, expected = case
    with pool(2) as executor:
        assert shtarkov.regret(**call, executor=executor, checkpoint=path) == expected


class Simulated(Executor):
    """Workers on a simulated clock, whose shards last a second each, or longer for the first."""

    def __init__(self, workers, monkeypatch, first_seconds=1):
        self.now, self.free, self.ends, self.most = 0.0, np.zeros(workers), {}, 0
        self.first_seconds = first_seconds
        monkeypatch.setattr(_executor, "wait", self.wait)
        monkeypatch.setattr(_executor, "monotonic", lambda: self.now)

    def submit(self, function, work, first, count, *rest):
        worker, seconds = self.free.argmin(), count + (self.first_seconds - 1) * (first == 0)
        self.free[worker] = max(self.free[worker], self.now) + seconds
        future = Future()
        future.outcome = np.arange(first, first + count)[:, None], seconds
        self.ends[future] = self.free[worker]
        self.most = max(self.most, len(self.ends))
        return future

    def wait(self, futures, timeout, return_when):
        self.now = min(self.ends.values())
        done = [future for future, end in self.ends.items() if end == self.now]
        for future in done:
            future.set_result(future.outcome)
            del self.ends[future]
        return done, None


@pytest.mark.parametrize(("workers", "first_seconds"), [(2, 1), (2, 100), (100, 1)])
def test_the_tasks_in_flight_follow_the_workers(workers, first_seconds, monkeypatch):
    cluster, shards = (
        Simulated(workers, monkeypatch, first_seconds),
        (2000 if workers < 10 else 200) * workers,
    )
    rows = Runner(executor=cluster).stack(Job("unused", (), shards, shards))
    assert (rows[:, 0] == np.arange(shards)).all()
    assert cluster.most <= 8 + 5 * workers
    assert cluster.now <= shards / workers / 0.95


def test_a_failed_task_raises_and_cancels_the_rest():
    futures = []

    class Failing(Executor):
        def submit(self, *arguments):
            futures.append(Future())
            if len(futures) == 2:
                futures[-1].set_exception(MemoryError("in a worker"))
            return futures[-1]

    with pytest.raises(MemoryError, match="in a worker"):
        shtarkov.regret(**CALLS["enumerate"], executor=Failing())
    assert sum(future.cancelled() for future in futures) == len(futures) - 1 > 1


def test_an_executor_shut_down_meanwhile_raises():
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait, 60)
        threading.Timer(0.3, pool.shutdown, (False,), {"cancel_futures": True}).start()
        with pytest.raises(RuntimeError, match=r"shut ?down"):
            shtarkov.regret(**CALLS["enumerate"], executor=pool)
        release.set()


def test_a_lost_scheduler_is_named():
    distributed = pytest.importorskip("distributed")
    options = dict(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False, timeout=1) as client,
    ):
        threading.Timer(0.5, cluster.close).start()
        with pytest.raises(RuntimeError, match="lost its scheduler"):
            shtarkov.regret(SMALL, 0.5, executor=client.get_executor())


def test_a_worker_of_another_build_is_refused():
    with pytest.raises(RuntimeError, match="install one release everywhere"):
        _executor.run_shards(None, 0, 1, 1, "shtarkov 0.0.1 on avx2", "")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_dask_gives_the_same_bits_with_a_worker_killed(case, client, monkeypatch):
    call, expected = case
    # Small tasks, so that the run is still under way at the ninth however fast the machine is.
    monkeypatch.setattr(_executor.Dispatcher, "_task_size", lambda _, left, *rest: min(left, 4))
    client.wait_for_workers(2)
    victim, executor, futures = min(client.run(os.getpid).values()), client.get_executor(), []

    class Killing(Executor):
        def submit(self, *arguments):
            futures.append(executor.submit(*arguments))
            if len(futures) == 9:
                os.kill(victim, signal.SIGKILL)
            return futures[-1]

    assert shtarkov.regret(**call, executor=Killing()) == expected
    assert len(futures) > 9
    with suppress(ProcessLookupError):
        os.kill(victim, 0)
        pytest.fail("the worker is still alive")


def test_the_command_line_reaches_a_scheduler(client, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    np.save(tmp_path / "X.npy", SMALL)
    flags = ["--epsilon", "0.5", "--json", "--scheduler", client.scheduler.address]
    with distributed.get_task_stream(client) as stream:
        assert main(["regret", str(tmp_path / "X.npy"), *flags]) == 0
    assert stream.data
    assert json.loads(capsys.readouterr().out)["value"] == shtarkov.regret(SMALL, 0.5).value


def test_a_client_in_place_of_its_executor_is_explained(client):
    with pytest.raises(ValueError, match=r"get_executor\(\)"):
        shtarkov.regret(SMALL, 0.5, executor=client)
