"""Images held as arrays: from Python, or scikit-learn's digits."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from keras_ensembles.data.examples import Dataset, Split, index_labels
from keras_ensembles.data.images.pixel_ranges import extent, fit_range, to_bytes
from keras_ensembles.data.images.resizing import DEFAULT_SIDE, Sizing, resize_images
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.errors import InputError

_DIGITS_POOL = 1000  # The other 797 are the test split.


def digits() -> Dataset:
    data = load_digits()
    images = np.rint(data.images[..., None] * (255 / 16)).astype(np.uint8)
    train, test = (
        Split(data.target[part], images[part].__getitem__)
        for part in (slice(_DIGITS_POOL), slice(_DIGITS_POOL, None))
    )
    return Dataset("digits", tuple("0123456789"), train, test, Schema((8, 8, 1)), 8, published=True)


def as_images(array: Any, schema: Schema) -> np.ndarray:
    """uint8 `[count, height, width, 1 or 3]`."""
    return to_bytes(_checked(array), schema)


def image_list(images: Any, schema: Schema) -> Sequence[np.ndarray]:
    """An array of images, or a list of arrays of any sizes, as uint8 with a channel axis."""
    if isinstance(images, list | tuple):
        return [as_images(np.asarray(image)[None], schema)[0] for image in images]
    return list(as_images(images, schema))


def array_schema(images: Any, schema: Schema, shape: Shape) -> Schema:
    """With one scale for all these images, unless they are 8-bit. A fitted one stays."""
    if schema.shape:
        return schema
    sample = (_checked(np.asarray(image)[None]) for image in images[:: len(images) // 1000 + 1])
    extents = (extent(image) for image in sample if image.dtype != np.uint8)
    return dataclasses.replace(schema, shape=shape, pixel_range=fit_range(extents, schema))


def array_dataset(given: Any, labels: list[str], schema: Schema, sizing: Sizing) -> Dataset:
    shapes = {_checked(np.asarray(image)[None]).shape[1:] for image in given}
    side = statistics.median_low(max(shape[:2]) for shape in shapes)
    shape = shapes.pop() if len(shapes) == 1 else sizing(side) or (DEFAULT_SIDE, DEFAULT_SIDE, 3)
    schema = array_schema(given, schema, shape)
    images, (texts, (places,)) = image_list(given, schema), index_labels(labels)
    split = Split(
        places, lambda rows: np.stack([resize_images(images[row], shape) for row in rows])
    )
    return Dataset("arrays", texts, split, None, schema, side)


def _checked(array: Any) -> np.ndarray:
    images = np.asarray(array)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise InputError(
            "Images have the shape [count, height, width] or [count, height, width, 1 or 3]. "
            f"Received: {np.shape(array)}."
        )
    if images.dtype.kind not in "biuf" or not np.isfinite([images.min(), images.max()]).all():
        raise InputError("Pixels are finite numbers. Replace NaNs and text.")
    return images
