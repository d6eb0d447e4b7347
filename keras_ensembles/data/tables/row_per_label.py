"""Merges the rows of a table that has one row for each label of an example."""

import dataclasses
import json
import logging
import re

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images.path_columns import find_files, names_inputs
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.bookkeeping import bookkeeping_columns
from keras_ensembles.data.tables.free_text import is_free_text
from keras_ensembles.data.tables.multi_label_cells import split_tags
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.data.tables.table_files import column_key

_log = logging.getLogger(__name__)

# Below this share of the examples, those with several labels are more likely to be mistakes.
_MIN_MULTI_LABEL_SHARE = 0.1
_IDENTIFIER = re.compile(r"(.*[ _])?id|index|column 1|unnamed: 0")
_ANNOTATOR = re.compile(r"annotat(or|ed)|label+e[rd]")
_SAMPLED_ROWS = 200
_MAX_ROWS_PER_EXAMPLE = 5


def merge_label_rows(
    cells: pd.DataFrame, labels: pd.Series, schema: Schema, settings: Settings
) -> tuple[pd.DataFrame, pd.Series, Schema]:
    """Returns a row for each example, with a list of its labels, if the table is of that layout.

    Rows are of one example if they have the same image, text or identifier, and the same values in
    all other inputs. The arguments and the result are those of `split_labels`.
    """
    separator = schema.tag_separator
    is_single_label = bool(schema.columns) and not separator
    if is_single_label or settings.label_columns or settings.target not in (None, "tags"):
        return cells, labels, schema
    has_lists = separator not in (None, " ") and any(
        len(split_tags(text, str(separator))) > 1 for text in set(labels)
    )
    if has_lists or (examples := _example_numbers(cells, settings)) is None:
        return cells, labels, schema
    label_sets = labels.groupby(examples).unique()
    if not (count := int((label_sets.map(len) > 1).sum())):
        return cells, labels, schema

    finding = f"{count:,} of {len(label_sets):,} examples are in several rows with different labels"
    if not (settings.target or schema.columns):
        # Whole numbers may be class indices or repeated measurements, and fractions are the latter.
        are_numbers = all(map(parse_number, set(labels)))
        if are_numbers and not labels.str.isdecimal().all():
            return cells, labels, schema
        is_common = count >= max(_MIN_MULTI_LABEL_SHARE * len(label_sets), 2)
        if are_numbers or not is_common:
            _log.warning("%s. If an example can have several, pass --target=tags.", finding)
            return cells, labels, schema
        _log.warning(
            "%s, so the target is multi-label. If those are disagreements, pass --target=class.",
            finding,
        )
    first_rows = np.unique(examples, return_index=True)[1]
    lists = [
        json.dumps(sorted({tag for text in texts for tag in split_tags(text, ";")}))
        for texts in label_sets
    ]
    merged = pd.Series(lists, labels.index[first_rows], name=labels.name)
    if not schema.columns:
        schema = dataclasses.replace(schema, tag_separator=";")
    return cells.iloc[first_rows], merged, schema


def _example_numbers(cells: pd.DataFrame, settings: Settings) -> np.ndarray | None:
    """Numbers the examples in order of appearance, or returns None if nothing identifies them."""
    ignored = {column_key(name) for name in (*settings.ignore_columns, *bookkeeping_columns(cells))}
    names = [
        name
        for name in cells
        # Different labels from different annotators are a disagreement.
        if (settings.target is None and _ANNOTATOR.search(column_key(name)))
        or not (column_key(name) in ignored or (_is_identifier(name) and cells[name].is_unique))
    ]
    sample = cells[:_SAMPLED_ROWS]
    if not (
        any(names_inputs(sample[name]) or is_free_text(sample[name]) for name in names)
        or any(_is_identifier(name) and _mostly_distinct(cells[name]) for name in names)
        or (len(names) == 1 and find_files(cells[names[0]]))
    ):
        return None
    rows = cells[names].astype(str).fillna("")
    return np.asarray(rows.groupby(names, sort=False).ngroup())


def _is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(column_key(name)))


def _mostly_distinct(cells: pd.Series) -> bool:
    """An identifier with few values, such as that of a shop, is a category."""
    return bool(cells.nunique() > len(cells) / _MAX_ROWS_PER_EXAMPLE)
