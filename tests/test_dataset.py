"""The one way in: factors, formulas, counts and sparse rows become the matrix written out here."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from shtarkov import LimitError, regret
from shtarkov._data import repeats
from shtarkov._data.dataset import Dataset
from shtarkov._data.encoding import Encoding

DOSE = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
SITE = ["west", "east", "north", "east", "west", "north"]
Y = np.array([0, 1, 1, 0, 1, 0])
FRAME = pd.DataFrame({"dose": DOSE, "site": SITE})
DUMMIES = np.array([[site == level for level in ("east", "north", "west")] for site in SITE], float)
DECLARED = ["west", "unused", "north", "east"]


def checked(X=FRAME, intercept=True, **options):
    return Dataset.checked(X, intercept=intercept, **options)


def labelled(X=FRAME, y=Y, **options):
    return Dataset.labelled(X, y, intercept=True, **options)


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.astype({"site": object}),
        FRAME.astype({"site": "category"}),
        FRAME.astype({"site": pd.ArrowDtype(pa.string()), "dose": "Float64"}),
        pl.DataFrame({"dose": DOSE, "site": SITE}),
        pl.DataFrame({"dose": DOSE, "site": SITE}).cast({"site": pl.Categorical}),
        pa.table({"dose": DOSE, "site": SITE}),
        pa.record_batch({"dose": DOSE, "site": pa.array(SITE).dictionary_encode()}),
        pa.concat_tables([pa.Table.from_pandas(part) for part in (FRAME[:2], FRAME[2:])]),
        pa.Table.from_pandas(FRAME.set_index(pd.Index([3, 1, 4, 1, 5, 9]))),
        FRAME.to_records(index=False),
    ],
)
def test_text_is_a_factor_in_every_library(table):
    data = checked(table)
    assert data.names == ("dose", "site=north", "site=west")
    assert np.array_equal(data.X, np.c_[DOSE, DUMMIES[:, 1:]])
    assert [(term.name, term.columns) for term in data.terms] == [
        ("dose", range(1)),
        ("site", range(1, 3)),
    ]
    assert np.array_equal(checked(table, penalized=True).X, np.c_[DOSE, DUMMIES])
    assert np.array_equal(checked(table, intercept=False).X, np.c_[DOSE, DUMMIES])


def test_the_declared_order_gives_the_reference_and_unused_levels_vanish():
    frame = pd.DataFrame({"site": pd.Categorical(SITE, DECLARED)})
    enum = pl.DataFrame({"site": pl.Series(SITE, dtype=pl.Enum(DECLARED))})
    for table in (frame, frame["site"], pa.Table.from_pandas(frame), enum):
        assert checked(table).names == ("site=north", "site=east")
    assert checked(frame, formula="site").names == ("site=north", "site=east")


def test_a_formula_makes_interactions_transforms_and_reference_levels():
    data = checked(formula="dose * C(site, contr.treatment('west')) + I(dose**2)")
    dose = np.array(DOSE)[:, None]
    assert np.array_equal(data.X, np.c_[dose, DUMMIES[:, :2], dose**2, dose * DUMMIES[:, :2]])
    assert data.names[1:] == (
        *("site=east", "site=north", "I(dose ** 2)", "dose:site=east", "dose:site=north"),
    )
    _, site, square, product = data.terms
    assert site.parts < product.parts and not square.parts < product.parts
    assert (product.name, product.variables) == ("dose:site", ("dose", "site"))
    assert list(data.encoding.positions(["dose:site", "site=east"], "keep")) == [1, 4, 5]
    assert np.array_equal(checked(formula=".", penalized=True).X, np.c_[DOSE, DUMMIES])
    assert checked(formula="C(dose)").names[:2] == ("dose=2", "dose=3")
    without = checked(formula="site - 1")
    assert not without.intercept and np.array_equal(without.X, DUMMIES)
    assert checked(formula="1").X.shape == (6, 0)


def test_a_dot_serves_without_an_intercept():
    assert regret(FRAME, 0.5, formula=".") == regret(FRAME, 0.5)
    assert regret(DOSE, 0, formula=".**2") == regret(DOSE, 0)
    assert regret(FRAME, 0, formula=". - site") == regret(DOSE, 0)


@pytest.mark.parametrize("formula", [".**5", "(.):(.):(.):(.)"])
def test_a_huge_product_is_refused_before_it_is_multiplied_out(formula):
    with pytest.raises(LimitError, match="too many terms"):
        checked(np.ones((6, 150)), formula=formula)


def test_columns_are_picked_by_a_mask_and_terms_as_the_formula_spells_them():
    assert checked(columns=np.array([False, True])).names == ("site=north", "site=west")
    assert list(checked(DUMMIES).encoding.positions([False, False, True], "keep")) == [2]
    with pytest.raises(ValueError, match="a boolean for each of 3 columns"):
        checked(DUMMIES).encoding.positions([True], "keep")
    encoding = checked(formula="C(site) * I(dose**2)").encoding
    assert list(encoding.positions(["C(site)", "C(site):I(dose**2)"], "test")) == [0, 1, 3, 4]


def test_a_column_may_have_no_name_or_that_of_a_function():
    data = checked(FRAME.set_axis(["I", "C"], axis=1), formula="C(C) + I(I**2) + sqrt(I)")
    assert data.names == ("C=north", "C=west", "I(I ** 2)", "sqrt(I)")
    assert np.array_equal(data.X, np.c_[DUMMIES[:, 1:], np.square(DOSE), np.sqrt(DOSE)])
    assert np.array_equal(checked(np.c_[DOSE, Y], formula="x0 * x1").X, np.c_[DOSE, Y, Y * DOSE])
    dotted = checked(pd.DataFrame({"Sepal.Length": DOSE}), formula="np.log(Sepal.Length)")
    assert np.array_equal(dotted.X[:, 0], np.log(DOSE))
    with pytest.raises(ValueError, match="x0, x1"):
        checked(np.c_[DOSE, Y], formula="`0` * `1`")


def test_names_and_cells_are_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    frame = pd.DataFrame({code: DOSE, "log": DOSE, "my site": [code, "b"] * 3})
    assert checked(frame, formula=".").X.shape == (6, 3)
    assert checked(frame, formula="np.log(log) + C(`my site`)").X.shape == (6, 2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("doze", "no column is called 'doze'; did you mean 'dose'"),
        ("y ~ dose", "only the right-hand side"),
        ("dose + dose**2", r"adds no term; a power is written I\(dose\*\*2\)"),
        ("I(dose^2)", "a power is written"),
        ("factor(dose)", "a factor is written C"),
        ("dose + (1 | site)", "no random effects"),
        ("dose == 2", "a comparison is written"),
        ("dose +* (", "cannot use the formula"),
        ("log(dose - 1)", r"infinity at row 0, column 'log\(dose - 1\)'"),
        ("log(site)", "cannot use the formula"),
        ("C(site, levels=['east', 'west'])", "north"),
        (["dose"], "formula must be text"),
    ],
)
def test_a_bad_formula_is_refused_with_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        checked(formula=formula)


def test_only_the_columns_in_use_are_checked_and_every_faulty_one_is_named():
    frame = FRAME.assign(age=np.nan, seen=pd.Timestamp(0))
    assert checked(frame, formula="dose").names == ("dose",)
    assert checked(frame, columns=["dose"]).names == ("dose",)
    with pytest.raises(ValueError, match=r"NaN at row 0, column 'age'.*'seen'"):
        checked(frame)


class OnlyPlainValues(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] in ("builtins", "numpy")
        return super().find_class(module, name)


@pytest.mark.parametrize("formula", [None, "scale(dose) * site + poly(dose, 2) + bs(dose, df=4)"])
@pytest.mark.parametrize("penalized", [False, True])
def test_a_stored_encoding_codes_new_rows_as_it_did_the_first(formula, penalized):
    data = checked(formula=formula, penalized=penalized)
    encoding = Encoding(**OnlyPlainValues(io.BytesIO(pickle.dumps(data.encoding.state()))).load())
    assert np.allclose(encoding.encode(FRAME[3:5]), data.X[3:5], rtol=0, atol=1e-14)
    assert np.allclose(encoding.encode([[2.0, "east"]]), data.X[1:2], rtol=0, atol=1e-14)
    unseen = FRAME[:1].assign(site="south")
    if penalized:
        assert not encoding.encode(unseen)[0, encoding.positions("site", "test")].any()
    else:
        with pytest.raises(ValueError, match=r"'south' at row 0, column 'site'"):
            encoding.encode(unseen)
    with pytest.raises(ValueError, match="none of the fitted levels"):
        encoding.encode(FRAME.assign(site=1))
    with pytest.raises(ValueError, match="fitted to numbers"):
        encoding.encode(FRAME.assign(dose="1"))


def test_new_rows_are_taken_by_their_values_whatever_their_names_and_types():
    frame = pd.DataFrame({"format": DOSE, "toarray": Y})
    encoding = labelled(frame, frame[["toarray"]]).encoding
    for new in (frame, frame.astype("category")):
        assert np.array_equal(encoding.encode(new, check_finite=False), frame)


def test_trials_weights_and_repeated_rows_merge_to_the_same_rows():
    successes, trials = np.array([0, 2, 1, 3, 0, 1]), np.array([2, 2, 4, 5, 0, 1])
    counts = np.r_[successes, trials - successes]
    stacked, labels = pd.concat([FRAME, FRAME], ignore_index=True), np.repeat([1, 0], 6)
    forms = [
        labelled(y=successes, trials=trials),
        labelled(stacked, labels, sample_weight=counts),
        labelled(stacked.loc[stacked.index.repeat(counts)], labels.repeat(counts)),
    ]
    first = forms[0].merged()[0]
    assert first.size == np.count_nonzero(counts) and first.total == trials.sum()
    assert list(forms[0].origin) == [0, 1, 2, 2, 3, 3, 5]
    for data in forms:
        merged, into = data.merged()
        assert np.array_equal(merged.X[into], data.X) and np.array_equal(merged.y[into], data.y)
        for part in ("X", "labels", "counts"):
            assert np.array_equal(getattr(merged, part), getattr(first, part))


def test_a_level_or_class_of_no_weight_is_as_if_its_rows_were_absent():
    weights = [site != "east" for site in SITE]
    data = labelled(y=SITE, sample_weight=weights, offset=DOSE, classes="many")
    assert data.names == ("dose", "site=west") and list(data.classes) == ["north", "west"]
    assert list(data.offsets) == [1, 3, 5, 6] and list(data.y) == [1, 0, 1, 0]


def test_a_collision_of_hashes_merges_nothing(monkeypatch):
    true, calls = repeats._row_hashes, iter([0, 1])
    monkeypatch.setattr(
        repeats, "_row_hashes", lambda *given: true(*given) * np.uint64(next(calls))
    )
    assert checked([[1.0], [2.0], [1.0]]).merged()[0].size == 2


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_stay_sparse_until_dense_ones_are_asked_for(kind):
    data = labelled(kind(DUMMIES.astype(int)))
    assert data.is_sparse and np.array_equal(data.X, DUMMIES)
    assert np.array_equal(data.merged()[0].X, labelled(DUMMIES).merged()[0].X)
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        checked(kind(np.where(DUMMIES * [1, 0, 0], np.nan, DUMMIES)))


def test_a_thousand_levels_take_the_room_of_their_codes():
    codes = np.random.default_rng(0).integers(1000, size=200_000)
    frame = pd.DataFrame({"x": codes % 2, "town": pd.Categorical(codes)})
    tracemalloc.start()
    data = checked(frame)
    merged, into = data.merged()
    with pytest.raises(LimitError, match="200,000 rows of 1,000 columns"):
        _ = data.X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(codes)
    assert np.array_equal(merged.X @ np.arange(1000), codes[merged.origin])
    assert np.array_equal(merged.counts[into], np.bincount(codes)[codes])
    with pytest.raises(LimitError, match="columns"):
        checked(frame.assign(again=codes), formula="town:C(again)")


def test_the_functions_follow_an_ordered_categorical_and_the_estimators_sort():
    words = np.array(["control", "case"])[Y]
    order = ["control", "case"]
    for y in (pd.Categorical(words, order, ordered=True), pl.Series(words, dtype=pl.Enum(order))):
        assert labelled(y=y).positive == "case" and np.array_equal(labelled(y=y).y, Y)
        assert labelled(y=y, ordered=False).positive == "control"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y * 0.4 + 0.2}, "fraction .* trials"),
        ({"y": Y / 2, "trials": 50}, "0.5 at row 1, not a whole number"),
        ({"y": Y * 3, "trials": 2}, "3 successes in 2 trials at row 1"),
        ({"trials": 1.5}, "trials is 1.5 at row 0"),
        ({"sample_weight": Y - 1}, "sample_weight is negative at row 0"),
        ({"sample_weight": Y}, "only one class"),
        ({"sample_weight": 0.5, "whole_counts": True}, "not a whole number"),
        ({"offset": [1.0]}, "offset has 1 rows, but X has 6"),
        ({"X": FRAME.sort_values("site"), "y": pd.Series(Y)}, "same labels in another order"),
        ({"sample_weight": pd.Series(DOSE)[::-1]}, "X and sample_weight"),
        ({"X": FRAME.to_numpy(str)}, "numbers written as text in column 0"),
        ({"X": FRAME.assign(**{"site=west": 1})}, "two .* columns are called 'site=west'"),
    ],
)
def test_bad_counts_and_pairings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        labelled(**options)
