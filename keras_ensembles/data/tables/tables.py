"""A user's table as a data set: its groups, and the columns that are of use."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split, index_labels
from keras_ensembles.data.schema import Column, Schema
from keras_ensembles.data.tables.categories import category_text
from keras_ensembles.data.tables.column_kinds import fit_columns
from keras_ensembles.data.tables.free_text import is_free_text
from keras_ensembles.data.tables.identifiers import (
    check_no_subjects,
    row_identifier,
    subject_column,
)
from keras_ensembles.data.tables.rows import (
    check_some_known,
    checked_rows,
    is_workbook,
    read_column,
)
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError, unknown_name


def set_aside(
    cells: pd.DataFrame, settings: Settings, strict: bool
) -> tuple[pd.DataFrame, np.ndarray | None, dict[str, str]]:
    """The cells less the columns that the settings name, the groups, and what was left out.

    Unless `strict`, those columns may be absent.
    """
    reasons = dict.fromkeys(settings.ignore_columns, "--ignore_columns")
    reasons |= {settings.group_column: "--group_column"} if settings.group_column else {}
    present = {column_key(name): name for name in cells}
    left_out, groups = {}, None
    for name in _named(settings) if strict else ():
        if column_key(name) not in present:
            raise unknown_name("column", name, cells.columns)
    for name, reason in reasons.items():
        if (found := present.get(column_key(str(name)))) is not None:
            left_out[found] = reason
            if name == settings.group_column:
                groups = as_groups(cells[found])
        elif strict:
            raise unknown_name("column", str(name), cells.columns)
    return cells.drop(columns=list(left_out)), groups, left_out


def table_dataset(
    name: str, cells: pd.DataFrame, labels: pd.Series, settings: Settings, schema: Schema
) -> Dataset:
    """Fits the schema's columns, unless it has them, and reads the rows by it."""
    if settings.group_pattern:
        raise InputError("--group_pattern is for image files. For a table, use --group_column.")
    cells, groups, left_out = set_aside(cells, settings, strict=not schema.columns)
    texts, (places,) = index_labels(labels)
    if schema.columns:
        check_some_known(rows := checked_rows(cells, schema), schema)
    else:
        asked = set(map(column_key, _named(settings)))
        settled = [name for name in cells if column_key(name) in asked]
        named_texts = set(map(column_key, settings.text_columns))
        free_texts = [name for name in settled if column_key(name) in named_texts]
        if settings.recipe != "paper":
            free_texts += [n for n in cells if n not in settled and is_free_text(cells[n])]
        free = cells.drop(columns=(settled := [*settled, *free_texts]))
        if groups is None and (subject := subject_column(free)):
            groups, left_out[subject] = as_groups(cells[subject]), "its rows share a fold"
        for column in free.columns.difference(list(left_out), sort=False):
            # A pair from Python has no column of labels, and the estimator sorts its rows.
            if reason := row_identifier(cells[column], places, in_order=labels.name is not None):
                left_out[column] = reason
        cells = cells.drop(columns=list(left_out), errors="ignore")
        if cells.columns.empty:
            raise InputError(
                f"{name} has no usable column beside the labels. Left out: {left_out}. Add "
                "features, or keep one with --number_columns, --category_columns or --text_columns."
            )
        schema = dataclasses.replace(
            schema, columns=fit_columns(cells, settings, schema, free_texts)
        )
        rows = checked_rows(cells, schema)
        if groups is None:
            check_no_subjects(rows, places, settled)
    split = Split(places, rows.iloc.__getitem__, list(map(str, labels.index)), groups, given=cells)
    found = [
        (column.name, value)
        for column in schema.columns
        if column.sentinels and column.name in cells
        for value in np.intersect1d(column.sentinels, _with_placeholders(cells, column, schema))
    ]
    return Dataset(name, texts, split, None, schema, 0, False, labels.name, left_out, found)


def _named(settings: Settings) -> tuple[str, ...]:
    return *settings.number_columns, *settings.category_columns, *settings.text_columns


def _with_placeholders(cells: pd.DataFrame, column: Column, schema: Schema) -> np.ndarray:
    blanks = cells[column.name] if column.has_blanks else cells[column.name][:0]
    return read_column(blanks, column._replace(sentinels=()), schema, is_workbook(cells))[0]


def as_groups(cells: pd.Series) -> np.ndarray:
    return cells.astype(object).map(category_text).to_numpy(str)


def as_frame(rows: np.ndarray | pd.DataFrame) -> pd.DataFrame:
    """Rows from Python, with text for column names and a plain index."""
    frame = pd.DataFrame(rows).infer_objects().reset_index(drop=True)
    frame.columns = names = pd.Index(list(map(str, frame.columns)), dtype=object)
    if names.has_duplicates:
        raise InputError(f"Two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return frame


def by_position(inputs: Any, names: Sequence[str] | None) -> Any:
    """Rows under `names` or else 0, 1, ..., as scikit-learn goes by position. Images stay."""
    if np.ndim(inputs) != 2:
        return inputs
    distinct = names is not None and len(set(names)) == inputs.shape[1]
    return as_frame(
        pd.DataFrame(inputs).set_axis(names if distinct else range(inputs.shape[1]), axis=1)
    )
