"""What commands put on the terminal: help, messages and the progress bar."""

import contextlib
import datetime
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
    def emit(self, record: logging.LogRecord) -> None:
        # Looks the streams up each time, since the progress bar swaps them while it runs.
        if record.levelno >= logging.WARNING:
            print(f"warning: {record.getMessage()}", file=sys.stderr)
        else:
            print(record.getMessage(), flush=True)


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
    remaining = _Forecast()
    if not sys.stdout.isatty():
        yield _plain_lines(remaining)
        return
    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
    bar = bars.Progress(
        *columns, bars.TextColumn("{task.fields[left]}"), console=Console(), transient=True
    )
    task = bar.add_task("", total=1.0, left="")

    def show(share: float, text: str) -> None:
        bar.start()
        bar.update(task, completed=share, description=text, left=remaining(share))

    try:
        yield show
    finally:
        bar.stop()


def _plain_lines(remaining: Callable[[float], str]) -> Callable[[float, str], None]:
    last_time, last_share = time.monotonic(), 0.0

    def show(share: float, text: str) -> None:
        nonlocal last_time, last_share
        left = remaining(share)
        if (
            time.monotonic() - last_time >= _PLAIN_LINE_SECONDS
            or share - last_share >= _PLAIN_LINE_SHARE
        ):
            print(f"{share:4.0%}  {text}  {left}".rstrip(), flush=True)
            last_time, last_share = time.monotonic(), share

    return show


class _Forecast:
    """The time left. It counts from the first real progress, which leaves start-up out."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def __call__(self, share: float) -> str:
        now = time.monotonic()
        if self._first is None and share > 0:
            self._first = now, share
        if self._first is None or share <= self._first[1] or now - self._first[0] < 2:
            return ""
        seconds = (now - self._first[0]) / (share - self._first[1]) * (1 - share)
        return f"{datetime.timedelta(seconds=round(seconds))} left"
