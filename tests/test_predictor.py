import copy
import itertools
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from adversary import Adversary, table
from scipy.special import logsumexp

import shtarkov
from shtarkov import NMLPredictor
from shtarkov._predict import grid, separable
from shtarkov._regret.problem import Problem


def gaussian(size, width, seed=0):
    return np.random.default_rng(seed).standard_normal((size, width))


def coin_flips(size, seed=1):
    return np.random.default_rng(seed).integers(2, size=size)


def predictions(predictor, labels):
    predictor.reset()
    made = []
    for label in labels:
        made.append(predictor.predict())
        predictor.update(label)
    return np.array(made)


def regret_on(predictor, X, labels, epsilon, intercept=False):
    made = predictions(predictor, labels)
    loss = -np.log(np.where(labels, made, 1 - made)).sum()
    problem = Problem.checked(X, epsilon, None, intercept)
    return loss - problem.least_loss(np.asarray(labels, float))[0]


@pytest.fixture
def moving(monkeypatch):
    monkeypatch.setattr(grid, "_FIXED_WORK", 0)


@pytest.mark.parametrize(
    ("width", "epsilon", "intercept"),
    [(1, 0.5, False), (2, 1e-4, False), (3, 0.1, True), (2, 0, False), (12, 2.0, False)],
)
def test_exact_regret_is_log_s_on_every_sequence(width, epsilon, intercept):
    X = gaussian(8, width)
    predictor = NMLPredictor(X, epsilon, intercept)
    log_s = shtarkov.regret(X, epsilon, intercept=intercept).value
    for labels in itertools.product((0, 1), repeat=8):
        assert regret_on(predictor, X, labels, epsilon, intercept) == pytest.approx(log_s, abs=1e-9)


def test_exact_at_24_rows():
    X = gaussian(24, 2)
    predictor = NMLPredictor(X, 0.05)
    log_s = shtarkov.regret(X, 0.05, method="enumerate").value
    assert predictor.method == "exact"
    for labels in (coin_flips(24), X[:, 0] > 0, np.ones(24)):
        assert regret_on(predictor, X, labels, 0.05) == pytest.approx(log_s, abs=1e-9)


def test_exact_matches_its_twin():
    X, y = gaussian(7, 2), coin_flips(7)
    expected = shtarkov.reference.nml_predictions(X, y, 0.3, intercept=True)
    np.testing.assert_allclose(predictions(NMLPredictor(X, 0.3, True), y), expected, atol=1e-9)


def test_moving_grid_matches_its_twin(moving):
    X = gaussian(80, 2)
    predictor = NMLPredictor(X, 1.0)
    assert predictor.method == "moving grid"
    for y in (coin_flips(80), X[:, 0] > 0):
        expected = shtarkov.reference.mixture_predictions(X, y, 1.0)
        np.testing.assert_allclose(predictions(predictor, y), expected, atol=3e-4)


@pytest.mark.parametrize(
    ("X", "epsilon", "intercept", "method", "within"),
    [
        (gaussian(25, 2), 0.005, False, "fixed grid", 0.02),
        (gaussian(25, 1), 0, False, "fixed grid", 0.02),
        (gaussian(25, 1), 0.01, True, "fixed grid", 0.02),
        (gaussian(25, 2), 2.0, False, "moving grid", 0.02),
        (gaussian(25, 3), 0.2, False, "fixed grid", 0.05),
        (gaussian(25, 2) * [100, 0.1], 0.5, False, "fixed grid", 0.02),
        (gaussian(25, 5), 0.5, False, "propagation", 0.3),
    ],
)
def test_worst_regret_against_enumeration(X, epsilon, intercept, method, within):
    predictor = NMLPredictor(X, epsilon, intercept, rng=0)
    assert predictor.method == method
    log_s = shtarkov.regret(X, epsilon, intercept=intercept, tol=1e-4).value
    worst = Adversary(predictor, X, epsilon, intercept).search(20)[0]
    assert log_s - 1e-3 < worst < log_s + within


@pytest.mark.parametrize(
    ("size", "width", "epsilon", "intercept", "within"),
    [
        (1000, 2, 0.5, False, 0.02),
        (10_000, 1, 0.01, False, 0.02),
        (10_000, 2, 0.5, False, 0.02),
        (500, 2, 0.5, True, 0.02),
        (1000, 3, 0.5, False, 0.05),
        (300, 10, 0.5, False, 0.5),
    ],
)
def test_worst_regret_on_long_horizons(size, width, epsilon, intercept, within):
    X = gaussian(size, width)
    log_s = shtarkov.regret(X, epsilon, intercept=intercept, tol=within / 4, rng=0)
    predictor = NMLPredictor(X, epsilon, intercept, rng=0)
    worst = Adversary(predictor, X, epsilon, intercept).search(2)[0]
    assert log_s.value - 2 * log_s.error < worst < log_s.value - log_s.error + within


def test_worst_regret_on_heavy_tails():
    X = np.exp(1.5 * gaussian(60, 3, seed=63))
    log_s = shtarkov.regret(X, 1.0, method="sample", tol=0.01, rng=0)
    worst = Adversary(NMLPredictor(X, 1.0), X, 1.0, False).search(10)[0]
    assert worst < log_s.value - log_s.error + 0.05


@pytest.mark.parametrize(
    ("X", "epsilon", "log_s"),
    [
        (table("Gaussian", 200, 5), 0.005, 13.50),
        (table("Gaussian", 200, 10), 0.005, 25.85),
        (table("lognormal", 300, 10), 0.5, 23.99),
        (table("unlike scales", 300, 10), 0.5, 17.14),
    ],
)
def test_within_a_tenth_of_a_nat_for_each_weight_where_the_penalty_is_weak(X, epsilon, log_s):
    worst = Adversary(NMLPredictor(X, epsilon), X, epsilon, False).search(2)[0]
    assert log_s - 0.05 < worst < log_s + 0.1 * X.shape[1]


@pytest.mark.parametrize(("size", "width"), [(40, 2), (15, 3)])
def test_the_cones_are_the_separable_labelings(size, width):
    X = gaussian(size, width)
    centres, margins = separable.cone_centres(np.r_[X, -2 * X[:3], np.zeros((1, width))])
    covers_count = 2 * sum(math.comb(size - 1, k) for k in range(width))
    assert len(np.unique(centres @ X.T > 0, axis=0)) == len(centres) == covers_count
    np.testing.assert_allclose(margins, np.abs(centres @ np.r_[X, 2 * X[:3]].T).min(axis=1))


def test_the_narrowest_cones_are_served():
    X = table("Gaussian", 300, 2)
    predictor = pickle.loads(pickle.dumps(NMLPredictor(X, 0)))
    centres, margins = separable.cone_centres(X)
    for centre in centres[np.argsort(margins)[:8]]:
        assert regret_on(predictor, X, X @ centre > 0, 0) < 7.36 + 0.2


@pytest.mark.parametrize("intercept", [False, True])
def test_exact_regret_on_a_ball(intercept):
    X = gaussian(7, 2)
    predictor = NMLPredictor(X, intercept=intercept, radius=1.5)
    for labels in itertools.product((0, 1), repeat=7):
        made = predictor.play(labels)
        length = shtarkov.code_length(X, labels, radius=1.5, intercept=intercept).value
        assert -np.log(np.where(labels, made, 1 - made)).sum() == pytest.approx(length, abs=1e-8)


@pytest.mark.parametrize(
    ("X", "radius", "intercept"),
    [
        (gaussian(25, 1), 0.2, False),
        (gaussian(25, 1), 10, False),
        (gaussian(25, 2), 2, False),
        (gaussian(25, 2) * [3, 0.03], 1, False),
        (gaussian(25, 1), 1, True),
        (gaussian(25, 5), 1, False),
    ],
)
def test_worst_regret_on_a_ball(X, radius, intercept):
    log_s = shtarkov.regret(X, radius=radius, intercept=intercept, tol=1e-3).value
    predictor = NMLPredictor(X, intercept=intercept, radius=radius)
    worst = Adversary(predictor, X, None, intercept, radius=radius).search(3)[0]
    assert log_s - 0.05 < worst < log_s + 0.1 * (X.shape[1] + intercept)


def test_money_with_an_intercept_needs_few_grids(monkeypatch):
    X, builds, build = np.exp(gaussian(100, 2) / 2) * [800, 30_000], [], grid._build
    monkeypatch.setattr(grid, "_build", lambda *plan: builds.append(plan) or build(*plan))
    y = X @ [1 / 800, -1 / 30_000] > 0.2
    regret = regret_on(NMLPredictor(X, 0.5, True), X, y, 0.5, True)
    assert regret < shtarkov.regret(X, 0.5, intercept=True, tol=0.1, rng=0).value + 0.3
    assert len(builds) < 30


def test_a_look_ahead_that_refits_few_sites_ends_at_the_best_fit():
    X, y = gaussian(600, 5) * [30, 1, 1, 1, 1], coin_flips(600)
    predictor = NMLPredictor(X, 0.5)
    predictor.play(y)
    assert predictor._strategy._looked_ahead
    least_loss = Problem.checked(X, 0.5, None, False).least_loss(y.astype(float))[0]
    assert predictor._strategy._tables[0, -1, 0] == pytest.approx(-least_loss, abs=0.05)


@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("radius", [0, 1e-12, 1e-3, 1e4, 1e200, math.inf])
def test_any_radius_gives_probabilities(radius, intercept, width):
    predictor = NMLPredictor(gaussian(30, width), intercept=intercept, radius=radius)
    made = predictor.play(coin_flips(30))
    assert ((made > 0) & (made < 1)).all() and made[0] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("classes", [(0, 1), (1, 2), ("no", "yes"), (-1, 1)])
def test_play_takes_any_two_classes_and_starts_from_the_first_row(classes):
    X, y = gaussian(40, 6), coin_flips(40)
    predictor = NMLPredictor(X, 0.5)
    expected = predictions(predictor, y)
    np.testing.assert_array_equal(predictor.play(np.array(classes)[y]), expected)
    assert predictor.played == 40


def test_a_refused_play_loses_no_round():
    predictor = NMLPredictor([1.0, 2.0, 3.0], 0.5)
    predictor.update(1)
    for y in [0, 1], [0, 1, 2]:
        with pytest.raises(ValueError, match=r"\by has"):
            predictor.play(y)
    with pytest.raises(ValueError, match="play"):
        predictor.update(2)
    assert predictor.played == 1


def test_coin_regret_for_every_count():
    size = 200
    ones = np.arange(size + 1)
    fits = np.array([sum(k * math.log(k / size) for k in (n, size - n) if k) for n in ones])
    log_s = logsumexp(fits + [math.log(math.comb(size, n)) for n in ones])
    predictor = NMLPredictor(np.zeros((size, 0)), 1.0, intercept=True)
    for n in ones:
        labels = np.arange(size) < n
        made = predictions(predictor, labels)
        assert -np.log(np.where(labels, made, 1 - made)).sum() + fits[n] < log_s + 0.01


def test_moving_grid_survives_a_shock_and_a_late_column(moving):
    X = gaussian(600, 2)
    X[:400, 1] = 0
    X[300, 0] = 30
    y = X.sum(axis=1) > 0
    y[300] = False
    predictor = NMLPredictor(X, 0.01)
    log_s = shtarkov.regret(X, 0.01, method="sample", tol=0.005, rng=0)
    for labels in (y, X.sum(axis=1) > 0):
        assert regret_on(predictor, X, labels, 0.01) < log_s.value + 0.02


AWKWARD = {
    "collinear": (np.repeat(gaussian(60, 1), 3, axis=1), 0.5),
    "zero": (np.zeros((60, 2)), 0.5),
    "zero rows": (gaussian(60, 2) * (np.arange(60) % 6 == 0)[:, None], 0.5),
    "huge": (gaussian(60, 2) * 1e150, 0.5),
    "tiny": (gaussian(60, 2) * 1e-150, 0.5),
    "unlike": (gaussian(60, 3) * [1e6, 1, 1e-6], 0.5),
    "outlier": (np.append(gaussian(59, 1), 1e9), 0.5),
    "binary and free": (gaussian(60, 2) > 0, 0),
    "infinite penalty": (gaussian(60, 2), math.inf),
    "wide": (gaussian(30, 50), 0.5),
    "wide and free": (gaussian(30, 50), 0),
    "many and unlike": (gaussian(60, 8) * np.logspace(-6, 6, 8), 0.5),
    "one row": (gaussian(1, 2), 0),
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_input_gives_probabilities_inside_the_interval(name, intercept):
    X, epsilon = AWKWARD[name]
    predictor = NMLPredictor(X, epsilon, intercept, rng=0)
    for labels in (np.ones(len(X)), coin_flips(len(X))):
        made = predictions(predictor, labels)
        assert ((made > 0) & (made < 1)).all()
        assert made[0] == pytest.approx(0.5, abs=0.1)


def test_one_huge_row_does_not_hide_the_others():
    X = np.append(gaussian(199, 1), 1e9)
    made = predictions(NMLPredictor(X, 0.5), X > 0)
    # The huge row costs the best fit nothing, and adds at most log 2 to the regret.
    without = shtarkov.code_length(X[:-1], X[:-1] > 0, 0.5, rng=0)
    loss = -np.log(np.where(X > 0, made, 1 - made)).sum()
    assert loss < without.value + math.log(2) + 0.05


@pytest.mark.parametrize(("size", "width"), [(10, 2), (40, 1), (400, 3), (40, 6), (300, 6)])
@pytest.mark.parametrize("options", [{"epsilon": 0.5}, {"radius": 2}])
def test_reset_copy_and_pickle_keep_the_predictions(size, width, options):
    X, y = gaussian(size, width), coin_flips(size)
    predictor = NMLPredictor(X, **options)
    expected = predictions(predictor, y)
    from_frame = NMLPredictor(pd.DataFrame(X), **options)
    np.testing.assert_array_equal(predictions(from_frame, 2 * y - 1), expected)
    predictions(predictor, y[:5])
    predictor.predict()
    clones = copy.copy(predictor), copy.deepcopy(predictor), pickle.loads(pickle.dumps(predictor))
    for player in (*clones, predictor):
        for label in y[5:-1]:
            player.update(bool(label))
        assert player.predict() == player.predict() == expected[-1]
        assert (player.played, player.horizon) == (size - 1, size)


def test_playing_past_the_horizon_is_refused():
    predictor = NMLPredictor([1.0, 2.0], 0.5)
    predictions(predictor, [0, 1])
    for call in (predictor.predict, lambda: predictor.update(1)):
        with pytest.raises(ValueError, match="all 2 rounds of the horizon"):
            call()
    predictor.reset()
    assert predictor.predict() == 0.5


@pytest.mark.parametrize("label", [2, 0.5, math.nan, "yes", None, [0, 1], np.array([0, 1])])
def test_a_bad_label_is_refused_and_not_counted(label):
    predictor = NMLPredictor([1.0, 2.0], 0.5)
    with pytest.raises(ValueError, match="label must be"):
        predictor.update(label)
    assert predictor.played == 0


def test_bad_arguments_are_refused():
    for options in {}, {"epsilon": 1, "radius": 1}:
        with pytest.raises(ValueError, match="exactly one of"):
            NMLPredictor([1.0], **options)
    for epsilon in (-1, math.nan):
        with pytest.raises(ValueError, match="epsilon must be"):
            NMLPredictor([1.0], epsilon)
    with pytest.raises(ValueError, match="NaN at row 1"):
        NMLPredictor([1.0, math.nan], 0.5)
    with pytest.raises(shtarkov.LimitError, match="at most 200 weights"):
        NMLPredictor(gaussian(210, 201), 0.5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the size of the process from /proc")
def test_running_out_of_memory_says_so():
    script = """
import resource, numpy as np, shtarkov
X = np.random.default_rng(0).standard_normal((60, 2))
shtarkov.NMLPredictor(X, 0.5)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**22, resource.getrlimit(resource.RLIMIT_AS)[1]))
shtarkov.NMLPredictor(X, 0)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MemoryError: this call" in result.stderr
