"""A rank past a limit is refused before the reduction, and no other is."""

import numpy as np
import pytest

import shtarkov
from shtarkov._data.basis import Basis
from shtarkov._regret import rank_bound
from shtarkov._regret.problem import Problem


@pytest.mark.parametrize("call", [shtarkov.NMLPredictor, shtarkov.regret])
def test_a_large_square_table_is_refused_before_the_reduction(call, monkeypatch):
    monkeypatch.setattr(Basis, "of", None)
    with pytest.raises(shtarkov.LimitError, match="rank"):
        call(np.random.default_rng(0).normal(size=(2002, 2001)), 0.5)


def test_a_factor_with_thousands_of_levels_is_refused_before_the_reduction(monkeypatch):
    monkeypatch.setattr(Basis, "of", None)
    levels = np.random.default_rng(0).permutation(3000)
    with pytest.raises(shtarkov.LimitError, match="rank"):
        shtarkov.NMLPredictor(np.eye(3000)[levels], 0.5)


def test_the_bound_never_passes_the_rank(monkeypatch):
    monkeypatch.setattr(rank_bound, "_WORTH_SECONDS", 0)
    rng, proved = np.random.default_rng(0), 0
    for _ in range(200):
        rank, intercept = rng.integers(7, 14), bool(rng.integers(2))
        X = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, 20)) + rng.integers(2)
        X *= 10 ** rng.uniform(-1, 1, 20) * 10.0 ** rng.choice([-100, -12, 0, 100])
        problem = Problem.checked(X, rng.choice([0, 0.5]), None, intercept)
        if rank_bound.rank_exceeds(problem, 10):
            proved += 1
            assert problem.rank > 10
    assert proved > 30
