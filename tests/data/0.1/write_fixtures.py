"""Writes what a user of 0.1.0 can have stored, and the answers that release gave from it.

It runs only under shtarkov 0.1.0 (commit e3143ff), with SHTARKOV_ISA=baseline.
"""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import shtarkov
from shtarkov import _shards

assert (shtarkov.__version__, shtarkov.instruction_set()) == ("0.1.0", "baseline")
FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)


def rows(size, columns):
    return rng.normal(size=(size, columns)).round(2)


def store(name, value):
    (FOLDER / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(value), mtime=0))


def write_checkpoints():
    calls = {
        "enumerate": dict(X=rows(19, 3), epsilon=0.5),
        "count": dict(X=rng.integers(0, 3, (90, 3)), epsilon=0.5, intercept=True),
        "fourier": dict(X=rows(60, 2), epsilon=0.5),
        "sample": dict(X=rows(40, 4), epsilon=0.5, rng=1),
    }
    run, answers = _shards.Job.run, {}
    _shards._BATCH_SECONDS = 0  # one shard at a time
    for method, call in calls.items():
        call |= {"method": method, "threads": 1}
        budget = [np.inf, 0]

        def counted(job, first, count, threads, budget=budget):
            if budget[1] >= budget[0]:
                raise KeyboardInterrupt
            budget[1] += count
            return run(job, first, count, threads)

        _shards.Job.run = counted
        result = shtarkov.regret(**call, checkpoint=FOLDER / f"{method}-finished.checkpoint")
        budget[:] = budget[1] // 2, 0
        try:
            shtarkov.regret(**call, checkpoint=FOLDER / f"{method}-unfinished.checkpoint")
        except KeyboardInterrupt:
            call["X"] = call["X"].tolist()
            answers[method] = {"call": call, "value": result.value, "error": result.error}
    _shards.Job.run, _shards._BATCH_SECONDS = run, 0.25
    return answers


def write_estimators():
    X, queries = rows(30, 3), rows(4, 3)
    y = X @ [1.5, -1, 0] + rng.logistic(size=30) > 0
    frame, words = pd.DataFrame(X, columns=["a", "b", "c"]), np.where(y, "yes", "no")
    wide, wide_queries = rows(8, 12), rows(4, 12)
    mdl, constrained = shtarkov.MDLLogisticRegression, shtarkov.ConstrainedLogisticRegression
    models = {
        "mdl": (mdl(random_state=0).fit(X, y), queries),
        "mdl-frame": (mdl(0.5, False, False, 0).fit(frame, words), queries),
        "mdl-wide": (mdl().fit(wide, y[:8]), wide_queries),
        "mdl-measured": (mdl().fit(X[:14], y[:14]), queries),
        "constrained": (constrained(radius=1).fit(X, y), queries),
        "constrained-frame": (constrained().fit(frame, words), queries),
    }
    assert models["mdl-measured"][0].code_length_ > 0
    answers = {}
    for name, (model, new) in models.items():
        store(name, model)
        answers[name] = {"queries": new.tolist(), "coef_": model.coef_.tolist()}
        if hasattr(model, "feature_names_in_"):
            new = pd.DataFrame(new, columns=frame.columns)
        for method in ("predict", "predict_proba", "predict_proba_nml", "predict_regret"):
            if hasattr(model, method):
                answers[name][method] = getattr(model, method)(new).tolist()
        if isinstance(model, mdl):
            answers[name]["code_length"] = [model.code_length_, model.code_length_error_]
    store("mdl-unfitted", mdl(epsilon=2.0))
    store("constrained-unfitted", constrained(radius=2.0))
    return answers


def write_predictors():
    designs = {
        "coin": (np.zeros((6, 1)), 0.5),
        "exact": (rows(8, 2), 0.5),
        "fixed grid": (rows(26, 1), 0.5),
        "moving grid": (rows(60, 2), 30.0),
        "propagation": (rows(26, 5), 0.5),
    }
    answers = {}
    for name, (X, epsilon) in designs.items():
        predictor = shtarkov.NMLPredictor(X, epsilon, rng=0)
        assert predictor.method == name.replace("coin", "exact"), predictor
        labels, forecasts = rng.integers(0, 2, len(X)).tolist(), []
        for label in labels:
            if predictor.played == len(X) // 2:
                store(f"predictor-{name.replace(' ', '-')}", predictor)
            forecasts.append(predictor.predict())
            predictor.update(label)
        answers[name.replace(" ", "-")] = {"labels": labels, "forecasts": forecasts}
    return answers


def write_results():
    X = rows(40, 3)
    noisy, clean = X[:, 0] + rng.logistic(size=40) > 0, X[:, 0] > 0
    quasi = [[1, 0], [2, 0], [3, 0], [4, 0], [2, 1], [3, 1]], [0, 1, 0, 1, 1, 1]
    results = {
        "estimate": shtarkov.regret(X[:10], 0.5),
        "code-length": shtarkov.code_length(X[:10], noisy[:10], 0.5),
        "separation-none": shtarkov.separation(X, noisy),
        "separation-complete": shtarkov.separation(X, clean),
        "separation-quasi": shtarkov.separation(*quasi),
        "separation-read": shtarkov.separation(*quasi),
        "diagnosis-large-noise": shtarkov.diagnose(X, noisy, rng=0),
        "diagnosis-small-noise": shtarkov.diagnose(X, clean, rng=0),
        "selection": shtarkov.select(X, noisy, rng=0),
    }
    assert results["separation-read"].infinite
    answers = {}
    for name, result in results.items():
        store(name, result)  # before repr, which works out the lazy field of a separation
        answers[name] = repr(result)
    return answers


answers = {
    "checkpoints": write_checkpoints(),
    "estimators": write_estimators(),
    "predictors": write_predictors(),
    "results": write_results(),
}
(FOLDER / "answers.json").write_text(json.dumps(answers) + "\n")
