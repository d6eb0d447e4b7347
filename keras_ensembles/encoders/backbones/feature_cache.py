"""Keeps each image's features, so that a later run computes only those of new images."""

import contextlib
import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

_log = logging.getLogger(__name__)

_FILE = "features-1.sqlite"  # The number is the format's version.
_MOST_ROWS = 100_000  # About 1 GB. The oldest go first.


def cache_path() -> Path:
    folder = os.environ.get("KERAS_ENSEMBLES_CACHE") or platformdirs.user_cache_dir(
        "keras_ensembles"
    )
    return Path(folder, _FILE)


class FeatureCache:
    """Only ever a saving: if it cannot be used, the features are computed."""

    def __init__(self) -> None:
        self._usable = True

    def features(
        self, backbone: str, images: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        keys = [hashlib.sha256(backbone.encode() + image.tobytes()).digest() for image in images]
        marks = ",".join("?" * len(keys))
        found = dict(self._run(f"SELECT key, value FROM features WHERE key IN ({marks})", keys))
        if missing := [row for row, key in enumerate(keys) if key not in found]:
            computed = compute(images[missing]).astype("<f4")
            new = {keys[row]: value.tobytes() for row, value in zip(missing, computed, strict=True)}
            rows = ",".join(["(?, ?)"] * len(new))
            self._run(
                f"REPLACE INTO features VALUES {rows}", [x for pair in new.items() for x in pair]
            )
            self._run(
                "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?",
                [_MOST_ROWS],
            )
            found |= new
        return np.stack([np.frombuffer(found[key], "<f4") for key in keys])

    def _run(self, statement: str, values: list) -> list[tuple[bytes, bytes]]:
        if not self._usable:
            return []
        try:
            cache_path().parent.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(cache_path(), timeout=30)) as store, store:
                store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, value BLOB)")
                return store.execute(statement, values).fetchall()
        except (OSError, sqlite3.Error) as error:
            _log.warning(
                "Features are not kept, since %s cannot be used (%s).", cache_path(), error
            )
            self._usable = False
            return []
