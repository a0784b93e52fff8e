"""Pickles of 0.1 load and work, and new pickles depend on no private name."""

import copy
import gzip
import json
import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shtarkov
from shtarkov import theory
from shtarkov._base import migrations

FOLDER = Path(__file__).parent / "data" / "0.1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
X = np.random.default_rng(0).normal(size=(30, 5))
Y = X[:, 0] + X[:, 1] > X[:, 2] ** 3

# Every public class that can be stored, newly made.
FRESH = {
    "Estimate": lambda: shtarkov.regret(X[:8], 0.5),
    "CodeLength": lambda: shtarkov.code_length(X[:8], Y[:8], 0.5),
    "Separation": lambda: shtarkov.separation(X, X[:, 0] > 0),
    "Diagnosis": lambda: shtarkov.diagnose(X, Y, rng=0),
    "Inference": lambda: shtarkov.infer(X, Y),
    "JointTest": lambda: shtarkov.infer(X, Y).test([0, 1]),
    "Comparison": lambda: shtarkov.compare(X, Y, {"one": [0], "two": [0, 1]}),
    "Selection": lambda: shtarkov.select(X[:12, :2], Y[:12], rng=0),
    "Candidate": lambda: FRESH["Selection"]().ranking[0],
    "MDLLogisticRegression": lambda: shtarkov.MDLLogisticRegression().fit(X, Y),
    "ConstrainedLogisticRegression": lambda: shtarkov.ConstrainedLogisticRegression().fit(X, Y),
    "NMLPredictor": lambda: shtarkov.NMLPredictor(X, 0.5, rng=0),
    "Bounds": lambda: theory.radius_bounds(100, 2, 1.0),
    "Eigenvalues": lambda: theory.information_eigenvalues(1.0, 3),
    "Ratio": lambda: theory.Ratio(0.1, 0.01, "sample"),
}


def names_in(stored):
    """The module and name of each class or function that a pickle of protocol 3 refers to."""
    return {
        tuple(text.split()) for op, text, _ in pickletools.genops(stored) if op.name == "GLOBAL"
    }


def stored_again(value):
    stored = pickle.dumps(value, protocol=3)
    for module, name in names_in(stored):
        if module.startswith("shtarkov"):
            assert "._" not in module and name in sys.modules[module].__all__
        else:
            assert module.split(".")[0] in ("numpy", "builtins")
    assert "_version" in [text for _, text, _ in pickletools.genops(stored)]
    return pickle.loads(stored)


@pytest.fixture(params=["as 0.1 stored it", "stored again"])
def load(request):
    def load(name):
        value = pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))
        return stored_again(value) if request.param == "stored again" else value

    return load


@pytest.mark.parametrize("name", ANSWERS["estimators"])
def test_an_estimator_predicts_as_it_did(name, load):
    model, answers = load(name), dict(ANSWERS["estimators"][name])
    queries = answers.pop("queries")
    if hasattr(model, "feature_names_in_"):
        queries = pd.DataFrame(queries, columns=["a", "b", "c"])
    assert model.coef_.tolist() == answers.pop("coef_")
    assert model.predict(queries).tolist() == answers.pop("predict")
    if "code_length" in answers:
        value, error = answers.pop("code_length")
        model.random_state = 0
        assert abs(model.code_length_ - value) <= error + model.code_length_error_
    for method, expected in answers.items():
        np.testing.assert_allclose(getattr(model, method)(queries), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["mdl", "mdl-unfitted", "constrained", "constrained-unfitted"])
def test_an_estimator_fits_as_a_new_one_does(name, load):
    model = load(name)
    new = type(model)(**model.get_params())
    assert (model.fit(X, Y).predict_proba(X) == new.fit(X, Y).predict_proba(X)).all()


@pytest.mark.parametrize("name", ANSWERS["predictors"])
def test_a_predictor_plays_on_and_plays_again(name, load):
    predictor, answers = load(f"predictor-{name}"), ANSWERS["predictors"][name]
    for start in predictor.horizon // 2, 0:
        assert predictor.played == start
        for label, expected in list(zip(answers["labels"], answers["forecasts"], strict=True))[
            start:
        ]:
            assert predictor.predict() == pytest.approx(expected, abs=1e-5)
            predictor.update(label)
        predictor.reset()


@pytest.mark.parametrize("name", ANSWERS["results"])
def test_a_result_reports_what_it_did(name, load):
    report, expected = repr(load(name)), ANSWERS["results"][name]
    if name.startswith("diagnosis"):  # its verdict has moved from after the regime to the top
        report, expected = report.partition("\n")[2], re.sub(r"(?<=-noise)\. .*", "", expected)
    assert report == expected


def test_results_of_the_theory_load():
    ratio = (
        b"\x80\x02cshtarkov.theory._average\n_Ratio\n)\x81"
        + pickle.dumps({"value": 0.5, "error": 0.25, "method": "sample"}, protocol=2)[2:-1]
    )
    assert pickle.loads(ratio + b"b.") == theory.Ratio(0.5, 0.25, "sample")
    assert pickle.loads(b"cshtarkov.theory._radius\nBounds\n.") is theory.Bounds
    assert pickle.loads(b"cshtarkov.theory._information\nEigenvalues\n.") is theory.Eigenvalues


@pytest.mark.parametrize("name", ["predictor-exact", "separation-quasi"])
def test_loading_needs_no_import_before_it(name):
    script = "import gzip, pickle, sys; repr(pickle.load(gzip.open(sys.argv[1])))"
    subprocess.run([sys.executable, "-c", script, FOLDER / f"{name}.pickle.gz"], check=True)


@pytest.mark.parametrize("name", FRESH)
def test_a_new_pickle_names_only_public_classes(name):
    value = FRESH[name]()
    for other in stored_again(value), copy.deepcopy(value):
        assert type(other).__name__ == name and repr(other) == repr(value)
        if hasattr(value, "predict_proba"):
            assert (other.predict_proba(X) == value.predict_proba(X)).all()


def test_every_public_class_is_stored_with_a_version():
    for module in shtarkov, theory, shtarkov.probit:
        for member in (getattr(module, name) for name in module.__all__):
            if isinstance(member, type) and not issubclass(member, Exception):
                assert issubclass(member, migrations.Stored)


def test_versions_upgrade_in_order_and_a_later_one_is_refused(monkeypatch):
    first = pickle.dumps(shtarkov.Estimate(1.0, 0.5, "a"))
    steps = [lambda state, end=end: state | {"method": state["method"] + end} for end in "bc"]
    with monkeypatch.context() as patch:
        patch.setitem(migrations._UPGRADES, "Estimate", steps)
        third = pickle.dumps(pickle.loads(first))
        assert pickle.loads(third).method == "abc"
    with pytest.raises(ValueError, match="upgrade shtarkov"):
        pickle.loads(third)
