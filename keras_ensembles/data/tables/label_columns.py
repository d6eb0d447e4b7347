"""Finds a table's labels, and the rows that have none."""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import as_label_texts
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.categories import MISSING, SIGNS
from keras_ensembles.data.tables.multi_label_cells import joined_tags, tag_separator
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.data.tables.rows import select_columns
from keras_ensembles.data.tables.table_files import (
    MissingColumnError,
    column_key,
    no_rows,
    read_cells,
)
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_USUAL_NAMES = ("label", "class", "target")
_NO_LABEL = (MISSING | SIGNS) - {""}
_MAY_BE_A_LABEL = {"na", *SIGNS}  # North America, or a negative test.
_COMMON = 0.2


class MissingLabelsError(InputError):
    pass


def read_labelled(path: Path, settings: Settings, schema: Schema) -> pd.DataFrame:
    try:
        cells = read_cells(path, _wanted(settings), schema)
    except MissingColumnError as error:
        raise MissingLabelsError(
            f"{error} Name the column of labels with --label_column."
        ) from None
    if not settings.label_columns and _header_is_data(cells, _label_column(cells, settings)):
        raise InputError(f"The first row of {path} seems to be data. Add a header above it.")
    return cells


def split_labels(
    cells: pd.DataFrame, settings: Settings, schema: Schema
) -> tuple[pd.DataFrame, pd.Series, Schema]:
    """The labelled rows, and their labels under the rows' numbers from 0, as `predict` counts."""
    is_row = (
        ~cells.index.isin(no_rows(cells)) & (cells.notna() & (cells != "")).any(axis=1).to_numpy()
    )
    if names := list(settings.label_columns):
        tags = joined_tags(select_columns(cells[is_row], names), names)
        column, name = tags.reindex(cells.index), ", ".join(names)
        own = [each for each in cells if column_key(each) in map(column_key, names)]
    else:
        own = [name := _label_column(cells, settings)]
        column = cells[name].map(
            lambda x: json.dumps(list(x)) if isinstance(x, list | tuple | set) else x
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
        marks = _marks(texts, name) if settings.unlabelled is None else settings.unlabelled
        schema = dataclasses.replace(schema, unlabelled=sorted(mark.lower() for mark in marks))
    texts = texts[~texts.str.lower().isin(schema.unlabelled or ())]
    if texts.empty:
        raise InputError(f"Column {name!r} is empty. Fill in the labels.")
    is_row[texts.index] = False
    if len(lost := cells.index[is_row]):
        lines = ", ".join(map(str, lost[:10]))
        _log.warning("%d rows have no label and are passed over: line %s.", len(lost), lines)
    return cells.iloc[texts.index].drop(columns=own), texts.rename(name), schema


def _marks(labels: pd.Series, name: str) -> set[str]:
    """The labels that mean unknown. One that could be a class too is asked about."""
    shares = labels.str.lower().value_counts(normalize=True)
    marks = _NO_LABEL - (SIGNS if shares.index.str.fullmatch(r"\++").any() else set())
    others = shares.index.difference(list(marks))
    numeric = all(map(parse_number, others)) and len(others) > 1
    among_codes = others.str.fullmatch("[a-z]{2}").all() and len(others) > 1
    for mark in marks & _MAY_BE_A_LABEL & set(shares.index):
        if not numeric and (shares[mark] >= _COMMON or (mark == "na" and among_codes)):
            raise InputError(
                f"{shares[mark]:.0%} of column {name!r} is {mark.upper()!r}, which may be a label "
                f"or mean that there is none. Pass --unlabelled={mark.upper()} to pass those rows "
                "over, or --unlabelled= to keep them."
            )
    return marks


def _wanted(settings: Settings) -> Sequence[str]:
    if settings.label_columns:
        return settings.label_columns
    return [settings.label_column] if settings.label_column else _USUAL_NAMES


def _label_column(cells: pd.DataFrame, settings: Settings) -> str:
    found = [name for name in cells if column_key(name) in map(column_key, _wanted(settings))]
    if len(found) != 1:
        raise (InputError if found else MissingLabelsError)(
            f"The table has the columns {(found or list(cells))[:30]}. Name the one with the "
            "labels with --label_column."
        )
    return str(found[0])


def _header_is_data(cells: pd.DataFrame, label_column: str) -> bool:
    """The label column is named as one of its labels, and most others could be values too."""
    names, rows = cells.columns.to_series(), cells.drop(index=cells.attrs["errors"])
    if list(names) == list(map(str, range(len(names)))) or label_column not in set(
        rows[label_column]
    ):
        return False
    return bool((names.map(parse_number).notna() | (rows == names).any()).mean() > 0.7)
