"""Every public function, estimator and command at three sizes, beside its peer; and overheads.

``python -m bench.interfaces NAME`` prints only the rows that contain NAME, and saves nothing.
"""

import ctypes
import os
import re
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

import shtarkov
from bench.command_line import keep_bytecode, run_program
from bench.harness import best_seconds, peak_megabytes, show_seconds, write_table
from bench.interface_cases import (
    EPSILON,
    Call,
    Case,
    Job,
    Seconds,
    cases,
    noisy,
    regret_by,
    rows,
)
from shtarkov._base.native import core
from shtarkov._regret.problem import Problem

_NO_WORK = {"Bounds", "CodeLength", "Eigenvalues", "Estimate", "LimitError", "Rates"}
_NO_WORK |= {"ToleranceError", "instruction_set", "reference", "Ratio"}
_NO_WORK |= {
    "Candidate",
    "Comparison",
    "Diagnosis",
    "Inference",
    "JointTest",
    "Selection",
    "Separation",
}


def seconds(job: Job | Seconds) -> float:
    if isinstance(job, Seconds):
        return job.estimate()
    if isinstance(job, str):
        return best_seconds(partial(run_program, job), budget=0.5, repeats=3)
    return best_seconds(job, budget=0.02, repeats=2)


def added_megabytes(call: Call) -> float:
    """How far a call raises the resident memory of this process. Linux with glibc only."""

    def peak() -> float:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    call()
    return peak() - before


def megabytes(job: Job | Seconds) -> str:
    if isinstance(job, Seconds):
        return "–"
    return f"{peak_megabytes(job):.0f}" if isinstance(job, str) else f"{added_megabytes(job):.1f}"


def show_ratio(ratio: float) -> str:
    return f"{ratio:.2g}×" if ratio < 10 else f"{ratio:,.0f}×"


def measure(case: Case) -> list[str]:
    cells = []
    for size in case.sizes:
        ours, *peers = case.jobs(*size)
        if not cells:
            for job in filter(callable, (ours, *peers)):
                job()  # imports and compiles
        mine = seconds(ours)
        ratio = f" (**{show_ratio(min(map(seconds, peers)) / mine)}**)" if peers else ""
        cells.append(f"{' × '.join(f'{n:,}' for n in size)}: {show_seconds(mine)}{ratio}")
    memory = " / ".join(map(megabytes, (ours, *peers[:1])))
    name = "`{}`{}{}".format(*case.name.partition(","))
    return [name, case.peer, *cells, *[""] * (3 - len(cells)), memory]


def untimed(timed: list[Case]) -> set[str]:
    """The public names that have no case."""
    names = set(shtarkov.__all__) - _NO_WORK
    for module in "plot", "polarizer", "probit", "theory":
        inner = set(getattr(shtarkov, module).__all__) - _NO_WORK
        names = names - {module} | {f"{module}.{name}" for name in inner}
    return names - {re.split(",|(?<=Regression)\\.", case.name)[0] for case in timed}


def overheads():
    def line(job, mine, against, theirs):
        return job, show_seconds(mine), against, show_seconds(theirs), show_ratio(mine / theirs)

    X = rows(8, 2)
    design = Problem.checked(X, EPSILON, None, False).design
    bare = seconds(partial(core.enumerate, design, 0, 1e-9, 0, 1, 0))
    mine = seconds(partial(shtarkov.regret, X, EPSILON))
    yield line("`regret` at 8 × 2", mine, "a bare call into the core", bare)

    def started(source):
        return best_seconds(partial(run_program, source), budget=0.5, repeats=5)

    idle = started("pass")
    numpy = started("import numpy") - idle
    for source in "import shtarkov", "import shtarkov; shtarkov.regret([1.0, 2.0], 0.5)":
        yield line(f"`{source}`", max(started(source) - idle, 0), "`import numpy`", numpy)

    for size, d in (45, 3), (350, 3), (350, 7), (3500, 3):
        auto = regret_by("auto", noisy(size, d)[0], epsilon=EPSILON, intercept=True)
        method = auto().method
        job = f'`method="auto"` at {size:,} × {d}, with an intercept'
        yield line(
            job, seconds(auto), f'`method="{method}"`', seconds(partial(auto, method=method))
        )


def main(wanted: str | None = None) -> None:
    warnings.simplefilter("ignore")  # the peers warn at the tolerances that are too loose
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for programs
        keep_bytecode(folder)
        every = list(cases(folder))
        assert not untimed(every), untimed(every)
        if wanted is not None:
            lines = map(measure, (case for case in every if wanted in case.name))
            for line in overheads() if wanted == "overheads" else lines:
                print(*line, sep=" | ", flush=True)
            return
        write_table(
            "overheads",
            ["job", "time", "against", "its time", "ratio"],
            overheads(),
            "One thread. Imports are timed in a new interpreter, less the time it takes to start.",
        )
        write_table(
            "interfaces",
            ["interface", "peer", "tiny", "usual", "ten times the work", "peak MB, ours / peer"],
            map(measure, every),
            "One thread. Each cell is rows × columns, or the one argument that varies, then the "
            "time, and in bold the peer's time over ours. Memory is what the largest call adds, "
            "or for a command the whole process. BIC and the regularized leader do less than "
            "their rows of this library: they find no complexity and bound no regret. The "
            "sampler's twin is handed the prior and the variance that `regret` has to find. A peer "
            "with – for its memory is timed at matched accuracy or on a share of its job.",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
