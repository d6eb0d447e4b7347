"""Detects a Jupyter kernel, keeps TensorFlow's log out of its cells, and draws progress bars."""

import contextlib
import functools
import html
import importlib
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

from keras_ensembles.config import machine
from keras_ensembles.config.settings import ProgressCallback

_REDRAW_SECONDS = 0.2


def in_notebook() -> bool:
    """Returns whether this process is a kernel of Jupyter, Colab or the like."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


@functools.cache
def silence_tensorflow() -> None:
    """In a notebook, imports TensorFlow without its log, unless TF_CPP_MIN_LOG_LEVEL asks for it.

    Its C++ code writes to file descriptor 2 before it reads any setting, so that descriptor leads
    to the null device until TensorFlow has looked for its devices.
    """
    if not in_notebook() or os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1"):
        return
    if "tensorflow" not in sys.modules:
        os.environ.update(machine.kernel_environment(), TF_CPP_MIN_LOG_LEVEL="3")
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), 2)
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(original, 2)
        os.close(original)
    for library in ("absl", "tensorflow"):  # They warn of retracing, which members do on purpose.
        logging.getLogger(library).setLevel(logging.ERROR)
    # The hub's client warns on import without ipywidgets, and then draws its bars as text.
    warnings.filterwarnings("ignore", "IProgress not found")


@contextlib.contextmanager
def shown_progress(given: ProgressCallback | None) -> Iterator[ProgressCallback]:
    """Yields the caller's callback if there is one, or else one that draws a bar in a notebook."""
    if given or not in_notebook():
        yield given or (lambda share, text: None)
        return
    from IPython.display import HTML, display

    bar: Any = None
    drawn_at = 0.0

    def show(share: float, text: str) -> None:
        nonlocal bar, drawn_at
        if bar is None or time.monotonic() - drawn_at >= _REDRAW_SECONDS:
            markup = HTML(f'<progress value="{share:.3f}"></progress> {html.escape(text)}')
            if bar is None:
                bar = display(markup, display_id=True)
            else:
                bar.update(markup)
            drawn_at = time.monotonic()

    try:
        yield show
    finally:
        if bar is not None:
            bar.update(HTML(""))
