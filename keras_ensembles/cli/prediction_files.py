"""Where `predict` and `suggest` write their rows."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from keras_ensembles.errors import InputError

_HEADERS = (b"input,label,confidence,", b"input,prediction,", b"input,labels,probability_")


@contextlib.contextmanager
def opened(name: str | None) -> Iterator[IO[str]]:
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
        return not (start := file.read(99)) or start.startswith(_HEADERS)
