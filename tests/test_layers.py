"""Imports and includes point one way."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import shtarkov

PACKAGE = Path(shtarkov.__file__).parent
CPP = Path(__file__).parent.parent / "cpp"
# From the bottom up. Each uses only itself and those before it.
LAYERS = [
    *("_base", "_run", "_data", "_solver", "_separation", "_fit", "_regret"),
    *("probit", "polarizer", "theory", "_predict", "_inference", "_choice"),
    *("_estimators", "_plots", "plot", "_cli", "__main__"),
]
CPP_LAYERS = ["simd", "parallel", "linalg", "data", "loss", "solver", "methods", "bindings"]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """For each module, those that it imports. The lazy top of the package is left out."""
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
    }
    return {
        module: {other for other in paths if f"shtarkov.{other}" in names}
        for module, names in ((module, set(imported_names(paths[module]))) for module in paths)
    }


def test_no_modules_import_each_other(imports):
    assert set(TopologicalSorter(imports).static_order()) == set(imports)


def test_each_folder_imports_only_those_below(imports):
    def layer(module):
        return LAYERS.index(module.split(".")[0])

    library = [module for module in imports if not module.startswith("reference")]
    assert not [(a, b) for a in library for b in imports[a] if layer(b) > layer(a)]


def test_the_twins_share_only_type_names_with_the_library(imports):
    twins = {module for module in imports if module.startswith("reference")}
    assert set().union(*map(imports.get, twins)) - twins == {"_base.types"}
    assert not {module for module in imports.keys() - twins if imports[module] & twins}


@pytest.mark.skipif(not CPP.exists(), reason="needs the C++ sources")
@pytest.mark.parametrize("layer", CPP_LAYERS)
def test_each_layer_of_the_core_includes_only_those_below(layer):
    text = "".join(path.read_text(encoding="utf-8") for path in (CPP / layer).rglob("*.?pp"))
    assert set(re.findall(r'#include "(\w+)/', text)) <= {
        *CPP_LAYERS[: CPP_LAYERS.index(layer) + 1]
    }
    for word, owner in (("pybind11", "bindings"), ("#pragma omp", "parallel"), ("_mm", "simd")):
        assert (word in text) == (layer == owner)
