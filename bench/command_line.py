"""The command line, from start to exit, beside the same job as a script with pandas."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import best_seconds, peak_megabytes, show_seconds, write_table
from shtarkov._cli.arguments import parser
from shtarkov._cli.inputs import load

IRIS = Path(__file__).resolve().parent.parent / "examples" / "iris.csv"
COMMAND = "from shtarkov._cli import main; assert main({words!r}) == 0"
SCRIPT = """
import pandas, shtarkov
X = pandas.read_csv({path!r})
y = X.pop("species")
print({call})
"""
JOBS = (
    ("regret --epsilon 0.5", "shtarkov.regret(X, 0.5, rng=0)"),
    ("select", "shtarkov.select(X, y, rng=0)"),
    ("fit", "shtarkov.MDLLogisticRegression(random_state=0).fit(X, y).code_length_"),
    ("fit --radius auto", "shtarkov.ConstrainedLogisticRegression().fit(X, y).coef_"),
    ("infer", "shtarkov.infer(X, y)"),
    ("diagnose", "shtarkov.diagnose(X, y, rng=0)"),
)


def write_flowers(path: Path, rows: int, columns: int = 30) -> Path:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)).round(5)
    species = np.where(X[:, 0] + rng.standard_normal(rows) > 0, "tall", "short")
    table = pd.DataFrame(X).add_prefix("x").assign(site=rng.choice([*"abcd"], rows))
    table.assign(species=species).to_csv(path, index=False)
    return path


def programs(path: Path, flags: str, call: str) -> tuple[str, str]:
    """The source of the command, and of the script."""
    command, *others = flags.split()
    words = [command, str(path), "--target", "species", "--seed", "0", *others]
    return COMMAND.format(words=words), SCRIPT.format(path=str(path), call=call)


def keep_bytecode(folder: str) -> None:
    """Let programs run from bytecode after their first run, as an installed package does."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("PYTHONPYCACHEPREFIX", folder)


def run_program(source: str) -> None:
    subprocess.run([sys.executable, "-c", source], check=True, capture_output=True)


def compare(name: str, path: Path, flags: str, call: str) -> list[str]:
    both = programs(path, flags, call)
    ours, theirs = (best_seconds(partial(run_program, program), repeats=3) for program in both)
    memory = " / ".join(f"{peak_megabytes(program):.0f}" for program in both)
    times = show_seconds(ours), show_seconds(theirs)
    return [f"`{flags}`", name, *times, f"{theirs / ours:.1f}x", memory]


def reading(name: str, path: Path) -> list[str]:
    options = parser().parse_args(["fit", str(path), "--drop-missing"])
    ours = best_seconds(lambda: load(options, labelled=True), threads=2)
    theirs = best_seconds(lambda: pd.read_csv(path).dropna(), threads=2)
    return [name, show_seconds(ours), show_seconds(theirs), f"{theirs / ours:.1f}x"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        keep_bytecode(folder)
        rows = [compare("iris, 100 x 4", IRIS, *job) for job in JOBS]
        path = write_flowers(Path(folder, "flowers.csv"), 1_000_000, 10)
        call = "shtarkov.MDLLogisticRegression().fit(X, y).coef_"
        rows.append(compare("1,000,000 x 11", path, "fit --no-code-length", call))
        loads = [reading("plain", path)]
        lines = path.read_text().splitlines()
        lines[1::50] = ["NA," + line.partition(",")[2] for line in lines[1::50]]
        path.write_text("\n".join(lines))
        loads.append(reading("2% of the rows have an NA", path))
    write_table(
        "command-line",
        ["command", "CSV file", "time", "script with pandas", "speed-up", "peak MB of each"],
        rows,
        "Whole processes. The script reads with pandas and calls the same function.",
    )
    write_table(
        "reading",
        ["1,000,000 x 12 as CSV", "read and checked", "`read_csv` and `dropna`", "speed-up"],
        loads,
        "Without the imports.",
    )


if __name__ == "__main__":
    main()
