"""Brings the objects that Python users hold into the few forms that the readers take."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_ensembles.data import tf_datasets
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.file_types import lone_column
from keras_ensembles.data.images.image_formats import pillow_pixels
from keras_ensembles.data.images.path_columns import named_kind
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.errors import InputError

TEXT_COLUMN = "text"  # A list of texts becomes a table with this column.


def plain_inputs(inputs: Any) -> Any:
    """Returns a path, a data frame, a numeric array, or a list of paths, texts, rows or images."""
    if tf_datasets.is_dataset(inputs):
        inputs = tf_datasets.unlabelled_examples(inputs)
    if isinstance(inputs, Mapping):
        is_one_row = all(np.ndim(value) == 0 for value in inputs.values())
        inputs = pd.DataFrame([inputs] if is_one_row else inputs)
    if isinstance(inputs, pd.DataFrame):
        _check_no_pixels(inputs)
    if isinstance(inputs, str | os.PathLike | pd.DataFrame):
        return inputs
    if isinstance(inputs, Image.Image):
        inputs = [inputs]
    if hasattr(inputs, "__array__"):
        inputs = np.asarray(inputs)
        if inputs.ndim > 1 or (inputs.ndim and inputs.dtype.kind not in "OSU"):
            return inputs
        inputs = inputs.tolist()
    if not isinstance(inputs, Iterable) or isinstance(inputs, bytes):
        raise InputError(
            "The inputs are a path, a data frame, an array, a tf.data.Dataset, or a list of paths, "
            f"images or texts. Received: {type(inputs).__name__}."
        )
    return [pillow_pixels(x) if isinstance(x, Image.Image) else x for x in inputs]


def plain_source(source: object, multi_label: bool = False) -> object:
    """Returns a name, a path, a data frame, `(inputs, labels)`, or inputs that lack labels.

    The result can be read several times, which an iterator cannot.
    """
    if isinstance(source, Dataset):
        return source
    if tf_datasets.is_dataset(source):
        inputs, labels = tf_datasets.labelled_examples(source, multi_label)
        source = inputs if labels is None else (inputs, labels)
    if not isinstance(source, tuple):
        return plain_inputs(source)
    if len(source) != 2 or isinstance(source[0], str | os.PathLike):
        raise InputError("A tuple is `(inputs, labels)`, in which both have an entry per example.")
    tf_datasets.check_fixed_order(source[0])
    return plain_inputs(source[0]), source[1]


def as_one_column(inputs: object, schema: Schema) -> pd.DataFrame | None:
    """Returns a list of paths or of texts as a table, and None for any other inputs."""
    if not (isinstance(inputs, list) and any(isinstance(x, str | os.PathLike) for x in inputs)):
        return None
    if any(isinstance(x, np.ndarray) for x in inputs):
        raise InputError("The list mixes paths and images. Pass only paths, or only images.")
    cells = pd.Series(inputs, dtype=object)
    if len(schema.columns) == 1:
        return cells.to_frame(schema.columns[0].name)
    are_paths = isinstance(inputs[0], os.PathLike) or named_kind(cells)
    return cells.to_frame(
        lone_column(named_kind(cells) or IMAGE).name if are_paths else TEXT_COLUMN
    )


def as_batch(inputs: Any, schema: Schema) -> Any:
    """Returns one colour image as a batch of one, rather than as many narrow grey images."""
    is_one_image = (
        isinstance(inputs, np.ndarray) and inputs.ndim == 3 and inputs.shape[-1] in (1, 3)
    )
    if is_one_image and schema.names(IMAGE) and schema.shape and schema.shape[1] > 4:
        return inputs[None]
    return inputs


def _check_no_pixels(frame: pd.DataFrame) -> None:
    for name, cell in frame.iloc[0].items() if len(frame) else ():
        if isinstance(cell, Image.Image) or (isinstance(cell, np.ndarray) and cell.ndim > 1):
            raise InputError(
                f"In a data frame an image is its file's path, and the column {name!r} holds "
                "pixels. Pass that column by itself or, with labels, as `(images, labels)`."
            )
