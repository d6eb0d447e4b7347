"""Finds a table's labels, and the rows that have none."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import as_label_texts
from keras_ensembles.data.formatting import format_flag, listed
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables import label_studio
from keras_ensembles.data.tables.categories import MISSING, SIGNS
from keras_ensembles.data.tables.cells import select_columns
from keras_ensembles.data.tables.missing_codes import missing_codes
from keras_ensembles.data.tables.multi_label_cells import joined_tags, tag_separator
from keras_ensembles.data.tables.number_columns import label_numbers
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.data.tables.schema_inference import declared_kinds
from keras_ensembles.data.tables.table_files import (
    MissingColumnError,
    column_key,
    non_data_lines,
    read_cells,
)
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_DEFAULT_LABEL_COLUMNS = ("label", "class", "target")
_SECOND_CHOICE = "labels"  # This column holds the labels if the table has none of those above.
_UNLABELLED_MARKERS = (MISSING | SIGNS) - {""}
# These may be real labels, such as North America or a negative test.
_AMBIGUOUS_MARKERS = {"na", *SIGNS}
# If such a label has at least this fraction of the rows, the user is asked what it means.
_MIN_AMBIGUOUS_FRACTION = 0.2


class MissingLabelsError(InputError):
    """Raised when a table has no label column."""


def read_labelled(path: Path, settings: Settings, schema: Schema) -> pd.DataFrame:
    """Reads the cells of a table that must have a label column."""
    try:
        cells = _read_below_header(path, settings, schema)
    except MissingColumnError as error:
        raise MissingLabelsError(
            f"{error} Name the column of labels with --label_column."
        ) from None
    if not settings.label_columns and _header_is_data(cells, label_column(cells, settings)):
        raise InputError(f"The first row of {path} seems to be data. Add a header above it.")
    return cells


def _read_below_header(path: Path, settings: Settings, schema: Schema) -> pd.DataFrame:
    try:
        return read_cells(path, _label_column_names(settings), schema)
    except MissingColumnError:
        if not (settings.label_column or settings.label_columns):
            with contextlib.suppress(MissingColumnError):
                return read_cells(path, (_SECOND_CHOICE, *label_studio.EXPORT_COLUMNS), schema)
        raise


def with_label_column(cells: pd.DataFrame, label: str, settings: Settings) -> pd.DataFrame:
    """Returns the cells with this label in every row that is not empty, unless they have labels."""
    names = {*_DEFAULT_LABEL_COLUMNS, _SECOND_CHOICE}
    if settings.label_column or names & set(map(column_key, cells)):
        return cells
    return cells.assign(label=np.where((cells != "").any(axis=1), label, ""))


def split_labels(
    cells: pd.DataFrame, settings: Settings, schema: Schema
) -> tuple[pd.DataFrame, pd.Series, Schema]:
    """Separates the labels from the other columns, and drops the unlabelled rows.

    Returns the labelled rows, their labels, and the schema with what was learned about the labels.
    The labels are indexed by row number from 0, as `predict` counts rows.
    """
    if label_studio.is_export(cells) and not settings.label_columns:
        settings = dataclasses.replace(settings, label_column=label_column(cells, settings))
        cells = cells.drop(index=non_data_lines(cells))
        cells.attrs["errors"] = {}
        named = named_columns(settings, schema)
        cells = label_studio.tasks_table(cells, str(settings.label_column), named, settings.target)
    is_row = (
        ~cells.index.isin(non_data_lines(cells))
        & (cells.notna() & (cells != "")).any(axis=1).to_numpy()
    )
    if names := list(settings.label_columns):
        tags = joined_tags(select_columns(cells[is_row], names), names)
        column = tags.reindex(cells.index)
        name = ", ".join(names)
        label_columns = [
            heading for heading in cells if column_key(heading) in map(column_key, names)
        ]
    else:
        name = label_column(cells, settings)
        label_columns = [name]
        column = cells[name].map(
            lambda cell: (
                json.dumps(list(cell), default=str)
                if isinstance(cell, list | tuple | set | np.ndarray)
                else cell
            )
        )
        if schema.unlabelled is None and settings.target in (None, "tags"):
            separator = tag_separator(
                set(map(str, column[is_row].dropna())), settings.target == "tags"
            )
            schema = dataclasses.replace(schema, tag_separator=separator)
        if schema.tag_separator:  # An example may have no tag.
            column = column.where(column.notna() & (column != ""), "[]")
    labelled = is_row & column.notna() & (column != "")
    texts = pd.Series(as_label_texts(column[labelled], labelled.sum()), np.flatnonzero(labelled))
    if schema.unlabelled is None:
        markers = (
            _unlabelled_markers(texts, name) if settings.unlabelled is None else settings.unlabelled
        )
        schema = dataclasses.replace(
            schema, unlabelled=sorted(marker.lower() for marker in markers)
        )
    texts = texts[~texts.str.lower().isin(schema.unlabelled or ())]
    if texts.empty:
        raise InputError(f"Column {name!r} is empty. Fill in the labels.")
    is_row[texts.index] = False
    if len(unlabelled_lines := cells.index[is_row]):
        lines = ", ".join(map(str, unlabelled_lines[:10]))
        _log.warning(
            "%d rows have no label and are skipped: line %s.", len(unlabelled_lines), lines
        )
    return cells.iloc[texts.index].drop(columns=label_columns), texts.rename(name), schema


def _unlabelled_markers(labels: pd.Series, name: str) -> set[str]:
    """Returns the labels that mean "unlabelled". Raises `InputError` if one may also be a class."""
    frequencies = labels.str.lower().value_counts(normalize=True)
    markers = _UNLABELLED_MARKERS - (
        SIGNS if frequencies.index.str.fullmatch(r"\++").any() else set()
    )
    others = frequencies.index.difference(list(markers))
    numeric = all(map(parse_number, others)) and len(others) > 1
    among_codes = others.str.fullmatch("[a-z]{2}").all() and len(others) > 1
    for marker in markers & _AMBIGUOUS_MARKERS & set(frequencies.index):
        if not numeric and (
            frequencies[marker] >= _MIN_AMBIGUOUS_FRACTION or (marker == "na" and among_codes)
        ):
            raise InputError(
                f"{frequencies[marker]:.0%} of column {name!r} is {marker.upper()!r}, which may "
                f"be a label or mean that there is none. Pass --unlabelled={marker.upper()} to "
                "skip those rows, or --unlabelled= to keep them."
            )
    if numeric:
        _check_no_codes(
            labels[labels.str.lower().isin(others)], name, markers & set(frequencies.index)
        )
    return markers


def _check_no_codes(labels: pd.Series, name: str, markers: set[str]) -> None:
    """Raises `InputError` for numbers that may stand for no answer. `markers` are known to."""
    values = label_numbers(labels)
    if codes := sorted(set(labels[values.isin(missing_codes(values))])):
        raise InputError(
            f"In column {name!r}, the other labels lie far from {listed(codes)}, which may mean "
            f"that there is no answer. Pass {format_flag('unlabelled', *codes, *sorted(markers))} "
            f"to skip those rows, or {format_flag('unlabelled', *sorted(markers))} to keep them."
        )


def _label_column_names(settings: Settings) -> Sequence[str]:
    """Returns the column names under which to look for the labels."""
    if settings.label_columns:
        return settings.label_columns
    return [settings.label_column] if settings.label_column else _DEFAULT_LABEL_COLUMNS


def named_columns(settings: Settings, schema: Schema) -> set[str]:
    """Returns the `column_key` of each column that the settings or a stored run name."""
    names = (*settings.ignore_columns, *declared_kinds(settings), *schema.names())
    return set(map(column_key, (*names, settings.group_column or "")))


def label_column(cells: pd.DataFrame, settings: Settings) -> str:
    """Returns the name of the table's one column of labels."""
    matches = [
        name for name in cells if column_key(name) in map(column_key, _label_column_names(settings))
    ]
    if not (matches or settings.label_column):
        matches = [name for name in cells if column_key(name) == _SECOND_CHOICE]
        if not matches and label_studio.is_export(cells):
            matches = label_studio.answer_columns(cells)
    if len(matches) != 1:
        raise (InputError if matches else MissingLabelsError)(
            f"The table has the columns {(matches or list(cells))[:30]}. Name the one with the "
            "labels with --label_column."
        )
    return str(matches[0])


def _header_is_data(cells: pd.DataFrame, label_name: str) -> bool:
    """Returns whether the header seems to be a row of data.

    It does if the label column is named like one of its labels, and most other names could be
    values too.
    """
    names = cells.columns.to_series()
    rows = cells.drop(index=cells.attrs["errors"])
    if list(names) == list(map(str, range(len(names)))) or label_name not in set(rows[label_name]):
        return False
    return bool((names.map(parse_number).notna() | (rows == names).any()).mean() > 0.7)
