"""The installed package: what it ships, what it imports, and the examples in its docstrings."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shtarkov
from shtarkov._base.native import core

PACKAGE = Path(shtarkov.__file__).parent
MODULES = [
    module.name
    for module in pkgutil.walk_packages(shtarkov.__path__, "shtarkov.")
    if not module.name.startswith(("shtarkov._core", "shtarkov._cpu", "shtarkov.__main__"))
]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    module = importlib.import_module(name)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner(optionflags=flags)
    # Read from the source, as doctest's own finder skips a class that gives its public module.
    for node in ast.walk(ast.parse(Path(module.__file__).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = ast.get_docstring(node) or ""
            runner.run(parser.get_doctest(text, dict(vars(module)), name, module.__file__, 0))
    assert runner.failures == 0


def public_objects(module):
    for name in module.__all__:
        member = getattr(module, name)
        yield from public_objects(member) if inspect.ismodule(member) else [member]


def test_every_public_name_has_an_example():
    assert not [item for item in public_objects(shtarkov) if ">>>" not in (item.__doc__ or "")]


def test_the_stubs_list_the_functions_of_the_core():
    stubs = ast.parse((PACKAGE / "_core.pyi").read_text())
    listed = {
        node.name: [argument.arg for argument in node.args.args]
        for node in stubs.body
        if isinstance(node, ast.FunctionDef)
    }
    assert listed == {
        name: re.findall(r"(\w+): ", function.__doc__)
        for name, function in vars(core).items()
        if inspect.isbuiltin(function)
    }
    assert (PACKAGE / "py.typed").exists()


def test_a_first_regret_imports_nothing_heavy():
    script = "import sys, shtarkov; shtarkov.regret([1, 2, 3], 0.5); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "sklearn", "pandas", "pyarrow", "matplotlib", "tqdm"} & set(loaded)


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("objdump"), reason="needs objdump on x86"
)
@pytest.mark.parametrize(
    ("module", "has_avx"), [("_cpu", False), ("_core_baseline", False), ("_core_avx2", True)]
)
def test_the_baseline_holds_no_avx_instruction(module, has_avx):
    path = importlib.util.find_spec(f"shtarkov.{module}").origin
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", path], text=True)
    # The name of every AVX instruction starts with v.
    assert bool(re.search(r":\s+v[a-z]+", listing)) == has_avx
    assert "%zmm" not in listing
