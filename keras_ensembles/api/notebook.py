"""Detects a Jupyter kernel, and draws progress bars in it."""

import contextlib
import html
import sys
import time
from collections.abc import Iterator

from keras_ensembles.config.settings import ProgressCallback, no_progress

_REDRAW_SECONDS = 0.2


def in_notebook() -> bool:
    """Returns whether this process is a kernel of Jupyter, Colab or the like."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


@contextlib.contextmanager
def shown_progress(given: ProgressCallback | None) -> Iterator[ProgressCallback]:
    """Yields the caller's callback if there is one, or else one that draws a bar in a notebook."""
    if given or not in_notebook():
        yield given or no_progress
        return
    from IPython.display import HTML, display

    bar = None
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
