"""Labelled image files as a data set, wherever their list came from."""

import dataclasses
import logging
import os
import re
import statistics
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split, index_labels
from keras_ensembles.data.images.decoded import NeedsUserError, UnreadableImageError
from keras_ensembles.data.images.image_files import display_name, read_image
from keras_ensembles.data.images.image_formats import decoded
from keras_ensembles.data.images.pixel_ranges import Range, extent, fit_range
from keras_ensembles.data.images.resizing import DEFAULT_SIDE, Sizing, resize_images
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

MAX_IMAGES = 200_000


class Listed(NamedTuple):
    path: Path
    label: str
    group: str = ""
    line: int | None = None  # Of the table that names it.


class _Checked(NamedTuple):
    width: int
    height: int
    format: str
    mode: str
    extent: Range | None  # None for 8 bits.


Listing = list[Listed]


def load_files(
    root: Path, listings: list[Listing], settings: Settings, schema: Schema, sizing: Sizing
) -> Dataset:
    """Checks every file, and keeps no pixels until a split is read."""
    paths = [item.path for listing in listings for item in listing]
    if len(paths) > MAX_IMAGES:
        raise InputError(f"{root} has over {MAX_IMAGES:,} images, the limit. Use a part of it.")
    if settings.group_pattern:
        listings = [[_grouped(item, root, settings.group_pattern) for item in x] for x in listings]
    if settings.pixel_range and not schema.shape:
        schema = dataclasses.replace(schema, windowed=False)
    checked = _readable(paths, settings, schema)
    listings = [[item for item in listing if item.path in checked] for listing in listings]
    if not listings or not listings[0]:
        raise InputError(
            f"{root} has no labelled images. Put each class's images in a folder named after it."
        )
    trained = [checked[item.path] for item in listings[0]]
    side = round(statistics.median(max(x.width, x.height) for x in trained))
    shape = sizing(side) or (*[min(max(side, 4), DEFAULT_SIDE)] * 2, 3)
    extents = [found.extent for found in trained if found.extent]
    if settings.pixel_range and not extents:
        _log.warning("These images have 8 bits, and are read without the pixel range.")
    if not schema.shape:
        schema = dataclasses.replace(schema, shape=shape, pixel_range=fit_range(extents, schema))
    names, labels = index_labels(*([item.label for item in listing] for listing in listings))
    train, *test = (
        _split(listing, indices, shape, schema, checked)
        for listing, indices in zip(listings, labels, strict=True)
        if listing
    )
    return Dataset(root.resolve().stem, names, train, test[0] if test else None, schema, side)


def _grouped(item: Listed, root: Path, pattern: str) -> Listed:
    name = display_name(Path(os.path.relpath(item.path, root)).as_posix())
    if (match := re.search(pattern, name)) is None:
        raise InputError(f"--group_pattern finds nothing in {name}. It must match every path.")
    return item._replace(group="/".join(part or "" for part in match.groups()) or match[0])


def _readable(paths: list[Path], settings: Settings, schema: Schema) -> dict[Path, _Checked]:
    def check(path: Path) -> _Checked | UnreadableImageError:
        try:
            pixels, size, format = decoded(path, schema, draft=True)
        except UnreadableImageError as error:
            return type(error)(str(error))  # Without its traceback, which holds the pixels.
        is_grey = pixels.ndim == 2 or not np.ptp(pixels[::7, ::7], axis=-1).any()
        mode = f"{'grey' if is_grey else 'colour'} of {8 * pixels.itemsize} bits"
        return _Checked(*size, format, mode, None if pixels.dtype == np.uint8 else extent(pixels))

    with ThreadPoolExecutor(machine.core_count()) as pool:
        results = dict(zip(paths, pool.map(check, paths), strict=True))
    checked = {path: found for path, found in results.items() if isinstance(found, _Checked)}
    if bad := [path for path in results if path not in checked]:
        listed = "; ".join(f"{display_name(path)} ({results[path]})" for path in bad[:50])
        listed += f"; and {len(bad) - 50:,} more" * (len(bad) > 50)
        whole = [path for path in bad if isinstance(results[path], NeedsUserError)]
        if whole and not (settings.skip_unreadable and checked):
            example = f"{display_name(whole[0])}: {results[whole[0]]}"
            raise InputError(f"Cannot read {len(whole):,} of the images, such as {example}.")
        if not settings.skip_unreadable:
            raise InputError(f"Cannot read: {listed}. Replace them, or pass --skip_unreadable.")
        _log.warning("Going on without: %s.", listed)
    return checked


def _split(
    listing: Listing,
    labels: np.ndarray,
    shape: Shape,
    schema: Schema,
    checked: Mapping[Path, _Checked],
) -> Split:
    def read(rows: np.ndarray) -> np.ndarray:
        def image(row: int) -> np.ndarray:
            return resize_images(read_image(listing[row].path, schema), shape)

        with ThreadPoolExecutor(machine.core_count()) as pool:
            return np.fromiter(pool.map(image, rows), (np.uint8, shape), len(rows))

    groups = np.array([item.group for item in listing])
    names = [display_name(item.path) for item in listing]
    facts = pd.DataFrame([checked[item.path] for item in listing]).drop(columns="extent")
    if listing[0].line is not None:
        facts.index, facts.attrs = pd.Index([item.line for item in listing]), {"separator": ""}
    return Split(labels, read, names, groups if any(groups) else None, given=facts)
