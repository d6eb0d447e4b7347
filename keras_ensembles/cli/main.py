"""Dispatches to a command, parses its flags, and prints any error as one line."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from absl import flags

from keras_ensembles.cli import console, startup
from keras_ensembles.config import machine
from keras_ensembles.errors import InputError, TrainingError, naming_flags, unknown_name

COMMANDS = (
    "train",
    "update",
    "evaluate",
    "compare",
    "predict",
    "export",
    "report",
    "flops",
    "study",
    "decompose",
    "suggest",
    "label",
    "explain",
    "serve",
    "monitor",
    "distill",
)
_RESUMABLE_COMMANDS = ("train", "update", "study", "decompose")
_HELP_ARGUMENTS = {"-h", "--help", "--helpfull", "--helpshort", "help"}


def main() -> None:
    """Runs the `keras-ensembles` command, and exits with its status."""
    os.environ.update(machine.kernel_environment(), KERAS_BACKEND="tensorflow")
    console.silence_libraries()
    startup.skip_unused_imports()
    startup.collect_garbage_rarely()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _terminate)
    sys.exit(run(sys.argv[1:]))


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that it is cleaned up after in the same way as Ctrl-C."""


def _terminate(signal_number: int, frame: object) -> None:
    raise _Terminated


@naming_flags()
def run(arguments: Sequence[str]) -> int:
    """Runs a command, and returns its exit status.

    The status is 2 for invalid input, 1 for a failure, 130 for Ctrl-C and 143 for SIGTERM.
    """
    try:
        with console.messages():
            return _dispatch(arguments)
    except (InputError, TrainingError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        message = "Stopped."
        if arguments[0] in _RESUMABLE_COMMANDS:
            message += " Finished members are kept, and the same command resumes."
        elif arguments[0] == "distill":
            message += " The same command resumes."
        print(message, file=sys.stderr)
        return 143 if isinstance(stop, _Terminated) else 130


def _dispatch(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in _HELP_ARGUMENTS:
        print("Usage: keras-ensembles COMMAND [--help] [--flagfile=FILE] [--flag=value ...]\n")
        for name in COMMANDS:
            print(f"  {name:<10} {_command(name).__doc__}")
        return 0
    name, *rest = arguments
    command, values = _command(name), flags.FlagValues()
    command.define(values)
    if (_HELP_ARGUMENTS - {"help"}) & set(rest):
        print(f"keras-ensembles {name}: {command.__doc__}\n")
        print(console.flag_help(values))
        return 0
    try:
        _, *extra = values([name, *rest])
    except flags.UnrecognizedFlagError as error:
        raise unknown_name(
            f"flag of {name}:", f"--{error.flagname}", (f"--{f}" for f in values)
        ) from None
    except flags.Error as error:
        raise InputError(f"{error} See `keras-ensembles {name} --help`.") from None
    if extra:
        raise InputError(f"Unexpected argument {extra[0]!r}. Flags are written as --name=value.")
    return int(command.run(values) or 0)


def _command(name: str) -> ModuleType:
    """Imports the module of a command."""
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    return importlib.import_module(f"keras_ensembles.cli.{name}")
