"""Image inputs. A cell holds a file's path, and the loaded value is a uint8 array."""

import functools
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.images.appearance import APPEARANCE_WORDS, appearance
from keras_ensembles.data.images.augmented_duplicates import augmented_duplicates
from keras_ensembles.data.images.decoded import UnreadableImageError
from keras_ensembles.data.images.duplicates import (
    connected_groups,
    duplicate_groups,
    without_common_products,
)
from keras_ensembles.data.images.file_datasets import open_image_files
from keras_ensembles.data.images.image_columns import IMAGES, image_cells, stack_images
from keras_ensembles.data.images.image_files import display_name, read_image
from keras_ensembles.data.images.path_columns import names_images, resolve_paths
from keras_ensembles.data.images.resizing import Sizing, resize_images
from keras_ensembles.data.inputs.kind import DriftCheck, InputKind, Loaded
from keras_ensembles.data.schema import IMAGE, Column, Schema

_log = logging.getLogger(__name__)


class ImageInput(InputKind):
    name, heading, dtype, encoder = IMAGE, "Images", "object", "image"
    values_are_unique = True
    chunk_size = 256
    embedding_drift = "they differ in detail or in content"
    field_type = "file"

    def detect(self, cells: pd.Series) -> bool:
        return names_images(cells)

    def fit(self, cells: pd.DataFrame, schema: Schema) -> list[Column]:
        return [Column(name, IMAGE, has_blanks=False) for name in cells]

    def parse(
        self, cell: object, column: Column, schema: Schema, in_workbook: bool = False
    ) -> object:
        return resolve_paths(pd.Series([cell]))[0]

    def read(
        self, cells: pd.Series, column: Column, schema: Schema
    ) -> tuple[np.ndarray, np.ndarray]:
        paths = resolve_paths(cells)
        blank = f"column {column.name!r} is empty, and needs an image"
        errors = [blank if path is None else "" for path in paths]
        return image_cells(paths), np.array(errors, object)

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        return np.array([value is None for value in values], bool)

    def open(self, dataset: Dataset, settings: Settings, sizing: Sizing) -> Dataset:
        return open_image_files(dataset, settings, sizing)

    def load(self, values: pd.Series, schema: Schema) -> Loaded:
        def load_image(value: Path | np.ndarray) -> tuple[np.ndarray | None, str, tuple[int, ...]]:
            assert schema.shape
            try:
                pixels = read_image(value, schema) if isinstance(value, Path) else value
            except UnreadableImageError as error:
                return None, str(error) or "unreadable", ()
            return resize_images(pixels, schema.shape), "", pixels.shape[:2]

        with ThreadPoolExecutor(machine.core_count()) as pool:
            loaded = list(pool.map(load_image, values))
        images, errors, sizes = (
            pd.Series(image_cells(x[field] for x in loaded), values.index) for field in range(3)
        )
        return Loaded(images, errors.tolist(), sizes)

    def example_names(self, values: pd.Series) -> list[str] | None:
        if not any(isinstance(value, Path) for value in values):
            return None
        return [display_name(value) if isinstance(value, Path) else "" for value in values]

    def overview(self, schema: Schema) -> dict[str, str]:
        assert schema.shape
        height, width, channels = schema.shape
        text = f"resized to {width} × {height} pixels, in {'grey' if channels == 1 else 'colour'}"
        if schema.names() != (IMAGES.name,):
            text = f"{', '.join(schema.names())}; {text}"
        if schema.pixel_range:
            text += "; a pixel value of {:g} is black, and {:g} is white".format(
                *schema.pixel_range
            )
        return {self.heading: text, "Bands": ", ".join(map(str, schema.bands or ()))}

    def hashable(self, values: pd.Series) -> np.ndarray:
        return content_hashes(values)

    def find_duplicates(
        self, frame: pd.DataFrame, dataset: Dataset, strata: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """Of several image inputs, the one with the most distinct images identifies examples.

        Another may be a reference image that many examples share.
        """
        candidates = (stack_images(frame[name]) for name in frame)
        images, groups = max(
            ((images, duplicate_groups(images)) for images in candidates),
            key=lambda candidate: len(np.unique(candidate[1])),
        )
        names = [split.name(row) for split in dataset.splits for row in range(len(split.labels))]
        rows, train_size = np.arange(len(frame)), len(dataset.train.labels)
        pairs = [augmented_duplicates(images, strata, names), np.column_stack([rows, groups])]
        joined = connected_groups(np.vstack(pairs), len(rows))
        joined = without_common_products(joined, images, strata, train_size)
        has_two_labels = (strata != strata[groups]) & (joined == joined[groups])
        if len(dataset.schema.columns) == 1:  # Otherwise another input may explain the two labels.
            for row in np.flatnonzero(has_two_labels[:train_size]).tolist():
                message = "One picture has two labels: %s and %s."
                _log.warning(message, names[groups[row]], names[row])
        groups = joined
        count = int(sum(groups[:train_size] != rows[:train_size]))
        finding = f"{count:,} images are near-duplicates of others, and share their fold"
        return groups, [finding] if count else []

    def replacements(
        self, value: np.ndarray, cell: Any, column: Column
    ) -> Iterator[tuple[Any, Sequence[Any]]]:
        """Yields nothing, since a heat map explains an image."""
        yield from ()

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        return np.array([appearance(image) for image in values])

    def drift_checks(self, column: Column) -> list[DriftCheck | None]:
        subject = "they" if column.name == IMAGES.name else f"the images in {column.name!r}"

        def describe(lower: str, higher: str, old: np.ndarray, new: np.ndarray) -> str:
            return f"{subject} are {lower if np.median(new) < np.median(old) else higher}"

        return [
            DriftCheck(functools.partial(describe, *words), min_shift=0.3, conclusive_shift=0.6)
            for words in APPEARANCE_WORDS
        ]
