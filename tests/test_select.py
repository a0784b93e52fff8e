import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import shtarkov
from shtarkov import reference
from shtarkov._base.native import core
from shtarkov._choice.subset_search import naming_cost


def sparse(size, columns, weights, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, columns))
    return X, X[:, list(weights)] @ list(weights.values()) + rng.logistic(size=size) > 0


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("groups", [0, 1, 5, 40])
def test_naming_is_a_complete_code(groups):
    chances = [math.comb(groups, k) * math.exp(-naming_cost(k, groups)) for k in range(groups + 1)]
    assert sum(chances) == pytest.approx(1)


@pytest.mark.parametrize(("size", "weights"), [(14, {0: 3, 2: -2}), (80, {1: 0}), (400, {1: 1})])
def test_every_length_is_within_its_error_of_the_twin(size, weights):
    X, y = sparse(size, 3, weights)
    selection = shtarkov.select(X, y)
    assert len(selection.ranking) == selection.searched == 8
    for candidate in selection.ranking:
        columns = standardized(X)[:, candidate.features]
        length = math.log((size + 1) * math.comb(size, int(y.sum())))
        if candidate.features:
            length = reference.mixture_length(columns, y)[0]
            model = shtarkov.MDLLogisticRegression().fit(X[:, candidate.features], y)
            assert candidate.epsilon == pytest.approx(model.epsilon_, rel=1e-3)
        assert abs(candidate.code_length - candidate.naming - length) <= candidate.error
        assert candidate.naming == naming_cost(len(candidate.features), 3)
        fit = shtarkov.code_length(columns[:14], y[:14], candidate.epsilon, intercept=True).fit
        assert size > 14 or abs(candidate.fit - fit) <= candidate.error
    lengths = np.array([candidate.code_length for candidate in selection.ranking])
    assert (np.diff(lengths) >= 0).all()
    chances = np.exp(-lengths) / np.exp(-lengths).sum()
    np.testing.assert_allclose([c.probability for c in selection.ranking], chances)
    holds = [[j in candidate.features for j in range(3)] for candidate in selection.ranking]
    np.testing.assert_allclose([*selection.shares.values()], chances @ holds)
    assert [candidate.tied for candidate in selection.ranking] == [*(lengths <= lengths[0] + 2)]


def test_twelve_features_are_searched_exhaustively():
    selection = shtarkov.select(*sparse(200, 12, {0: 1.5, 5: -1.5, 11: 1.5}))
    assert (selection.features, selection.searched) == ((0, 5, 11), 4096)
    assert selection.exhaustive
    assert selection.error <= 0.021


@pytest.mark.parametrize("weights", [{0: 2, 3: 0.5, 4: -2}, {0: 0}, {1: 100, 2: 100}])
@pytest.mark.parametrize("options", [{}, {"keep": 7, "max_features": 3}])
def test_the_screen_misses_no_leader(weights, options, monkeypatch):
    X, y = sparse(120, 9, weights)
    screened = shtarkov.select(X, y, **options)
    monkeypatch.setattr("shtarkov._choice.subset_search._SCREENED_SUBSETS", 512)
    scored = shtarkov.select(X, y, **options)
    assert [c.features for c in screened.ranking[:8]] == [c.features for c in scored.ranking[:8]]
    assert screened.searched == scored.searched
    assert screened.shares == pytest.approx(scored.shares, abs=0.05)


@pytest.mark.parametrize("columns", [4, 10, 16])
def test_keep_and_max_features_bound_every_subset(columns):
    X, y = sparse(300, columns, {0: 3, 1: 1.5, 2: 1.5})
    selection = shtarkov.select(X, y, keep=[3], max_features=2)
    assert (selection.features, selection.shares[3]) == ((0, 3), pytest.approx(1))
    assert all(3 in c.features and len(c.features) <= 2 for c in selection.ranking)
    assert selection.ranking[0].naming == naming_cost(1, columns - 1)


@pytest.mark.parametrize("formula", ["a * b", "(a + b + c + d)**2", "(a + b + c + d + e)**3"])
def test_an_interaction_brings_its_main_effects(formula):
    frame = pd.DataFrame(sparse(300, 5, {0: 0})[0], columns=list("abcde"))
    y = 3 * frame.a * frame.b + np.random.default_rng(1).logistic(size=300) > 0
    selection = shtarkov.select(frame, y, formula=formula)
    assert {"a", "b", "a:b"} <= set(selection.features) and len(selection.features) <= 4
    for features in (candidate.features for candidate in selection.ranking):
        assert {part for term in features for part in term.split(":")} <= set(features)


def test_a_rare_outcome_has_its_features_found():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 10))
    y = X[:, 2] - 0.8 * X[:, 7] - 5 + rng.logistic(size=3000) > 0
    assert y.mean() < 0.02 and shtarkov.select(X, y).features == (2, 7)


def test_counts_are_repeated_rows():
    cells = np.array([*itertools.product([0, 1], repeat=3)])
    totals, events = np.full(8, 30), np.array([3, 4, 2, 3, 20, 22, 19, 25])
    y = (np.arange(30) < events[:, None]).ravel()
    repeated = shtarkov.select(cells.repeat(30, axis=0), y)
    for counted in [
        shtarkov.select(cells, events, trials=totals),
        shtarkov.select(
            [*cells, *cells], [1] * 8 + [0] * 8, sample_weight=[*events, *totals - events]
        ),
    ]:
        assert counted.features == repeated.features == (0,)
        assert counted.code_length == pytest.approx(repeated.code_length, abs=1e-6)
        assert counted.shares == pytest.approx(repeated.shares, abs=1e-6)


def test_a_factor_is_whole_and_has_no_reference_level():
    rng = np.random.default_rng(3)
    race = rng.choice(3, 189, p=[0.5, 0.15, 0.35])
    frame = pd.DataFrame({"age": rng.normal(25, 5, 189), "smoke": rng.integers(0, 2, 189)})
    y = 1.5 * (race > 0) + 1.5 * frame.smoke - 2 + rng.logistic(size=189) > 0
    first, *others = [
        shtarkov.select(frame.assign(race=np.take(names, race)), y)
        for names in itertools.permutations(["black", "other", "white"])
    ]
    assert (first.features, first.searched) == (("smoke", "race"), 8)
    for other in others:
        assert [c.features for c in other.ranking] == [c.features for c in first.ranking]
        assert other.code_length == pytest.approx(first.code_length, abs=1e-8)


def test_the_search_finds_few_features_among_many():
    selection = shtarkov.select(*sparse(200, 300, {7: 2, 100: -2, 299: 2}))
    assert (selection.features, selection.exhaustive) == ((7, 100, 299), False)


def test_the_search_finds_features_that_matter_only_together():
    X, y = sparse(300, 20, {3: 3})
    X[:, 3] = X[:, 9] + 0.05 * X[:, 3]
    assert {3, 9} <= set(shtarkov.select(X, y).features)


def test_noise_mostly_selects_nothing():
    chosen = [shtarkov.select(*sparse(150, 5, {0: 0}, seed)).features for seed in range(10)]
    assert chosen.count(()) >= 7


def test_copies_of_a_column_tie_and_the_report_says_so():
    X, y = sparse(120, 3, {0: 2})
    X[:, 1] = -5 * X[:, 0]
    selection = shtarkov.select(X, np.where(y, "ill", "fit"))
    assert {c.features for c in selection.ranking if c.tied} == {(0,), (1,), (0, 1)}
    assert selection.shares[0] == pytest.approx(selection.shares[1])
    for words in ("tied", "naming", "share of the probability: 0 6", "positive class is ill"):
        assert words in repr(selection)


def factor_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(50, 9, 200), "noise": rng.random(200)})
    frame["site"] = rng.choice(list("abcd"), 200)
    y = (frame.age - 50) / 6 + 3 * (frame.site == "c") + rng.logistic(size=200) > 1
    return pd.get_dummies(frame, drop_first=True), np.where(y, "yes", "no")


@pytest.mark.parametrize(
    "groups",
    [
        ["age", "noise", "site", "site", "site"],
        np.array([0, 1, 2, 2, 2]),
        [None, None, "site", "site", "site"],
        [["site_d", "site_b", "site_c"]],
        [[2, 3, 4], [0]],
        {"site": ["site_b", "site_c", "site_d"]},
        {"site_b": "site", "site_c": "site", "site_d": "site"},
        pd.Series(
            {"site_d": "site", "site_c": "site", "age": "a", "site_b": "site", "noise": None}
        ),
        pd.Series(["age", "noise", "site", "site", "site"]),
    ],
)
def test_groups_keep_dummies_together(groups):
    selection = shtarkov.select(*factor_table(), groups=groups)
    assert selection.features == ("age", "site_b", "site_c", "site_d")
    assert (selection.searched, selection.exhaustive) == (8, True)


def test_frames_keep_their_names_and_units_do_not_matter():
    X, y = factor_table()
    selection = shtarkov.select(X, y)
    assert selection.features == ("age", "site_c")
    assert shtarkov.select(pl.DataFrame(X.to_dict("list")), y) == selection
    rescaled = shtarkov.select(X.to_numpy(float) * [1e150, 1, 1e-150, 1e-6, 1], y)
    assert rescaled.features == (0, 3)
    assert rescaled.epsilon == pytest.approx(selection.epsilon)
    assert abs(rescaled.code_length - selection.code_length) <= rescaled.error + selection.error


def test_the_result_is_the_same_for_any_threads(monkeypatch):
    X, y = sparse(100, 7, {0: 1})
    used, kernel = set(), core.score_subsets
    monkeypatch.setattr("shtarkov._base.native.BRIEF_SECONDS", 0)
    monkeypatch.setattr(core, "score_subsets", lambda *a: used.add(a[-1]) or kernel(*a))
    assert shtarkov.select(X, y, threads=1) == shtarkov.select(X, y, threads=2)
    assert used == {1, 2}


def test_awkward_tables_are_ordinary():
    X, y = sparse(40, 3, {0: 3})
    corners = np.array(list(itertools.product([0, 1], repeat=3)) * 5)
    for table, labels, expected in [
        (np.column_stack([np.ones(40), X[:, 0], np.zeros(40)]), y, (1,)),
        (X, X[:, 1] > 0, (1,)),
        (corners, corners[:, 2], (2,)),
        (X[:, :0], y, ()),
        (X[:2, :1], [0, 1], (0,)),
        (sparse(20, 60, {0: 1})[0], sparse(20, 60, {0: 1})[0][:, 4] > 0, (4,)),
    ]:
        selection = shtarkov.select(table, labels)
        assert selection.features == expected
        assert all(math.isfinite(c.code_length + c.error + c.epsilon) for c in selection.ranking)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1], "2 labels, but X has 5 columns"),
        ([["age", "height"]], "'height', which is not a column"),
        ([["age", "noise"], ["age"]], "'age' more than once"),
        ([["age"], "noise"], "mixes labels with lists"),
        ("site", "labels or lists of columns"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        shtarkov.select(*factor_table(), groups=groups)


def test_limits_and_one_class_are_refused():
    with pytest.raises(shtarkov.LimitError, match="a group has 200 columns"):
        shtarkov.select(np.eye(200), np.arange(200) % 2, groups=[0] * 200)
    with pytest.raises(shtarkov.LimitError, match="1,000,001 rows"):
        shtarkov.select(np.zeros(1_000_001), np.arange(1_000_001) % 2)
    with pytest.raises(ValueError, match="keep needs 2 features, but max_features is 1"):
        shtarkov.select(*factor_table(), keep=["age", "noise"], max_features=1)
    with pytest.raises(ValueError, match="keep names 'height'"):
        shtarkov.select(*factor_table(), keep="height")
    with pytest.raises(ValueError, match="only one class"):
        shtarkov.select([1, 2, 3], [1, 1, 1])
