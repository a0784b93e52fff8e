"""What the benchmarks share: timing, peak memory, and writing tables and figures for the docs."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import shtarkov
from shtarkov._base.types import Floats

DOCS = Path(__file__).resolve().parent.parent / "docs"


def best_seconds(
    call: Callable[[], object],
    threads: int = 1,
    budget: float = 0.5,
    repeats: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The shortest time of a call, with BLAS and OpenMP held to ``threads``.

    It repeats for ``budget`` seconds, and ``repeats`` times unless that takes ten budgets.
    """
    times: list[float] = []
    with threadpool_limits(threads):
        while sum(times) < budget or (len(times) < repeats and sum(times) < 10 * budget):
            started = clock()
            call()
            times.append(clock() - started)
    return min(times)


def peak_megabytes(code: str) -> float:
    """The peak resident memory of a new interpreter that runs ``code``. Linux only."""
    report = "\nprint(next(line for line in open('/proc/self/status') if 'VmHWM' in line))"
    output = subprocess.check_output([sys.executable, "-c", code + report], text=True)
    return int(output.split()[-2]) / 1024


def ball_design(size: int, dimension: int, seed: int = 0) -> Floats:
    """Rows uniform in the unit ball."""
    return shtarkov.theory.random_design(size, dimension, rng=seed)


def show_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def machine() -> str:
    processor = platform.machine()
    if Path("/proc/cpuinfo").exists():
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next((x.split(": ")[1] for x in lines if "model name" in x), processor)
    return f"{processor}, {os.cpu_count()} cores, {shtarkov.instruction_set()}"


def write_table(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = ""
) -> None:
    """Print a Markdown table with how it was measured, and write it into its page of the manual.

    It replaces what stands between ``<!-- measured: name -->`` and ``<!-- end of table -->``.
    """
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    command = f"python -m bench.{Path(sys.argv[0]).stem}"
    text = f"{table}\n\n{note} Measured by `{command}` on {machine()}.".replace("\n\n ", "\n\n")
    print(text, end="\n\n", flush=True)
    start, end = f"<!-- measured: {name} -->", "<!-- end of table -->"
    pages = [page for page in DOCS.glob("*.md") if start in page.read_text(encoding="utf-8")]
    if len(pages) != 1:
        raise ValueError(f"{start} must stand in one page of {DOCS}, not in {len(pages)}")
    before, _, rest = pages[0].read_text(encoding="utf-8").partition(start)
    _, closed, after = rest.partition(end)
    if not closed or "<!-- measured:" in rest[: rest.index(end)]:
        raise ValueError(f"{start} in {pages[0]} must be closed by {end}")
    pages[0].write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")


def save_figure(figure: Any, name: str) -> None:
    """Save a matplotlib figure as docs/figures/<name>.png."""
    figure.savefig(DOCS / "figures" / f"{name}.png", dpi=110, bbox_inches="tight")
