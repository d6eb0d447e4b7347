"""What commands put on the terminal: help, messages and the progress bar."""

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

_PLAIN_LINE_SECONDS = 30
_PLAIN_LINE_SHARE = 0.1


def silence_libraries() -> None:
    """Hides the log of TensorFlow's C++ code, unless TF_CPP_MIN_LOG_LEVEL asks for it.

    That code writes to descriptor 2 before it reads any setting. So Python gets a copy of the
    descriptor, and the original leads nowhere.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1"):
        return
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    warnings.simplefilter("ignore")
    for library in ("absl", "tensorflow", "matplotlib"):
        logging.getLogger(library).disabled = True


class _MessageHandler(logging.Handler):
    beside_rows = False

    def emit(self, record: logging.LogRecord) -> None:
        # Looks the streams up each time, since the progress bar swaps them while it runs.
        if record.levelno >= logging.WARNING and not hasattr(record, "in_summary"):
            print(f"warning: {record.getMessage()}", file=sys.stderr)
        else:
            print(
                record.getMessage(), file=sys.stderr if self.beside_rows else sys.stdout, flush=True
            )


@contextlib.contextmanager
def messages() -> Iterator[None]:
    """Prints the package's log."""
    logger, handler = logging.getLogger("keras_ensembles"), _MessageHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


@contextlib.contextmanager
def beside_rows(rows_are_printed: bool) -> Iterator[None]:
    """Keeps notes out of standard output while that holds a CSV."""
    _MessageHandler.beside_rows = rows_are_printed
    try:
        yield
    finally:
        _MessageHandler.beside_rows = False


def flag_help(values: flags.FlagValues) -> str:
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
    """One bar on a terminal. Elsewhere, a plain line now and then."""
    plain = not sys.stdout.isatty()
    left = bars.TimeRemainingColumn()
    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
    bar = bars.Progress(*columns, left, console=Console(), transient=True, disable=plain)
    task = bar.add_task("", total=1.0)
    last_time, last_share = time.monotonic(), 0.0

    def show(share: float, text: str) -> None:
        nonlocal last_time, last_share
        if share < bar.tasks[0].completed:  # The next stage of the work.
            bar.reset(task)
            last_share = 0.0
        bar.start()
        bar.update(task, completed=share, description=text)
        waited, advanced = time.monotonic() - last_time, share - last_share >= _PLAIN_LINE_SHARE
        if plain and waited >= _PLAIN_LINE_SECONDS * (0.1 if advanced else 1):
            forecast = f"  {left.render(bar.tasks[0])} left" if bar.tasks[0].time_remaining else ""
            print(f"{share:4.0%}  {text}{forecast}", flush=True)
            last_time, last_share = time.monotonic(), share

    try:
        yield show
    finally:
        if not plain:
            bar.stop()
