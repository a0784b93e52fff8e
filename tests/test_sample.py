import json
import math
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import expit
from scipy.stats import binom
from sklearn import datasets
from sklearn.preprocessing import scale

import shtarkov
from shtarkov._regret.sample import method, total
from shtarkov._regret.sample.interval import Mean

REFERENCE = json.loads((Path(__file__).parent / "data" / "regret.json").read_text())
KNOWN = REFERENCE["enumerated"] + REFERENCE["long"]


def sample(X, epsilon=None, rng=0, **options):
    return shtarkov.regret(X, epsilon, method="sample", rng=rng, **options)


def exact(X, epsilon=None, **options):
    return shtarkov.regret(X, epsilon, method="enumerate", tol=1e-6, **options).value


def assert_holds(result, truth):
    # The error is 3 standard errors; at 4, a new platform's rounding cannot fail a test by luck.
    assert abs(result.value - truth) <= 4 / 3 * result.error + 1e-6


def gaussian(size, dimension, seed=0):
    return np.random.default_rng(seed).normal(size=(size, dimension))


def rotated_blocks(count, size, dimension, epsilon):
    blocks = [gaussian(size, dimension, seed) for seed in range(count)]
    rotation = np.linalg.qr(gaussian(count * dimension, count * dimension))[0]
    X = np.random.default_rng(0).permutation(block_diag(*blocks)) @ rotation
    return X, sum(exact(block, epsilon) for block in blocks)


def log_cover(size, dimension):
    return math.log(2 * sum(math.comb(size - 1, k) for k in range(dimension)))


@pytest.mark.parametrize("case", KNOWN, ids=lambda case: case["name"])
def test_matches_independent_values(case):
    result = sample(case["X"], **case["options"])
    assert result.method == "sample" and result.error <= 0.02
    assert_holds(result, case["value"])


def test_interval_covers_on_nearly_separable_blocks():
    X, truth = rotated_blocks(4, 12, 3, 0.01)
    runs = [sample(X, 0.01, rng=seed, tol=0.1) for seed in range(40)]
    misses = np.array([(run.value - truth) / run.error for run in runs])
    assert np.sum(np.abs(misses) > 1) <= 3
    # The interval is not idly wide either: the deviation of a miss should be 1/3.
    assert 0.2 < misses.std() < 0.55 and abs(misses.mean()) < 0.22


AWKWARD = {
    "one row": gaussian(1, 3),
    "wide": gaussian(5, 9),
    "heavy tails": np.random.default_rng(1).standard_cauchy((13, 3)),
    "ties and zeros": np.random.default_rng(2).integers(-1, 2, (14, 3)),
    "repeated rows": np.repeat(gaussian(4, 3), 3, axis=0),
    "unlike columns": gaussian(12, 4) * [1e-6, 1e-2, 1, 1e6],
    "far from the origin": gaussian(12, 3) + 1000,
    "huge": gaussian(10, 2) * 1e150,
    "tiny": gaussian(10, 2) * 1e-150,
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_agrees_with_enumeration_on_awkward_input(name, intercept):
    classes = [{"epsilon": value} for value in (0, 1e-7, 0.3, 1e5)]
    for weights in classes + [{"radius": value} for value in (1e-3, 2, 1e4)]:
        options = weights | {"intercept": intercept}
        result = sample(AWKWARD[name], tol=0.04, **options)
        assert result.error <= 0.04
        assert_holds(result, exact(AWKWARD[name], **options))


@pytest.mark.parametrize("in_lanes", [False, True])
@pytest.mark.parametrize(
    "options", [{"epsilon": 0.1}, {"epsilon": 1e-3, "intercept": True}, {"radius": 1.5}], ids=str
)
def test_a_tight_tolerance_shows_no_bias(options, in_lanes, monkeypatch):
    # Each way of drawing is tested with the other taken away.
    if in_lanes:
        monkeypatch.setattr(method, "choose_proposal", None)
    else:
        monkeypatch.setattr(method, "part_in_lanes", lambda *_: None)
    X, tol = gaussian(14, 3), 0.004 if in_lanes else 0.01
    result = sample(X, tol=tol, **options)
    assert result.error <= tol
    assert_holds(result, exact(X, **options))


def test_a_narrow_prior_does_not_hide_the_labelings_that_nearly_separate():
    X = np.arange(50)
    truth = shtarkov.regret(X, 0, intercept=True, method="count", tol=1e-4).value
    assert_holds(sample(X, 0, intercept=True), truth)


def test_rank_three_hundred():
    X, truth = rotated_blocks(75, 5, 4, 4.0)
    assert_holds(sample(X, 4.0, tol=0.2), truth)


@pytest.mark.parametrize(("size", "radius"), [(12_000, 1.0), (2000, math.inf)])
def test_a_long_coin(size, radius):
    ones = np.arange(size + 1)
    best = np.clip(ones / size, expit(-radius), expit(radius))
    weights = {"radius": radius} if radius < math.inf else {"epsilon": 0}
    assert_holds(sample(np.ones(size), **weights), math.log(binom.pmf(ones, size, best).sum()))


def test_unbounded_weights_in_many_dimensions_come_close_to_covers_count():
    result = sample(gaussian(150, 15), 0)
    assert result.error <= 0.02
    assert_holds(result, log_cover(150, 15))


def test_counting_the_separable_labelings_agrees_with_sampling_them():
    X = gaussian(60, 5)
    counted, sampled = sample(X, 0, tol=0.01), sample(X, 1e-13, tol=0.05)
    assert counted.value > log_cover(60, 5) + 0.02
    assert abs(counted.value - sampled.value) <= counted.error + sampled.error


def coded(code):
    return np.r_[np.arange(170) % 2 + 1, np.full(30, code)]


def test_a_missing_value_code_hides_no_part_of_the_sum():
    X = block_diag(coded(999_999_999)[:, None], gaussian(16, 4))
    assert_holds(sample(X, 0.5, rng=2), 4.813746)
    assert_holds(shtarkov.regret(X, 0.5, rng=2), 4.813746)
    assert_holds(sample(coded(99_999), 0.5, tol=0.1), 2.686279)


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_a_missing_value_code_beside_an_intercept(epsilon):
    X = np.c_[coded(999_999_999), np.arange(200) % 3 == 0]
    truth = shtarkov.regret(X[::5], epsilon, intercept=True, method="count", tol=1e-4).value
    assert_holds(sample(X[::5], epsilon, intercept=True, tol=0.04), truth)


TINY, FREE = 2.0**-23, {"epsilon": 0, "intercept": True}
NEAR_TIES = {
    "the product of two tiny rows": (
        [[1, 0.02], [0, -2.1], [1, -0.2], [1, 1.7], [TINY, 0.05 * TINY], [TINY, -1.2 * TINY]],
        FREE,
    ),
    "a code of twelve digits": (
        np.c_[[1, 1, 1, 0, 1, -1e12, 0], [0.22, 0.94, 0.41, -0.288, -0.71, -1.02, -0.279]],
        FREE,
    ),
    "a code beside a repeated row": (
        [[0, 3, 1], [3, 3, 3], [-1e10, 1, 3], [0, 3, 2], [0, 3, 1], [0, 0, 2]],
        FREE,
    ),
    "a nearly redundant column": (gaussian(8, 3) @ [[1, 0, 1], [0, 1, 0], [0, 0, 1e-11]], FREE),
    "a penalty that is negligible beside a code": (
        1e49 * np.array([[1, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1], [0, 0, 1], [1e9, 1, 1]]),
        {"epsilon": 0.01},
    ),
    "far from zero": (gaussian(7, 3) + np.array([2.0**24, 0, 0]), {"epsilon": 1e-4}),
    "one column pinned and one free": (
        np.c_[[-2, 1, 2, 1, 1, 2], [-2, -1, 2, 0, 1, 0]] * [1e-96, 1e24],
        {"epsilon": 1e-11},
    ),
}


@pytest.mark.parametrize("name", NEAR_TIES)
def test_labelings_at_a_near_tie_are_counted_once(name):
    X, options = NEAR_TIES[name]
    assert_holds(sample(X, tol=0.02, **options), exact(X, **options))


def test_the_exact_count_tells_tiny_rows_apart():
    X, _ = NEAR_TIES["the product of two tiny rows"]
    # Cover's 32, less 2 for the three rows on a line.
    assert math.exp(shtarkov.theory.separable_labelings(X, intercept=True)) == pytest.approx(30)


@pytest.mark.parametrize("weights", [{"epsilon": 0}, {"epsilon": 0.2}, {"radius": 2}], ids=str)
@pytest.mark.parametrize("intercept", [False, True])
def test_trials_and_positives_agree_with_counting(weights, intercept):
    X = [[0, 1], [1, 0], [1, 1], [2, 1], [0, 0]]
    options = weights | {"intercept": intercept, "trials": [3, 1, 60, 7, 2]}
    for positives in (None, 0, 2, 30):
        truth = shtarkov.regret(X, method="count", positives=positives, **options).value
        assert_holds(sample(X, tol=0.04, positives=positives, **options), truth)


def test_the_default_call_stops_at_its_budget_with_the_error_reached(monkeypatch):
    monkeypatch.setattr(total, "_STOPS", ((0.1, math.inf),))
    X, truth = rotated_blocks(8, 12, 3, 1e-3)
    one, two = (sample(X, 1e-3, threads=threads) for threads in (1, 2))
    assert one == two and 0.05 < one.error < 3
    assert_holds(one, truth)


@pytest.mark.parametrize("deviation", [0.5, 2, 4])
def test_the_interval_covers_lognormal_weights(deviation):
    logs = np.random.default_rng(0).normal(-(deviation**2) / 2, deviation, (300, 2000))
    means = [Mean.of(row) for row in logs]
    low = np.array([math.exp(m.log) - math.exp(m.below) for m in means])
    high = np.array([np.exp([m.log, m.above, m.unseen]).sum() for m in means])
    assert np.sum((low > 1) | (high < 1)) <= 8
    assert np.median(np.log(high / low)) < {0.5: 0.08, 2: 1.2, 4: 8}[deviation]


@pytest.mark.parametrize("twin", ["sample_log_weights", "determinantal_log_weights"])
def test_the_twins_agree(twin):
    X = gaussian(80, 6)
    weights = np.exp(getattr(shtarkov.reference, twin)(X, 0.5, 4000, rng=0))
    result = sample(X, 0.5, tol=0.01)
    error = 4 * weights.std() / weights.mean() / math.sqrt(len(weights))
    assert abs(math.log(weights.mean()) - result.value) < error + result.error < 0.06


def test_real_tables():
    cancer = datasets.load_breast_cancer().data
    assert abs(sample(scale(cancer), 0.5).value - 32.53) < 0.04
    # Raw columns make the weights heavy-tailed, which shows as disagreement between seeds.
    first, second = (sample(cancer, 0.5, rng=seed, tol=0.15) for seed in (0, 1))
    assert abs(first.value - second.value) <= first.error + second.error


@pytest.mark.parametrize("weights", [{"epsilon": 0.1}, {"epsilon": 0}, {"radius": 3}])
def test_a_seed_fixes_the_bits_at_any_thread_count(weights):
    X = gaussian(120, 6)
    one, three = (sample(X, threads=threads, **weights) for threads in (1, 3))
    assert one == three != sample(X, rng=1, **weights)


def test_input_past_the_limits_is_refused():
    with pytest.raises(shtarkov.LimitError, match="limit of 2,000"):
        sample(np.eye(2001), 0.5)
    with pytest.raises(shtarkov.LimitError, match="1,000,001 distinct rows"):
        sample(np.arange(1, 1_000_002), 0.5)


def test_a_run_of_hours_is_refused_with_the_tolerance_within_reach():
    X, _ = rotated_blocks(4, 12, 3, 1e-4)
    with pytest.raises(shtarkov.ToleranceError, match=r"would take about .* is within reach"):
        sample(X, 1e-4, tol=1e-4)


def test_ctrl_c_stops_a_long_draw():
    X = gaussian(300_000, 30)
    # A shell starts background jobs with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    started = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            sample(X, 0.5, tol=0.005)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, inherited)
    # Uninterrupted, this takes minutes.
    assert time.monotonic() - started < 15


def test_the_constant_labelings_of_an_intercept_are_not_missed():
    X = datasets.load_wine().data[:, 6]
    exact = shtarkov.regret(X, 0.5, intercept=True, method="count").value
    runs = [shtarkov.regret(X, 0.5, intercept=True, method="sample", rng=k) for k in range(100)]
    assert sum(abs(run.value - exact) > run.error for run in runs) <= 3
