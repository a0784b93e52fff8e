"""The report on a fit, against data whose regime and noise level are known."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from shtarkov import diagnose, probit


@pytest.mark.parametrize(("n", "p", "sigma", "threshold"), [(300, 10, 0.4, 0), (300, 2, 0.7, 1.2)])
def test_interval_covers_and_errors_are_as_stated(n, p, sigma, threshold):
    rng = np.random.default_rng(0)
    covered, ratios, stated, actual = [], [], [], []
    for _ in range(250):
        X = rng.standard_normal((n, p))
        y = X[:, 0] + sigma * rng.standard_normal(n) > threshold
        report = diagnose(X, y, level=0.8, rng=rng)
        low, high = report.sigma_interval
        covered.append(low <= sigma <= high)
        ratios.append(report.sigma / sigma)
        stated.append(report.direction_error)
        cosine = np.corrcoef(report.margins * (2 * y - 1), X[:, 0])[0, 1]
        actual.append(math.sqrt(2 - 2 * cosine))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.076)  # three standard errors
    assert np.median(ratios) == pytest.approx(1, abs=0.04)
    assert np.mean(stated) == pytest.approx(np.mean(actual), rel=0.15)


def test_large_samples_with_a_rare_class_find_sigma():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((30_000, 2))
    report = diagnose(X, X[:, 0] + 1.5 * rng.standard_normal(30_000) > 3, level=0.9, rng=rng)
    assert report.sigma == pytest.approx(1.5, rel=0.06)
    assert probit.noise_level(report.norm) < 1.3  # the lemma alone assumes no intercept


def test_regime_is_seldom_wrong():
    rng = np.random.default_rng(2)
    wrong = []
    for _ in range(150):
        n, sigma = int(10 ** rng.uniform(2.3, 3)), 10 ** rng.uniform(-4, 0)
        report = diagnose(*probit.sample(n, 5, sigma, rng=rng), level=0.5, rng=0)
        wrong.append((report.regime == "large-noise") != (n * sigma >= 5 * math.log(n)))
    assert sum(wrong) <= 5


def test_small_noise_gives_only_a_bound_which_holds():
    rng = np.random.default_rng(3)
    reports = [diagnose(*probit.sample(150, 3, 0.03, rng=rng), rng=rng) for _ in range(100)]
    assert {(r.regime, r.sigma, r.sigma_interval, r.direction_error) for r in reports} == {
        ("small-noise", None, None, None)
    }
    bounds = np.array([r.sigma_bound for r in reports])
    assert np.mean(bounds >= 0.03) >= 0.95
    assert np.median(bounds) < 0.15


def test_correlation_units_and_copies_change_nothing():
    X, y = probit.sample(400, 3, 0.5, rng=4)
    mixed = (X @ [[1, 0.9, 0.5], [0, 0.1, 0.2], [0, 0, 1]] + 7) * [1e-90, 1, 1e90]
    plain, other = diagnose(X, y, rng=0), diagnose(np.c_[mixed, mixed[:, 1]], y, rng=0)
    assert other.n_features == 3
    assert other.sigma_interval == pytest.approx(plain.sigma_interval, rel=1e-4)
    np.testing.assert_allclose(other.margins, plain.margins, atol=1e-8)
    assert diagnose(X, y, rng=0).sigma == plain.sigma


def test_no_signal_and_too_few_rows_are_said_plainly():
    flat = diagnose([-1, -1, 1, 1] * 20, [0, 1, 0, 1] * 20, rng=0)
    assert flat.sigma_interval[1] == math.inf
    assert "pure noise" in str(flat)
    wide = diagnose(*probit.sample(10, 30, 1, rng=5), rng=0)
    assert (wide.separation.kind, wide.sigma_bound) == ("complete", math.inf)
    assert "pure noise" in str(wide)


def test_report_names_the_columns_and_the_model():
    X, y = probit.sample(100, 1, 1, rng=6)
    report = diagnose(pd.DataFrame({"age": X[:, 0], "rare": y * (np.arange(100) < 9)}), y, rng=0)
    assert str(report).startswith("No finite estimate exists for rare")
    assert "To +infinity: rare" in str(report)
    assert "y = sign(score + sigma * noise)" in str(report)


@pytest.mark.parametrize("rare", ["west", "airport"])  # the second is the reference level
def test_a_level_with_no_events_is_named_and_the_other_rows_are_diagnosed(rare):
    X, y = probit.sample(600, 2, 1, rng=8)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(site=[rare] * 8 + ["north", "south"] * 296)
    y[:8] = 0
    report, others = diagnose(table, y, rng=0), diagnose(table[8:], y[8:], rng=0)
    assert str(report).startswith(f"No finite estimate exists for site={rare};")
    assert (report.regime, report.n_rows, report.positive) == ("large-noise", 600, 1)
    assert report.sigma_interval[0] < 1 < report.sigma_interval[1]
    assert report.norm == pytest.approx(others.norm)
    np.testing.assert_allclose(report.margins, np.r_[[math.inf] * 8, others.margins], atol=1e-8)
    assert str(others).startswith("You can trust both the size and the direction")


@pytest.mark.parametrize("noise", [1e-15, 1e-14, 1e-13, 3e-13, 1e-12, 1e-11, 1e-10])
def test_a_near_copy_gets_one_verdict(noise):
    X, y = probit.sample(300, 3, 1, rng=9)
    X[:, 2] = X[:, 1] + noise * X[:, 2]
    report = diagnose(X, y, rng=0)
    assert report.n_features + len(report.separation.aliased) == 3


def test_many_pure_levels_in_any_units():
    rng = np.random.default_rng(10)
    patient = np.arange(220) // 4
    X = np.c_[np.eye(55)[patient], patient % 2, np.arange(220) % 4]
    y = rng.random(220) < 0.8
    plain, scaled = (diagnose(X * units, y, rng=0) for units in (1, np.logspace(-6, 6, 57)))
    assert scaled.separation.kind == "quasi-complete"
    assert scaled.separation.rows.tolist() == plain.separation.rows.tolist()
    assert scaled.norm == pytest.approx(plain.norm)


def test_counts_are_repeated_rows_at_the_cost_of_the_distinct_ones():
    dose, trials = np.linspace(-1, 1, 20), np.full(20, 50)
    rng = np.random.default_rng(11)
    cured = rng.binomial(trials, ndtr(dose / dose.std() / 0.7))
    labels = (np.arange(50) < cured[:, None]).ravel() * 1
    grouped, repeated = (
        diagnose(dose, cured, trials=trials, rng=0),
        diagnose(dose.repeat(50), labels, rng=0),
    )
    assert str(grouped) == str(repeated)
    assert grouped.counts.sum() == 1000 and grouped.counts.shape == grouped.margins.shape
    many = rng.binomial(10**9, ndtr(dose / dose.std() / 0.7))
    assert diagnose(dose, many, trials=[10**9] * 20, rng=0).sigma == pytest.approx(0.7, rel=0.03)


def test_threads_and_progress_change_no_bit(capsys):
    X, y = probit.sample(6000, 8, 0.5, rng=12)
    one = diagnose(X, y, level=0.8, rng=0, threads=1)
    assert diagnose(X, y, level=0.8, rng=0, threads=3, progress=True).sigma == one.sigma
    assert "so far" in capsys.readouterr().err


def test_tiny_tables_give_no_nan():
    rng = np.random.default_rng(7)
    for n in [2, 3, 4, 6, 10] * 8:
        X = np.r_[[[0, 1], [1, 0]], rng.integers(0, 3, (n - 2, 2))]
        y = np.r_[0, 1, rng.integers(0, 2, n - 2)]
        assert "nan" not in str(diagnose(X, y, intercept=bool(rng.integers(2)), rng=rng))


@pytest.mark.parametrize(
    ("X", "y", "level", "message"),
    [
        ([1, 2, 3], [0, 1, 0], 95, "level"),
        ([1, 2, 3], [0, 1, 0], 0, "level"),
        ([1, 2, 3], [1, 1, 1], 0.95, "only one class"),
        ([2, 2, 2], [0, 1, 0], 0.95, "no column that varies"),
    ],
)
def test_bad_input_is_named(X, y, level, message):
    with pytest.raises(ValueError, match=message):
        diagnose(X, y, level=level)


def test_rare_levels_do_not_take_away_the_lower_end_of_sigma():
    """Each level overlaps in the data, and draws one class only in most refits."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(300)
    y = x + rng.standard_normal(300) > 0
    x[:12], y[:12] = 0, np.arange(12) % 4 == 0
    levels = np.arange(300)[:, None] // 4 == np.arange(3)
    low, high = diagnose(np.c_[x, levels], y, rng=0).sigma_interval
    assert 0.5 < low < 1 < high < 2


def test_a_direction_is_not_trusted_while_the_noise_may_exceed_the_signal():
    report = diagnose(*probit.sample(32, 9, sigma=0, rng=0), rng=0)
    assert 1 < report.sigma_bound < math.inf
    assert str(report).startswith("Trust neither the size nor the direction")
