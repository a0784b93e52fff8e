"""Separation, against linear programmes on small integer tables and against planted answers."""

import dataclasses
import pickle
import tracemalloc
from fractions import Fraction
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sweep.problems import awkward_labels, column_problem

from shtarkov import ConstrainedLogisticRegression, ToleranceError, probit, separation
from shtarkov._separation import cone as _cone


def by_programmes(X, y, intercept):
    """The separated rows, aliased columns and signs, each from its definition."""
    design = np.c_[np.ones(len(X)), X] if intercept else X
    names = ["intercept"] * intercept + list(range(X.shape[1]))
    kept = []
    for j in range(len(names)):
        if np.linalg.matrix_rank(design[:, [*kept, j]]) > len(kept):
            kept.append(j)
    Z = design[:, kept] * (2 * y - 1)[:, None]
    n, p = Z.shape
    bounds = [(None, None)] * p + [(0, 1)] * n
    most = linprog(
        np.r_[np.zeros(p), -np.ones(n)], np.c_[-Z, np.eye(n)], np.zeros(n), bounds=bounds
    )
    rows, infinite = np.flatnonzero(most.x[p:] > 0.5).tolist(), {}
    for j, axis in zip(kept, np.eye(p) if rows else [], strict=False):
        up, down = (
            linprog(-s * axis, -Z, np.zeros(n), bounds=(-1, 1)).fun < -1e-7 for s in (1, -1)
        )
        if up or down:
            infinite[names[j]] = int(up) - int(down)
    return rows, tuple(name for j, name in enumerate(names) if j not in kept), infinite


def integer_table(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([4, 12, 30, 100]), rng.integers(1, 7)
    X = [
        rng.integers(-2, 3, (n, p)),
        rng.random((n, p)) < 0.2,
        np.c_[np.eye(p + 3)[rng.integers(p + 3, size=n)], rng.integers(-50, 50, n)],
    ][seed % 3].astype(float)
    if seed % 4 == 0:
        X = np.c_[X, X @ rng.integers(-1, 2, X.shape[1])]
    y = X[:, 0] + rng.choice([0.01, 1]) * rng.standard_normal(n) > 0
    return X, np.r_[1 - y[1], y[1:]], seed % 5 > 0


@pytest.mark.parametrize("seed", range(90))
def test_agrees_with_linear_programmes_in_any_units(seed):
    X, y, intercept = integer_table(seed)
    rows, aliased, infinite = by_programmes(X, y, intercept)
    kind = "none" if not rows else "complete" if len(rows) == len(y) else "quasi-complete"
    units = 10 ** np.random.default_rng(seed).uniform(-150, 150, X.shape[1])
    for table in (X * units, X):
        found = separation(table, y, intercept)
        assert (found.kind, found.rows.tolist(), found.aliased) == (kind, rows, aliased)
        assert found.infinite == infinite
    if rows:
        margins = (2 * y - 1) * ((np.c_[np.ones(len(X)), X] if intercept else X) @ found.direction)
        assert margins[rows].min() > 1e-9
        assert np.abs(np.delete(margins, rows)).max(initial=0) < 1e-12
    else:
        assert found.direction is None


def test_iris():
    iris = load_iris(as_frame=True)
    setosa = separation(iris.data, iris.target == 0)
    assert setosa.kind == "complete"
    assert setosa.infinite == dict.fromkeys(["intercept", *iris.data.columns], 0)
    assert separation(iris.data, iris.target == 2).kind == "none"


@pytest.mark.parametrize("p", [1, 4])
@pytest.mark.parametrize("gap", [1e-3, 1e-10, 0, -1e-10, -1e-3])
def test_slivers(p, gap):
    rng = np.random.default_rng(p)
    X, y = probit.sample(60, p, 0, rng=rng)
    edge, shift = rng.standard_normal((2 * p, p)) * (np.arange(p) > 0), np.eye(p)[0] * gap
    X = np.r_[X, edge + shift, edge - shift] @ np.linalg.qr(rng.standard_normal((p, p)))[0] + 0.3
    found = separation(X, np.r_[y, np.repeat([1, 0], 2 * p)])
    assert found.kind == {1: "complete", 0: "quasi-complete", -1: "none"}[np.sign(gap)]


@pytest.mark.parametrize("outlier", [1e6, 1e18, 1e100])
def test_an_outlier_hides_nothing(outlier):
    x = [1, 2, 3, 4, outlier]
    assert separation(x, [0, 0, 1, 1, 1]).kind == "complete"
    assert separation(x, [0, 1, 0, 1, 1]).kind == "none"


def test_decimal_ties_are_ties():
    X = [[0.1, 0.2], [0.3, 0.0], [0.15, 0.15], [0.5, 0.5], [0.0, 0.1]]
    assert separation(X, [1, 1, 0, 1, 0]).rows.tolist() == [3, 4]


def test_a_flag_hidden_in_nearly_equal_columns():
    X, y = probit.sample(200, 2, 1, rng=0)
    flagged = np.flatnonzero(y)[:7]
    twin = X[:, 0] * 0.3 + 1e-7 * np.isin(np.arange(200), flagged)
    found = separation(np.c_[X, twin], y)
    assert found.rows.tolist() == flagged.tolist()
    assert found.infinite == {0: -1, 2: 1}


def test_many_dummies_with_pure_levels():
    rng = np.random.default_rng(0)
    level, y = rng.integers(80, size=4000), rng.integers(2, size=4000)
    y[level == 7], y[level == 31] = 1, 0
    frame = pd.get_dummies(pd.Series(level), prefix="site").assign(age=rng.normal(50, 9, 4000))
    found = separation(frame, y)
    assert found.infinite == {"site_7": 1, "site_31": -1}
    assert found.aliased == ("site_79",)
    assert found.rows.tolist() == np.flatnonzero((level == 7) | (level == 31)).tolist()
    assert "To -infinity: site_31" in str(found)


def test_factors_counts_and_the_positive_class():
    table = pd.DataFrame({"grade": pd.Categorical([1, 2, 3, 4])})
    found = separation(table, [10, 3, 0, 4], trials=[10, 10, 0, 9])
    assert (found.kind, found.rows.tolist(), found.positive) == ("quasi-complete", [0], 1)
    assert found.infinite == {"intercept": 1, "grade=2": -1, "grade=4": -1}
    assert found.pure_levels == found.causes == ("grade=1",)
    assert "To -infinity: grade (2, 4)" in str(found) and "one class in: grade=1" in str(found)
    weighted = separation([1, 2, 3, 4], ["no", "yes", "no", "yes"], sample_weight=[5, 0, 1e9, 1e-9])
    assert (weighted.kind, weighted.rows.tolist()) == ("complete", [0, 2, 3])
    assert "Positive class: yes" in str(weighted)
    assert separation([[-1], [0], [1]], [1, 0, 1], formula="I(x0**2)").kind == "complete"


def no_direction(rows, basis):
    return np.zeros(len(basis)), np.ones(len(rows.values), dtype=bool), False


def test_the_programme_serves_when_the_fit_fails(monkeypatch):
    monkeypatch.setattr(_cone, "_propose_by_fit", no_direction)
    assert separation([[1, 2], [2, 4], [3, 6], [4, 8]], [0, 0, 1, 1]).kind == "complete"


@pytest.mark.parametrize("status", [0, 4])
def test_a_solvers_failure_is_no_verdict(monkeypatch, status):
    def wrong(cost, A_ub, b_ub, **_):
        duals = SimpleNamespace(marginals=-np.ones(len(A_ub)))
        return SimpleNamespace(status=status, x=np.ones(len(cost)), ineqlin=duals)

    monkeypatch.setattr(_cone, "_propose_by_fit", no_direction)
    monkeypatch.setattr(scipy.optimize, "linprog", wrong)
    with pytest.raises(ToleranceError, match="could not certify"):
        separation([1, 2, 2, 3], [0, 0, 1, 1])


def test_wrong_least_squares_is_no_sign(monkeypatch):
    monkeypatch.setattr(scipy.optimize, "nnls", lambda A, b: (np.ones(A.shape[1]), 0.0))
    assert separation([-2, -1, 1, 2], [0, 0, 1, 1]).infinite == {"intercept": 0, 0: 1}


def test_result_is_a_frozen_dataclass_that_pickles():
    found = pickle.loads(pickle.dumps(separation([1, 2, 3, 4], [0, 0, 1, 1])))
    assert dataclasses.asdict(found)["infinite"] == {"intercept": -1, 0: 1}
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.infinite = {}


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="only one class"):
        separation([1, 2], ["a", "a"])
    with pytest.raises(ValueError, match="NaN at row 1"):
        separation([1, np.nan], [0, 1])
    for columns, message in ((["a", "a"], "more than one column"), (["a", "intercept"], "rename")):
        with pytest.raises(ValueError, match=message):
            separation(pd.DataFrame([[1, 2], [3, 5]], columns=columns), [0, 1])


def test_very_wide_tables_take_memory_in_proportion():
    X, y = probit.sample(12, 20_000, 1, rng=0)
    X[1], y[1] = X[0], 1 - y[0]
    tracemalloc.start()
    found, model = separation(X, y), ConstrainedLogisticRegression(1e6).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.rows.tolist() == list(range(2, 12))
    assert len(found.aliased) == 20_001 - 11
    assert model.predict_proba(X[:1])[0] == pytest.approx([0.5, 0.5], abs=1e-5)
    assert peak < 20 * X.nbytes


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("width", [0, 2])
def test_nothing_to_separate_with(width, intercept):
    found = separation(np.zeros((3, width)), [0, 1, 1], intercept)
    assert (found.kind, found.aliased) == ("none", tuple(range(width)))


def test_a_constant_intercept_column_does_not_excuse_repeated_names():
    X = pd.DataFrame([[1, 0, 1], [1, 1, 0], [1, 2, 2]], columns=["intercept", "a", "a"])
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        separation(X, [0, 0, 1])


def test_a_column_far_from_zero_does_not_hide_an_infinite_intercept():
    X = np.array([[1, 1], [1, 1], [0, 1], [0, 1], [1, 0], [0, 0]]) + np.array([2.0**26, 0])
    found = separation(X, [0, 1, 0, 1, 0, 0])
    assert found.infinite == {"intercept": -1, 1: 1}
    assert np.allclose(found.direction / found.direction[2], [-1, 0, 1])


def test_near_ties_in_one_column_do_not_blur_another():
    X = [[1, 2], [0, 3], [0, 2], [1, 2], [1 - 2e-10, 2 - 1e-10], [1 + 2e-10, 2 - 6e-11]]
    assert separation(X, [0, 1, 1, 0, 1, 0]).kind == "complete"


def test_rows_with_a_huge_code_are_left_on_the_boundary_to_rounding():
    x = np.array([99999999, -0.24, 0.31, 99999999, 1.06, -0.83])
    intercept, slope = separation(x, [1, 0, 0, 0, 0, 0]).direction
    assert abs(intercept + slope * x[0]) < 1e-15


def positively_dependent(rows):
    """Whether the one dependence among these rows has positive weights, in exact arithmetic."""
    equations = [list(column) for column in zip(*rows, strict=True)]
    for j in range(last := len(rows) - 1):
        pivot = next((i for i in range(j, len(equations)) if equations[i][j]), None)
        if pivot is None:
            return False
        equations[j], equations[pivot] = equations[pivot], equations[j]
        unit = [a / equations[j][j] for a in equations[j]]
        equations = [[a - row[j] * b for a, b in zip(row, unit, strict=True)] for row in equations]
        equations[j] = unit
    weights = [-row[last] for row in equations]
    return all(weight > 0 for weight in weights[:last]) and not any(weights[last:])


@pytest.mark.parametrize(
    ("kind", "seed", "most_rows"),
    [
        ("nearly redundant", 2880, 10),
        ("nearly redundant", 37, 8),
        ("missing-value code", 204, 8),
        ("missing-value code", 1997, 8),
        ("near ties", 31, 8),
        ("tiny rows", 17, 10),
    ],
)
def test_narrow_overlaps_agree_with_exact_arithmetic(kind, seed, most_rows):
    X, options = column_problem(kind, seed, most_rows)
    y = awkward_labels(X, seed)
    design = np.c_[np.ones(len(X)), X] if options["intercept"] else X
    signed = [[Fraction(x) for x in row] for row in design * np.where(y, 1, -1)[:, None]]
    separated = set(range(len(X)))
    for count in range(1, design.shape[1] + 2):
        for rows in combinations(range(len(X)), count):
            if positively_dependent([signed[t] for t in rows]):
                separated -= set(rows)
    assert set(separation(X, y, options["intercept"]).rows) == separated
