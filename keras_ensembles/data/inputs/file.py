"""The base class of the input kinds whose cells name files."""

import abc
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.path_columns import named_kind, names_inputs, resolve_paths
from keras_ensembles.data.inputs.kind import DriftCheck, InputKind, Loaded
from keras_ensembles.data.schema import Column, Schema


class FileInput(InputKind):
    """A cell holds a file's path, and the loaded value is an array.

    A kind says how a file is read, shown and partly covered. Folders, uploads, pages and heat maps
    need no more. Its suffixes are in `FILE_TYPES`.
    """

    dtype = "object"
    values_are_unique = True
    field_type = "file"

    @abc.abstractmethod
    def content(self, source: Path | np.ndarray, column: Column, schema: Schema) -> np.ndarray:
        """Returns the whole content of a file or an array, or raises `UnreadableFileError`."""

    def resized(self, content: np.ndarray, schema: Schema) -> np.ndarray:
        """Returns the content as the encoders take it."""
        return content

    def picture(self, value: np.ndarray) -> np.ndarray:
        """Returns the uint8 pixels that show a value."""
        return value

    def audio(self, value: np.ndarray) -> str:
        """Returns a data URL that plays the start of a value, or "" if it is no sound."""
        return ""

    @abc.abstractmethod
    def occlusions(self, value: np.ndarray, size: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Returns partly covered copies, and which cells of a grid over the picture each covers."""

    def detect(self, cells: pd.Series) -> bool:
        return named_kind(cells) == self.name and names_inputs(cells)

    def fit(self, cells: pd.DataFrame, schema: Schema) -> list[Column]:
        return [Column(name, self.name, has_blanks=False) for name in cells]

    def parse(
        self, cell: object, column: Column, schema: Schema, in_workbook: bool = False
    ) -> object:
        return resolve_paths(pd.Series([cell]))[0]

    def read(
        self, cells: pd.Series, column: Column, schema: Schema
    ) -> tuple[np.ndarray, np.ndarray]:
        paths, article = resolve_paths(cells), "an" if self.name[0] in "aeiou" else "a"
        blank = f"column {column.name!r} is empty, and needs {article} {self.name}"
        errors = [blank if path is None else "" for path in paths]
        return array_cells(paths), np.array(errors, object)

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        return np.array([value is None for value in values], bool)

    def load(self, values: pd.Series, schema: Schema) -> Loaded:
        def load_one(source: Path | np.ndarray) -> tuple[np.ndarray | None, str, tuple[int, ...]]:
            try:
                content = self.content(source, schema.column(str(values.name)), schema)
            except UnreadableFileError as error:
                return None, str(error) or "unreadable", ()
            return self.resized(content, schema), "", content.shape[:2]

        with ThreadPoolExecutor(machine.core_count()) as pool:
            loaded = list(pool.map(load_one, values))
        arrays, errors, sizes = (
            pd.Series(array_cells(x[field] for x in loaded), values.index) for field in range(3)
        )
        return Loaded(arrays, errors.tolist(), sizes if self.encoder == "image" else None)

    def example_names(self, values: pd.Series) -> list[str] | None:
        if not any(isinstance(value, Path) for value in values):
            return None
        return [display_name(value) if isinstance(value, Path) else "" for value in values]

    def hashable(self, values: pd.Series) -> np.ndarray:
        return content_hashes(values)

    def parts(self, value: np.ndarray, cell: object) -> Sequence[object]:
        """Returns none, since a heat map explains a file."""
        return []


def median_shift_check(subject: str, lower: str, higher: str) -> DriftCheck:
    """Returns the check of one statistic of files, whose finding says which way it moved."""

    def describe(old: np.ndarray, new: np.ndarray) -> str:
        return f"{subject} are {lower if np.median(new) < np.median(old) else higher}"

    return DriftCheck(describe, min_shift=0.3, conclusive_shift=0.6)
