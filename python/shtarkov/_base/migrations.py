"""Pickles: the form in which public classes are stored, and how those of earlier releases load."""

import sys
from collections import namedtuple
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, TypeAlias

State: TypeAlias = dict[str, Any]


class Stored:
    """A public class whose pickle names its public module, and holds plain data and a version.

    Private objects among its attributes are stored as dicts, which `_restore` must rebuild.
    """

    _stored_as: ClassVar[str]  # the key in _UPGRADES, which a user's subclass inherits

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("shtarkov."):
            cls.__module__, cls._stored_as = cls.__module__.partition("._")[0], cls.__name__

    def _state(self) -> State:
        return dict(vars(self))

    def _restore(self, state: State) -> None:
        vars(self).update(state)

    def __getstate__(self) -> State:
        return {**_plain(self._state()), "_version": 1 + len(_UPGRADES.get(self._stored_as, ()))}

    def __setstate__(self, stored: State) -> None:
        state, upgrades = _plain(stored), _UPGRADES.get(self._stored_as, ())
        version = state.pop("_version", 1)  # 0.1 stored none
        if version > 1 + len(upgrades):
            raise ValueError(f"a later release stored this {self._stored_as}: upgrade shtarkov")
        for upgrade in upgrades[version - 1 :]:
            state = upgrade(state)
        self._restore(state)


def _plain(value: Any) -> Any:
    """The value, with each private object in it turned into a dict of its attributes."""
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, Stored) or not type(value).__module__.startswith("shtarkov."):
        return value
    return _plain(value._asdict() if hasattr(value, "_asdict") else vars(value))


def _name_the_strategy(state: State) -> State:
    """0.1 told its strategies apart by their classes, and their attributes tell them too."""
    strategy = state["_strategy"] = state.pop("_forecaster")
    if "_posteriors" in strategy:
        strategy["kind"] = "propagation"
        _keep_the_bayesian_mixture(strategy)
    elif "_atoms" in strategy:
        strategy["kind"] = "moving grid" if "_until" in strategy else "fixed grid"
        if "_until" in strategy:
            spacing = (0.6, 0.9, 1.4, 1.7)[len(strategy["_design"]["metric"]) - 1]
            first = (strategy.pop("_first_until"), 0.0, strategy["_depth"])
            strategy |= {"_spacing": spacing, "_ball": None, "_first": first, "_blur": 0.0}
            strategy |= {"_one": 0.5, "_chance": 1.0, "_edge_share": 2e-3}
    else:
        strategy["kind"] = "exact" if "_levels" in strategy else "coin"
    return state


def _keep_the_bayesian_mixture(strategy: State) -> None:
    """0.1's propagation is today's with no sites for the Hessian: its tables, padded with zeros."""
    import numpy as np

    (size, rank), refits = strategy["_design"]["rows"].shape, strategy.pop("_refits")
    padding = ((0, rank * (rank + 1) // 2 + 2 * size + 3), (0, 0))
    strategy["_prior"] = np.pad(strategy["_prior"], padding)
    strategy["_tables"] = np.pad(strategy.pop("_posteriors"), padding)[None]
    strategy["_looked_ahead"] = strategy["_unsettled"] = False
    strategy["_effort"] = dict(least=refits, most=refits, early=0, looks_ahead=False, stride=0)


def _add_encoding(state: State) -> State:
    """An estimator of 0.1 took numeric columns as they were."""
    if "coef_" in state:
        names = tuple(state.get("feature_names_in_", ())) or range(state["n_features_in_"])
        state["_encoding"] = {"variables": names}
    return state | {"formula": None}


def _split_off_training_rows(state: State) -> State:
    """0.1 predicted from its training rows' basis. A fitted model keeps the rows that it has."""
    state |= {"class_weight": None, "unpenalized": None, "keep_data": "coef_" in state}
    training, scaling, posterior = (
        state.pop(f"_{k}", None) for k in ("training", "scaling", "posterior")
    )
    if "coef_" not in state:
        return state
    import numpy as np

    basis, labels, epsilon, intercept = training
    factor, size = scaling["factor"], len(labels)
    centre = scaling["centre"] + basis["centre"] / np.where(factor > 0, factor, 1)
    scales = basis["scales"][intercept:]
    axes = basis["directions"][:, intercept:] * scales
    rows = (basis["rows"][:, intercept:] * scales) @ axes.T

    # Row 0 is for the constant. The weights that the penalty pinned were dropped.
    to_basis = np.vstack([np.isinf(basis["scales"]) / size**0.5, basis["directions"]])
    weights = np.column_stack([posterior["_weights"], posterior["_whitener"]])
    table, loadings = to_basis[:, : len(weights)] @ weights, np.ones(len(weights))
    # Outside the rows' span, the variance is the prior's: |z|^2 less the part along the axes.
    radial = 0.5 / epsilon if epsilon and len(scales) < len(centre) else 0.0
    if radial:
        table = np.hstack([table, np.pad(axes, ((1, 0), (0, 0)))])
        loadings = np.append(loadings, np.full(len(scales), -radial))
    predictive = {"centre": centre, "factor": factor, "table": table, "loadings": loadings[None]}
    predictive |= {"shares": np.ones(1), "radial": radial, "normal": False}
    scaled = {"rows": rows, "centre": centre, "factor": factor, "unit": 1.0}
    state["_classifier"] = {
        "coef": state["coef_"],
        "intercept": state["intercept_"],
        "epsilon": epsilon,
        "margins": [],
        "predictive": predictive | {"sharpness": posterior["_sharpness"]},
        "training": (
            scaled | {"squares": np.square(rows).sum(axis=0)},
            (intercept, labels, None),
            np.empty(0, np.intp),
        ),
    }
    return state


# For each class, the steps from the state of version 1 (release 0.1) to 2, from 2 to 3, and so on.
_UPGRADES: dict[str, tuple[Callable[[State], State], ...]] = {
    "Diagnosis": (lambda state: {**state, "counts": None},),
    "Separation": (
        lambda state: (
            state | {"positive": None, "pure_levels": (), "n_separated": float(len(state["rows"]))}
        ),
    ),
    "NMLPredictor": (_name_the_strategy,),
    "ConstrainedLogisticRegression": (_add_encoding,),
    "MDLLogisticRegression": (_add_encoding, _split_off_training_rows),
    "Candidate": (lambda state: state | {"probability": float("nan")},),
    "Selection": (lambda state: state | {"shares": {}, "positive": None},),
}


class _Retired:
    """Receives the attributes of a private class of 0.1."""


# The private modules that pickles of 0.1 name, and where each name in them has gone.
_MODULES_OF_0_1: dict[str, dict[str, str | type]] = {
    "_results": {"Estimate": "shtarkov:Estimate", "CodeLength": "shtarkov:CodeLength"},
    "_constrained": {"ConstrainedLogisticRegression": "shtarkov:ConstrainedLogisticRegression"},
    "_mdl": {"MDLLogisticRegression": "shtarkov:MDLLogisticRegression"},
    "_select": {"Selection": "shtarkov:Selection", "Candidate": "shtarkov:Candidate"},
    "_diagnose": {"Diagnosis": "shtarkov:Diagnosis"},
    "_predictor": {"NMLPredictor": "shtarkov:NMLPredictor", "_Coin": _Retired},
    "_forecasters": {},
    "_forecasters.exact": {"Exact": _Retired},
    "_forecasters.grid": {"FixedGrid": _Retired, "MovingGrid": _Retired},
    "_forecasters.propagation": {"Propagation": _Retired},
    "_posterior": {"Posterior": _Retired},
    "_penalty": {"Scaling": namedtuple("Scaling", "centre factor")},
    "_problem": {
        "Basis": namedtuple("Basis", "rows scales directions centre amplification"),
        "Design": namedtuple("Design", "rows metric ball"),
    },
    # A Separation whose `infinite` was never read holds the call that works it out.
    "_cone": {name: f"shtarkov._separation.cone:{name}" for name in ("Cone", "Vectors")},
    "_separation": {
        "Separation": "shtarkov:Separation",
        "_named_signs": "shtarkov._separation.separation:_named_signs",
    },
}


def names_of_0_1(module: str) -> Callable[[str], object]:
    """A ``__getattr__`` for a module, through which pickle finds the names that it had in 0.1."""

    def find(name: str) -> object:
        target = _MODULES_OF_0_1[module].get(name)
        if target is None:
            raise AttributeError(f"module 'shtarkov.{module}' has no attribute {name!r}")
        if isinstance(target, type):
            return target
        home, _, name = target.partition(":")
        return getattr(import_module(home), name)

    return find


def register_modules_of_0_1() -> None:
    """Let pickle import the modules that are gone. `_separation` is a package, and does its own."""
    for name in _MODULES_OF_0_1.keys() - {"_separation"}:
        module = sys.modules[f"shtarkov.{name}"] = ModuleType(f"shtarkov.{name}")
        vars(module)["__getattr__"] = names_of_0_1(name)
