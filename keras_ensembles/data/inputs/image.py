"""Image inputs. A cell holds a file's path, and the loaded value is a uint8 array."""

import itertools
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.formatting import counted
from keras_ensembles.data.images.appearance import APPEARANCE_WORDS, appearance
from keras_ensembles.data.images.augmented_duplicates import augmented_duplicates
from keras_ensembles.data.images.duplicates import (
    connected_groups,
    duplicate_groups,
    without_common_products,
)
from keras_ensembles.data.images.file_datasets import open_image_files
from keras_ensembles.data.images.image_columns import IMAGES, stack_images
from keras_ensembles.data.images.image_files import read_image
from keras_ensembles.data.images.resizing import Sizing, resize_images
from keras_ensembles.data.inputs.file import FileInput, median_shift_check
from keras_ensembles.data.inputs.kind import DriftCheck
from keras_ensembles.data.schema import IMAGE, Column, Schema

_log = logging.getLogger(__name__)


class ImageInput(FileInput):
    name, heading, encoder = IMAGE, "Images", "image"
    chunk_size = 256
    embedding_drift = "they differ in detail or in content"

    def open(self, dataset: Dataset, settings: Settings, sizing: Sizing) -> Dataset:
        return open_image_files(dataset, settings, sizing)

    def content(self, source: Path | np.ndarray, column: Column, schema: Schema) -> np.ndarray:
        return read_image(source, schema) if isinstance(source, Path) else source

    def resized(self, content: np.ndarray, schema: Schema) -> np.ndarray:
        assert schema.shape
        return resize_images(content, schema.shape)

    def occlusions(self, value: np.ndarray, size: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Covers two by two cells at a time."""
        size = min(size, *value.shape[:2])
        ys, xs = (np.linspace(0, x, size + 1).round().astype(int) for x in value.shape[:2])
        corners = list(itertools.product(range(size - 1), repeat=2))
        images, cells = [value.copy() for _ in corners], np.zeros((len(corners), size, size), bool)
        for image, covered, (y, x) in zip(images, cells, corners, strict=True):
            image[ys[y] : ys[y + 2], xs[x] : xs[x + 2]] = np.median(value, axis=(0, 1))
            covered[y : y + 2, x : x + 2] = True
        return images, cells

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
        finding = f"{counted(count, 'near-duplicate')} of other images, kept in the same fold"
        return groups, [finding] if count else []

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        return np.array([appearance(image) for image in values])

    def drift_checks(self, column: Column) -> list[DriftCheck | None]:
        subject = "they" if column.name == IMAGES.name else f"the images in {column.name!r}"
        return [median_shift_check(subject, *words) for words in APPEARANCE_WORDS]
