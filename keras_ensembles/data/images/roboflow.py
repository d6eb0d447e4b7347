"""Reads Roboflow's `_classes.csv`, which has a file name and then a column of 0 and 1 per class."""

import json
import logging

import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.multi_label_cells import joined_tags

_log = logging.getLogger(__name__)

_UNLABELLED_COLUMN = "Unlabeled"


def with_label_column(cells: pd.DataFrame, settings: Settings, schema: Schema) -> pd.DataFrame:
    """Replaces the classes' columns by `label`, unless the settings name the labels' columns.

    The labels are classes if every image has exactly one, and lists of tags otherwise.
    """
    if settings.label_columns or settings.label_column:
        return cells
    file_column, *names = cells.columns
    # A split's file may lack the column of a class that none of its images has.
    tag_lists = joined_tags(cells[names].fillna("0"), names).map(lambda x: json.loads(x or "null"))
    is_labelled = tag_lists.map(lambda tags: tags is not None and _UNLABELLED_COLUMN not in tags)
    if not is_labelled.all():
        _log.warning("%d images have no label and are skipped.", (~is_labelled).sum())
    tag_lists = tag_lists[is_labelled]
    are_classes = all(len(tags) == 1 for tags in tag_lists)
    are_classes &= not (schema.tag_separator or settings.target == "tags")
    labels = [tags[0] if are_classes else json.dumps(tags) for tags in tag_lists]
    return cells.loc[is_labelled, [file_column]].assign(label=labels)
