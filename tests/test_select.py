import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import shtarkov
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


@pytest.mark.parametrize("seed", range(3))
def test_each_subset_has_nearly_its_shortest_code(seed):
    X, y = sparse(14, 3, {0: 3, 2: -2}, seed)
    selection = shtarkov.select(X, y, rng=seed)
    assert len(selection.ranking) == selection.searched == 8
    for candidate in selection.ranking:
        columns = standardized(X)[:, candidate.features]
        shortest = min(
            shtarkov.code_length(columns, y, epsilon, intercept=True, method="enumerate").value
            for epsilon in np.geomspace(1e-7, 1e3, 21)
        )
        # Jeffreys' integral steers the penalty least well on a few separable rows, as here.
        assert -0.05 < candidate.fit + candidate.complexity - shortest < 0.25


def test_every_ranked_length_is_a_true_code_length():
    X, y = sparse(18, 6, {1: 2})
    selection = shtarkov.select(X, y, rng=0)
    missed = 0
    for candidate in selection.ranking:
        columns = standardized(X)[:, candidate.features]
        exact = shtarkov.code_length(
            columns, y, candidate.epsilon, intercept=True, method="enumerate"
        )
        assert candidate.fit == pytest.approx(exact.fit)
        assert candidate.naming == naming_cost(len(candidate.features), 6)
        gap = abs(candidate.code_length - candidate.naming - exact.value)
        assert gap <= 1.5 * candidate.error
        missed += gap > candidate.error
    assert missed <= 1
    lengths = [candidate.code_length for candidate in selection.ranking]
    assert lengths == sorted(lengths)
    assert (selection.code_length, len(lengths)) == (lengths[0], 32)


def test_twelve_features_are_searched_exhaustively():
    selection = shtarkov.select(*sparse(200, 12, {0: 1.5, 5: -1.5, 11: 1.5}), rng=0)
    assert (selection.features, selection.searched) == ((0, 5, 11), 4096)
    assert selection.exhaustive
    assert selection.error <= 0.021


def test_the_bound_rules_out_no_leader(monkeypatch):
    X, y = sparse(200, 8, {0: 2, 3: 0.5, 4: -2})
    bounded = shtarkov.select(X, y, rng=0)
    monkeypatch.setattr("shtarkov._choice.subset_search._SLACK", math.inf)
    assert shtarkov.select(X, y, rng=0) == bounded


def test_the_search_finds_few_features_among_many():
    selection = shtarkov.select(*sparse(200, 300, {7: 2, 100: -2, 299: 2}), rng=0)
    assert (selection.features, selection.exhaustive) == ((7, 100, 299), False)


def test_the_search_finds_features_that_matter_only_together():
    X, y = sparse(300, 20, {3: 3})
    X[:, 3] = X[:, 9] + 0.05 * X[:, 3]
    assert {3, 9} <= set(shtarkov.select(X, y, rng=0).features)


def test_noise_mostly_selects_nothing():
    chosen = [shtarkov.select(*sparse(150, 5, {0: 0}, seed), rng=0).features for seed in range(10)]
    assert chosen.count(()) >= 7


def test_copies_of_a_column_tie_and_only_close_subsets_are_refined():
    X, y = sparse(120, 3, {0: 2})
    X[:, 1] = -5 * X[:, 0]
    selection = shtarkov.select(X, y, rng=0)
    tied = [candidate for candidate in selection.ranking if candidate.tied]
    assert {candidate.features for candidate in tied} == {(0,), (1,)}
    assert all(candidate.error <= 0.021 for candidate in tied)
    assert max(candidate.error for candidate in selection.ranking) > 0.021
    assert "tied" in repr(selection)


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
    ],
)
def test_groups_keep_dummies_together(groups):
    selection = shtarkov.select(*factor_table(), groups=groups, rng=0)
    assert selection.features == ("age", "site_b", "site_c", "site_d")
    assert (selection.searched, selection.exhaustive) == (8, True)


def test_frames_keep_their_names_and_units_do_not_matter():
    X, y = factor_table()
    selection = shtarkov.select(X, y, rng=0)
    assert selection.features == ("age", "site_c")
    assert shtarkov.select(pl.DataFrame(X.to_dict("list")), y, rng=0) == selection
    rescaled = shtarkov.select(X.to_numpy(float) * [1e150, 1, 1e-150, 1e-6, 1], y, rng=0)
    assert rescaled.features == (0, 3)
    assert rescaled.epsilon == pytest.approx(selection.epsilon)
    assert abs(rescaled.code_length - selection.code_length) <= rescaled.error + selection.error


def test_a_seed_fixes_the_result_for_any_threads():
    X, y = sparse(100, 7, {0: 1})
    assert shtarkov.select(X, y, rng=3, threads=1) == shtarkov.select(X, y, rng=3, threads=2)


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
        selection = shtarkov.select(table, labels, rng=0)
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
    with pytest.raises(ValueError, match="only one class"):
        shtarkov.select([1, 2, 3], [1, 1, 1])
