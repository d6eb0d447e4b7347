"""Images held as arrays: from Python, or scikit-learn's digits."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.sources.labelled import Dataset, Split
from keras_ensembles.sources.pixel_ranges import extent, fit_range, to_bytes

_DIGITS_POOL = 1000  # The other 797 are the test split.


def digits() -> Dataset:
    data = load_digits()
    images = np.rint(data.images[..., None] * (255 / 16)).astype(np.uint8)
    train, test = (
        Split(data.target[part], images[part].__getitem__)
        for part in (slice(_DIGITS_POOL), slice(_DIGITS_POOL, None))
    )
    return Dataset("digits", tuple("0123456789"), train, test, published=True)


def as_images(array: Any, settings: Settings) -> np.ndarray:
    """uint8 `[count, height, width, 1 or 3]`."""
    return to_bytes(_checked(array), settings)


def image_list(images: Any, settings: Settings) -> Sequence[np.ndarray]:
    """An array of images, or a list of arrays of any sizes, as uint8 with a channel axis."""
    if isinstance(images, list | tuple):
        return [as_images(np.asarray(image)[None], settings)[0] for image in images]
    return list(as_images(images, settings))


def with_pixel_range(images: Any, settings: Settings) -> Settings:
    """The settings with one scale for all these images, unless they are 8-bit."""
    sample = (_checked(np.asarray(image)[None]) for image in images[:: len(images) // 1000 + 1])
    extents = (extent(image) for image in sample if image.dtype != np.uint8)
    return dataclasses.replace(settings, pixel_range=fit_range(extents, settings))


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
