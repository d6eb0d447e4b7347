"""Images that are held as arrays: those passed from Python, and scikit-learn's digits."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.file_types import with_file_input
from keras_ensembles.data.images.pixel_ranges import extent, fit_range, to_bytes
from keras_ensembles.data.images.resizing import DEFAULT_IMAGE_SIZE, Sizing, resize_images
from keras_ensembles.data.schema import IMAGE, Schema, Shape
from keras_ensembles.errors import InputError

_DIGITS_TRAIN_SIZE = 1000  # The other 797 digits are the test split.
_RANGE_SAMPLE_SIZE = 1000  # About this many images are used to fit the pixel range.


def digits(schema: Schema) -> Dataset:
    from sklearn.datasets import load_digits

    data = load_digits()
    images = np.rint(data.images[..., None] * (255 / 16)).astype(np.uint8)
    schema = with_file_input(schema, IMAGE)
    schema = dataclasses.replace(schema, shape=schema.shape or images.shape[1:])
    train, test = (
        array_split(data.target[part], images[part].__getitem__, schema)
        for part in (slice(_DIGITS_TRAIN_SIZE), slice(_DIGITS_TRAIN_SIZE, None))
    )
    return Dataset("digits", tuple("0123456789"), train, test, schema, image_size=8, published=True)


def array_dataset(inputs: Any, labels: list[str], schema: Schema, sizing: Sizing) -> Dataset:
    """Returns a data set of an array of images, or of a list of images of any sizes."""
    shapes = {_validate(np.asarray(image)[None]).shape[1:] for image in inputs}
    size = statistics.median_low(max(shape[:2]) for shape in shapes)
    shape = (
        max(shapes)  # Grey images among coloured ones get three channels.
        if len({shape[:2] for shape in shapes}) == 1
        else sizing(size) or (DEFAULT_IMAGE_SIZE, DEFAULT_IMAGE_SIZE, 3)
    )
    schema = array_schema(inputs, schema, shape)
    images = image_list(inputs, schema)
    label_texts, (indices,) = index_labels(labels)

    def read(rows: np.ndarray, shape: Shape = shape) -> pd.DataFrame:
        return array_frame((resize_images(images[row], shape) for row in rows), schema.names()[0])

    split = Split(indices, read, read_at_shape=read)
    return Dataset("arrays", label_texts, split, None, schema, size)


def array_split(
    labels: np.ndarray, read: Callable[[np.ndarray], np.ndarray], schema: Schema
) -> Split:
    """Returns a split whose only input is the array of images that `read` gives."""
    return Split(labels, lambda rows: array_frame(read(rows), schema.names()[0]))


def array_schema(images: Any, schema: Schema, shape: Shape) -> Schema:
    """Fits one pixel range for all these images, unless the schema is a stored run's."""
    schema = with_file_input(schema, IMAGE)
    if schema.shape:
        return schema
    sample = images[:: len(images) // _RANGE_SAMPLE_SIZE + 1]
    validated = (_validate(np.asarray(image)[None]) for image in sample)
    extents = (extent(image) for image in validated if image.dtype != np.uint8)
    return dataclasses.replace(schema, shape=shape, pixel_range=fit_range(extents, schema))


def as_images(array: ArrayLike, schema: Schema) -> np.ndarray:
    """Returns a uint8 array of the shape `[count, height, width, 1 or 3]`."""
    return to_bytes(_validate(array), schema)


def image_list(images: Any, schema: Schema) -> Sequence[np.ndarray]:
    """Converts an array of images, or a list of any sizes, to uint8 with a channel axis."""
    if isinstance(images, list | tuple):
        return [as_images(np.asarray(image)[None], schema)[0] for image in images]
    return list(as_images(images, schema))


def _validate(array: ArrayLike) -> np.ndarray:
    """Returns the images with a channel axis, or raises an InputError."""
    images = np.asarray(array)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise InputError(
            "Images each have the shape [height, width] or [height, width, 1 or 3]. Video clips, "
            "volumes and more bands are not supported in an array, and channels come last. "
            f"Received: examples of the shape {np.shape(array)[1:]}."
        )
    if images.dtype.kind not in "biuf" or not np.isfinite([images.min(), images.max()]).all():
        raise InputError("Pixels are finite numbers. Replace NaNs and text.")
    return images
