"""`regret(method="enumerate")` beside what a skilled user would write, at equal accuracy."""

import math
import os
import subprocess
import sys

import shtarkov
from bench import enumerate_baselines as baselines
from bench.harness import ball_design, best_seconds, peak_megabytes, show_seconds, write_table

SIZE, EPSILON = 20, 0.05
CASES = [(d, {"epsilon": EPSILON}) for d in (1, 2, 3, 5, 8, 12, 16)] + [
    (d, options) for options in ({"radius": 3.0}, {"epsilon": 0.0}) for d in (3, 8, 16)
]


def enumerated(X, **options):
    return shtarkov.regret(X, method="enumerate", **options).value


def timed(call, budget=0.5):
    values = []
    seconds = best_seconds(lambda: values.append(call()), budget=budget)
    return seconds, values[0]


def against_numba(d, options):
    X = ball_design(SIZE, d, seed=7)
    arguments = options.get("epsilon", 0.0), options.get("radius", 0.0)
    baselines.numba_gray_code(X[:3], *arguments)
    ours, value = timed(lambda: enumerated(X, **options))
    theirs, other = timed(lambda: baselines.numba_gray_code(X, *arguments), budget=0.2)
    weights = ", ".join(f"{name} {number:g}" for name, number in options.items())
    assert abs(value - other) < 1e-8
    gap = f"{abs(value - other):.0e}"
    return d, weights, show_seconds(ours), show_seconds(theirs), f"**{theirs / ours:.0f}×**", gap


def against_others(d):
    X = ball_design(SIZE, d, seed=7)
    ours, value = timed(lambda: enumerated(X, epsilon=EPSILON))
    ratios = []
    for run in (lambda: baselines.batched_numpy(X, EPSILON), baselines.jax_vmap(X, EPSILON)):
        seconds, other = timed(run, budget=0.05)
        assert abs(other - value) < 1e-8
        ratios.append(seconds / ours)
    few = X[:10]
    baselines.scikit_learn_loop(X[:2], EPSILON)
    seconds, other = timed(lambda: baselines.scikit_learn_loop(few, EPSILON), budget=0.05)
    assert abs(other - enumerated(few, epsilon=EPSILON)) < 1e-8
    ratios.append(math.ldexp(seconds, SIZE - len(few)) / ours)
    return d, *(f"{float(f'{ratio:.2g}'):,.0f}×" for ratio in ratios)


def at_level(level, d):
    script = f"from bench.enumerate import *; print(against_numba({d}, {{'epsilon': EPSILON}})[4])"
    environment = os.environ | {"SHTARKOV_ISA": level}
    return subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True
    ).strip()


def scaling():
    for size in (SIZE, 26):
        X = ball_design(size, 3, seed=7)
        one, two = (
            best_seconds(lambda X=X: enumerated(X, epsilon=EPSILON), n, 1.5) for n in (1, 2)
        )
        yield f"two threads against one, T = {size}", f"{one / two:.2f}×"
    rows = ball_design(29, 3).tolist()
    run = f"import shtarkov; shtarkov.regret({rows}, {EPSILON}, method='enumerate')"
    yield "peak memory of the whole process, T = 29", f"{peak_megabytes(run):.0f} MB"
    if shtarkov.instruction_set() == "avx512":
        for level in ("avx2", "baseline"):
            yield (
                f"against numba with {level}, d = 3 and 8",
                ", ".join(at_level(level, d) for d in (3, 8)),
            )


def beside_numba():
    write_table(
        "enumerate",
        ["d", "weights", "shtarkov", "numba", "ratio", "difference in nats"],
        [against_numba(*case) for case in CASES],
        f"T = {SIZE} rows uniform in the unit ball, on one thread, through `regret`. The baseline "
        "is a scalar Gray-code Newton with warm starts, the label symmetry and one logarithm for "
        "each evaluation, compiled for this processor.",
    )


def main():
    beside_numba()
    write_table(
        "enumerate-others",
        ["d", "batched NumPy", "JAX `vmap`", "scikit-learn loop"],
        [against_others(d) for d in (3, 8)],
        "Times over shtarkov's, on the same designs. JAX may use both cores, and its compilation "
        "is left out. The loop is timed on ten rows and scaled by the number of labelings.",
    )
    write_table("enumerate-scaling", ["", "measured"], list(scaling()))


if __name__ == "__main__":
    main()
