"""Exact conditional inference, against counts in integers and against SciPy's laws."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom
from scipy.stats.contingency import odds_ratio

from shtarkov import LimitError, infer, reference
from shtarkov._inference.exact import method

INF = math.inf
# Computed apart from this library, by counting in integers. Rows: estimate, low, high, p-value.
REFERENCES = [
    (
        [[0, 0], [0, 1], [1, 0], [1, 1]],
        [6, 5, 8, 3],
        [12, 5, 10, 3],
        [
            [1.32135126947, 1.85724520635],
            [-0.800536416643, -0.230092845989],
            [3.93328298657, INF],
            [0.312693498452, 0.0861468847894],
        ],
    ),
    (
        [
            [int(digit) for digit in f"{row:04b}"]
            for row in (0, 1, 2, 3, 4, 6, 8, 9, 10, 12, 13, 14)
        ],
        [3, 1, 1, 1, 1, 0, 8, 1, 1, 4, 2, 1],
        [10, 1, 6, 2, 7, 4, 12, 1, 3, 7, 2, 5],
        [
            [1.58465924775, -0.695148623114, -1.3635159383, 2.59701149592],
            [0.217343643657, -2.21229943895, -3.23087346801, -0.016059150594],
            [3.1302841847, 0.726163329805, 0.158037367337, 6.81133209142],
            [0.0192781145851, 0.434150588535, 0.0882882367239, 0.0520988537305],
        ],
    ),
]


@pytest.fixture(params=["direct", "inversion"])
def exact(request, monkeypatch):
    """`infer`, held to one of the two ways of counting."""

    def plan(self, j):
        if request.param == "direct":
            return method.DirectCount.of(self._cells, [j])
        return method.Inversion(self._cells, j, self._odds, self._threads)

    monkeypatch.setattr(method.Exact, "_plan", plan)
    return lambda *data, **options: infer(*data, method="exact", **options)


def table_of(result):
    return np.c_[result.coef, result.low, result.high, result.p_value]


def binary(seed, n, p, shift=0.0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, p)) < 0.5
    return X, rng.logistic(size=n) < shift + (X - 0.5) @ np.linspace(1.5, -1, p)


@pytest.mark.parametrize(("X", "successes", "trials", "expected"), REFERENCES)
def test_independent_values(exact, X, successes, trials, expected):
    result = exact(X, successes, trials=trials)
    np.testing.assert_allclose(table_of(result).T, expected, atol=1e-9)
    assert list(result.to_frame().index) == list(range(len(X[0])))


@pytest.mark.parametrize("seed", range(8))
def test_the_table_is_the_twins(exact, seed):
    X, y = binary(seed, 30, 3, shift=-(seed % 2))
    X = X * 1 + np.random.default_rng(seed).integers(-2, 3, X.shape) * [0, 0, seed % 3]
    level = [0.95, 0.999, 0.4][seed % 3]
    np.testing.assert_allclose(
        table_of(exact(X, y, level=level)),
        reference.exact_table(X, y, level),
        rtol=1e-8,
        atol=1e-10,
    )


@pytest.mark.parametrize("cells", [[[7, 3], [2, 9]], [[5, 0], [1, 4]], [[500, 200], [100, 300]]])
def test_a_two_by_two_table_is_scipys(exact, cells):
    (a, b), (c, d) = cells
    result, peer = exact([1, 0], [a, c], trials=[a + b, c + d]), odds_ratio(cells)
    ends = [result.odds_ratio_low[0], result.odds_ratio_high[0]]
    assert ends == pytest.approx(list(peer.confidence_interval()), rel=1e-8)
    assert result.p_value[0] == pytest.approx(
        2 * hypergeom.sf(a - 1, a + b + c + d, a + b, a + c), rel=1e-8
    )
    if b:
        assert result.odds_ratio[0] == pytest.approx(peer.statistic, rel=1e-8)
    else:
        assert "Median unbiased estimates: 0" in str(result)


def test_a_million_trials_are_a_small_problem():
    result = infer([0, 1], [300_000, 302_500], trials=[10**6] * 2, method="exact")
    assert result.p_value[0] == pytest.approx(
        2 * hypergeom.sf(302_499, 2 * 10**6, 10**6, 602_500), rel=1e-7
    )


def test_one_exposure_in_fifty_strata_is_a_convolution(exact):
    rng = np.random.default_rng(0)
    stratum, exposed = np.arange(300) // 6, rng.random(300) < 0.5
    y = (rng.logistic(size=300) < exposed - 1) & (stratum > 1)  # two strata have no events
    result = exact(pd.DataFrame({"exposed": exposed, "stratum": pd.Categorical(stratum)}), y)
    law = np.ones(1)
    for rows in (stratum == k for k in range(50)):
        law = np.convolve(law, hypergeom.pmf(np.arange(7), 6, exposed[rows].sum(), y[rows].sum()))
    t = np.arange(len(law)) - (exposed & y).sum()
    low, fitted, high = (
        law * np.exp(b * t) / (law @ np.exp(b * t))
        for b in (result.low[0], result.coef[0], result.high[0])
    )
    assert [low @ (t >= 0), high @ (t <= 0)] == pytest.approx([0.025, 0.025], rel=1e-8)
    assert [fitted @ t, fitted @ t**2] == pytest.approx(
        [0, result.standard_error[0] ** -2], abs=1e-7
    )
    assert result.p_value[0] == pytest.approx(2 * law @ (t >= 0), rel=1e-8)
    np.testing.assert_equal(table_of(result)[1], [math.nan, -INF, INF, 1])
    assert "No information on: stratum (1, " in str(result)


@pytest.mark.parametrize(("n", "p", "shift"), [(40, 5, 0), (200, 3, 0), (200, 3, -2.5)])
def test_the_two_ways_of_counting_agree_where_frequencies_are_left_out(n, p, shift):
    cells = infer(*binary(1, n, p, shift), method="exact")._tester._cells
    direct = method.DirectCount.of(cells, [1]).law().inference(0.99)
    for threads in (1, 3):
        inverted = method.Inversion(cells, 1, method.Odds.of(cells), threads).law()
        np.testing.assert_allclose(inverted.inference(0.99), direct, rtol=1e-9)


def test_six_binary_columns_lie_near_firths_estimates():
    X, y = binary(2, 200, 6)
    result, firth = infer(X, y, method="exact"), infer(X, y)
    np.testing.assert_allclose(result.coef, firth.coef[1:], atol=0.02)
    assert (result.low < firth.low[1:]).all() and (result.high > firth.high[1:]).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_offsets_weigh_the_labelings(exact, intercept):
    X, offset = np.c_[np.arange(12) % 3 - 1, np.arange(12) % 2], np.cos(np.arange(12))
    y, every = (
        np.array([0, 1, 1, 0, 0, 1, 1, 0, 1, 0, 1, 0]),
        np.array([*product([0, 1], repeat=12)]),
    )
    alike = every[((every - y) @ X[:, 1] == 0) & ((every.sum(axis=1) == y.sum()) | (not intercept))]
    result, t = exact(X, y, offset=offset, intercept=intercept), (alike - y) @ X[:, 0]
    null, fitted = (np.exp(alike @ offset + b * t) for b in (0, result.coef[0]))
    assert result.p_value[0] == pytest.approx(2 * null @ (t >= 0) / null.sum(), rel=1e-9)
    assert fitted @ t / fitted.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("step", "origin", "dtype"), [(0.1, 2020, float), (-1e-30, 0, float), (0.1, 1, "f4")]
)
def test_any_even_spacing_will_do(step, origin, dtype):
    dose, options = np.array([0, 1, 3, 7]), {"trials": [8] * 4, "method": "exact"}
    plain, moved = (
        infer(x, [1, 3, 4, 7], **options) for x in (dose, (origin + step * dose).astype(dtype))
    )
    assert moved.coef * step == pytest.approx(plain.coef, rel=1e-6)
    assert moved.p_value == pytest.approx(plain.p_value)


def test_a_factor_is_tested_as_by_fisher_freeman_and_halton():
    trials, successes = [6, 9, 7], (1, 7, 3)
    ways = {
        k: math.prod(map(math.comb, trials, k))
        for k in product(range(10), repeat=3)
        if sum(k) == 11
    }
    result = infer(pd.DataFrame({"arm": [*"abc"]}), successes, trials=trials, method="exact")
    rarer = sum(count for count in ways.values() if count <= ways[successes])
    test = result.test("arm")
    assert [test.statistic, test.p_value] == pytest.approx(
        np.array([ways[successes], rarer]) / math.comb(22, 11)
    )
    assert result.test("arm=b").p_value == result.p_value[0]


def test_what_cannot_be_counted_is_refused_by_name():
    rng = np.random.default_rng(3)
    X, y = pd.DataFrame({"treated": np.arange(300) % 2}), rng.random(300) < 0.5
    with pytest.raises(LimitError, match="'weight' is continuous"):
        infer(X.assign(weight=rng.normal(70, 9, 300)), y, method="exact")
    with pytest.raises(LimitError, match=r"no information on 'treated'.*Round 'income'"):
        infer(X[:8].assign(income=2 ** np.arange(8)), [0, 1, 1, 0, 1, 0, 0, 1], method="exact")
    rounded = {
        name: rng.integers(top, size=300) for name, top in [("a", 90), ("cost", 9000), ("c", 90)]
    }
    with pytest.raises(LimitError, match=r"too large.*Round 'cost'"):
        infer(X.assign(**rounded), y, method="exact")
    with pytest.raises(LimitError, match=r"too large.*Leave out columns"):
        infer(*binary(4, 300, 14), method="exact")
    with pytest.raises(LimitError, match="too large"):
        infer([0, 1], [10**12, 10**12], trials=[3 * 10**12] * 2, method="exact")
    with pytest.raises(ValueError, match="whole"):
        infer(X, y, sample_weight=np.full(300, 0.5), method="exact")
    with pytest.raises(ValueError, match="no column of X varies"):
        infer(X * 0, y, method="exact")
