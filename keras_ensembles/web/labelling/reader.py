"""The background thread that reads the inputs, and guesses from the class names."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from keras_ensembles.api.pool import Pool
from keras_ensembles.web.labelling.zero_shot import ZeroShotClassifier

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_STOP_SECONDS = 30  # A download may take far longer, and is not waited for.


class Reader:
    """Does the page's slow work.

    Attributes:
        pool: The inputs, whose embeddings it fills in.
        is_done: Whether no more inputs will be read.
        failures: What has gone wrong, in sentences for the page.
    """

    def __init__(self, pool: Pool, zero_shot: ZeroShotClassifier | None = None) -> None:
        self.pool, self._zero_shot = pool, zero_shot
        self.is_done = False
        self.failures: list[str] = []
        self._request: tuple[tuple[str, ...], list[int]] = ((), [])
        self._guesses: dict[tuple[tuple[str, ...], int], str | None] = {}

    @contextlib.contextmanager
    def running(self, first: Sequence[int]) -> Iterator[None]:
        """Works during the block. It reads the rows in `first` before all others."""
        stop = threading.Event()
        thread = threading.Thread(target=self._work, args=(first, stop), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(_STOP_SECONDS)

    def guesses(self, rows: list[int], names: Sequence[str]) -> dict[int, str]:
        """Returns the guesses from the names if all are ready, and otherwise asks for them."""
        if not self._zero_shot or not self._zero_shot.applies(self.pool, names):
            return {}
        self._request = key, _ = tuple(names), rows
        if self.is_guessing:
            return {}
        return {row: name for row in rows if (name := self._guesses.get((key, row)))}

    def zero_shot_embeddings(self) -> dict[int, np.ndarray]:
        """Returns a copy of the embeddings that were computed for the guesses from the names."""
        rows = dict(self._zero_shot.embeddings if self._zero_shot else {})
        return {row: x for row, x in rows.items() if row in self.pool.embeddings}

    def has_guessed(self, names: Sequence[str]) -> bool:
        """Returns whether any row has a guess among these names, so that the network is loaded."""
        return any(key == tuple(names) for key, _ in list(self._guesses))

    @property
    def is_guessing(self) -> bool:
        names, rows = self._request
        return bool(self._zero_shot) and any((names, row) not in self._guesses for row in rows)

    def _work(self, first: Sequence[int], stop: threading.Event) -> None:
        try:
            for batch in self.pool.batches(first):
                if stop.is_set():
                    return
                self.pool.read(batch)
                self._guess()
        except Exception as error:  # The page must say why nothing more comes.
            self._fail(f"Reading the inputs failed: {error}")
        self.is_done = True
        while self._zero_shot and not stop.wait(_POLL_SECONDS):
            self._guess()

    def _guess(self) -> None:
        names, wanted = self._request
        rows = [row for row in dict.fromkeys(wanted) if (names, row) not in self._guesses]
        if not (self._zero_shot and rows):
            return
        try:
            guesses = self._zero_shot.predict(rows, names)
        except Exception as error:  # Labelling goes on without these guesses.
            self._zero_shot = None
            self._fail(f"There are no guesses from the class names: {error}")
        else:
            self._guesses.update({(names, row): guess for row, guess in guesses.items()})

    def _fail(self, message: str) -> None:
        self.failures.append(message)
        _log.warning("%s", message)
