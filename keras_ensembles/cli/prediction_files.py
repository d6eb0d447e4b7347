"""Opens the CSV output of `predict` and `suggest`."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from keras_ensembles.errors import InputError

# A file that starts with one of these holds earlier predictions, and may be overwritten.
_HEADERS = (
    b"input,label,confidence,",
    b"input,prediction,",
    b"input,labels,probability_",
    b"input,anomaly_score,",
)


@contextlib.contextmanager
def opened(name: str | None) -> Iterator[IO[str]]:
    """Yields a stream to the named file, or to standard output if there is no name.

    The file is replaced only when the block succeeds, and only if it is empty or holds earlier
    predictions.
    """
    from keras_ensembles import files

    if not name:
        yield sys.stdout
        return
    path = Path(name).expanduser()
    if path.exists() and not _is_replaceable(path):
        raise InputError(
            f"{path} exists and holds no earlier predictions. Choose another --output."
        )
    files.clear_leftovers(path.parent)
    with files.staged(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        yield file


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(99)
    return not start or start.startswith(_HEADERS)
