"""Every public entry point accepts the same forms of input, and refuses the same faults."""

import copy
import functools
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import shtarkov
from shtarkov import ConstrainedLogisticRegression, MDLLogisticRegression, plot, polarizer, theory

NAMES = ["age", "dose", "smoker"]
# Small whole numbers, which every dtype holds exactly.
X = np.array(
    [
        [3, 5, 1, 4, 2, 6, 0, 5, 3, 1],
        [1, 0, 2, 2, 4, 3, 1, 1, 0, 3],
        [0, 1, 1, 0, 1, 0, 0, 1, 0, 1],
    ],
    dtype=float,
).T.copy()
Y = np.array([0, 1, 0, 1, 1, 0, 1, 0, 1, 0])


def played(X, y, epsilon=0.5):
    predictor, forecasts = shtarkov.NMLPredictor(X, epsilon, intercept=True), []
    for label in Y:
        forecasts.append(predictor.predict())
        predictor.update(label)
    return forecasts


@functools.cache
def axes_for(draw):
    return Figure().subplots()  # making axes costs more than the rest of a call


def drawn(draw, *arguments):
    ax = draw(*arguments, ax=axes_for(draw))
    heights = np.concatenate([line.get_ydata() for line in ax.lines])
    for artist in (*ax.lines, *ax.collections, *ax.texts):
        artist.remove()
    return heights


def diagnosed(X, y):
    report = shtarkov.diagnose(X, y, rng=0)
    return [report.n_features, report.sigma_bound is None, *report.margins]


def separated(X, y):
    found = shtarkov.separation(X, y)
    return [len(found.kind), *found.rows, *found.infinite.values()]


def regret_by(method):
    def call(X, y, epsilon=0.5):
        return shtarkov.regret(X, epsilon, method=method, tol=0.02, rng=0).value

    return call


# Each takes X and y, and returns numbers.
PENALIZED = {
    **{f"regret {name}": regret_by(name) for name in ("auto", "enumerate", "count", "sample")},
    "code_length": lambda X, y, epsilon=0.5: shtarkov.code_length(X, y, epsilon).value,
    "NMLPredictor": played,
    "MDL": lambda X, y, epsilon="auto": MDLLogisticRegression(epsilon).fit(X, y).predict_proba(X),
    "plot.regret": lambda X, y, epsilon=0.5: drawn(plot.regret, X, [1, epsilon]),
    "plot.code_length": lambda X, y, epsilon=0.5: drawn(plot.code_length, X, y, [1, epsilon]),
    "plot.running_regret": lambda X, y, epsilon=0.5: drawn(plot.running_regret, X, y, epsilon),
}
ENTRIES = PENALIZED | {
    "select": lambda X, y: [c.code_length for c in shtarkov.select(X, y, rng=0).ranking],
    "Constrained": lambda X, y: ConstrainedLogisticRegression().fit(X, y).predict_proba(X),
    "separation": separated,
    "diagnose": diagnosed,
    "design_radius_bounds": lambda X, y: [*theory.design_radius_bounds(X, 2, rng=0)],
}
UNLABELLED = ("regret", "NMLPredictor", "plot.regret", "design_radius_bounds")
LABELLED = [name for name in ENTRIES if not name.startswith(UNLABELLED)]
ESTIMATORS = {"MDL": MDLLogisticRegression, "Constrained": ConstrainedLogisticRegression}
PREDICTIONS = [
    *[(name, "predict_proba") for name in ESTIMATORS],
    *[(name, "decision_function") for name in ESTIMATORS],
    ("MDL", "predict_proba_nml"),
    ("MDL", "predict_regret"),
]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def pandas_frame(table=X):
    return pd.DataFrame(table, columns=NAMES, index=range(50, 50 - len(table), -1))


def polars_frame(table=X):
    return pl.DataFrame(table, schema=NAMES, orient="row")


TABLES = {
    "list": X.tolist(),
    "tuples": tuple(map(tuple, X.astype(int).tolist())),
    **{kind: X.astype(kind) for kind in ("f2", "f4", "g", ">f8", "i1", "u8", "O")},
    "decimals": [[Decimal(cell) for cell in row] for row in X],
    "Fortran order": np.asfortranarray(X),
    "strided": np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "misaligned": misaligned(X),
    "read-only": read_only(X),
    "nothing masked": np.ma.masked_array(X),
    "pandas": pandas_frame(),
    "pandas, mixed": pandas_frame().astype({"age": int, "smoker": bool}),
    "pandas, nullable": pandas_frame().astype({"age": "Int64", "smoker": "boolean"}),
    "polars": polars_frame(),
    "polars, mixed": polars_frame().cast({"age": pl.UInt8, "smoker": pl.Boolean}),
}
WORDS = np.array(["no", "yes"])[Y]
LABELS = {
    "list": Y.tolist(),
    "floats": read_only(Y.astype(float)),
    "signs": 2 * Y - 1,
    "one and two": (Y + 1).astype(np.uint8),
    "bools": Y == 1,
    "text": WORDS,
    "list of text": WORDS.tolist(),
    "variable-width text": WORDS.astype(np.dtypes.StringDType()),
    "pandas text": pd.Series(WORDS, index=range(10, 0, -1)),
    "pandas category": pd.Series(WORDS, dtype="category"),
    "pandas nullable": pd.Series(Y, dtype="boolean"),
    "polars text": pl.Series(WORDS),
    "polars category": pl.Series(WORDS, dtype=pl.Categorical),
    "polars bools": pl.Series(Y == 1),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_every_form_of_a_table_gives_the_same_bits_and_is_left_alone(entry):
    expected = ENTRIES[entry](X.copy(), Y)
    for name, table in TABLES.items():
        before = copy.deepcopy(table)
        assert np.array_equal(ENTRIES[entry](table, Y), expected), name
        assert np.array_equal(table, before), name
    assert np.array_equal(ENTRIES[entry](X > 1, Y), ENTRIES[entry](1.0 * (X > 1), Y))


@pytest.mark.parametrize("entry", LABELLED)
def test_every_form_of_the_labels_gives_the_same_bits_and_is_left_alone(entry):
    expected = ENTRIES[entry](X, Y.copy())
    for name, labels in LABELS.items():
        before = list(labels)
        assert np.array_equal(ENTRIES[entry](X, labels), expected), name
        assert list(labels) == before, name


@pytest.mark.parametrize("entry", [*sorted(ENTRIES.keys() - ESTIMATORS), "fourier", "polarizer"])
def test_a_1d_table_is_one_feature(entry):
    others = {"fourier": regret_by("fourier"), "polarizer": lambda X, y: polarizer.regret(X).value}
    call = (ENTRIES | others)[entry]
    expected = call(X[:, :1], Y)
    for column in (X[:, 0], X[:, 0].tolist(), pandas_frame()["age"], polars_frame()["age"]):
        assert np.array_equal(call(column, Y), expected)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_ask_for_2d_as_scikit_learn_requires(name):
    with pytest.raises(ValueError, match=r"X\.reshape\(-1, 1\)"):
        ESTIMATORS[name]().fit(X[:, 0], Y)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_larger_label_is_the_positive_class(name):
    for form, labels in LABELS.items():
        model = ESTIMATORS[name]().fit(Y[:, None], labels)
        assert model.coef_[0, 0] > 0, form
        assert list(model.predict(Y[:, None])) == list(labels), form


@pytest.mark.parametrize(("name", "method"), PREDICTIONS)
def test_predictions_take_every_form_of_a_table(name, method):
    expected = getattr(ESTIMATORS[name]().fit(X, Y), method)(X)
    for form, table in TABLES.items():
        predict = getattr(ESTIMATORS[name]().fit(table, Y), method)
        assert np.array_equal(predict(table), expected), form


@pytest.mark.parametrize("frame", [pandas_frame(), polars_frame()])
def test_frames_keep_their_column_names(frame):
    y = X[:, 2]
    assert shtarkov.select(frame, y).features == ("smoker",)
    assert shtarkov.separation(frame, y).columns == ("intercept", *NAMES)
    assert shtarkov.diagnose(frame, y, rng=0).separation.infinite["smoker"] == 1
    for estimator in ESTIMATORS.values():
        assert list(estimator().fit(frame, y).feature_names_in_) == NAMES


ORDINARY = {
    "repeated column": X[:, [0, 1, 1]],
    "constant column": np.c_[X, np.full(10, 7)],
    "zero column": np.c_[np.zeros(10), X],
    "collinear columns": np.c_[X, X[:, 0] - 2 * X[:, 1]],
    "repeated rows": X[[0, 1, 2, 0, 1, 2, 0, 1, 2, 0]],
    "zero rows": X * (np.arange(10) > 2)[:, None],
    "more columns than rows": np.random.default_rng(0).integers(0, 2, (10, 14)),
    "scales a million apart": X * [1e-3, 1e3, 1],
    "separable labels": np.c_[X[:, 0], Y],
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_degenerate_tables_are_ordinary(entry):
    for name, table in ORDINARY.items():
        assert np.isfinite(ENTRIES[entry](table, Y)).all(), name


@pytest.mark.parametrize("size", [10, 40])
@pytest.mark.parametrize("label", [0, 1])
def test_one_class_so_far_is_ordinary(size, label):
    rows = np.resize(X, (size, 3))
    predictor = shtarkov.NMLPredictor(rows, 0.5, intercept=True)
    for _ in range(size - 1):
        predictor.update(label)
    assert 0.5 < (predictor.predict() if label else 1 - predictor.predict()) < 1
    assert shtarkov.code_length(rows, [label] * size, 0.5, intercept=True).fit < 1e-9


def with_cell(value, dtype=float):
    table = X.astype(dtype)
    table[4, 1] = value
    return table


BAD_TABLES = [
    (with_cell(np.nan), "X has NaN at row 4, column 1"),
    (with_cell(-np.inf), "X has infinity at row 4, column 1"),
    (with_cell(np.nan).tolist(), "X has NaN at row 4, column 1"),
    (with_cell(10**400, object), "X has .* at row 4, column 1"),
    (with_cell(1j, object), "X has .* at row 4, column 1"),
    (with_cell(None, object), "X has a missing value at row 4, column 1"),
    (np.ma.masked_invalid(with_cell(np.nan)), "X has a missing value at row 4, column 1"),
    (with_cell("n/a", object).tolist(), "X has text, 'n/a', at row 4, column 1"),
    (with_cell("2.5", object), "X has text, '2.5', at row 4, column 1"),
    (pandas_frame(with_cell(np.nan)), "X has NaN at row 4, column 'dose'"),
    (pandas_frame(with_cell(np.nan)).astype("Float64"), "X has .* at row 4, column 'dose'"),
    (pandas_frame(with_cell("high", object)), "X has text, 'high', at row 4, column 'dose'"),
    (pandas_frame().assign(dose=pd.Timestamp(0)), "X has .* at row 0, column 'dose'"),
    (polars_frame(with_cell(np.nan)).fill_nan(None), "X has .* at row 4, column 'dose'"),
    (polars_frame().with_columns(dose=pl.date(2020, 1, 1)), "X has .* at row 0, column 'dose'"),
    ([*X[:9].tolist(), [1.0]], "X has rows of different lengths"),
    (X[:0], "X has no rows"),
    (X[:, :, None], r"X must be a table of rows, but its shape is \(10, 3, 1\)"),
    (X + 0j, "X must be real"),
    (None, "X must be a table"),
]
BAD_LABELS = [
    (Y[:9], "y has 9 rows, but X has 10"),
    ([*Y[:9], 2], "y has 3 classes.* row 9"),
    ([*WORDS[:9], "maybe"], "y has 3 classes.* row 9 .*'maybe'"),
    ([*Y[:9], math.nan], "y has NaN at row 9"),
    ([*Y[:9], math.inf], "y has infinity at row 9"),
    ([*Y[:9], None], "y has a missing value at row 9"),
    (pd.Series([*WORDS[:9], None]), "y is missing at row 9"),
    (pl.Series([*WORDS[:9], None]), "y is missing at row 9"),
    ([*WORDS[:9], 1], "y holds 1 among text at row 9"),
    (np.c_[Y, Y], "y must be one column"),
]


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_bad_table_is_refused_with_its_row_and_column(entry):
    for table, message in BAD_TABLES:
        with pytest.raises((ValueError, TypeError), match=message):
            ENTRIES[entry](table, Y)


@pytest.mark.parametrize(("name", "method"), PREDICTIONS)
def test_predictions_refuse_a_bad_table(name, method):
    for table, message in [*BAD_TABLES, (X[:, :2], "X has 2 features, but .* 3")]:
        model = ESTIMATORS[name]().fit(pandas_frame() if hasattr(table, "columns") else X, Y)
        with pytest.raises((ValueError, TypeError), match=message):
            getattr(model, method)(table)


@pytest.mark.parametrize("entry", LABELLED)
def test_bad_labels_are_refused_with_their_row(entry):
    for labels, message in BAD_LABELS:
        if entry == "MDL" and "3 classes" in message:
            continue  # it takes any number
        with pytest.raises(ValueError, match=message):
            ENTRIES[entry](X, labels)


def test_bad_angles_are_refused_with_their_row():
    for cell in (math.nan, math.inf, "north", None):
        with pytest.raises(ValueError, match=r"angles has .* at row 1"):
            polarizer.regret([0.5, cell])


OF_EPSILON = {name: lambda e, call=call: call(X, Y, e) for name, call in PENALIZED.items()} | {
    name: lambda e, name=name: getattr(theory, name)(10, 2, e)
    for name in (
        "log_expected_sum",
        "average_regret",
        "relative_variance",
        "asymptotic_regret",
        "refined_regret",
        "small_epsilon_regret",
    )
}


@pytest.mark.parametrize("entry", OF_EPSILON)
@pytest.mark.parametrize("epsilon", [-0.5, math.nan, "0.5", 1j])
def test_a_bad_epsilon_is_refused(entry, epsilon):
    with pytest.raises(ValueError, match="epsilon"):
        OF_EPSILON[entry](epsilon)


@pytest.mark.parametrize("radius", [-1, math.nan, "large"])
def test_a_bad_radius_is_refused(radius):
    for call in (
        lambda: shtarkov.regret(X, radius=radius),
        lambda: shtarkov.code_length(X, Y, radius=radius),
        lambda: ConstrainedLogisticRegression(radius).fit(X, Y),
        lambda: theory.radius_bounds(10, 2, radius),
        lambda: theory.design_radius_bounds(X, radius),
    ):
        with pytest.raises(ValueError, match="radius"):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of epsilon .* and radius .* neither was given"),
        ({"epsilon": 1, "radius": 1}, "one of epsilon .* and radius .* both were given"),
        ({"epsilon": 10**400}, "epsilon is too large"),
        ({"epsilon": 1, "method": "exact"}, "method must be"),
        ({"epsilon": 1, "tol": 0}, "tol must be positive"),
        ({"epsilon": 1, "threads": 0}, "threads must be a whole number"),
        ({"epsilon": 1, "threads": 1.5}, "threads must be a whole number"),
        ({"epsilon": 1, "intercept": "no"}, "intercept must be True or False"),
        ({"epsilon": 1, "method": "sample", "rng": "seed"}, "rng must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        shtarkov.regret(X, **options)
    with pytest.raises(ValueError, match=message):
        shtarkov.code_length(X, Y, **options)


def test_a_switch_must_be_true_or_false():
    for call in (
        lambda: shtarkov.NMLPredictor(X, 1, "False"),
        lambda: shtarkov.separation(X, Y, "False"),
        lambda: shtarkov.diagnose(X, Y, 0.95),
        lambda: MDLLogisticRegression(fit_intercept="False").fit(X, Y),
        lambda: MDLLogisticRegression(standardize="False").fit(X, Y),
        lambda: ConstrainedLogisticRegression(fit_intercept="False").fit(X, Y),
    ):
        with pytest.raises(ValueError, match="must be True or False"):
            call()
