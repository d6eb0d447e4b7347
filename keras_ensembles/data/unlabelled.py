"""Reads what `predict` is given, a chunk at a time, so that memory stays flat."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.images import arrays, image_files
from keras_ensembles.data.images.decoded import UnreadableImageError
from keras_ensembles.data.images.npz import npz_images
from keras_ensembles.data.images.path_tables import listed_images
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.data.tables import tables
from keras_ensembles.data.tables.rows import (
    check_some_known,
    raise_first_error,
    read_rows,
    select_columns,
)
from keras_ensembles.data.tables.table_files import read_cells
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.errors import InputError

_CHUNK = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Chunk:
    names: list[str]
    errors: list[str]  # Empty for an input that was read.
    raw: Any  # The inputs that were read: images of one shape, or a data frame.
    kept: pd.DataFrame | None = None  # Columns to carry through, as they were given.

    def whole(self) -> Any:
        """`raw`, for a caller that has no place for an input's error."""
        raise_first_error(pd.Series(self.errors, self.names), "row")
        return self.raw


def read_chunks(inputs: Any, schema: Schema, keep: Sequence[str] = ()) -> Iterator[Chunk]:
    if isinstance(inputs, str | os.PathLike):
        inputs = Path(inputs).expanduser()
        if not inputs.exists():
            raise InputError(f"{inputs} does not exist. Check the path.")
    if schema.shape is None:
        return _table_chunks(inputs, schema, keep)
    if keep:
        raise InputError("--keep_columns is for tables. An image's path is in the column `input`.")
    return _image_chunks(_images(inputs, schema), schema.shape, schema)


def _table_chunks(inputs: Any, schema: Schema, keep: Sequence[str]) -> Iterator[Chunk]:
    if isinstance(inputs, pd.DataFrame) and "separator" in inputs.attrs:  # From `read_cells`.
        frame = inputs
    elif not isinstance(inputs, Path):
        frame = tables.as_frame(inputs)
        # An array's columns go by position, unless the run was trained on an array too.
        known = set(schema.names()) <= set(frame)
        if (
            not isinstance(inputs, pd.DataFrame)
            and not known
            and frame.shape[1] == len(schema.names())
        ):
            frame.columns = schema.names()
    elif inputs.suffix.lower() in TABLE_SUFFIXES:
        frame = read_cells(inputs, schema.names(), schema)
    else:
        raise InputError(f"This run predicts from tables, and {inputs} is none. Pass CSV or xlsx.")
    (rows, errors), kept = read_rows(frame, schema), select_columns(frame, keep)
    check_some_known(rows[errors == ""], schema)
    for start in range(0, len(rows), 16 * _CHUNK):
        part = rows.iloc[start : start + 16 * _CHUNK]
        names = [str(start + position) for position in range(len(part))]
        own = slice(start, start + len(part))
        yield Chunk(names, errors.iloc[own].tolist(), part[errors.iloc[own] == ""], kept.iloc[own])


def _images(inputs: Any, schema: Schema) -> Iterable[tuple[str, Path | np.ndarray]]:
    """Each input's name, with its pixels or its file."""
    if isinstance(inputs, Path) and inputs.suffix.lower() == ".npz":
        return ((str(row), image) for row, image in enumerate(npz_images(inputs, "x_test", schema)))
    paths: Iterable[Path]
    if isinstance(inputs, Path):
        if inputs.suffix.lower() in TABLE_SUFFIXES and inputs.is_file():
            return listed_images(inputs, schema)
        paths = image_files.find_images(inputs) if inputs.is_dir() else [inputs]
    elif isinstance(inputs, Sequence) and all(isinstance(i, str | os.PathLike) for i in inputs):
        paths = map(Path, inputs)
    else:
        return ((str(row), image) for row, image in enumerate(arrays.image_list(inputs, schema)))
    return ((image_files.display_name(path), path) for path in paths)


def _image_chunks(
    images: Iterable[tuple[str, Path | np.ndarray]], shape: Shape, schema: Schema
) -> Iterator[Chunk]:
    remaining = iter(images)
    while True:
        names, errors, read = [], [], []
        for name, image in itertools.islice(remaining, _CHUNK):
            names.append(name)
            try:
                pixels = image_files.read_image(image, schema) if isinstance(image, Path) else image
            except UnreadableImageError as error:
                errors.append(str(error) or "unreadable")
            else:
                errors.append("")
                read.append(resize_images(pixels, shape))
        if not names:
            return
        yield Chunk(names, errors, np.array(read))
