"""The information theory of logistic regression: regret, code length, and trust in a fit."""

from importlib import import_module
from typing import TYPE_CHECKING

from shtarkov._base.migrations import register_modules_of_0_1

# Loaded at once: threadpoolctl can limit OpenMP only if the library is already in the process.
from shtarkov._base.native import instruction_set as instruction_set

if TYPE_CHECKING:
    from shtarkov import plot as plot
    from shtarkov import polarizer as polarizer
    from shtarkov import probit as probit
    from shtarkov import reference as reference
    from shtarkov import theory as theory
    from shtarkov._base.errors import LimitError as LimitError
    from shtarkov._base.errors import ToleranceError as ToleranceError
    from shtarkov._base.results import CodeLength as CodeLength
    from shtarkov._base.results import Estimate as Estimate
    from shtarkov._choice.compare import Comparison as Comparison
    from shtarkov._choice.compare import compare as compare
    from shtarkov._choice.select import Candidate as Candidate
    from shtarkov._choice.select import Selection as Selection
    from shtarkov._choice.select import select as select
    from shtarkov._estimators.constrained import (
        ConstrainedLogisticRegression as ConstrainedLogisticRegression,
    )
    from shtarkov._estimators.mdl import MDLLogisticRegression as MDLLogisticRegression
    from shtarkov._inference.diagnose import Diagnosis as Diagnosis
    from shtarkov._inference.diagnose import diagnose as diagnose
    from shtarkov._inference.infer import infer as infer
    from shtarkov._inference.table import Inference as Inference
    from shtarkov._inference.table import JointTest as JointTest
    from shtarkov._predict.predictor import NMLPredictor as NMLPredictor
    from shtarkov._regret.regret import code_length as code_length
    from shtarkov._regret.regret import regret as regret
    from shtarkov._separation.separation import Separation as Separation
    from shtarkov._separation.separation import separation as separation

__version__ = "0.2.0"
register_modules_of_0_1()

# Names load on first use, so that importing the package does not import SciPy or scikit-learn.
_HOMES = {
    "Candidate": "_choice.select",
    "CodeLength": "_base.results",
    "Comparison": "_choice.compare",
    "ConstrainedLogisticRegression": "_estimators.constrained",
    "Diagnosis": "_inference.diagnose",
    "Estimate": "_base.results",
    "Inference": "_inference.table",
    "JointTest": "_inference.table",
    "LimitError": "_base.errors",
    "MDLLogisticRegression": "_estimators.mdl",
    "NMLPredictor": "_predict.predictor",
    "Selection": "_choice.select",
    "Separation": "_separation.separation",
    "ToleranceError": "_base.errors",
    "code_length": "_regret.regret",
    "compare": "_choice.compare",
    "diagnose": "_inference.diagnose",
    "infer": "_inference.infer",
    "instruction_set": "_base.native",
    "regret": "_regret.regret",
    "select": "_choice.select",
    "separation": "_separation.separation",
}
__all__ = [*_HOMES, "plot", "polarizer", "probit", "reference", "theory"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(import_module(f"shtarkov.{_HOMES[name]}"), name)
            return globals()[name]
        if name in __all__:
            return import_module(f"shtarkov.{name}")
        raise AttributeError(f"module 'shtarkov' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
