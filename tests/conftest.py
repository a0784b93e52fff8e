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


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.suffix == ".py" and not item.path.name.startswith(_NOT_NUMERICAL):
            item.add_marker(pytest.mark.numerical)
