"""Benchmarks and studies. Run each from the repository's root: ``python -m bench.<name>``."""

import sys
from pathlib import Path

# What both use, such as the adversary, lives with the tests, which must run without this folder.
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
