"""Opens whatever `--dataset` names."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.recipe import KNOWN_DATASETS
from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.sources import arrays, folders, tables
from keras_ensembles.sources.labelled import Dataset, Layout, Split
from keras_ensembles.sources.npz import load_npz
from keras_ensembles.sources.resizing import DEFAULT_SIDE, Shape, conform
from keras_ensembles.sources.table_files import TABLE_SUFFIXES

# A name, a path, or (inputs, labels) from Python.
Source = str | os.PathLike[str] | tuple[Any, Any] | Dataset


def open_dataset(
    source: Source, settings: Settings, layout: Layout | None = None, side: int | None = None
) -> Dataset:
    """With a `layout`, the data is read as that trained model needs it.

    Otherwise `side`, if given, is the size of images that have no common one.
    """
    side = side or settings.image_size
    shape = (layout and layout.shape) or (side and (side, side, 3)) or None
    dataset = _open(source, settings, layout, shape)
    if layout and dataset.is_table != layout.is_table:
        kind = "a table" if layout.is_table else "images"
        raise InputError(f"This run was trained on {kind}. Pass {kind} as --dataset.")
    return dataset


def _open(
    source: Source, settings: Settings, layout: Layout | None, shape: Shape | None
) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, tuple):
        return _from_python(*source, settings, shape, layout)
    path = source_path(source)
    if path is None:
        return _named(str(source).lower(), settings, shape)
    if path.is_dir():
        return folders.load_files(path, folders.list_folder(path), shape, settings.skip_unreadable)
    if path.suffix.lower() == ".npz":
        return load_npz(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(
            f"Cannot train on {path}. Pass a folder, or a file ending in .npz, "
            f"{', '.join(TABLE_SUFFIXES)}."
        )
    cells, labels = tables.read_labelled(path, settings.label_column)
    usable = cells.drop(columns=list(settings.ignore_columns), errors="ignore")
    if listing := tables.image_listing(path, usable, labels):
        return folders.load_files(path, [listing], shape, settings.skip_unreadable)
    return tables.table_dataset(path.stem, cells, list(labels), settings, layout)


def source_path(source: Source) -> Path | None:
    """The file or folder that `source` names. None for a data set's name, or data in memory."""
    if isinstance(source, tuple | Dataset) or source in KNOWN_DATASETS:
        return None
    path = Path(source).expanduser()
    if path.exists():
        return path
    # A TFDS name has at most one slash, before its configuration, and no suffix but a version.
    name = os.fspath(source)
    if (
        not isinstance(source, str)
        or not name[:1].isalpha()
        or name.endswith("/")
        or (path.suffix[1:].isalpha() or len(path.parts) > 2)
    ):
        raise InputError(f"{path} does not exist. Check the path.")
    return None


def _named(name: str, settings: Settings, shape: Shape | None) -> Dataset:
    if name == "digits":
        return arrays.digits()
    from keras_ensembles.sources.tfds import load_tfds  # TFDS takes seconds to import.

    if name in KNOWN_DATASETS and not settings.image_size:
        shape = min(shape or KNOWN_DATASETS[name][0], KNOWN_DATASETS[name][0])
    return load_tfds(name, settings.data_dir, shape[0] if shape else None)


def _from_python(
    inputs: Any, labels: Any, settings: Settings, shape: Shape | None, layout: Layout | None
) -> Dataset:
    texts = arrays.label_texts(labels, len(inputs)).tolist()
    if not texts:
        raise InputError("There are no examples. Pass at least two classes.")
    if isinstance(inputs, pd.DataFrame) or np.ndim(inputs[0]) == 1:
        return tables.table_dataset("arrays", tables.as_frame(inputs), texts, settings, layout)
    images = arrays.image_list(inputs)
    shapes = {image.shape for image in images}
    shape = shapes.pop() if len(shapes) == 1 else shape or (DEFAULT_SIDE, DEFAULT_SIDE, 3)
    names, (indices,) = arrays.encode_labels(texts)
    split = Split(indices, lambda rows: np.stack([conform(images[row], shape) for row in rows]))
    return Dataset("arrays", names, split, None)
