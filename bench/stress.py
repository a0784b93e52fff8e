"""The whole sweep of awkward problems, shared among the instruction sets that the machine has.

It exits with 1 if a value lies outside its error, if sampled intervals miss too often for some kind
of column, or if too many problems are refused for not converging. An argument sets their number.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from sweep import checks
from sweep.problems import KINDS, MIXED
from sweep.run import Tally, sweep

from bench.harness import write_table
from shtarkov._base.native import LEVELS
from shtarkov._cpu import supports

PROBLEMS = 100_000
_CHUNK = 100
_ORACLE_EVERY = 50
_SAMPLED_EVERY = 20  # a sampled call takes as long as 30 whole problems
_MOST_MISSED, _MOST_UNCONVERGED = 0.015, 0.001


def run(problems: int) -> tuple[Tally, list[str]]:
    kinds, levels = [*KINDS, MIXED], [level for level in LEVELS if supports(level)]
    seeds = range(problems // len(kinds))
    chunks = [(kind, seeds[first : first + _CHUNK]) for first in seeds[::_CHUNK] for kind in kinds]
    tally = Tally()
    for turn, level in enumerate(levels):
        os.environ["SHTARKOV_ISA"] = level  # read by each new process
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            parts = [
                pool.submit(
                    sweep,
                    kind,
                    part,
                    part[::_ORACLE_EVERY] if kind != MIXED else (),
                    _SAMPLED_EVERY,
                )
                for kind, part in chunks[turn :: len(levels)]
            ]
            for part in parts:
                tally.add(part.result())
                for fault in part.result().faults:
                    print(level, *fault, flush=True)
    return tally, levels


def write(tally: Tally, levels: list[str]) -> None:
    counts = tally.problems, tally.comparisons, tally.unconverged, tally.intervals, tally.misses
    header = ["columns", "problems", "pairs compared", "not converged", "sampled", "missed"]
    rows = [[kind, *(f"{count[kind]:,}" for count in counts)] for kind in tally.problems]
    note = (
        f"{tally.problems.total():,} problems of up to 12 rows, shared among the instruction sets "
        f"{', '.join(levels)}; one in {checks.LONG_EVERY} has up to 16 rows, or 200 if mixed. "
        f"`sample` sees one in {_SAMPLED_EVERY}, at `tol={checks.SAMPLED_TOL}`. Faults (a NaN, a "
        f"warning, an impossible value, or a value outside its error): {len(tally.faults)}."
    )
    write_table("stress", header, rows, note)
    calls = []
    for name, outcomes in tally.outcomes.items():
        others = (f"{kind}: {n:,}" for kind, n in outcomes.most_common() if kind != "answered")
        calls.append(
            [name, f"{outcomes.total():,}", f"{outcomes['answered']:,}", "; ".join(others)]
        )
    note = f"A method predicted to take over {checks.AFFORDABLE_SECONDS} s is skipped."
    write_table("stress-calls", ["call", "problems", "answered", "not answered"], calls, note)


def main() -> None:
    problems = int(sys.argv[1]) if len(sys.argv) > 1 else PROBLEMS
    tally, levels = run(problems)
    write(tally, levels)
    print(f"cut off: {tally.slow}", f"missed: {tally.misses}", f"of: {tally.intervals}", sep="\n")
    print(f"not converged: {tally.unconverged}")
    covers = all(tally.misses[kind] <= _MOST_MISSED * n for kind, n in tally.intervals.items())
    converges = tally.unconverged.total() <= _MOST_UNCONVERGED * tally.problems.total()
    if tally.faults or not covers or not converges:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
