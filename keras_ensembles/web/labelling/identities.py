"""Identifies each input by its cells, so that no label depends on the order of the inputs."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from keras_ensembles.api.pool import Pool
from keras_ensembles.data.images.image_files import relative_path
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError
from keras_ensembles.spreadsheets import safe_cell

Key = tuple[str, ...]  # An input's cells, in a form that ignores how a path or a text is escaped.


class Identities:
    """The two names of each input: its key in the label file, and its ID on the page.

    An ID is a hash of the key and of the size and time of the input's files. It stays the
    same after a restart, unless the input itself has changed. Identical rows are one input.

    Attributes:
        columns: The names of the label file's columns, without the last one.
        cells: The cells of each input, by key. Paths are relative to the label file's folder.
        keys: The key of each ID.
        ids: The ID of each key.
        rows: The pool's first row with each ID.
    """

    def __init__(self, pool: Pool, folder: Path) -> None:
        self._folder = folder = folder.resolve()
        table, images = pool.cells.copy(), pool.schema.files
        for name in images:
            table[name] = [_relative_path(file, folder) if file else "" for file in table[name]]
        self._is_path = [name in images for name in table]
        self.columns = ["path"] if self._is_path == [True] else list(map(str, table))
        if "label" in map(column_key, self.columns):
            raise InputError("The table has a column named label already. Rename or remove it.")
        self.cells: dict[Key, list[str]] = {}
        self.rows: dict[str, int] = {}
        self.ids: dict[Key, str] = {}
        for row, values in enumerate(table.to_numpy(object).tolist()):
            cells = list(map(str, values))
            if (key := self.key(cells)) not in self.ids:
                self.ids[key] = digest(key, self._file_versions(cells))
                self.cells[key], self.rows[self.ids[key]] = cells, row
        self.keys = {input_id: key for key, input_id in self.ids.items()}

    def key(self, cells: Sequence[str]) -> Key:
        """Returns the key of a line's cells. A key is itself a valid list of cells."""
        return tuple(
            self._normal_path(cell) if is_path and cell else safe_cell(cell)
            for cell, is_path in zip(cells, self._is_path, strict=True)
        )

    def _normal_path(self, cell: str) -> str:
        return _with_dot(relative_path(self._folder / cell, self._folder))

    def _file_versions(self, cells: Sequence[str]) -> list[tuple[int, int]]:
        versions = []
        for cell, is_path in zip(cells, self._is_path, strict=True):
            if is_path and cell:
                with contextlib.suppress(OSError):
                    status = (self._folder / cell).stat()
                    versions.append((status.st_size, status.st_mtime_ns))
        return versions


def digest(*values: object) -> str:
    """Returns a short hash of any values that JSON can hold."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:20]


def _relative_path(file: Path, folder: Path) -> str:
    return _with_dot(relative_path(file.parent.resolve() / file.name, folder))


def _with_dot(path: str) -> str:
    """With a dot in front, no path looks like a spreadsheet formula."""
    return path if os.path.isabs(path) else f"./{path}"
