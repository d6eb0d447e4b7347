"""Examples in an `.npz` file. Of images, only the rows that are used are held in memory."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.array_kinds import array_kind, recording_split
from keras_ensembles.data.dataset import Dataset, Split, as_label_texts, index_labels
from keras_ensembles.data.file_types import with_file_input
from keras_ensembles.data.images.arrays import array_schema, array_split, as_images
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.errors import InputError


def load_npz(path: Path, settings: Settings, schema: Schema) -> Dataset:
    """Opens a file with `x_train` and `y_train`, and optionally a test split and `class_names`."""
    arrays = _memory_map(path, "x_train", "y_train", "x_test", "y_test", "class_names")
    keys = [key for key in ("train", "test") if arrays.keys() >= {f"x_{key}", f"y_{key}"}]
    if "train" not in keys:
        raise InputError(f"{path} needs x_train and y_train. It has: {np.load(path).files}.")
    texts = [as_label_texts(arrays[f"y_{key}"], len(arrays[f"x_{key}"])) for key in keys]
    names, labels = index_labels(*texts)
    if "class_names" in arrays and all(name.isdecimal() for name in names):
        class_names = tuple(map(str, arrays["class_names"].astype(str)))
        if int(names[-1]) >= len(class_names) or len(set(class_names)) < len(class_names):
            raise InputError(f"{path} needs a distinct entry in class_names for each label.")
        names, labels = class_names, [text.astype(np.int64) for text in texts]

    if (kind := array_kind(arrays["x_train"], settings, schema)) != IMAGE:
        schema = with_file_input(schema, kind)
        pairs = zip(keys, labels, strict=True)
        train, *test = (recording_split(arrays[f"x_{k}"], y, schema.names()[0]) for k, y in pairs)
        return Dataset(path.stem, names, train, test[0] if test else None, schema)
    shape = as_images(arrays["x_train"][:1], schema).shape[1:]
    schema = array_schema(arrays["x_train"], schema, shape)

    def split(key: str, indices: np.ndarray) -> Split:
        return array_split(
            indices, lambda rows: as_images(arrays[f"x_{key}"][rows], schema), schema
        )

    train, *test = map(split, keys, labels)
    return Dataset(path.stem, names, train, test[0] if test else None, schema, max(shape[:2]))


def npz_examples(path: Path, key: str, schema: Schema) -> Iterator[np.ndarray]:
    """Yields the examples of one of the file's arrays, with images as uint8."""
    if (examples := _memory_map(path, key).get(key)) is None:
        raise InputError(f"{path} has no array {key}. Save the examples under that name.")
    for start in range(0, len(examples), 1024):
        part = examples[start : start + 1024]
        yield from as_images(part, schema) if schema.lone_file_kind == IMAGE else part


def _memory_map(path: Path, *keys: str) -> dict[str, np.ndarray]:
    """Returns those of the arrays that the file has.

    NumPy can only map plain files, so each array is first unpacked to a temporary one.
    """
    try:
        with (
            zipfile.ZipFile(path) as archive,
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        ):
            present = (key for key in keys if f"{key}.npy" in archive.namelist())
            unpacked = {key: archive.extract(f"{key}.npy", folder) for key in present}
            return {key: np.atleast_1d(np.load(file, "r")) for key, file in unpacked.items()}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Save arrays of numbers or strings with numpy.savez."
        ) from error
