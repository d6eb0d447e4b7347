"""The CSV file of labels, which `train` reads as it is."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from keras_ensembles import files
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError
from keras_ensembles.runs.pool import Pool
from keras_ensembles.spreadsheets import safe_cell


class LabelFile:
    """An input is known by its path or its cells. Lines of other inputs are kept."""

    def __init__(self, path: Path, pool: Pool) -> None:
        self._path, folder = path, path.parent.resolve()
        # With a dot in front, no path looks like a formula.
        relative = (Path(os.path.relpath(x.parent.resolve(), folder), x.name) for x in pool.paths)
        table = (
            pd.DataFrame({"path": [f"./{x.as_posix()}" for x in relative]})
            if pool.paths
            else pool.cells
        )
        if "label" in map(column_key, table):
            raise InputError("The table has a column named label already. Rename or remove it.")
        self._header = [*map(safe_cell, table), "label"]
        self._keys = [tuple(map(safe_cell, cells)) for cells in table.to_numpy().tolist()]
        self._labels: dict[tuple[str, ...], str] = {}
        if path.exists():
            text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
            header, *lines = [x for x in csv.reader(io.StringIO(text, newline="")) if x] or [
                self._header
            ]
            if header != self._header or any(len(line) != len(header) for line in lines):
                raise InputError(
                    f"{path} holds something else than these labels. Choose another --output."
                )
            self._labels = {tuple(cells): label for *cells, label in lines if label}

    @property
    def classes(self) -> list[str]:
        return sorted(set(self._labels.values()))

    def by_row(self) -> dict[int, str]:
        return {row: self._labels[key] for row, key in enumerate(self._keys) if key in self._labels}

    def change(self, labels: Mapping[int, str | None]) -> None:
        """None takes a label back. It is on disk when this returns."""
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
