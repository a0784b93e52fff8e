"""The four commands: each calls the library once and says how to show the result."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import shtarkov
from shtarkov._base.results import with_error
from shtarkov._cli.dataset import Dataset, find_all, load, load_new_rows
from shtarkov._cli.output import (
    PICTURE_SUFFIXES,
    aligned,
    as_json,
    fields_of,
    write_csv,
    write_picture,
)
from shtarkov._data.checks import INTERCEPT

_CONNECT_SECONDS = 10


class _Report(NamedTuple):
    fields: dict[str, Any]
    text: str
    draw: Callable[[], Any]
    predictions: Sequence[Sequence[object]] = ()


def run(options: Namespace) -> list[str]:
    """Carry out a command. Return what the user should know about how the file was read."""
    _check_outputs(options)
    data = load(options, labelled=options.command != "regret" or options.code_length)
    command = {"regret": _regret, "fit": _fit, "select": _select, "diagnose": _diagnose}
    unit = "bits" if options.bits else "nats"
    level = shtarkov.instruction_set()  # this loads the core, whose threads can then be limited
    with ExitStack() as stack:
        if options.threads:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(options.threads))
        report = command[options.command](options, data, unit)
        if options.json:
            about = {"unit": unit, "instruction_set": level, "design_columns": data.design.columns}
            labels = {"target": data.target, "classes": data.classes} if data.classes else {}
            print(as_json(report.fields | about | labels), flush=True)
        else:
            print(f"{report.text}\n\n{_describe(data, level)}", flush=True)
        if report.predictions and options.output:
            write_csv(options.output, report.predictions)
        if options.plot:
            write_picture(options.plot, report.draw)
    return data.notes


def _check_outputs(options: Namespace) -> None:
    """Refuse before the work what would fail after it, or would overwrite the user's data."""
    paths = {flag: getattr(options, flag, None) for flag in ("predict", "checkpoint", "output")}
    if paths["output"] and not paths["predict"]:
        raise ValueError("--output is for predictions; name the rows to predict with --predict")
    if paths["output"] and Path(options.output).suffix.lower() not in ("", ".csv", ".tsv", ".txt"):
        raise ValueError("--output writes text; end its name with .csv or .tsv")
    if options.plot:
        if Path(options.plot).suffix.lower() not in PICTURE_SUFFIXES:
            raise ValueError(f"end the name after --plot with one of {', '.join(PICTURE_SUFFIXES)}")
        import_module("shtarkov.plot")
    others = [Path(path) for path in (options.file, paths["predict"], paths["checkpoint"]) if path]
    for path in map(Path, filter(None, (paths["output"], options.plot))):
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"cannot write {path}; name a file in a folder that exists")
        if path.exists() and any(other.exists() and path.samefile(other) for other in others):
            raise ValueError(f"{path} is an input too and would be lost; write to another file")


def _describe(data: Dataset, level: str) -> str:
    rows, columns = data.design.values.shape
    lines = [("rows", str(rows)), ("features", str(columns)), ("instruction set", level)]
    if data.classes:
        lines.insert(2, ("class 1", f"{data.target} = {data.classes[1]}"))
    return aligned(lines)


def _regret(options: Namespace, data: Dataset, unit: str) -> _Report:
    inputs: Any = (data.design, data.labels) if options.code_length else (data.design,)
    name = "code_length" if options.code_length else "regret"
    shared = {key: getattr(options, key) for key in ("intercept", "method", "tol", "threads")}
    with _cluster(options.scheduler) as executor:
        result = getattr(shtarkov, name)(
            *inputs,
            options.epsilon,
            radius=options.radius,
            rng=options.seed,
            progress=options.progress,
            executor=executor,
            checkpoint=options.checkpoint,
            **shared,
        )
    fields = fields_of(result, unit)
    lines = [(name.replace("_", " "), f"{with_error(fields['value'], fields['error'])} {unit}")]
    lines += [(part, f"{fields[part]:.6g}") for part in ("fit", "complexity") if part in fields]
    lines.append(("method", result.method))

    def draw() -> Any:
        plot = getattr(shtarkov.plot, name)
        return plot(*inputs, options.epsilon or None, rng=options.seed, **shared)

    return _Report(fields, aligned(lines), draw)


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'shtarkov[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor()


def _fit(options: Namespace, data: Dataset, unit: str) -> _Report:
    new_rows = load_new_rows(options, data) if options.predict else None
    fit = _fit_by_code_length if options.radius is None else _fit_in_ball
    model, report = fit(options, data, unit)
    weights = dict(zip(data.design.columns, model.coef_[0].tolist(), strict=True))
    offset = float(model.intercept_[0])
    terms = [(INTERCEPT, offset)] * options.intercept + [*weights.items()]
    table = aligned([("coefficient", "feature"), *((f"{w: .6g}", name) for name, w in terms)])
    fields = {"coef_": weights, "intercept_": offset} | report.fields
    report = report._replace(fields=fields, text=f"{table}\n\n{report.text}")
    if new_rows is None:
        return report

    new_table, design = new_rows
    data.notes.extend(f"{options.predict}: {note}" for note in new_table.notes)
    chances = model.predict_proba(design.values)[:, 1].tolist()
    labels = (data.classes[chance > 0.5] for chance in chances)
    header = ("row", "probability", "prediction")
    rows = [*zip(new_table.row_numbers, chances, labels, strict=True)]
    if options.output:
        return report._replace(predictions=[header, *rows])
    fields["predictions"] = [dict(zip(header, row, strict=True)) for row in rows]
    table = aligned([header, *((row, f"{chance:.6g}", label) for row, chance, label in rows)])
    return report._replace(text=f"{report.text}\n\n{table}")


def _fit_by_code_length(options: Namespace, data: Dataset, unit: str) -> tuple[Any, _Report]:
    X, y, intercept = data.design.values, data.labels, options.intercept
    model = shtarkov.MDLLogisticRegression(
        options.epsilon, intercept, options.standardize, random_state=options.seed
    ).fit(X, y)
    fields: dict[str, Any] = {"epsilon_": model.epsilon_}
    lines = [("epsilon", f"{model.epsilon_:.4g}")]
    try:
        if options.code_length:
            names = ("code_length_", "code_length_error_")
            length = fields_of({name: getattr(model, name) for name in names}, unit)
            fields |= length
            lines.append(("code length", f"{with_error(*length.values())} {unit}"))
    except (shtarkov.LimitError, shtarkov.ToleranceError):
        data.notes.append("the code length is left out: this table is past the limits of regret")

    def draw() -> Any:
        from shtarkov._data.scaling import Scaling

        scaled = Scaling.of(X, intercept).apply(X) if options.standardize else X
        return shtarkov.plot.code_length(
            scaled, y, model.epsilon_ or None, intercept=intercept, rng=options.seed
        )

    return model, _Report(fields, aligned(lines), draw)


def _fit_in_ball(options: Namespace, data: Dataset, unit: str) -> tuple[Any, _Report]:
    X, y, intercept = data.design.values, data.labels, options.intercept
    model = shtarkov.ConstrainedLogisticRegression(options.radius, intercept).fit(X, y)
    names = ("norm_", "direction_", "on_boundary_")
    fields = fields_of({name: getattr(model, name) for name in names}, unit)
    bound = "yes" if model.on_boundary_ else "no"
    text = aligned([("norm", f"{model.norm_:.6g}"), ("on the boundary", bound)])

    def draw() -> Any:
        return shtarkov.plot.diagnosis(shtarkov.diagnose(X, y, intercept, rng=options.seed))

    return model, _Report(fields, text, draw)


def _select(options: Namespace, data: Dataset, unit: str) -> _Report:
    group_of = {feature.column: feature.column for feature in data.design.features}
    grouped: set[str] = set()
    for typed in options.groups:
        group = find_all(data.table, [typed])
        for name in group:
            if name not in group_of or name in grouped:
                raise ValueError(f"column {name!r} is no feature, or is in two --groups")
            group_of[name] = group[0]
        grouped.update(group)
    groups = [group_of[feature.column] for feature in data.design.features for _ in feature.names]
    result = shtarkov.select(
        data.design, data.labels, groups=groups, rng=options.seed, progress=options.progress
    )
    fields = fields_of(result, unit)
    in_unit = tuple(replace(subset, **fields_of(subset, unit)) for subset in result.ranking)
    text = str(replace(result, ranking=in_unit)).replace("nats", unit, 1)
    return _Report(fields, text, lambda: shtarkov.plot.ranking(result))


def _diagnose(options: Namespace, data: Dataset, unit: str) -> _Report:
    result = shtarkov.diagnose(
        data.design, data.labels, options.intercept, level=options.level, rng=options.seed
    )
    return _Report(fields_of(result, unit), str(result), lambda: shtarkov.plot.diagnosis(result))
