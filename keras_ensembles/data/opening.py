"""Opens whatever `--dataset` names."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from keras_ensembles.config.recipe import KNOWN_DATASETS
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, as_label_texts
from keras_ensembles.data.images import arrays
from keras_ensembles.data.images.archives import load_zip
from keras_ensembles.data.images.folders import list_folder
from keras_ensembles.data.images.listings import Listed, load_files
from keras_ensembles.data.images.npz import load_npz
from keras_ensembles.data.images.path_tables import named_images
from keras_ensembles.data.images.resizing import Sizing
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.data.tables import tables
from keras_ensembles.data.tables.identifiers import subject_column
from keras_ensembles.data.tables.label_columns import read_labelled, split_labels
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.errors import InputError

# A name, a path, or from Python a data frame or (inputs, labels).
Source: TypeAlias = str | os.PathLike[str] | tuple[Any, Any] | pd.DataFrame | Dataset


def open_dataset(
    source: Source,
    settings: Settings,
    fitted: Schema | None = None,
    side_for: Callable[[int], int | None] = lambda own: None,
) -> Dataset:
    """Reads the data by a `fitted` schema, or else fits one.

    `side_for` takes the images' own side, and may give the one to read them at.
    """

    def sizing(own: int) -> Shape | None:
        if fitted:
            return fitted.shape
        side = side_for(own) or settings.image_size
        return (side, side, 3) if side else None

    dataset = _open(source, settings, (fitted or Schema()).overruled(settings), sizing)
    if fitted and bool(dataset.side) != bool(fitted.shape):
        kind = "images" if fitted.shape else "a table"
        raise InputError(f"This run was trained on {kind}. Pass {kind} as --dataset.")
    grouped = settings.group_column or settings.group_pattern
    if not fitted and grouped and dataset.train.groups is None:
        raise InputError(
            "No groups were found. Use --group_column with a table, --group_pattern with files."
        )
    return dataset


def _open(source: Source, settings: Settings, schema: Schema, sizing: Sizing) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, pd.DataFrame):
        cells, labels, schema = split_labels(tables.as_frame(source), settings, schema)
        return tables.table_dataset("arrays", cells, labels, settings, schema)
    if isinstance(source, tuple):
        return _from_python(source[0], source[1], settings, schema, sizing)
    path = source_path(source)
    if path is None:
        return _named(str(source).lower(), settings, schema, sizing)

    def folder(root: Path) -> Dataset:
        return load_files(root, list_folder(root), settings, schema, sizing)

    suffix = path.suffix.lower()
    if path.is_dir():
        return folder(path)
    if suffix == ".zip":
        return load_zip(path, folder)
    if suffix == ".npz":
        return load_npz(path, schema)
    if suffix not in TABLE_SUFFIXES or path.name.lower().endswith(".tar.gz"):
        raise InputError(
            f"Cannot train on {path}. Pass a folder, or a file ending in .zip, .npz, "
            f"{', '.join(TABLE_SUFFIXES).replace('.gz', '.csv.gz')}."
        )
    cells, labels, schema = split_labels(read_labelled(path, settings, schema), settings, schema)
    usable, groups, _ = tables.set_aside(cells, settings, strict=False)
    if schema.columns or (files := named_images(path, usable)) is None:
        return tables.table_dataset(path.stem, cells, labels, settings, schema)
    if groups is None and (subject := subject_column(usable)):
        groups = tables.as_groups(usable[subject])
    listing = list(
        map(Listed, files, labels, [""] * len(files) if groups is None else groups, cells.index)
    )
    dataset = load_files(path.parent, [listing], settings, schema, sizing)
    return dataclasses.replace(dataset, name=path.stem, label_column=labels.name)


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


def _named(name: str, settings: Settings, schema: Schema, sizing: Sizing) -> Dataset:
    if name == "digits":
        return arrays.digits()
    from keras_ensembles.data.images.tfds import load_tfds  # TFDS takes seconds to import.

    def at_most_published(own: int) -> Shape | None:
        if name not in KNOWN_DATASETS or settings.image_size:
            return sizing(own)
        return min(sizing(own) or KNOWN_DATASETS[name][0], KNOWN_DATASETS[name][0])

    return load_tfds(name, settings.data_dir, schema, at_most_published)


def _from_python(
    inputs: Any, labels: Any, settings: Settings, schema: Schema, sizing: Sizing
) -> Dataset:
    texts = as_label_texts(labels, len(inputs), settings.target == "tags").tolist()
    if not texts:
        raise InputError("There are no examples. Pass at least two classes.")
    if isinstance(inputs, pd.DataFrame) or np.ndim(inputs[0]) == 1:
        frame = tables.as_frame(inputs)
        return tables.table_dataset("arrays", frame, pd.Series(texts), settings, schema)
    return arrays.array_dataset(inputs, texts, schema, sizing)
