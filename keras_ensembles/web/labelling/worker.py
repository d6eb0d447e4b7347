"""The process in which the page trains or exports.

It reads one request as a line of JSON, and writes a line of JSON for each event. It ends when its
standard input closes, so it never outlives the page's server.
"""

import contextlib
import json
import logging
import os
import shutil
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import psutil

from keras_ensembles.aliases import Keywords
from keras_ensembles.config import machine
from keras_ensembles.errors import InputError, TrainingError, naming_flags

Send = Callable[..., None]


def main() -> None:
    os.environ.update(machine.kernel_environment(), KERAS_BACKEND="tensorflow")
    # The events get a descriptor of their own, so that a library's output cannot mix with them.
    events = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    request = json.loads(sys.stdin.readline())
    # On Windows, importing NumPy hangs while a thread reads standard input, so it reads a copy.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()

    def send(**event: object) -> None:
        events.write(json.dumps(event) + "\n")
        events.flush()

    logging.getLogger("keras_ensembles").addHandler(_WarningHandler(send))
    try:
        with naming_flags():
            send(result=_TASKS[request.pop("task")](send, **request))
    except (InputError, TrainingError, OSError) as error:
        send(error=error.args[0] if isinstance(error, InputError) else str(error))
    except Exception as error:
        send(error=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())


def kill_tree(process: psutil.Process) -> None:
    """Kills a process and the workers that it has started."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()


def _end_with_parent(pipe: int) -> None:
    while os.read(pipe, 1):
        pass
    kill_tree(psutil.Process())


class _WarningHandler(logging.Handler):
    def __init__(self, send: Send) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "in_summary"):
            self._send(warning=record.getMessage())


def _train(send: Send, dataset: str, run_dir: str, settings: Keywords) -> str:
    from keras_ensembles.api.training import train

    def progress(fraction: float, text: str) -> None:
        send(fraction=fraction, text=text)

    train(dataset, run_dir, progress=progress, overwrite=True, **settings)
    return run_dir


def _export(send: Send, run_dir: str, format: str, folder: str) -> str:
    """Returns the file to download, which is an archive if the export has several files."""
    from keras_ensembles.api.ensemble import load
    from keras_ensembles.exports.formats import named_format

    send(fraction=None, text="Converting the model, and checking its predictions")
    output = Path(folder, "export", named_format(format).DEFAULT_NAME)
    load(run_dir).export(output, format)
    if output.is_file() and list(output.parent.iterdir()) == [output]:
        return str(output)
    return shutil.make_archive(str(Path(folder, format)), "zip", output.parent)


_TASKS: dict[str, Callable[..., str]] = {"train": _train, "export": _export}
