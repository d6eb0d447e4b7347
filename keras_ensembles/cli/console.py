"""Prints help, log messages and the progress bar."""

import contextlib
import logging
import os
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator

from absl import flags
from rich import progress as bars
from rich.console import Console

# Without a terminal, a progress line is printed at this interval. It comes ten times as soon once
# the work has advanced by the fraction below.
_PLAIN_LINE_SECONDS = 30
_PLAIN_LINE_FRACTION = 0.1


def silence_libraries() -> None:
    """Hides the log of TensorFlow's C++ code, unless TF_CPP_MIN_LOG_LEVEL asks for it.

    That code writes to file descriptor 2 before it reads any setting. So Python gets a copy of the
    descriptor, and the original is redirected to the null device.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1"):
        return
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    with open(os.devnull, "w") as null_device:
        os.dup2(null_device.fileno(), 2)
    warnings.simplefilter("ignore")
    for library in ("absl", "tensorflow", "matplotlib"):
        logging.getLogger(library).disabled = True


class _MessageHandler(logging.Handler):
    """Prints warnings to standard error, and other messages to standard output if it is free."""

    stdout_is_reserved = False

    def emit(self, record: logging.LogRecord) -> None:
        # The streams are looked up each time, since the progress bar replaces them while it runs.
        if record.levelno >= logging.WARNING and not hasattr(record, "in_summary"):
            print(f"warning: {record.getMessage()}", file=sys.stderr)
        else:
            stream = sys.stderr if self.stdout_is_reserved else sys.stdout
            print(record.getMessage(), file=stream, flush=True)


@contextlib.contextmanager
def messages() -> Iterator[None]:
    """Prints the package's log messages for the duration of the block."""
    logger = logging.getLogger("keras_ensembles")
    handler = _MessageHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


@contextlib.contextmanager
def reserve_stdout(reserved: bool) -> Iterator[None]:
    """Sends all messages to standard error while a CSV goes to standard output."""
    _MessageHandler.stdout_is_reserved = reserved
    try:
        yield
    finally:
        _MessageHandler.stdout_is_reserved = False


def flag_help(values: flags.FlagValues) -> str:
    """Returns the help text of a command's flags."""
    entries = []
    for name in values:
        flag = values[name]
        default = f" Default: {flag.default}." if flag.default else ""
        label = f"--[no]{name}" if flag.boolean else f"--{name}"
        entries.append(
            textwrap.fill(
                flag.help + default,
                100,
                initial_indent=f"  {label:<22}",
                subsequent_indent=" " * 24,
            )
        )
    return "\n".join(entries)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[float, str], None]]:
    """Yields a progress callback. It draws a bar on a terminal, and otherwise prints lines."""
    plain = not sys.stdout.isatty()
    time_remaining = bars.TimeRemainingColumn()
    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
    bar = bars.Progress(*columns, time_remaining, console=Console(), transient=True, disable=plain)
    task = bar.add_task("", total=1.0)
    last_time = time.monotonic()
    last_fraction = 0.0

    def show(fraction: float, text: str) -> None:
        nonlocal last_time, last_fraction
        if fraction < bar.tasks[0].completed:  # The next stage of the work has begun.
            bar.reset(task)
            last_fraction = 0.0
        bar.start()
        bar.update(task, completed=fraction, description=text)
        waited = time.monotonic() - last_time
        advanced = fraction - last_fraction >= _PLAIN_LINE_FRACTION
        if plain and waited >= _PLAIN_LINE_SECONDS * (0.1 if advanced else 1):
            forecast = (
                f"  {time_remaining.render(bar.tasks[0])} left"
                if bar.tasks[0].time_remaining
                else ""
            )
            print(f"{fraction:4.0%}  {text}{forecast}", flush=True)
            last_time = time.monotonic()
            last_fraction = fraction

    try:
        yield show
    finally:
        if not plain:
            bar.stop()
