"""Joins data sets that were read by one schema. A later label replaces an earlier one."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.example_keys import example_keys
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import IMAGE, Schema, Shape
from keras_ensembles.data.tables.categories import category_text
from keras_ensembles.data.tables.cells import row_noun
from keras_ensembles.data.tables.identifiers import subject_column
from keras_ensembles.data.training_rows import are_training_rows, paired_rows, repeat_rate

# These fields of a column describe its values. The others say how its cells are read.
_STATISTICS = ("has_blanks", "span", "typical", "values", "unseen_rate")


def join(parts: Sequence[Dataset]) -> Dataset:
    """Returns the examples of all the parts in order, with the first part's schema.

    An example that an earlier part has too is kept once, in its earlier place and split.
    """
    first, schema = parts[0], parts[0].schema
    owned = [(part, split) for part in parts for split in part.splits]
    whole = _concatenated(owned, schema)
    sizes = [len(split.labels) for _, split in owned]
    is_test = np.repeat([split is part.test for part, split in owned], sizes)
    part_of = np.repeat([parts.index(part) for part, _ in owned], sizes)
    texts = np.hstack([np.array(x.label_texts, object)[split.labels] for x, split in owned])

    keys, is_kept = example_keys(whole, schema), np.ones(len(texts), bool)
    groups = np.full(len(keys), "") if whole.groups is None else whole.groups
    # Equal images and texts are the same example, but rows of a few categories repeat by chance.
    are_unique = any(INPUT_KINDS[x.kind].values_are_unique for x in schema.columns)
    for number in range(1, len(parts)):
        old, new = np.flatnonzero(is_kept & (part_of < number)), np.flatnonzero(part_of == number)
        rate = 0.0 if are_unique else repeat_rate(keys[old], np.arange(len(old)))
        new = new[are_training_rows(keys[new], keys[old], rate)]
        matches = paired_rows(keys[new], keys[old])
        old, new = old[matches[matches >= 0]], new[matches >= 0]
        is_same = (groups[old] == groups[new]) | (groups[old] == "") | (groups[new] == "")
        texts[old[is_same]], is_kept[new[is_same]] = texts[new[is_same]], False

    label_texts, (indices,) = index_labels(texts[is_kept])
    whole = dataclasses.replace(whole[np.flatnonzero(is_kept)], labels=indices)
    if whole.all_cells is not None and any(split.groups is None for _, split in owned):
        whole = _with_subjects(whole, whole.all_cells, schema)
    train, test = (np.flatnonzero(is_test[is_kept] == wanted) for wanted in (False, True))
    return dataclasses.replace(
        first,
        name=" + ".join(part.name for part in parts),
        label_texts=label_texts,
        train=whole[train],
        test=whole[test] if len(test) else None,
        published=False,
        label_column=next((x.label_column for x in parts if x.label_column), None),
        sentinels=list(dict.fromkeys(x for part in parts for x in part.sentinels)),
        averaged_labels=any(part.averaged_labels for part in parts),
    )


def refitted_schema(dataset: Dataset) -> Schema:
    """Returns the schema with the ranges and the categories of all the training examples."""
    schema = dataset.schema
    if schema.names() == schema.files:
        return schema
    rows, columns = dataset.train.read_all().reset_index(drop=True), []
    for column in schema.columns:
        if column.name in schema.files:
            columns.append(column)
            continue
        (fitted,) = INPUT_KINDS[column.kind].fit(rows[[column.name]], Schema(decimal="point"))
        sentinels = list(dict.fromkeys([*column.sentinels, *fitted.sentinels]))
        statistics = {name: getattr(fitted, name) for name in _STATISTICS}
        columns.append(column._replace(sentinels=sentinels, **statistics))
    return dataclasses.replace(schema, columns=tuple(columns))


def accepting_new_categories(schema: Schema) -> Schema:
    """Returns the schema for more training data, which may all be of a new category."""
    columns = tuple(column._replace(unseen_rate=1.0) for column in schema.columns)
    return dataclasses.replace(schema, columns=columns)


def _concatenated(owned: Sequence[tuple[Dataset, Split]], schema: Schema) -> Split:
    """Returns the splits as one. Its labels still index each part's own label texts."""
    splits = [split for _, split in owned]
    edges = np.cumsum([0, *(len(split.labels) for split in splits)])

    def read(rows: np.ndarray, shape: Shape | None = schema.shape) -> pd.DataFrame:
        frames = []
        for split, (start, stop) in zip(splits, itertools.pairwise(edges), strict=True):
            if len(own := rows[(start <= rows) & (rows < stop)] - start):
                frames.append(_read(split, own, schema, shape))
        frames = frames or [splits[0].read(rows)]
        return pd.concat(frames, ignore_index=True).set_axis(rows)

    places = [place for pair in owned for place in _places(*pair)]
    names = [
        places[start + row] if (name := split.name(row)).isdecimal() else name
        for split, start in zip(splits, edges, strict=False)
        for row in range(len(split.labels))
    ]
    groups = None
    if any(split.groups is not None for split in splits):
        groups = np.hstack([[""] * len(x.labels) if x.groups is None else x.groups for x in splits])
    return Split(
        np.hstack([split.labels for split in splits]),
        read,
        names,
        groups,
        cells=_tables([split.cells for split in splits]),
        file_info=_tables([split.file_info for split in splits], keep_index=True),
        all_cells=_tables([split.all_cells for split in splits]),
        read_at_shape=read if schema.shape else None,
    )


def _read(split: Split, rows: np.ndarray, schema: Schema, shape: Shape | None) -> pd.DataFrame:
    """Reads rows, with every image at `shape`."""
    frame = (split.with_image_shape(shape) if shape else split).read(rows)[list(schema.names())]
    frame.attrs = {}
    if shape is None:
        return frame
    return frame.assign(**{
        name: array_cells(x if x.shape == shape else resize_images(x, shape) for x in frame[name])
        for name in schema.names(IMAGE)
    })  # fmt: skip


def _places(dataset: Dataset, split: Split) -> list[str]:
    """Returns where each example is, such as `line 5 of plants`."""
    if split.cells is not None and split.lines is not None:
        return [f"{row_noun(split.cells)} {line} of {dataset.name}" for line in split.lines]
    return [f"row {split.name(row)} of {dataset.name}" for row in range(len(split.labels))]


def _tables(tables: Sequence[pd.DataFrame | None], keep_index: bool = False) -> pd.DataFrame | None:
    """Concatenates the tables, unless a part has none."""
    present = [table for table in tables if table is not None]
    if len(present) < len(tables):
        return None
    joined = pd.concat(present, ignore_index=not keep_index)
    joined.attrs = {key: x for key, x in present[0].attrs.items() if key == "folder"}
    return joined


def _with_subjects(split: Split, cells: pd.DataFrame, schema: Schema) -> Split:
    """Groups the examples by a subject's ID, which may repeat only from one part to another."""
    others = cells.drop(columns=list(schema.names()), errors="ignore")
    # A plain `id` that repeats only across parts is each part's own row number.
    others = others.drop(columns=[x for x in others if x.lower() == "id" and split.groups is None])
    others = others.astype(object).map(category_text)
    if (name := subject_column(others)) is None:
        return split
    return dataclasses.replace(split, groups=others[name].to_numpy(str))
