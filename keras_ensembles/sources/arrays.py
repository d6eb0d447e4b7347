"""Images held as arrays: from Python, or scikit-learn's digits."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from keras_ensembles.errors import InputError
from keras_ensembles.sources.labelled import Dataset, Split

_DIGITS_POOL = 1000  # The other 797 are the test split.


def digits() -> Dataset:
    data = load_digits()
    images = np.rint(data.images[..., None] * (255 / 16)).astype(np.uint8)
    train, test = (
        Split(data.target[part], images[part].__getitem__)
        for part in (slice(_DIGITS_POOL), slice(_DIGITS_POOL, None))
    )
    return Dataset("digits", tuple("0123456789"), train, test, published=True)


def as_images(array: Any) -> np.ndarray:
    """uint8 `[count, height, width, 1 or 3]`, from 0-255 values or from floats of 0 to 1."""
    images = np.asarray(array)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise InputError(
            "Images have the shape [count, height, width] or [count, height, width, 1 or 3]. "
            f"Received: {np.shape(array)}."
        )
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "biuf" or not 0 <= images.min() <= images.max() <= 255:
        raise InputError(
            "Pixels are 0 to 255, or floats of 0 to 1. Pass them without normalisation or NaNs."
        )
    scale = 255 if images.dtype.kind in "bf" and images.max() <= 1 else 1
    return np.rint(images * np.float32(scale)).astype(np.uint8)


def label_texts(labels: Any, count: int) -> np.ndarray:
    array = np.asarray(labels)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.shape != (count,):
        raise InputError(
            f"{count} examples need {count} labels, not one-hot encoded. Received: {array.shape}."
        )
    if array.dtype.kind == "f":
        if not (array % 1 == 0).all():
            raise InputError("Labels name classes, and these hold fractions or NaNs. Replace them.")
        array = array.astype(np.int64)
    return array.astype(str)


def encode_labels(*splits: Iterable[str]) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """The class names in natural order (2 before 10), and each split's indices into them."""
    texts = [[str(label) for label in split] for split in splits]
    names = tuple(sorted({label for split in texts for label in split}, key=_natural))
    index = {name: position for position, name in enumerate(names)}
    return names, [np.array([index[label] for label in split], np.int64) for split in texts]


def _natural(text: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text


def image_list(images: Any) -> Sequence[np.ndarray]:
    """An array of images, or a list of arrays of any sizes, as uint8 with a channel axis."""
    if isinstance(images, list | tuple):
        return [as_images(np.asarray(image)[None])[0] for image in images]
    return list(as_images(images))
