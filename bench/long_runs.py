"""What a checkpoint costs, how well Dask keeps its workers busy, and what T=45 would take.

    python -m bench.long_runs [SECONDS]

SECONDS is the length of the runs that compare Dask with local threads; the default is 60.
"""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from distributed import Client, LocalCluster

import shtarkov
from bench.harness import ball_design, show_seconds, write_table
from shtarkov._base.errors import duration
from shtarkov._run.checkpoint import Checkpoint

EPSILON = 0.05
FAR_ROWS, FAR_CORES = 45, 1000


def timed(call: Callable[..., shtarkov.Estimate], **options) -> tuple[float, shtarkov.Estimate]:
    started = time.perf_counter()
    result = call(progress=False, **options)
    return time.perf_counter() - started, result


def enumeration(rows: int) -> Callable[..., shtarkov.Estimate]:
    return partial(shtarkov.regret, ball_design(rows, 3), EPSILON, method="enumerate")


def rows_for(seconds: float) -> int:
    """The T whose enumeration on two threads is nearest to this long."""
    trial, _ = timed(enumeration(25), threads=2)
    return min(range(20, 40), key=lambda T: abs(math.log(trial * 2 ** (T - 25) * T / 25 / seconds)))


def sampling(seconds: float) -> Callable[..., shtarkov.Estimate]:
    """A sampled regret whose tolerance makes it take about this long on two threads."""
    call = partial(shtarkov.regret, 4 * ball_design(500, 20), EPSILON, method="sample", rng=0)
    trial, result = timed(call, tol=0.005, threads=2)
    return partial(call, tol=result.error * math.sqrt(trial / seconds))


def checkpoint_row(name: str, call: Callable[..., shtarkov.Estimate]) -> list[str]:
    """Time the checkpoint's own code too: it is less than the noise between two runs."""
    spent = []

    def clocked(method):
        def wrapper(*arguments):
            started = time.perf_counter()
            result = method(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return wrapper

    plain, expected = timed(call, threads=2)
    entries = ("__init__", "begin", "record", "flush")
    clocks = {entry: clocked(getattr(Checkpoint, entry)) for entry in entries}
    # Beside this file, because the folder for temporary files may be in memory.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as folder:
        path = Path(folder, "run")
        with mock.patch.multiple(Checkpoint, **clocks):
            saving, result = timed(call, threads=2, checkpoint=path)
        size = path.stat().st_size
    assert result == expected
    times = [show_seconds(plain), show_seconds(saving)]
    return [name, *times, f"{sum(spent) / saving:.2%}", f"{size / 1000:,.1f} kB"]


def main(seconds: float) -> None:
    rows = rows_for(seconds)
    write_table(
        "checkpoints",
        ["run", "plain", "with a checkpoint", "share spent on the checkpoint", "file"],
        [
            checkpoint_row(f"`enumerate`, {rows - 4} x 3", enumeration(rows - 4)),
            checkpoint_row("`sample`, 500 x 20", sampling(seconds / 16)),
        ],
        "Two threads; each pair of runs gave the same bits.",
    )

    local, expected = timed(enumeration(rows), threads=2)
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster,
        Client(cluster) as client,
    ):
        spread, result = timed(enumeration(rows), executor=client.get_executor())
    assert result == expected
    # Each further row doubles the labelings, and a solve costs in proportion to the rows.
    core_seconds = 2 * spread * 2 ** (FAR_ROWS - rows) * FAR_ROWS / rows
    write_table(
        "dask",
        [f"`enumerate`, {rows} x 3", "time", "speed"],
        [
            ["two local threads", show_seconds(local), "100%"],
            ["two Dask workers of one thread", show_seconds(spread), f"{local / spread:.0%}"],
        ],
        f"**Estimate, not a measurement:** at the speed of these workers, T={FAR_ROWS} with d=3 is "
        f"{duration(core_seconds)} of one core, or about {duration(core_seconds / FAR_CORES)} on "
        f"{FAR_CORES:,} such cores.\n\nThe client and the scheduler shared the workers' two cores, "
        "and both runs gave the same bits.",
    )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 60.0)
