"""Images held as arrays: from Python, in an `.npz` file, or scikit-learn's digits."""

import functools
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from sklearn.datasets import load_digits

from keras_ensembles.data.labelled import Dataset, Split
from keras_ensembles.errors import InputError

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


def load_npz(path: Path) -> Dataset:
    headers = {key: _header(path, f"x_{key}") for key in ("train", "test")}
    counts = {key: header[0] for key, header in headers.items() if header}
    try:
        with np.load(path, allow_pickle=False) as archive:
            if "train" not in counts or "y_train" not in archive:
                raise InputError(f"{path} needs x_train and y_train. It has: {archive.files}.")
            keys = [key for key in counts if f"y_{key}" in archive]
            texts = [label_texts(archive[f"y_{key}"], counts[key]) for key in keys]
            given = (
                tuple(map(str, archive["class_names"].astype(str)))
                if "class_names" in archive
                else ()
            )
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} holds Python objects. Save numbers or strings.") from error
    names, labels = encode_labels(*texts)
    if given and all(name.isdecimal() for name in names):
        if int(names[-1]) >= len(given) or len(set(given)) < len(given):
            raise InputError(f"{path} needs a distinct entry in class_names for each label.")
        names, labels = given, [text.astype(np.int64) for text in texts]
    train, *test = (
        Split(indices, functools.partial(_read_rows, path, f"x_{key}"))
        for key, indices in zip(keys, labels, strict=True)
    )
    return Dataset(path.stem, names, train, test[0] if test else None)


def npz_images(path: Path, key: str) -> Iterator[np.ndarray]:
    if not (shape := _header(path, key)):
        raise InputError(f"{path} has no array {key}. Save the images under that name.")
    rows = _stream_rows(path, key, range(shape[0]))
    while chunk := list(itertools.islice(rows, 1024)):
        yield from as_images(chunk)


def _read_rows(path: Path, key: str, rows: np.ndarray) -> np.ndarray:
    return as_images(list(_stream_rows(path, key, rows)))


def _stream_rows(path: Path, key: str, rows: Iterable[int]) -> Iterator[np.ndarray]:
    """Reads ascending rows while passing over the rest, which `np.load` cannot do."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as stream:
            shape, fortran_order, dtype = _read_header(stream)
            if dtype.hasobject:
                raise InputError(f"{key} in {path} holds Python objects. Save one numeric array.")
            if fortran_order:  # Its rows are not contiguous.
                whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
                yield from (whole[row] for row in rows)
                return
            start, size = stream.tell(), math.prod(shape[1:]) * dtype.itemsize
            for row in rows:
                stream.seek(start + int(row) * size)
                yield np.frombuffer(stream.read(size), dtype).reshape(shape[1:])
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Save or copy it again.") from error


def _header(path: Path, key: str) -> tuple[int, ...]:
    """The shape of an array in the file, or () if there is none."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as stream:
            return _read_header(stream)[0]
    except KeyError:
        return ()
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} ({error}). Save it with numpy.savez.") from error


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)
