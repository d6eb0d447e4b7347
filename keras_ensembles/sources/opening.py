"""Opens whatever `--dataset` names."""

import dataclasses
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from keras_ensembles.config.recipe import KNOWN_DATASETS
from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.sources import arrays, tables
from keras_ensembles.sources.archives import load_zip
from keras_ensembles.sources.folders import list_folder
from keras_ensembles.sources.labelled import Dataset, Layout, Split
from keras_ensembles.sources.labels import encode_labels, label_texts
from keras_ensembles.sources.listings import Listed, load_files
from keras_ensembles.sources.npz import load_npz
from keras_ensembles.sources.path_tables import named_images
from keras_ensembles.sources.resizing import DEFAULT_SIDE, Shape, conform
from keras_ensembles.sources.table_formats import TABLE_SUFFIXES

# A name, a path, or from Python a data frame or (inputs, labels).
Source: TypeAlias = str | os.PathLike[str] | tuple[Any, Any] | pd.DataFrame | Dataset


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
    if (
        not layout
        and (settings.group_column or settings.group_pattern)
        and dataset.train.groups is None
    ):
        raise InputError(
            "No groups were found. Use --group_column with a table, --group_pattern with files."
        )
    return dataset


def _open(
    source: Source, settings: Settings, layout: Layout | None, shape: Shape | None
) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, pd.DataFrame):
        table = tables.split_labels(tables.as_frame(source), settings)
        return tables.table_dataset("arrays", table, settings, layout)
    if isinstance(source, tuple):
        return _from_python(source[0], source[1], settings, shape, layout)
    path = source_path(source)
    if path is None:
        return _named(str(source).lower(), settings, shape)

    def folder(root: Path) -> Dataset:
        return load_files(root, list_folder(root, settings.reading_version), shape, settings)

    suffix = path.suffix.lower()
    if path.is_dir():
        return folder(path)
    if suffix == ".zip":
        return load_zip(path, folder)
    if suffix == ".npz":
        return load_npz(path, settings)
    if suffix not in TABLE_SUFFIXES or path.name.lower().endswith(".tar.gz"):
        raise InputError(
            f"Cannot train on {path}. Pass a folder, or a file ending in .zip, .npz, "
            f"{', '.join(TABLE_SUFFIXES).replace('.gz', '.csv.gz')}."
        )
    table = tables.read_labelled(path, settings)
    usable, groups, _ = tables.set_aside(table.cells, settings, strict=False)
    if (layout and layout.is_table) or (files := named_images(path, usable)) is None:
        return tables.table_dataset(path.stem, table, settings, layout)
    listing = list(
        map(Listed, files, table.labels, [""] * len(files) if groups is None else groups)
    )
    dataset = load_files(path.parent, [listing], shape, settings)
    return dataclasses.replace(dataset, name=path.stem, label_column=table.label_column)


def source_path(source: Source) -> Path | None:
    """The file or folder that `source` names. None for a data set's name, or data in memory."""
    if isinstance(source, tuple | pd.DataFrame | Dataset) or source in KNOWN_DATASETS:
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
    texts = label_texts(labels, len(inputs)).tolist()
    if not texts:
        raise InputError("There are no examples. Pass at least two classes.")
    if isinstance(inputs, pd.DataFrame) or np.ndim(inputs[0]) == 1:
        return tables.table_dataset(
            "arrays", tables.Labelled(tables.as_frame(inputs), texts), settings, layout
        )
    settings = arrays.with_pixel_range(inputs, settings)
    images = arrays.image_list(inputs, settings)
    shapes = {image.shape for image in images}
    shape = shapes.pop() if len(shapes) == 1 else shape or (DEFAULT_SIDE, DEFAULT_SIDE, 3)
    names, (indices,) = encode_labels(texts)
    split = Split(indices, lambda rows: np.stack([conform(images[row], shape) for row in rows]))
    return Dataset("arrays", names, split, None, settled={"pixel_range": settings.pixel_range})
