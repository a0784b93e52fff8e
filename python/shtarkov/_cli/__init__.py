"""The `shtarkov` command. Whatever goes wrong ends as one line on standard error."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

import shtarkov
from shtarkov._base.results import printable
from shtarkov._cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = parser().parse_args(arguments)
        if options.version:
            print(f"shtarkov {shtarkov.__version__} ({shtarkov.instruction_set()})")
        elif options.command is None:
            parser().print_help(sys.stderr)
            return 2
        else:
            from shtarkov._cli.commands import run  # late, so that --help is quick

            with warnings.catch_warnings(record=True) as caught:
                notes = run(options)
            for note in notes + [str(warning.message) for warning in caught]:
                _tell("note", note)
    except KeyboardInterrupt:
        _tell("error", "interrupted")
        return 130
    except BrokenPipeError:  # as in `shtarkov ... | head`; the exit must not flush the pipe again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        _tell("error", _explain(error))
        return 2 if isinstance(error, argparse.ArgumentError) else 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError | ImportError | argparse.ArgumentError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _tell(kind: str, message: str) -> None:
    print(f"shtarkov: {kind}: {printable(' '.join(message.split()))}", file=sys.stderr)
