"""Writes and reads the prediction log, which has a JSON object on each line."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.settings import DEFAULT_LOG_SIZE, size_in_bytes
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.ownership import head

_log = get_logger(__name__)

_MIN_BYTES = 10_000
_START = b'{"format_version":0,"id":'
_KEYS = {"id", "time", "version", "input", "readable"}


def is_log(path: Path) -> bool:
    """Returns whether the file starts as a log does. A full disk may have cut its lines short."""
    starts = (re.sub(rb"\d+", b"0", x, count=1)[: len(_START)] for x in head(path).splitlines())
    return not path.is_dir() and all(map(_START.startswith, starts))


class PredictionLog:
    """Appends records to a file, and stays within a size by dropping the oldest.

    When the file reaches half of that size, it replaces the one whose name ends in `.1`.
    """

    def __init__(self, path: Path, size: str = DEFAULT_LOG_SIZE) -> None:
        if (limit := size_in_bytes(str(size))) < _MIN_BYTES:
            raise InputError(f"--log_size is written as 100MB, from 10kB. Received: {size!r}.")
        for own in (path, _older(path)):
            if own.exists() and not is_log(own):
                raise InputError(
                    f"{own} exists, and is no log of predictions. Choose another --log."
                )
        files.check_writable(path.parent)
        self.path, self._max_bytes, self._is_failing = path, int(limit / 2), False

    def append(self, records: Sequence[JsonObject]) -> int:
        """Writes the records, and returns how many were lost. It never raises an OSError."""
        written = 0
        try:
            for record in records:
                self._write(self._line(record))
                written += 1
        except (OSError, InputError) as error:
            if not self._is_failing:
                _log.warning("Predictions go on, but %s cannot be written: %s", self.path, error)
        self._is_failing = written < len(records)
        return len(records) - written

    def _line(self, record: JsonObject) -> bytes:
        content = {"format_version": files.FORMAT_VERSION, **record}
        line = json.dumps(content, separators=(",", ":"), default=str).encode() + b"\n"
        if len(line) > self._max_bytes and record.get("inputs"):
            return self._line(record | {"inputs": None})
        return line

    def _write(self, line: bytes) -> None:
        """Opens the file anew, since the user or `logrotate` may have moved it."""
        size = self.path.stat().st_size if self.path.exists() else 0
        if size and size + len(line) > self._max_bytes:
            files.move(self.path, _older(self.path), is_log)
            size = 0
        if not size:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            if size:  # A full disk or a crash may have left half a line.
                file.seek(size - 1)
                line = line if file.read(1) == b"\n" else b"\n" + line
            file.write(line)


def read_log(path: Path) -> Iterator[JsonObject | None]:
    """Yields each record, the oldest first, or None for a damaged line."""
    paths = [x for x in (_older(path), path) if x.is_file() and is_log(x)]
    if not paths or (path.exists() and not is_log(path)):
        raise InputError(f"{path} is no log of predictions. Pass the --log that `serve` wrote.")
    for part in paths:
        with part.open("rb") as file:
            yield from (_record(part, line) for line in file if line.strip())


def _record(path: Path, line: bytes) -> JsonObject | None:
    with contextlib.suppress(json.JSONDecodeError, UnicodeError, LookupError, TypeError):
        record: JsonObject = json.loads(line)
        files.check_record(path, record)
        return record if record.keys() >= _KEYS else None
    return None


def _older(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")
