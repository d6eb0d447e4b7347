"""Checks the image files that a data set names, and loads them when its splits are read."""

import dataclasses
import logging
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.file_checks import (
    file_digest,
    grouped_by_path,
    read_each,
    without_unreadable,
)
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.image_files import display_name, read_image
from keras_ensembles.data.images.image_formats import decoded
from keras_ensembles.data.images.listings import MAX_IMAGES
from keras_ensembles.data.images.pixel_ranges import Range, extent, fit_range
from keras_ensembles.data.images.resizing import DEFAULT_IMAGE_SIZE, Sizing, resize_images
from keras_ensembles.data.schema import IMAGE, Schema, Shape
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_MANY_IMAGES = 1000


class _FileInfo(NamedTuple):
    width: int
    height: int
    format: str
    mode: str
    extent: Range | None  # This is the range of the pixel values, or None for an 8-bit image.
    digest: int  # This is a hash of the file's bytes.


def open_image_files(dataset: Dataset, settings: Settings, sizing: Sizing) -> Dataset:
    """Turns a data set whose image inputs are paths into one whose splits give pixels.

    Every file is checked first, and no pixels are kept until a split is read. Unless the schema
    is a stored run's, this also fits its image shape and pixel range.
    """
    schema, inputs = dataset.schema, list(dataset.schema.names(IMAGE))
    paths = pd.concat([split.read_all()[inputs] for split in dataset.splits]).to_numpy().ravel()
    if len(paths) > MAX_IMAGES:
        raise InputError(
            f"{dataset.name} has over {MAX_IMAGES:,} images, the limit. Use a part of it."
        )
    if settings.group_pattern:
        pattern = settings.group_pattern
        dataset = dataset.map_splits(lambda split: grouped_by_path(split, inputs[0], pattern))
    if settings.pixel_range and not schema.shape:
        schema = dataclasses.replace(schema, windowed=False)
    if len(paths) >= _MANY_IMAGES:
        _log.info("Checking %s image files.", f"{len(paths):,}")
    readable = read_each(list(dict.fromkeys(paths)), lambda x: _inspect(x, schema), settings)
    if len(readable) < len(set(paths)):
        dataset = without_unreadable(dataset, inputs, readable)

    training_files = [readable[path] for path in dataset.train.read_all()[inputs].to_numpy().flat]
    size = round(statistics.median(max(file.width, file.height) for file in training_files))
    shape = sizing(size) or (*[min(max(size, 4), DEFAULT_IMAGE_SIZE)] * 2, 3)
    extents = [file.extent for file in training_files if file.extent]
    if settings.pixel_range and not extents:
        _log.warning("These images have 8 bits, and are read without the pixel range.")
    if not schema.shape:
        schema = dataclasses.replace(schema, shape=shape, pixel_range=fit_range(extents, schema))

    def loading(split: Split) -> Split:
        def read(rows: np.ndarray, shape: Shape = shape) -> pd.DataFrame:
            frame = split.read(rows)
            loaded = {name: _read_files(list(frame[name]), shape, schema) for name in inputs}
            return frame.assign(**loaded)

        files = list(split.read_all()[inputs[0]])
        file_info = pd.DataFrame([readable[path] for path in files]).drop(columns="extent")
        # The hash identifies a file, and is no property of it that could give the label away.
        file_info = file_info.set_index("digest")
        names = list(map(display_name, files))
        return dataclasses.replace(
            split, read=read, names=names, file_info=file_info, read_at_shape=read
        )

    return dataclasses.replace(dataset.map_splits(loading), schema=schema, image_size=size)


def _read_files(paths: list[Path], shape: Shape, schema: Schema) -> np.ndarray:
    def read(path: Path) -> np.ndarray:
        try:
            return resize_images(read_image(path, schema), shape)
        except UnreadableFileError as error:
            raise InputError(
                f"{display_name(path)} changed while it was in use ({error}). Try again."
            ) from error

    with ThreadPoolExecutor(machine.core_count()) as pool:
        return array_cells(pool.map(read, paths))


def _inspect(path: Path, schema: Schema) -> _FileInfo:
    pixels, size, file_format = decoded(path, schema, draft=True)
    is_grey = pixels.ndim == 2 or not np.ptp(pixels[::7, ::7], axis=-1).any()
    mode = f"{'grey' if is_grey else 'colour'} of {8 * pixels.itemsize} bits"
    pixel_extent = None if pixels.dtype == np.uint8 else extent(pixels)
    return _FileInfo(*size, file_format, mode, pixel_extent, file_digest(path))
