"""Marks the tests whose outcome can depend on the instruction set: `pytest -m numerical`."""

import pytest

_NOT_NUMERICAL = (
    "test_atomic",
    "test_cli",
    "test_concurrency",
    "test_dataset",
    "test_factors_and_counts",
    "test_input",
    "test_layers",
    "test_limits",
    "test_long_runs",
    "test_package",
    "test_plot",
)
# An adversary's search measures a method, whose kernels shorter tests already cover.
_LONG_SEARCHES = ("test_worst_regret_on", "test_within_a_tenth_of_a_nat")


def pytest_collection_modifyitems(items):
    for item in items:
        left_out = item.path.name.startswith(_NOT_NUMERICAL) or item.name.startswith(_LONG_SEARCHES)
        if item.path.suffix == ".py" and not left_out:
            item.add_marker(pytest.mark.numerical)
