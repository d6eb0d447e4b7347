"""Opens whatever `--dataset` names."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_ensembles.config.recipe import KNOWN_DATASETS
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.array_kinds import array_kind, recording_split
from keras_ensembles.data.dataset import Dataset, as_label_texts, index_labels
from keras_ensembles.data.file_types import kind_of_path, with_file_input
from keras_ensembles.data.images import arrays
from keras_ensembles.data.images.archives import load_zip
from keras_ensembles.data.images.folders import list_folder, list_good_examples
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
from keras_ensembles.data.joining import accepting_new_categories, join, refitted_schema
from keras_ensembles.data.schema import IMAGE, Schema, Shape
from keras_ensembles.data.sources import Source, source_list, source_path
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

    if len(sources := source_list(source)) > 1:
        if fitted:
            return _joined(sources, settings, fitted)
        first = open_dataset(sources[0], settings, None, choose_image_size)
        return open_extended(sources, settings, first.schema, first)
    (source,) = sources

    def sizing(original_size: int) -> Shape | None:
        if fitted:
            return fitted.shape
        size = choose_image_size(original_size) or settings.image_size
        return (size, size, 3) if size else None

    dataset = _open(source, settings, (fitted or Schema()).with_settings(settings), sizing)
    wants_groups = settings.group_column or settings.group_pattern
    if not fitted and wants_groups and dataset.train.groups is None:
        raise InputError(
            "No groups were found. Use --group_column with a table, or --group_pattern with files."
        )
    return dataset


def open_extended(
    sources: Sequence[Source], settings: Settings, schema: Schema, first: Dataset | None = None
) -> Dataset:
    """Opens training data by a schema that was fitted to a part of it, and fits that to all.

    A caller that has opened the `first` source can pass it.
    """
    dataset = _joined(
        [first or sources[0], *sources[1:]], settings, accepting_new_categories(schema)
    )
    refitted = refitted_schema(dataset)
    pairs = zip(refitted.columns, schema.columns, strict=True)
    if any(len(new.sentinels) > len(old.sentinels) for new, old in pairs):
        dataset = _joined(sources, settings, accepting_new_categories(refitted))
    return dataclasses.replace(dataset, schema=refitted, left_out=(first or dataset).left_out)


def _joined(sources: Sequence[Source], settings: Settings, schema: Schema) -> Dataset:
    """Opens each source by the schema, and joins them."""
    parts = [open_part(source, settings, schema) for source in sources]
    if settings.target == "anomaly":  # A folder of good images gives them its own name as a label.
        good = parts[0].label_texts[parts[0].train.labels[0]]
        parts = [
            dataclasses.replace(x, label_texts=(good,))
            if len(x.label_texts) == 1 and x.label_texts[0] in (_GOOD, _folder_name(source))
            else x
            for x, source in zip(parts, sources, strict=True)
        ]
    for part in parts:
        if (
            settings.group_column
            and part.train.groups is None
            and parts[0].train.groups is not None
        ):
            raise InputError(
                f"{part.name} lacks the column {settings.group_column!r}, which keeps each group "
                "within one fold. Add it."
            )
    return join(parts) if len(parts) > 1 else parts[0]


def _folder_name(source: Source) -> str | None:
    is_path = isinstance(source, str | os.PathLike)
    return Path(str(source)).expanduser().resolve().name if is_path else None


def open_part(source: Source, settings: Settings, schema: Schema) -> Dataset:
    """Opens one of several sources. It may have its labels in `label`, as that command writes."""
    try:
        return open_dataset(source, settings, schema)
    except MissingLabelsError as error:
        target = "tags" if settings.label_columns else settings.target
        plain = dataclasses.replace(settings, label_column="label", label_columns=(), target=target)
        try:
            return open_dataset(source, plain, schema)
        except MissingLabelsError:
            raise error from None


def open_inputs(dataset: Dataset, settings: Settings, sizing: Sizing = lambda _: None) -> Dataset:
    """Returns the data set, with splits that give the content of any files that it names."""
    for kind in inputs_by_kind(dataset.schema):
        dataset = kind.open(dataset, settings, sizing)
    return dataset


def _open(source: Source, settings: Settings, schema: Schema, sizing: Sizing) -> Dataset:
    is_anomaly = settings.target == "anomaly"

    opened = functools.partial(open_inputs, settings=settings, sizing=sizing)

    def open_table(name: str, table: pd.DataFrame) -> Dataset:
        table = with_label_column(table, _GOOD, settings) if is_anomaly else table
        cells, labels, labelled = merge_label_rows(*split_labels(table, settings, schema), settings)
        roles, split_columns = table_splits(cells, named_columns(settings, schema))
        if not (is_test := in_test_split(roles, labels.tolist())).any():
            return opened(table_dataset(name, cells, labels, settings, labelled))
        cells = cells.drop(columns=split_columns)
        train = table_dataset(name, cells[~is_test], labels[~is_test], settings, labelled)
        return opened(with_test_table(train, cells[is_test], labels[is_test], settings))

    def open_folder(root: Path) -> Dataset:
        if (table := read_folder_labels(root, settings, schema)) is not None:
            return open_table(root.resolve().stem, table)
        kind = kind_of_path(root, schema, settings.input_kind)
        listings = (list_good_examples if is_anomaly else list_folder)(root, kind)
        return opened(listing_dataset(root, listings, kind, schema))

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
        is_frame = isinstance(inputs, pd.DataFrame)
        if not is_frame and (kind := array_kind(inputs, settings, schema)) != IMAGE:
            schema, (names, (indices,)) = with_file_input(schema, kind), index_labels(labels)
            split = recording_split(inputs, indices, schema.names()[0])
            return opened(Dataset("arrays", names, split, None, schema))
        if is_frame or np.ndim(inputs[0]) == 1:
            cells = as_frame(inputs) if is_frame else array_as_frame(inputs, schema)
            return opened(table_dataset("arrays", cells, pd.Series(labels), settings, schema))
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
        dataset = load_npz(path, settings, schema)
        return dataset if dataset.image_size else opened(dataset)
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
