"""The commands: each calls the library once and says how to show the result."""

from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import shtarkov
from shtarkov._base.results import with_error
from shtarkov._cli.fit import fit
from shtarkov._cli.inputs import Inputs, load
from shtarkov._cli.messages import with_file_rows, with_flags
from shtarkov._cli.output import (
    PICTURE_SUFFIXES,
    Report,
    aligned,
    fields_of,
    show,
    write_csv,
    write_picture,
)
from shtarkov._data.checks import INTERCEPT

_CONNECT_SECONDS = 10
_TABLE: tuple[str, ...] = ("coef", "standard_error", "low", "high", "p_value")
_TABLE += ("odds_ratio", "odds_ratio_low", "odds_ratio_high")


def run(options: Namespace) -> list[str]:
    """Carry out a command. Return what the user should know about how the file was read."""
    _check_outputs(options)
    formulas = [formula for _, formula in getattr(options, "models", ())]
    data = load(options, options.command != "regret" or options.code_length, formulas)
    command = {
        "infer": _infer,
        "compare": _compare,
        "regret": _regret,
        "fit": fit,
        "select": _select,
        "diagnose": _diagnose,
    }
    level = shtarkov.instruction_set()  # this loads the core, whose threads can then be limited
    with _explained(options, data), ExitStack() as stack:
        if options.threads:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(options.threads))
        report = command[options.command](options, data)
        about = {"unit": options.unit, "instruction_set": level, "design_columns": report.columns}
        about |= {"target": data.target, "classes": data.classes} if data.classes else {}
        show(report, about, _describe(data, report, level), options.json)
        if options.plot:
            write_picture(options.plot, report.draw)
    return [*map(with_flags, data.notes)]


@contextmanager
def _explained(options: Namespace, data: Inputs) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        second_file = getattr(options, "predict", None)
        if second_file and str(error).startswith(f"{second_file}: "):
            raise
        raise ValueError(with_file_rows(with_flags(str(error)), data)) from None


def _check_outputs(options: Namespace) -> None:
    """Refuse before the work what would fail after it, or would overwrite the user's data."""
    paths = {flag: getattr(options, flag, None) for flag in ("predict", "checkpoint", "output")}
    if paths["output"] and not paths["predict"] and options.command == "fit":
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


def _describe(data: Inputs, report: Report, level: str) -> str:
    lines = [("rows", data.size()), ("features", str(len(report.columns)))]
    if len(data.classes) == 2:
        lines.append(("class 1", f"{data.target} = {data.classes[1]}"))
        lines.append(("class 0", f"{data.target} = {data.classes[0]}"))
    return aligned([*lines, ("instruction set", level)])


def _regret(options: Namespace, data: Inputs) -> Report:
    inputs: Any = (data.X, data.y) if options.code_length else (data.X,)
    name = "code_length" if options.code_length else "regret"
    shared = {key: getattr(options, key) for key in ("intercept", "method", "tol", "threads")}
    shared |= data.arguments
    if "sample_weight" in shared and not options.code_length:
        shared["trials"] = shared.pop("sample_weight") * shared.get("trials", 1)
    if options.positives is not None:
        if options.code_length or options.plot:
            raise ValueError("--positives does not go with --code-length or --plot")
        shared["positives"] = options.positives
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
    fields = fields_of(result, options.unit)
    length = f"{with_error(fields['value'], fields['error'])} {options.unit}"
    lines = [(name.replace("_", " "), length)]
    lines += [(part, f"{fields[part]:.6g}") for part in ("fit", "complexity") if part in fields]
    lines.append(("method", result.method))

    def draw() -> Any:
        plot = getattr(shtarkov.plot, name)
        return plot(*inputs, options.epsilon or None, rng=options.seed, **shared)

    columns = data.coded_names(options.intercept, penalized=options.epsilon != 0)
    return Report(fields, aligned(lines), columns, draw)


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor()


def _select(options: Namespace, data: Inputs) -> Report:
    result = shtarkov.select(
        data.X,
        data.y,
        groups=[data.terms([word]) for word in options.groups] or None,
        keep=data.terms(options.keep) or None,
        max_features=options.max_features,
        rng=options.seed,
        progress=options.progress,
        **data.arguments,
    )
    unit = options.unit
    in_unit = tuple(replace(subset, **fields_of(subset, unit)) for subset in result.ranking)
    text = _in_unit(replace(result, ranking=in_unit), unit)
    columns = data.coded_names(True, penalized=True)
    return Report(fields_of(result, unit), text, columns, lambda: shtarkov.plot.ranking(result))


def _diagnose(options: Namespace, data: Inputs) -> Report:
    result = shtarkov.diagnose(
        data.X,
        data.y,
        options.intercept,
        level=options.level,
        rng=options.seed,
        progress=options.progress,
        **data.arguments,
    )
    fields = fields_of(result, options.unit)
    fields["separation"] = data.with_file_rows(fields["separation"])
    return Report(
        fields,
        str(result),
        _without_intercept(result.separation),
        lambda: shtarkov.plot.diagnosis(result),
    )


def _infer(options: Namespace, data: Inputs) -> Report:
    shared = {key: getattr(options, key) for key in ("method", "level", "intercept")}
    result = shtarkov.infer(data.X, data.y, **shared, **data.arguments)
    asked = {word: result.test(data.terms([word])) for word in options.test}
    ratios = {name: getattr(result, name) for name in _TABLE[-3:]}
    fields = fields_of(result, options.unit)
    fields |= fields_of(ratios | {"tests": result.tests | asked}, options.unit)
    fields["separation"] = data.with_file_rows(fields["separation"])
    if options.output:
        rows = zip(result.columns, *(fields[name] for name in _TABLE), strict=True)
        write_csv(options.output, [("term", *_TABLE), *rows])
    text = "\n".join(map(str, [result, *asked.values()]))
    columns = _without_intercept(result.separation)
    return Report(fields, text, columns, lambda: shtarkov.plot.forest(result))


def _compare(options: Namespace, data: Inputs) -> Report:
    if len(models := dict(options.models)) < len(options.models):
        raise ValueError("two of the --models have the same name")
    shared = {key: getattr(options, key) for key in ("epsilon", "threads", "progress")}
    result = shtarkov.compare(data.X, data.y, models, rng=options.seed, **shared, **data.arguments)
    fields = fields_of(result, options.unit)
    lengths = {name: fields[name] for name in ("code_length", "error", "excess")}
    text = _in_unit(replace(result, **lengths), options.unit)
    return Report(fields, text, [*data.kinds], lambda: shtarkov.plot.comparison(result))


def _in_unit(result: object, unit: str) -> str:
    return str(result).replace("(nats)", f"({unit})", 1)


def _without_intercept(found: "shtarkov.Separation") -> list[str]:
    return [*map(str, found.columns[found.columns[:1] == (INTERCEPT,) :])]
