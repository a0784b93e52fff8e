"""log E[S] by quadrature, and the averages over sampled designs."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import shtarkov
from shtarkov import reference, theory

AVERAGES = json.loads((Path(__file__).parent / "data/regret.json").read_text())["averages"]
LAWS = ("ball", "sphere", "gaussian")


def enumerated_regrets(T, d, epsilon, features, count):
    rng = np.random.default_rng(T + d)
    designs = (theory.random_design(T, d, features, rng=rng) for _ in range(count))
    return np.array([shtarkov.regret(X, epsilon, method="enumerate").value for X in designs])


@pytest.mark.parametrize("case", AVERAGES, ids=lambda case: f"{case['T']}x{case['d']}")
@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-7])
def test_independent_values(case, tol):
    estimate = theory.log_expected_sum(case["T"], case["d"], case["epsilon"], tol=tol)
    assert estimate.error <= tol
    assert abs(estimate.value - case["log_expected_sum"]) <= estimate.error + case["within"]


@pytest.mark.parametrize("features", LAWS)
@pytest.mark.parametrize(("T", "d", "epsilon"), [(500, 2, 0.3), (10**9, 4, 1e-3), (200, 20, 1.0)])
def test_numpy_twin(T, d, epsilon, features):
    estimate = theory.log_expected_sum(T, d, epsilon, features)
    twin = reference.log_expected_sum(T, d, epsilon, features, nodes=48)
    assert abs(estimate.value - twin) <= estimate.error + 1e-7


@pytest.mark.parametrize(
    ("T", "d", "epsilon", "features"),
    [
        (8, 1, 1e-3, "ball"),
        (8, 1, 0.5, "gaussian"),
        (10, 2, 0.1, "sphere"),
        (10, 3, 2e-3, "ball"),
        (10, 3, 0.02, "gaussian"),
        (10, 5, 0.01, "sphere"),
    ],
)
def test_enumeration_averaged_over_designs(T, d, epsilon, features):
    sums = np.exp(enumerated_regrets(T, d, epsilon, features, 2500))
    standard_error = stats.sem(sums) / sums.mean()
    estimate = theory.log_expected_sum(T, d, epsilon, features, tol=1e-3)
    assert standard_error < 0.005
    assert abs(estimate.value - math.log(sums.mean())) < 3.5 * standard_error + estimate.error


@pytest.mark.parametrize("features", ["ball", "gaussian"])
def test_two_rows_by_direct_integration(features):
    # The regret is smooth in the rows, and depends only on their absolute values.
    t, weights = special.roots_legendre(24)
    x, weights = (t + 1) / 2, weights / 2
    if features == "gaussian":
        x, weights = 7 * x, 14 * weights * stats.norm.pdf(7 * x)
    sums = [[math.exp(shtarkov.regret([u, v], 0.7)) for u in x] for v in x]
    estimate = theory.log_expected_sum(2, 1, 0.7, features)
    assert abs(estimate.value - math.log(weights @ sums @ weights)) <= estimate.error + 1e-8


@pytest.mark.parametrize("T", [1, 2, 13, 4000, 4001, 30_000])
@pytest.mark.parametrize("epsilon", [1e-9, 0.5, 1e5])
def test_rows_of_signs_against_the_binomial_sum(T, epsilon):
    k = np.arange(T + 1)
    low, high = np.full(T + 1, -60.0), np.full(T + 1, 60.0)
    for _ in range(48):
        w = (low + high) / 2
        rising = T * special.expit(w) + 2 * epsilon * w < k
        low, high = np.where(rising, w, low), np.where(rising, high, w)
    terms = stats.binom.pmf(k, T, special.expit(w)) * np.exp(-epsilon * w**2)
    estimate = theory.log_expected_sum(T, 1, epsilon, "sphere")
    assert abs(estimate.value - math.log(terms.sum())) <= estimate.error + 1e-10


@pytest.mark.parametrize("features", LAWS)
@pytest.mark.parametrize("d", [1, 2, 3, 8, 20])
def test_the_error_holds_over_the_promised_range(d, features):
    for T, epsilon in [(10 * d, 0.3), (10 * d, 100), (1e4, 1e-4), (1e9, 1e-12), (1e9, 1e4)]:
        fine = theory.log_expected_sum(T, d, epsilon, features, tol=3e-8)
        for tol in (1e-3, 1e-6):
            coarse = theory.log_expected_sum(T, d, epsilon, features, tol=tol)
            assert abs(coarse.value - fine.value) <= coarse.error + fine.error


@pytest.mark.parametrize("case", [(0.01, "ball"), (0.011, "ball"), (0.01654, "gaussian")])
def test_ten_rows_whose_integrand_rings(case):
    coarse, fine = (theory.log_expected_sum(10, 1, *case, tol=tol) for tol in (1e-6, 3e-8))
    assert abs(coarse.value - fine.value) <= coarse.error + fine.error


@pytest.mark.parametrize(("T", "epsilon"), [(200, 2.5e-5), (1_200_000, 3.7e-12)])
def test_the_peak_of_separable_labelings_is_not_missed(T, epsilon):
    # Here the integrand falls to 1e-20 across w, and then rises again to a part in 1e4.
    coarse, fine = (theory.log_expected_sum(T, 20, epsilon, tol=tol) for tol in (1e-4, 1e-6))
    assert abs(coarse.value - fine.value) <= coarse.error + fine.error


@pytest.mark.parametrize("features", LAWS)
@pytest.mark.parametrize("epsilon", [1e8, 1e12, 1e300])
def test_a_huge_penalty_leaves_the_first_order_term(epsilon, features):
    trace = {"ball": 3 / 5, "sphere": 1, "gaussian": 3}[features]
    estimate = theory.log_expected_sum(1000, 3, epsilon, features)
    assert abs(estimate.value - 1000 * trace / 16 / epsilon) <= estimate.error + 1e-11


@pytest.mark.parametrize("case", [(9, 3, 2e-4, "sphere"), (3, 5, 0.01, "ball")])
def test_a_loose_tol_on_few_rows_is_met_by_sampled_designs(case):
    sampled, exact = (theory.log_expected_sum(*case, tol=tol) for tol in (0.05, 1e-3))
    assert (sampled.method, exact.method) == ("sample", "quadrature")
    assert abs(sampled.value - exact.value) <= sampled.error <= 0.05


def test_few_rows_are_served_at_any_penalty():
    estimate = theory.log_expected_sum(3, 5, 1e-20, tol=0.05)  # every labeling is separable
    assert abs(estimate.value - 3 * math.log(2)) <= estimate.error


def test_threads_change_no_bit():
    assert len({theory.log_expected_sum(60, 3, 0.05, threads=n) for n in (1, 2, 5)}) == 1
    assert len({theory.average_regret(60, 4, 0.5, rng=1, threads=n) for n in (1, 3)}) == 1


@pytest.mark.parametrize(
    ("arguments", "options"),
    [((100, 3, 1e-300), {}), ((100, 3, 0.1), {"tol": 1e-14}), ((1, 12, 1e-6), {})],
)
def test_an_unreachable_tolerance_raises(arguments, options):
    with pytest.raises(shtarkov.ToleranceError, match="could not reach tol"):
        theory.log_expected_sum(*arguments, **options)


@pytest.mark.parametrize("function", [theory.log_expected_sum, theory.average_regret])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((0, 2, 0.1), "T must"),
        ((10.5, 2, 0.1), "T must"),
        ((10, 0, 0.1), "d must"),
        ((10, 10**6, 0.1), "d must"),
        ((10, 2, -1), "epsilon must"),
        ((10, 2, math.nan), "epsilon must"),
        ((10, 2, [0.1, 0.2]), "epsilon must"),
        ((10, 2, 0.1, "cube"), "features must"),
        ((1e13, 2, 0.1), "asymptotic_regret"),
    ],
)
def test_bad_arguments(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)


def test_work_past_the_limit_is_refused_at_once():
    with pytest.raises(shtarkov.LimitError, match="log_expected_sum"):
        theory.average_regret(10, 2, 0.0, tol=1e-6, rng=0)
    with pytest.raises(shtarkov.LimitError, match="log_expected_sum"):
        theory.relative_variance(1000, 5, 0.1, designs=10**9)


@pytest.mark.parametrize("features", LAWS)
def test_random_designs_have_their_law(features):
    squares = (theory.random_design(4000, 3, features, rng=0) ** 2).sum(axis=1)
    if features == "sphere":
        assert np.allclose(squares, 1)
    else:
        law = stats.beta(1.5, 1) if features == "ball" else stats.chi2(3)
        assert stats.kstest(squares, law.cdf).pvalue > 0.01


@pytest.mark.parametrize("epsilon", [0.0, 0.1])
def test_the_average_regret_covers_the_plain_mean(epsilon):
    regrets = enumerated_regrets(8, 2, epsilon, "ball", 6000)
    slack = 3 * stats.sem(regrets)
    runs = [theory.average_regret(8, 2, epsilon, tol=0.02, rng=seed) for seed in range(40)]
    assert max(run.error for run in runs) <= 0.02
    assert sum(abs(run.value - regrets.mean()) > run.error + slack for run in runs) == 0


def test_the_error_of_jensens_gap_covers():
    truth = theory.average_regret(6, 1, 0.05, tol=5e-4, rng=0)
    runs = [theory.average_regret(6, 1, 0.05, rng=seed) for seed in range(1, 81)]
    assert sum(abs(run.value - truth.value) > run.error for run in runs) <= 2
    assert truth.value + truth.error < theory.log_expected_sum(6, 1, 0.05).value


def test_a_long_design_is_close_to_the_mean_sum():
    average, mean = theory.average_regret(300, 4, 0.5, rng=0), theory.log_expected_sum(300, 4, 0.5)
    assert 0 < mean.value - average.value < 2e-3
    assert average.error < 2e-3


def test_the_relative_variance_covers_the_plain_one():
    sums = np.exp(enumerated_regrets(8, 2, 0.1, "ball", 6000))
    runs = [theory.relative_variance(8, 2, 0.1, designs=60, rng=seed) for seed in range(50)]
    assert sum(abs(run.value - stats.variation(sums) ** 2) > run.error for run in runs) <= 1
    assert "nats" not in repr(runs[0])


def test_the_sum_concentrates():
    short, long = (theory.relative_variance(T, 1, 0.5, designs=100, rng=0) for T in (16, 400))
    assert long.value + long.error < (short.value - short.error) / 2
    assert theory.relative_variance(9, 1, 0.5, "sphere", rng=0).value < 1e-15
