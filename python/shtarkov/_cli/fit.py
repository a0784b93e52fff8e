"""The `fit` command. It calls what the estimators call, and so does not wait for scikit-learn."""

import math
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import shtarkov
from shtarkov._base.arguments import as_nonnegative, as_positive
from shtarkov._base.results import with_error
from shtarkov._base.types import Floats
from shtarkov._cli.inputs import Inputs
from shtarkov._cli.output import Report, aligned, fields_of, write_csv
from shtarkov._cli.predictions import load_new_rows
from shtarkov._data.checks import INTERCEPT
from shtarkov._data.dataset import Dataset
from shtarkov._data.table import Matrix


class _Model(NamedTuple):
    coef: Floats  # one row for two classes, and otherwise one for each
    intercept: Floats
    probabilities: Callable[[Matrix], Floats]
    report: Report


def fit(options: Namespace, given: Inputs) -> Report:
    """Fit, and predict for the rows of a second file."""
    unpenalized = options.radius == "auto" or options.epsilon == 0
    data = Dataset.labelled(
        given.X,
        given.y,
        intercept=options.intercept,
        penalized=not unpenalized,
        classes="many",
        **given.arguments,
    )
    new_rows = load_new_rows(options, given, data.encoding) if options.predict else None
    model = (_by_code_length if options.radius is None else _in_ball)(options, given, data)

    names = [*map(str, data.names)]
    weights = [dict(zip(names, row, strict=True)) for row in model.coef.tolist()]
    fields: dict[str, Any] = {"coef_": weights[0], "intercept_": float(model.intercept[0])}
    heading: tuple[str, ...] = ("coefficient",)
    if len(weights) > 1:
        heading = given.classes
        by_class = {"coef_": weights, "intercept_": model.intercept.tolist()}
        fields = {key: dict(zip(heading, each, strict=True)) for key, each in by_class.items()}
    terms = [(INTERCEPT, model.intercept)] * data.intercept + [
        *zip(names, model.coef.T, strict=True)
    ]
    table = [(*heading, "feature"), *((*(f"{w: .6g}" for w in row), name) for name, row in terms)]
    fields |= model.report.fields
    parts = [aligned(table), model.report.text]
    if new_rows is not None:
        header, *rows = new_rows.predictions(model.probabilities, given.classes)
        if options.output:
            write_csv(options.output, [header, *rows])
        else:
            fields["predictions"] = [dict(zip(header, row, strict=True)) for row in rows]
            parts.insert(1, aligned([header, *([*map(_shown, row)] for row in rows)]))
    return model.report._replace(fields=fields, text="\n\n".join(parts), columns=names)


def _shown(cell: object) -> object:
    return f"{cell:.6g}" if isinstance(cell, float) else "" if cell is None else cell


def _by_code_length(options: Namespace, given: Inputs, data: Dataset) -> _Model:
    from shtarkov._choice.classifier import fit_classifier, with_class_weights

    epsilon = None if options.epsilon == "auto" else as_nonnegative(options.epsilon, "epsilon")
    if options.class_weight:
        balanced = any(math.isnan(weight) for _, weight in options.class_weight)
        wanted = "balanced" if balanced else dict(options.class_weight)
        data = with_class_weights(replace(data, classes=np.array(given.classes)), wanted)
    free = data.encoding.positions(given.terms(options.unpenalized), "--unpenalized")
    model = fit_classifier(data, epsilon, options.standardize, free)

    def code_length() -> tuple[dict[str, Any], str]:
        if not options.code_length or len(model.coef) > 1:
            return {}, ""
        try:
            length = model.code_length(options.seed)
        except ValueError as error:
            given.notes.append(f"the code length is left out: {error}")
            return {}, ""
        fields = {"code_length_": length.value, "code_length_error_": length.error}
        fields = fields_of(fields, options.unit)
        return fields, f"code length  {with_error(*fields.values())} {options.unit}"

    def draw() -> Any:
        problem = model.scaled_problem()
        return shtarkov.plot.code_length(**problem, epsilon=model.epsilon or None, rng=options.seed)

    text = f"epsilon      {model.epsilon:.4g}"
    report = Report({"epsilon_": model.epsilon}, text, [], draw, code_length)
    return _Model(model.coef, model.intercept, model.probabilities, report)


def _in_ball(options: Namespace, given: Inputs, data: Dataset) -> _Model:
    from shtarkov._fit.constrained import ball_attributes, fit_constrained

    if options.class_weight or options.unpenalized:
        raise ValueError("--class-weight and --unpenalized do not go with --radius")
    radius = None if options.radius == "auto" else as_positive(options.radius, "radius")
    result = fit_constrained(data, radius)
    fields = fields_of(ball_attributes(result), options.unit)
    bound = "yes" if result.on_boundary else "no"
    text = aligned([("norm", f"{fields['norm_']:.6g}"), ("on the boundary", bound)])
    if radius is None and result.on_boundary:
        found = shtarkov.separation(given.X, given.y, options.intercept, **given.arguments)
        fields["separation"] = given.with_file_rows(fields_of(found, options.unit))
        text += (
            f"\n\n{found}\nThe size of those coefficients comes from the bound, not from the data. "
            "'shtarkov infer' gives finite estimates, with intervals."
        )

    def probabilities(matrix: Matrix) -> Floats:
        log_odds = np.asarray(matrix @ result.coef) + result.intercept
        return np.asarray(np.exp(-np.logaddexp(0, np.outer(log_odds, (1, -1)))))

    def draw() -> Any:
        found = shtarkov.diagnose(
            given.X, given.y, options.intercept, rng=options.seed, **given.arguments
        )
        return shtarkov.plot.diagnosis(found)

    report = Report(fields, text, [], draw)
    return _Model(result.coef[None], np.array([result.intercept]), probabilities, report)
