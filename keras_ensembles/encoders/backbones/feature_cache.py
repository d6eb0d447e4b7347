"""Caches each image's features on disk, so that a later run only computes those of new images."""

import contextlib
import hashlib
import logging
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from keras_ensembles import files
from keras_ensembles.config import machine

_log = logging.getLogger(__name__)

# The number in the file name is the version of the format.
_FILE = "features-1.sqlite"
# This many rows take about 1 GB. The oldest rows are evicted first.
_MAX_ROWS = 100_000
_CORRUPTION_ERRORS = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX", "SQLITE_NOTADB")


def cache_path() -> Path:
    return machine.cache_folder() / _FILE


class FeatureCache:
    """A best-effort SQLite cache. If it cannot be used, the features are simply computed."""

    def __init__(self) -> None:
        self._usable = True
        self._lock = threading.Lock()

    def features(
        self, backbone: str, images: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Returns the images' features, and calls `compute` on those that are not cached.

        `backbone` is part of the key, so it must identify everything that affects the features.
        """
        keys = [hashlib.sha256(backbone.encode() + image.tobytes()).digest() for image in images]
        placeholders = ",".join("?" * len(keys))
        cached = dict(
            self._execute(f"SELECT key, value FROM features WHERE key IN ({placeholders})", keys)
        )
        if missing := [row for row, key in enumerate(keys) if key not in cached]:
            computed = compute(images[missing]).astype("<f4")
            new = {keys[row]: value.tobytes() for row, value in zip(missing, computed, strict=True)}
            rows = ",".join(["(?, ?)"] * len(new))
            self._execute(
                f"REPLACE INTO features VALUES {rows}", [x for pair in new.items() for x in pair]
            )
            self._execute(
                "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?",
                [_MAX_ROWS],
            )
            cached |= new
        return np.stack([np.frombuffer(cached[key], "<f4") for key in keys])

    def _execute(self, statement: str, values: list) -> list[tuple[bytes, bytes]]:
        with self._lock:
            return self._execute_or_mend(statement, values)

    def _execute_or_mend(self, statement: str, values: list) -> list[tuple[bytes, bytes]]:
        """Runs an SQL statement, and replaces a damaged file. Another failure ends the caching."""
        if not self._usable:
            return []
        try:
            try:
                return _run(statement, values)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname not in _CORRUPTION_ERRORS:
                    raise
                _log.warning("%s was damaged, and is started afresh.", cache_path())
                files.remove(cache_path(), Path.is_file)
                return _run(statement, values)
        except (OSError, sqlite3.Error) as error:
            _log.warning(
                "Features are not cached, since %s cannot be used (%s).", cache_path(), error
            )
            self._usable = False
            return []


def _run(statement: str, values: list) -> list[tuple[bytes, bytes]]:
    cache_path().parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(cache_path(), timeout=30)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, value BLOB)")
        return connection.execute(statement, values).fetchall()
