"""Opens whatever `--dataset` names."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_ensembles.config.recipe import KNOWN_DATASETS
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, as_label_texts
from keras_ensembles.data.images import arrays
from keras_ensembles.data.images.archives import load_zip
from keras_ensembles.data.images.folders import list_folder, list_good_images
from keras_ensembles.data.images.label_files import (
    read_folder_labels,
    read_label_file,
    table_splits,
)
from keras_ensembles.data.images.listings import listing_dataset
from keras_ensembles.data.images.npz import load_npz
from keras_ensembles.data.images.resizing import Sizing
from keras_ensembles.data.images.split_names import in_test_split
from keras_ensembles.data.images.tfds import load_tfds
from keras_ensembles.data.in_memory import TEXT_COLUMN, as_one_column, plain_source
from keras_ensembles.data.inputs.kinds import inputs_by_kind
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.data.tables.label_columns import (
    MissingLabelsError,
    named_columns,
    split_labels,
    with_label_column,
)
from keras_ensembles.data.tables.multi_label_cells import tag_separator
from keras_ensembles.data.tables.row_per_label import merge_label_rows
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.data.tables.tables import (
    array_as_frame,
    as_frame,
    table_dataset,
    with_test_table,
)
from keras_ensembles.data.unlabelled import read_table
from keras_ensembles.data.unsupported import unsupported_files
from keras_ensembles.errors import InputError

# A source is a data set's name, a path, a data frame with its labels, `(inputs, labels)`, or a
# `tf.data.Dataset` of those. For anomaly detection, it may also be good images alone.
Source: TypeAlias = (
    str | os.PathLike[str] | tuple[object, object] | pd.DataFrame | Iterable[object] | Dataset
)

_GOOD = "good"  # This is the label of good images that come without one.


def open_dataset(
    source: Source,
    settings: Settings,
    fitted: Schema | None = None,
    choose_image_size: Callable[[int], int | None] = lambda original_size: None,
) -> Dataset:
    """Opens a labelled data set.

    Args:
        source: The data set.
        settings: The user's settings.
        fitted: A stored run's schema to read the data by. Without one, a schema is fitted.
        choose_image_size: Takes the images' original size, and may return one to read them at.
    """

    def sizing(original_size: int) -> Shape | None:
        if fitted:
            return fitted.shape
        size = choose_image_size(original_size) or settings.image_size
        return (size, size, 3) if size else None

    dataset = _open(source, settings, (fitted or Schema()).with_settings(settings), sizing)
    wants_groups = settings.group_column or settings.group_pattern
    if not fitted and wants_groups and dataset.train.groups is None:
        raise InputError(
            "No groups were found. Use --group_column with a table, or --group_pattern with "
            "image files."
        )
    return dataset


def source_path(source: Source) -> Path | None:
    """Returns the file or folder that `source` names, or None for a name or data in memory."""
    if not isinstance(source, str | os.PathLike) or source in KNOWN_DATASETS:
        return None
    path = Path(source).expanduser()
    if path.exists():
        return path
    # A TFDS name has at most one slash, before its configuration, and no suffix but a version.
    name = os.fspath(source)
    could_be_tfds_name = (
        isinstance(source, str)
        and name[:1].isalpha()
        and not name.endswith("/")
        and not path.suffix[1:].isalpha()
        and len(path.parts) <= 2
    )
    if not could_be_tfds_name:
        raise InputError(f"{path} does not exist. Check the path.")
    return None


def _open(source: Source, settings: Settings, schema: Schema, sizing: Sizing) -> Dataset:
    is_anomaly = settings.target == "anomaly"

    def open_inputs(dataset: Dataset) -> Dataset:
        for kind in inputs_by_kind(dataset.schema):
            dataset = kind.open(dataset, settings, sizing)
        return dataset

    def open_table(name: str, table: pd.DataFrame) -> Dataset:
        table = with_label_column(table, _GOOD, settings) if is_anomaly else table
        cells, labels, labelled = merge_label_rows(*split_labels(table, settings, schema), settings)
        roles, split_columns = table_splits(cells, named_columns(settings, schema))
        if not (is_test := in_test_split(roles, labels.tolist())).any():
            return open_inputs(table_dataset(name, cells, labels, settings, labelled))
        cells = cells.drop(columns=split_columns)
        train = table_dataset(name, cells[~is_test], labels[~is_test], settings, labelled)
        return open_inputs(with_test_table(train, cells[is_test], labels[is_test], settings))

    def open_folder(root: Path) -> Dataset:
        if (table := read_folder_labels(root, settings, schema)) is not None:
            return open_table(root.resolve().stem, table)
        listings = list_good_images(root) if is_anomaly else list_folder(root)
        return open_inputs(listing_dataset(root, listings, schema))

    if isinstance(source, Dataset):
        return source
    source = plain_source(source, multi_label=settings.target == "tags")
    if isinstance(source, pd.DataFrame):
        return open_table("arrays", as_frame(source))
    if isinstance(source, np.ndarray | list):
        if not is_anomaly:
            raise InputError("Pass the labels too, as `(inputs, labels)`.")
        source = source, [_GOOD] * len(source)
    if isinstance(source, tuple):
        inputs, labels = source[0], _label_texts(source[0], source[1], settings)
        if settings.target == "tags" and not schema.columns:
            schema = dataclasses.replace(schema, tag_separator=tag_separator(set(labels), True))
        if (column := as_one_column(inputs, schema)) is not None:
            if advice := unsupported_files(map(str, inputs)):
                raise InputError(advice)
            if not schema.columns and TEXT_COLUMN in column and settings.recipe != "paper":
                settings = dataclasses.replace(settings, text_columns=(TEXT_COLUMN,))
            inputs = column
        if (is_frame := isinstance(inputs, pd.DataFrame)) or np.ndim(inputs[0]) == 1:
            cells = as_frame(inputs) if is_frame else array_as_frame(inputs, schema)
            return open_inputs(table_dataset("arrays", cells, pd.Series(labels), settings, schema))
        return arrays.array_dataset(inputs, labels, schema, sizing)

    path = source_path(source)
    if path is None:
        return _open_by_name(str(source).lower(), settings, schema, sizing)
    suffix = path.suffix.lower()
    if path.is_dir():
        return open_folder(path)
    if suffix == ".zip":
        return load_zip(path, open_folder)
    if suffix == ".npz":
        return load_npz(path, schema)
    if suffix not in TABLE_SUFFIXES or path.name.lower().endswith(".tar.gz"):
        raise InputError(
            f"Cannot train on {path}. Pass a folder, or a file ending in .zip, .npz, "
            f"{', '.join(TABLE_SUFFIXES).replace('.gz', '.csv.gz')}."
        )
    try:
        table = read_label_file(path, settings, schema)
    except MissingLabelsError:
        if not is_anomaly or settings.label_column:
            raise
        table = read_table(path, schema)
    return open_table(path.stem, table)


def _open_by_name(name: str, settings: Settings, schema: Schema, sizing: Sizing) -> Dataset:
    if name == "digits":
        return arrays.digits(schema)

    def at_most_published_size(original_size: int) -> Shape | None:
        if name not in KNOWN_DATASETS or settings.image_size:
            return sizing(original_size)
        published_shape = KNOWN_DATASETS[name][0]
        return min(sizing(original_size) or published_shape, published_shape)

    return load_tfds(name, settings.data_dir, schema, at_most_published_size)


def _label_texts(inputs: Any, labels: ArrayLike, settings: Settings) -> list[str]:
    texts = as_label_texts(labels, len(inputs), multi_label=settings.target == "tags").tolist()
    if not texts:
        raise InputError("There are no examples. Pass at least two classes.")
    return list(texts)
