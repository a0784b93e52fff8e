"""An executor gives the bits of a plain run, whatever happens on the way."""

import json
import os
import signal
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from long_runs import CALLS, SMALL

import shtarkov
from shtarkov._cli import main
from shtarkov._run import executor as _executor
from shtarkov._run.shards import Job, Runner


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
    # One shard a task, so that the run is under way at the ninth however fast the machine is.
    monkeypatch.setattr(_executor.Dispatcher, "_task_size", lambda *_: 1)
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
