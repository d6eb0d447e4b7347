"""The handle of a running server. It needs none of the `serve` extra's packages."""

import html
import os
from collections.abc import Callable
from pathlib import Path

from keras_ensembles.errors import InputError


class ServerHandle:
    """A server that `label` or `Ensemble.serve` has started.

    In a notebook, the server runs in the background until `stop` is called or the kernel ends.
    Anywhere else those functions block, and the server has stopped by the time that they return.

    Attributes:
        url: The address of its page.
        token: The password that clients need, or an empty string if there is none.
    """

    def __init__(
        self,
        url: str,
        token: str,
        stop: Callable[[], None],
        switch: Callable[[Path], None] | None = None,
    ) -> None:
        self.url, self.token, self._stop, self._switch = url, token, stop, switch

    def switch(self, run_dir: str | os.PathLike[str]) -> None:
        """Moves a running `serve` to another run, and drops no request.

        If that run does not load, this raises an InputError, and the old one stays in service.
        """
        if self._switch is None:
            raise InputError("Only a server of predictions that is still running can switch.")
        self._switch(Path(run_dir).expanduser())

    def stop(self) -> None:
        """Stops the server and frees its port. A second call does nothing."""
        self._stop()

    def __repr__(self) -> str:
        return f"ServerHandle(url={self.url!r})"

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        return f'Open <a href="{url}" target="_blank">{url}</a>. <code>stop()</code> ends it.'
