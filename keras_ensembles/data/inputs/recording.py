"""What sounds and signals have in common. A loaded value is a float32 array along time."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.file_checks import (
    file_digest,
    grouped_by_path,
    read_each,
    without_unreadable,
)
from keras_ensembles.data.formatting import counted
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.resizing import Sizing
from keras_ensembles.data.inputs.file import FileInput, median_shift_check
from keras_ensembles.data.inputs.kind import DriftCheck
from keras_ensembles.data.recordings.pieces import piece_groups
from keras_ensembles.data.schema import Column, Schema
from keras_ensembles.errors import InputError, get_logger

_log = get_logger(__name__)

Decoded = TypeVar("Decoded")

_MAX_VALUES = 10**9  # A data set is held in memory. This is 4 GB, or 17 hours of sound.


class RecordingInput(FileInput, Generic[Decoded]):
    chunk_size = 64
    embedding_drift = "the recordings differ in their content"
    padding: ClassVar[float]  # The encoder ignores this value, so it also covers a part.
    strength_words: ClassVar[tuple[str, str]]

    @abc.abstractmethod
    def decode(self, source: Path | np.ndarray, schema: Schema) -> Decoded:
        """Returns all that a file or an array holds, or raises `UnreadableFileError`."""

    def fitted(self, column: Column, recordings: Sequence[Decoded]) -> Column:
        """Returns the column, with what the training recordings show about how to read one."""
        return column

    @abc.abstractmethod
    def conformed(self, recording: Decoded, column: Column) -> np.ndarray:
        """Returns the recording as the encoder takes it, or raises `UnreadableFileError`."""

    def content(self, source: Path | np.ndarray, column: Column, schema: Schema) -> np.ndarray:
        return self.conformed(self.decode(source, schema), column)

    def open(self, dataset: Dataset, settings: Settings, sizing: Sizing) -> Dataset:
        for name in dataset.schema.names(self.name):
            is_array = isinstance(dataset.train.read(np.arange(1))[name].iloc[0], np.ndarray)
            dataset = (self._open_arrays if is_array else self._open_files)(dataset, name, settings)
        return dataset

    def _open_arrays(self, dataset: Dataset, name: str, settings: Settings) -> Dataset:
        schema, by_split = dataset.schema, [x.read_all()[name] for x in dataset.splits]
        try:
            decoded = [[self.decode(x, schema) for x in arrays] for arrays in by_split]
            column = self.fitted(schema.column(name), decoded[0])
            values = iter([[self.conformed(x, column) for x in own] for own in decoded])
        except UnreadableFileError as error:
            raise InputError(f"One of the arrays cannot be read: {error}.") from error
        loaded = dataset.map_splits(lambda split: _with_values(split, name, next(values)))
        return _with_column(loaded, column)

    def _open_files(self, dataset: Dataset, name: str, settings: Settings) -> Dataset:
        schema, size = dataset.schema, 0
        paths = list(dict.fromkeys(x for split in dataset.splits for x in split.read_all()[name]))
        if (pattern := settings.group_pattern) and dataset.train.groups is None:
            dataset = dataset.map_splits(lambda split: grouped_by_path(split, name, pattern))

        def decode(path: Path) -> Decoded:
            nonlocal size
            if size > _MAX_VALUES:
                raise InputError(f"{dataset.name} has over {_MAX_VALUES:,} samples. Use a part.")
            recording = self.decode(path, schema)
            size += np.asarray(recording[0] if isinstance(recording, tuple) else recording).size
            return recording

        decoded, column = read_each(paths, decode, settings), schema.column(name)
        column = self.fitted(column, list(decoded.values())) if decoded else column
        values = read_each(list(decoded), lambda x: self.conformed(decoded[x], column), settings)
        if len(values) < len(paths):
            dataset = without_unreadable(dataset, [name], values)
        for note in self.notes(array_cells(values.values()), column):
            if (rows := np.flatnonzero(note.mask)).size:
                first = display_name(list(values)[rows[0]])
                _log.warning(
                    "%s: %s, such as %s.", counted(len(rows), "file"), note.describe(None), first
                )

        def loading(split: Split) -> Split:
            files = list(split.read_all()[name])
            if split.file_info is None:
                formats = {"format": [path.suffix.lower() for path in files]}
                info = pd.DataFrame(formats, list(map(file_digest, files)))
                names = list(map(display_name, files))
                split = dataclasses.replace(split, names=names, file_info=info)
            return _with_values(split, name, [values[path] for path in files])

        return _with_column(dataset.map_splits(loading), column)

    def occlusions(self, value: np.ndarray, size: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Covers one stretch of time after another."""
        parts = np.array_split(np.arange(len(value)), min(size, len(value)))
        copies = [value.copy() for _ in parts]
        for copy, steps in zip(copies, parts, strict=True):
            copy[steps] = self.padding
        return copies, np.eye(len(parts), dtype=bool)[:, None]

    def find_duplicates(
        self, frame: pd.DataFrame, dataset: Dataset, strata: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        names = [split.name(row) for split in dataset.splits for row in range(len(split.labels))]
        groups = piece_groups(list(frame.iloc[:, 0]), names, strata)
        sizes = np.bincount(groups[: len(dataset.train.labels)])
        finding = (
            f"{sizes[sizes > 1].sum():,} pieces of {counted(int(sum(sizes > 1)), 'recording')}, "
            "whose pieces share a fold"
        )
        return groups, [finding] if sizes.max() > 1 else []

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        return np.array([(len(x), np.log(np.std(x, axis=0) + 1e-9).mean()) for x in values])

    def drift_checks(self, column: Column) -> list[DriftCheck | None]:
        subject = f"the recordings in {column.name!r}"
        pairs = ("shorter", "longer"), self.strength_words
        return [median_shift_check(subject, *words) for words in pairs]


def _with_values(split: Split, name: str, values: Sequence[np.ndarray]) -> Split:
    """Returns the split, with these values in place of the input's own."""
    cells, read_at_shape = array_cells(values), split.read_at_shape
    return dataclasses.replace(
        split,
        read=lambda rows: split.read(rows).assign(**{name: cells[rows]}),
        read_at_shape=read_at_shape
        and (lambda rows, shape: read_at_shape(rows, shape).assign(**{name: cells[rows]})),
    )


def _with_column(dataset: Dataset, column: Column) -> Dataset:
    columns = tuple(column if x.name == column.name else x for x in dataset.schema.columns)
    return dataclasses.replace(dataset, schema=dataclasses.replace(dataset.schema, columns=columns))
