"""The CSV file of labels, which `train` reads as it is."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.data.images.image_files import relative_path
from keras_ensembles.data.schema import IMAGE
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError
from keras_ensembles.runs.pool import Pool
from keras_ensembles.spreadsheets import safe_cell

_Key = tuple[str, ...]  # An example is identified by its cells.


class LabelFile:
    """Holds the labels of a pool's examples. Lines about other examples are kept as they are."""

    def __init__(self, path: Path, pool: Pool) -> None:
        self._path, folder = path, path.parent.resolve()
        table, images = pool.cells.copy(), pool.schema.names(IMAGE)
        for name in images:
            table[name] = [_relative_path(file, folder) if file else "" for file in table[name]]
        if list(table) == list(images[:1]):
            table.columns = ["path"]
        if "label" in map(column_key, table):
            raise InputError("The table has a column named label already. Rename or remove it.")
        self._header = [*map(safe_cell, table), "label"]
        self._keys = [tuple(map(safe_cell, cells)) for cells in table.to_numpy().tolist()]
        self._labels = self._read() if path.exists() else {}

    @property
    def classes(self) -> list[str]:
        return sorted(set(self._labels.values()))

    def by_row(self) -> dict[int, str]:
        return {row: self._labels[key] for row, key in enumerate(self._keys) if key in self._labels}

    def change(self, labels: Mapping[int, str | None]) -> None:
        """Sets labels by row, and None removes one. They are on disk when this returns."""
        changed = self._labels | {self._keys[row]: label for row, label in labels.items()}
        kept = {key: label for key, label in changed.items() if label}
        with (
            files.staged(self._path) as temporary,
            temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            csv.writer(file).writerows([self._header, *((*key, x) for key, x in kept.items())])
            file.flush()
            os.fsync(file.fileno())
        self._labels = kept

    def _read(self) -> dict[_Key, str]:
        text = self._path.read_bytes().decode("utf-8-sig", "surrogateescape")
        lines = [line for line in csv.reader(io.StringIO(text, newline="")) if line]
        if lines and (lines[0] != self._header or any(len(x) != len(self._header) for x in lines)):
            raise InputError(
                f"{self._path} holds something else than these labels. Choose another --output."
            )
        return {tuple(cells): label for *cells, label in lines[1:] if label}


def _relative_path(file: Path, folder: Path) -> str:
    """With a dot in front, no path looks like a spreadsheet formula."""
    path = relative_path(file.parent.resolve() / file.name, folder)
    return path if os.path.isabs(path) else f"./{path}"
