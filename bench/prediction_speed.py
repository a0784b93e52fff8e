"""Times NMLPredictor over a whole sequence, beside other predictors and their regret on it."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from adversary import Adversary, Floats, Predictor
from threadpoolctl import threadpool_limits

import shtarkov
from bench.harness import show_seconds, write_table
from bench.prediction_rivals import Leader, NumPyMixture, River

EPSILON = 0.5
# T, d, and the scale of the columns. Large units weaken the penalty.
CASES = (
    *((24, 2, 1), (10_000, 1, 1), (200, 2, 1), (1000, 2, 1), (100, 3, 1), (10_000, 2, 1)),
    *((10_000, 3, 1), (300, 4, 1), (300, 3, 100), (350, 7, 1), (1000, 10, 1), (100, 10, 1)),
    *((300, 10, 100), (3000, 10, 100), (500, 30, 1), (20_000, 15, 1)),
)


def timed(make: Callable[[], Predictor], y: Floats) -> tuple[Predictor, float, Floats]:
    """The predictor, its processor time to set up, and its time for each tenth of the rounds."""
    marks = [time.process_time()]
    predictor = make()
    for tenth in np.array_split(y, 10):
        marks.append(time.process_time())
        for label in tenth.tolist():
            predictor.predict()
            predictor.update(label)
    set_up, *tenths = np.diff([*marks, time.process_time()])
    return predictor, set_up, np.array(tenths)


def compare(size: int, width: int, scale: int) -> list[object]:
    rng = np.random.default_rng(size + width)
    X = rng.standard_normal((size, width))
    y = (X.sum(axis=1) / np.sqrt(width) > rng.logistic(size=size)).astype(float)
    X *= scale

    def best_run(make: Callable[[], Predictor]) -> tuple[Predictor, float, Floats]:
        runs = [timed(make, y)]
        if runs[0][1] + runs[0][2].sum() < 0.3:
            runs += [timed(make, y), timed(make, y)]
        return min(runs, key=lambda run: run[1] + run[2].sum())

    ours, set_up, tenths = best_run(partial(shtarkov.NMLPredictor, X, EPSILON))
    total = set_up + tenths.sum()
    early, late = 2 * tenths[:5].sum() / size, 2 * tenths[5:].sum() / size
    shape = f"{size:,} × {width}" + f", times {scale}" * (scale > 1)
    row = [shape, ours.method, *map(show_seconds, (set_up, early, late, total))]
    regret = Adversary(ours, X, EPSILON, False).play_labels("timed", y)
    if scale == 1 and 24 < size ** (width / 2) <= 1000:
        mixture, set_up, tenths = best_run(partial(NumPyMixture, X, EPSILON))
        assert abs(Adversary(mixture, X, EPSILON, False).play_labels("timed", y) - regret) < 0.03
        row.append(f"{(set_up + tenths.sum()) / total:.3g}×")
    else:
        row.append("")
    for make in (partial(Leader, X, EPSILON), partial(River, X)):
        _, set_up, tenths = best_run(make)
        row.append(f"{(set_up + tenths.sum()) / total:.2g}×")
    return row


def main() -> None:
    header = ["T × d", "method", "set-up", "round, first half", "round, second half", "in all"]
    header += ["NumPy mixture", "regularized leader", "river"]
    with threadpool_limits(1):
        rows = [compare(*case) for case in CASES]
    note = (
        "One thread. The last three columns are the rival's time in all over ours. Only the NumPy "
        "mixture, on one plain grid, has the same regret; it is left out where that is too large."
    )
    write_table("prediction-speed", header, rows, note)


if __name__ == "__main__":
    main()
