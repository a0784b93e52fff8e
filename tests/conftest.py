"""Shared fixtures, and the mark of tests that can depend on the instruction set: `-m numerical`."""

import numpy as np
import pytest
from long_runs import CALLS

import shtarkov
from shtarkov._run import checkpoint as _checkpoint
from shtarkov._run import shards as _shards

_NOT_NUMERICAL = (
    "test_atomic",
    "test_cli",
    "test_concurrency",
    "test_dataset",
    "test_executors",
    "test_factors_and_counts",
    "test_input",
    "test_layers",
    "test_limits",
    "test_long_runs",
    "test_package",
    "test_plot",
    "test_stored_checkpoints",
)
# An adversary's search measures a method, whose kernels shorter tests already cover.
_LONG_SEARCHES = ("test_worst_regret_on", "test_within_a_tenth_of_a_nat")


def pytest_collection_modifyitems(items):
    for item in items:
        left_out = item.path.name.startswith(_NOT_NUMERICAL) or item.name.startswith(_LONG_SEARCHES)
        if item.path.suffix == ".py" and not left_out:
            item.add_marker(pytest.mark.numerical)


@pytest.fixture(scope="module", params=CALLS)
def case(request):
    call = CALLS[request.param]
    return call, shtarkov.regret(**call)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(_shards, "_BATCH_SECONDS", 0.002)
    monkeypatch.setattr(_checkpoint, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(_checkpoint, "_SAVE_SHARE", np.inf)
