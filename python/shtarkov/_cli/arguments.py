"""The commands, their flags and their help."""

import argparse
import codecs
import math
import re
from collections.abc import Callable
from typing import NoReturn

SUFFIXES = {
    "text": (),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "dta": (".dta",),
    "sav": (".sav", ".zsav"),
    "npy": (".npy",),
}
_EXAMPLES = {
    "infer": "shtarkov infer flowers.csv --target species --plot forest.png",
    "compare": "shtarkov compare flowers.csv --target species --models none=1 'log=log(width)'",
    "regret": "shtarkov regret flowers.csv --target species --epsilon 0.5",
    "fit": "shtarkov fit flowers.csv --target species --predict new.csv --output predicted.csv",
    "select": "shtarkov select flowers.csv --target species --seed 1",
    "diagnose": "shtarkov diagnose flowers.csv --target species --plot margins.png",
}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if not message.endswith(" --help'"):  # a command's own parser has said where to look
            message += f"; see '{self.prog} --help'"
        raise argparse.ArgumentError(None, message)


def parser() -> argparse.ArgumentParser:
    """Build the parser, which raises `argparse.ArgumentError` for a mistake."""
    top = _Parser(
        prog="shtarkov",
        description="The information theory of logistic regression, on a table in a file.",
        epilog=f"example:\n  {_EXAMPLES['regret']}\n\n'shtarkov COMMAND --help' lists its flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="store_true", help="print the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary, add_flags in (
        ("infer", "odds ratios, intervals and tests, also under separation", _infer),
        ("compare", "rank named models by code length, with AIC and BIC", _compare),
        ("regret", "how complex the model is on these features: its minimax regret", _regret),
        ("fit", "fit with the penalty of shortest code length, or within a radius", _fit),
        ("select", "rank the subsets of the features by code length", _select),
        ("diagnose", "whether a fit can be trusted: separation and noise level", _diagnose),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage="%(prog)s FILE [options]",
            epilog=f"example:\n  {_EXAMPLES[name]}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_argument(
            "file",
            metavar="FILE",
            help="a CSV, TSV, xlsx, Parquet, Stata, SPSS or npy file, or - for standard input",
        )
        add_flags(command)
        _columns(command, name)
        _rows(command)
        _running(command)
        _layout(command)
    return top


def _infer(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("model")
    model.add_argument(
        "--method", choices=("firth", "mle", "exact"), default="firth", help="(default: firth)"
    )
    _level_and_intercept(model.add_argument)
    model.add_argument("--offset", metavar="COLUMN", help="a known term of the log odds")
    model.add_argument(
        "--test",
        metavar="A,B",
        action="append",
        default=[],
        help="test that these are all zero; repeat the flag for each test",
    )
    model.add_argument("--output", metavar="FILE", help="also write the table to this CSV file")


def _compare(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("models")
    model.add_argument(
        "--models",
        metavar="NAME=TERMS",
        type=named_formula,
        nargs="+",
        action="extend",
        required=True,
        help="each is a formula, or columns with commas; 1 is the intercept alone",
    )
    model.add_argument(
        "--epsilon",
        type=number_or_auto,
        default="auto",
        help="0 for classical NML (default: auto, with which each model chooses its penalty)",
    )
    _progress(command.add_argument)


def _regret(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("model (give --epsilon or --radius)")
    weights = model.add_mutually_exclusive_group(required=True)
    weights.add_argument("--epsilon", type=float, help="the penalty is EPSILON |w|^2; 0 for none")
    weights.add_argument("--radius", type=float, help="the weights obey |w| <= RADIUS")
    _switch(model.add_argument, "--intercept", "add a free intercept", default=False)
    model.add_argument(
        "--code-length",
        action="store_true",
        help="give the code length of the --target labels: their fit plus the regret",
    )
    model.add_argument(
        "--method",
        choices=("auto", "enumerate", "count", "fourier", "sample"),
        default="auto",
        help="(default: auto, which chooses by predicted cost)",
    )
    model.add_argument(
        "--positives", type=count, metavar="K", help="sum only the labelings with K ones"
    )
    model.add_argument("--tol", type=float, help="the error to reach, in nats")
    long = command.add_argument_group("long runs")
    long.add_argument("--checkpoint", metavar="FILE", help="save to FILE, and resume from it")
    long.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _progress(long.add_argument)


def _fit(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("model")
    weights = model.add_mutually_exclusive_group()
    weights.add_argument(
        "--epsilon",
        type=number_or_auto,
        default="auto",
        help="the penalty is EPSILON |w|^2 (default: auto, the shortest code length)",
    )
    weights.add_argument(
        "--radius",
        type=number_or_auto,
        help="no penalty, but |w| <= RADIUS; auto is maximum likelihood wherever that exists",
    )
    _switch(model.add_argument, "--intercept", "fit an intercept", default=True)
    _switch(model.add_argument, "--standardize", "penalize standardized columns", default=True)
    _switch(model.add_argument, "--code-length", "report it, after the rest", default=True)
    _names(model.add_argument, "--unpenalized", "features that pay no penalty")
    model.add_argument(
        "--class-weight",
        type=class_weight,
        metavar="LABEL=W",
        nargs="+",
        help="a weight for each class, or balanced",
    )
    new = command.add_argument_group("predictions")
    new.add_argument("--predict", metavar="FILE", help="a second table with the same features")
    new.add_argument("--output", metavar="FILE", help="write them to this CSV file, not the screen")


def _select(command: argparse.ArgumentParser) -> None:
    _progress(command.add_argument)
    model = command.add_argument_group("model")
    _names(model.add_argument, "--keep", "features that are in every subset")
    model.add_argument("--max-features", type=count, metavar="N", help="the most in a subset")
    model.add_argument(
        "--groups",
        metavar="A,B",
        action="append",
        default=[],
        help="columns that enter or leave together; repeat the flag for each group",
    )


def _diagnose(command: argparse.ArgumentParser) -> None:
    _level_and_intercept(command.add_argument_group("model").add_argument)
    _progress(command.add_argument)


def _level_and_intercept(add: Callable[..., object]) -> None:
    add("--level", type=float, default=0.95, help="of intervals (default: 0.95)")
    _switch(add, "--intercept", "fit an intercept", default=True)


def _columns(command: argparse.ArgumentParser, name: str) -> None:
    default_target = "none" if name == "regret" else "the last column"
    group = command.add_argument_group("columns (in a file with no header: 0, 1, ...)")
    group.add_argument(
        "--target", metavar="COLUMN", help=f"the labels, not a feature (default: {default_target})"
    )
    group.add_argument("--positive", metavar="LABEL", help="class 1 (default: the larger of two)")
    _names(group.add_argument, "--columns", "the features (default: all but the target)")
    _names(group.add_argument, "--exclude", "columns to leave out")
    _names(group.add_argument, "--categorical", "columns that are factors, whatever they hold")
    command.set_defaults(formula=None)
    if name != "compare":
        example = "as in 'dose * sex + I(age**2)'; 'cured ~ ...' also names the target"
        group.add_argument("--formula", metavar="TERMS", help=f"the model, {example}")


def _rows(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("counts and missing values")
    group.add_argument(
        "--weights", "--sample-weight", metavar="COLUMN", help="how many rows each row stands for"
    )
    group.add_argument(
        "--trials", metavar="COLUMN", help="the target counts successes out of these"
    )
    group.add_argument(
        "--missing",
        metavar="CODE",
        nargs="+",
        action="extend",
        default=[],
        help="drop the rows that hold CODE, such as -9; COLUMN=CODE looks in one column",
    )
    group.add_argument(
        "--drop-missing",
        action="store_true",
        help="drop the rows with an empty cell, NA or the like",
    )


def _running(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("running and output")
    group.add_argument("--seed", "--rng", type=count, help="makes a sampled result repeat")
    group.add_argument("--threads", type=count, help="(default: every core)")
    group.add_argument(
        "--bits",
        dest="unit",
        action="store_const",
        const="bits",
        default="nats",
        help="report bits instead of nats",
    )
    group.add_argument("--json", action="store_true", help="print the result's fields as JSON")
    group.add_argument("--plot", metavar="FILE", help="draw the result to a .png, .svg or .pdf")


def _layout(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading (seldom needed)")
    group.add_argument("--format", choices=SUFFIXES, help="(default: by the file's suffix)")
    group.add_argument("--encoding", type=encoding, default="utf-8", help="(default: utf-8)")
    group.add_argument(
        "--separator", type=separator, metavar="CHAR", help="one character, 'tab' or 'space'"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument("--header-row", type=count, metavar="N", help="from 1; 0 if there is none")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def _names(add: Callable[..., object], flag: str, meaning: str) -> None:
    add(flag, metavar="A,B", nargs="+", action="extend", default=[], help=meaning)


def _progress(add: Callable[..., object]) -> None:
    _switch(add, "--progress", "show a progress bar (default: in a terminal)", default=None)


def _switch(add: Callable[..., object], flag: str, meaning: str, default: bool | None) -> None:
    said = "" if default is None else f" (default: {'yes' if default else 'no'})"
    add(flag, action=argparse.BooleanOptionalAction, default=default, help=meaning + said)


# argparse shows these functions' names: "invalid count value: '-1'".


def number_or_auto(text: str) -> float | str:
    """Read a number, or the word auto."""
    return text if text == "auto" else float(text)


def named_formula(text: str) -> tuple[str, str]:
    """Read NAME=TERMS, or terms that are their own name. Commas between terms add them."""
    named = re.fullmatch(r"([^=(`]+)=(.*)", text, re.DOTALL)
    name, terms = named.groups() if named else (text, text)
    depth, pieces = 0, re.split(r"(`[^`]*`|[(),])", terms)
    for place, piece in enumerate(pieces):
        depth += (piece == "(") - (piece == ")")
        pieces[place] = "+" if piece == "," and not depth else piece
    return name.strip(), "".join(pieces).strip() or "1"


def class_weight(text: str) -> tuple[str, float]:
    """Read LABEL=WEIGHT, or the word balanced."""
    label, _, weight = text.rpartition("=")
    return (text, math.nan) if text == "balanced" else (label, float(weight))


def count(text: str) -> int:
    """Read a whole number that is not negative."""
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def separator(text: str) -> str:
    """Read one character, or its name."""
    character = _SEPARATORS.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError(text)
    return character


def encoding(text: str) -> str:
    """Read the name of a text encoding."""
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise ValueError(text) from None
