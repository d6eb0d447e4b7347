"""Checks the image files that a data set names, and loads them when its splits are read."""

import dataclasses
import hashlib
import logging
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.images.decoded import NeedsUserError, UnreadableImageError
from keras_ensembles.data.images.image_columns import image_cells
from keras_ensembles.data.images.image_files import display_name, read_image, relative_path
from keras_ensembles.data.images.image_formats import decoded
from keras_ensembles.data.images.listings import MAX_IMAGES, no_images_error
from keras_ensembles.data.images.pixel_ranges import Range, extent, fit_range
from keras_ensembles.data.images.resizing import DEFAULT_IMAGE_SIZE, Sizing, resize_images
from keras_ensembles.data.schema import IMAGE, Schema, Shape
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_MAX_LISTED_ERRORS = 50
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
        dataset = dataset.map_splits(lambda split: _grouped_by_path(split, inputs[0], pattern))
    if settings.pixel_range and not schema.shape:
        schema = dataclasses.replace(schema, windowed=False)
    if len(paths) >= _MANY_IMAGES:
        _log.info("Checking %s image files.", f"{len(paths):,}")
    readable = _inspect_files(list(dict.fromkeys(paths)), settings, schema)
    if len(readable) < len(set(paths)):
        dataset = _without_unreadable(dataset, inputs, set(readable))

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
        return resize_images(read_image(path, schema), shape)

    with ThreadPoolExecutor(machine.core_count()) as pool:
        return image_cells(pool.map(read, paths))


def _grouped_by_path(split: Split, name: str, pattern: str) -> Split:
    """Returns the split, with what `pattern` captures of each path as the example's group."""
    assert split.cells is not None
    root, groups = split.cells.attrs.get("folder", "."), []
    for path in split.read_all()[name]:
        relative = display_name(relative_path(path, root))
        if (match := re.search(pattern, relative)) is None:
            raise InputError(
                f"--group_pattern finds nothing in {relative}. It must match every path."
            )
        groups.append("/".join(part or "" for part in match.groups()) or match[0])
    return dataclasses.replace(split, groups=np.array(groups) if any(groups) else None)


def _without_unreadable(dataset: Dataset, inputs: list[str], readable: set[Path]) -> Dataset:
    """Drops the examples with an unreadable image, and the labels that no example has any more."""
    splits = [
        split[np.flatnonzero(split.read_all()[inputs].map(readable.__contains__).all(axis=1))]
        for split in dataset.splits
    ]
    if not len(splits[0].labels):
        raise no_images_error(dataset.name)
    label_texts = np.array(dataset.label_texts, object)
    names, labels = index_labels(*(label_texts[split.labels] for split in splits))
    train, *test = (
        dataclasses.replace(split, labels=indices)
        for split, indices in zip(splits, labels, strict=True)
        if len(indices)
    )
    return dataclasses.replace(
        dataset, label_texts=names, train=train, test=test[0] if test else None
    )


def _inspect_files(paths: list[Path], settings: Settings, schema: Schema) -> dict[Path, _FileInfo]:
    """Returns the files that can be read. Others are an error, unless the user skips them."""

    def inspect(path: Path) -> _FileInfo | UnreadableImageError:
        try:
            pixels, size, file_format = decoded(path, schema, draft=True)
        except UnreadableImageError as error:
            return type(error)(str(error))  # The original's traceback would hold the pixels.
        is_grey = pixels.ndim == 2 or not np.ptp(pixels[::7, ::7], axis=-1).any()
        mode = f"{'grey' if is_grey else 'colour'} of {8 * pixels.itemsize} bits"
        pixel_extent = None if pixels.dtype == np.uint8 else extent(pixels)
        with path.open("rb") as file:
            digest = int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:7])
        return _FileInfo(*size, file_format, mode, pixel_extent, digest)

    with ThreadPoolExecutor(machine.core_count()) as pool:
        results = dict(zip(paths, pool.map(inspect, paths), strict=True))
    readable = {path: info for path, info in results.items() if isinstance(info, _FileInfo)}
    unreadable = [path for path in results if path not in readable]
    if not unreadable:
        return readable

    needing_user = [path for path in unreadable if isinstance(results[path], NeedsUserError)]
    if needing_user and not (settings.skip_unreadable and readable):
        example = f"{display_name(needing_user[0])}: {results[needing_user[0]]}"
        raise InputError(f"Cannot read {len(needing_user):,} of the images, such as {example}.")
    listed = "; ".join(
        f"{display_name(path)} ({results[path]})" for path in unreadable[:_MAX_LISTED_ERRORS]
    )
    if len(unreadable) > _MAX_LISTED_ERRORS:
        listed += f"; and {len(unreadable) - _MAX_LISTED_ERRORS:,} more"
    if not settings.skip_unreadable:
        raise InputError(f"Cannot read: {listed}. Replace them, or pass --skip_unreadable.")
    _log.warning("Going on without: %s.", listed)
    return readable
