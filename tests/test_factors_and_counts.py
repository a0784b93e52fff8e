"""At every entry point, factors, formulas, counts and sparse rows give the result of plain rows."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import shtarkov
from shtarkov import ConstrainedLogisticRegression, MDLLogisticRegression, plot, theory

COLUMNS = {"dose": [0.0, 1, 2, 1, 0, 2], "site": ["west", "east", "north"] * 2}
FRAME = pd.DataFrame(COLUMNS)
ALL_LEVELS = pd.get_dummies(FRAME).to_numpy(float)
REFERENCE = pd.get_dummies(FRAME, drop_first=True).to_numpy(float)
SUCCESSES, TRIALS = np.array([0, 1, 2, 1, 1, 0]), np.array([1, 2, 2, 2, 2, 1])
ROWS = np.arange(6).repeat(TRIALS)
Y = np.concatenate([np.arange(n) < k for k, n in zip(SUCCESSES, TRIALS, strict=True)])


@functools.cache
def axes_for(draw):
    return Figure().subplots()  # making axes costs more than the rest of a call


def drawn(draw, *arguments, **options):
    ax = draw(*arguments, ax=axes_for(draw), **options)
    heights = ax.lines[0].get_ydata()
    for artist in (*ax.lines, *ax.collections, *ax.texts):
        artist.remove()
    return heights


def estimated(estimator, *parameters):
    def call(X, y, formula=None, **counts):
        model = estimator(*parameters, formula=formula).fit(X, y, **counts)
        return [*model.coef_[0], *model.intercept_, *model.predict_proba(X)[0]]

    return call


def inferred(method):
    return lambda X, y, **more: shtarkov.infer(X, y, method=method, **more).to_frame()


def compared(epsilon):
    def call(X, y, formula=".", **counts):
        table = shtarkov.compare(X, y, {"none": [], "all": formula}, epsilon=epsilon, **counts)
        return table.to_frame().drop(columns="error")

    return call


def diagnosed(X, y, **more):
    found = shtarkov.diagnose(X, y, rng=0, **more)
    return [found.n_features, found.norm, len(found.separation.kind)]


def selected(X, y, **more):
    everything = range(4) if isinstance(X, np.ndarray | sparse.sparray) else [*COLUMNS]
    return shtarkov.select(X, y, keep=everything, **more).code_length


PENALIZED = {
    "regret": lambda X, y, **more: shtarkov.regret(X, 0.5, intercept=True, **more).value,
    "regret in a ball": lambda X, y, **more: shtarkov.regret(X, radius=2, **more).value,
    "code_length": lambda X, y, **more: shtarkov.code_length(X, y, 0.5, **more).value,
    "design_radius_bounds": lambda X, y, **more: [*theory.design_radius_bounds(X, 2, **more)],
    "NMLPredictor": lambda X, y, **more: shtarkov.NMLPredictor(X, 0.5, **more).play(y),
    "MDL": estimated(MDLLogisticRegression),
    "Constrained": estimated(ConstrainedLogisticRegression, 1.0),
    "select": selected,
    "compare": compared("auto"),
    "plot.regret": lambda X, y, **more: drawn(plot.regret, X, [0.5, 1], **more),
    "plot.code_length": lambda X, y, **more: drawn(plot.code_length, X, y, [0.5, 1], **more),
    "plot.running_regret": lambda X, y, **more: drawn(plot.running_regret, X, y, 0.5, **more),
}
FREE = {
    "regret at 0": lambda X, y, **more: shtarkov.regret(X, 0, intercept=True, **more).value,
    "MDL at 0": estimated(MDLLogisticRegression, 0),
    "Constrained, auto": estimated(ConstrainedLogisticRegression),
    "separation": lambda X, y, **more: len(shtarkov.separation(X, y, **more).kind),
    "diagnose": diagnosed,
    "compare at 0": compared(0),
    **{f"infer {method}": inferred(method) for method in ("firth", "mle", "exact")},
}
ENTRIES = PENALIZED | FREE
ONE_BY_ONE = ("NMLPredictor", "plot.running_regret")
UNLABELLED = ("regret", "design_radius_bounds", "plot.regret")
ESTIMATORS = ("MDL", "Constrained")


def assert_same(found, expected):
    # The classifier's probabilities come from an iteration that stops at about this.
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("entry", ENTRIES)
def test_factors_formulas_and_sparse_rows_are_their_dummies(entry):
    call, dummies = ENTRIES[entry], (ALL_LEVELS if entry in PENALIZED else REFERENCE)[ROWS]
    expected = call(dummies, Y)
    columns = FRAME.iloc[ROWS].to_dict("list")
    for table in (pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)):
        assert_same(call(table, Y), expected)
    assert_same(call(sparse.csr_array(dummies), Y), expected)
    assert_same(call(FRAME.iloc[ROWS].assign(unused=np.nan), Y, formula="dose + site"), expected)


@pytest.mark.parametrize("entry", PENALIZED)
def test_no_penalized_result_depends_on_the_names_of_the_levels(entry):
    table = FRAME.iloc[ROWS]
    found, expected = (PENALIZED[entry](X, Y) for X in (table.replace("west", "airport"), table))
    order = np.sort if entry in ESTIMATORS else np.asarray  # the coefficients change places
    assert_same(order(found), order(expected))


@pytest.mark.parametrize("entry", [name for name in ENTRIES if name not in ONE_BY_ONE])
def test_counts_are_repeated_rows(entry):
    call = ENTRIES[entry]
    expected = call(FRAME.iloc[ROWS], Y)
    if not entry.startswith(ESTIMATORS):
        assert_same(call(FRAME, SUCCESSES, trials=TRIALS), expected)
    if not entry.startswith(UNLABELLED):
        weights = np.r_[SUCCESSES, TRIALS - SUCCESSES]
        twice = pd.concat([FRAME, FRAME])
        assert_same(call(twice, np.repeat([1, 0], 6), sample_weight=weights), expected)


@pytest.mark.parametrize("entry", [name for name in ENTRIES if not name.startswith(UNLABELLED)])
def test_reordered_rows_and_proportions_are_refused(entry):
    table = FRAME.iloc[ROWS].reset_index(drop=True)
    with pytest.raises(ValueError, match="same labels in another order"):
        ENTRIES[entry](table.sort_values("dose"), pd.Series(Y))
    with pytest.raises(ValueError, match="trials"):
        ENTRIES[entry](table, 0.2 + 0.4 * Y)


def test_proportions_as_trials_give_the_log_odds_ratio():
    assert shtarkov.infer([0, 1], [10, 30], trials=50, method="mle").coef[1] == pytest.approx(
        np.log(6)
    )


def test_a_category_of_numbers_is_a_factor():
    X = pd.DataFrame({"group": pd.Categorical(np.repeat([1, 2, 3], 10))})
    y = np.concatenate([np.arange(10) < events for events in (3, 10, 3)])
    assert shtarkov.separation(X, y).kind == "quasi-complete"
    assert shtarkov.separation(X.astype(float), y).kind == "none"
    assert shtarkov.select(X, y).features == ("group",)


def test_every_report_names_the_later_level_of_ordered_labels():
    y = pd.Categorical(np.where(Y, "case", "control"), ["control", "case"], ordered=True)
    X = FRAME.iloc[ROWS]
    for report in (
        shtarkov.separation(X, y),
        shtarkov.diagnose(X, y, rng=0),
        shtarkov.select(X, y),
        shtarkov.infer(X, y),
        shtarkov.compare(X, y, {"dose": ["dose"]}),
    ):
        assert report.positive == "case"
        assert any("ositive class" in line and "case" in line for line in str(report).splitlines())
    assert_same(shtarkov.infer(X, y).coef, shtarkov.infer(X, Y).coef)


@pytest.mark.parametrize("estimator", [MDLLogisticRegression, ConstrainedLogisticRegression])
def test_new_rows_with_swapped_columns_are_refused(estimator):
    for table in (pl.DataFrame, pa.table, pd.DataFrame):
        model = estimator().fit(table({"a": REFERENCE[ROWS, 0], "b": REFERENCE[ROWS, 1]}), Y)
        with pytest.raises(ValueError, match="order"):
            model.predict(table({"b": [0.0], "a": [1.0]}))


def test_groups_in_a_series_are_read_by_its_index():
    X = pd.DataFrame(ALL_LEVELS[ROWS], columns=[*"abcd"])
    found = shtarkov.select(X, Y, groups=pd.Series({"d": 1, "a": 2, "b": 1, "c": 3}))
    assert all(("b" in c.features) == ("d" in c.features) for c in found.ranking)
    assert found.searched == 8
