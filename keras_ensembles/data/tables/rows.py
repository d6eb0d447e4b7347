"""Applies a schema to a table's cells. How a row is read never depends on another row."""

import contextlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import CellError, Schema
from keras_ensembles.data.tables.cells import raise_first_error, row_noun, select_columns

_MAX_NOTES = 3


def read_rows(cells: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, pd.Series]:
    """Parses the schema's columns, which may come in any order and letter case.

    Returns:
        A data frame of the values, and for each row its first error message, or an empty string.
    """
    selected, values = select_columns(cells, schema.names()), {}
    line_errors = cells.attrs.get("errors", {})
    errors = np.array([line_errors.get(line, "") for line in cells.index], object)
    for column in schema.columns:
        kind = INPUT_KINDS[column.kind]
        values[column.name], cell_errors = kind.read(selected[column.name], column, schema)
        errors = np.where(errors == "", cell_errors, errors)
    return pd.DataFrame(values, cells.index), pd.Series(errors, cells.index, object)


def read_rows_strictly(cells: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Parses labelled rows, none of which may be lost. Any error raises an InputError."""
    rows, errors = read_rows(cells, schema)
    raise_first_error(errors, row_noun(cells))
    return rows


def read_records(
    records: Mapping[int, JsonObject], schema: Schema
) -> tuple[list[int], pd.DataFrame]:
    """Parses a few rows more quickly than `read_rows` does, and skips those with an error.

    Returns:
        The keys of the records that were parsed, and a data frame of their values.
    """
    inputs = [(column, INPUT_KINDS[column.kind]) for column in schema.columns]
    parsed = {}
    for key, record in records.items():
        with contextlib.suppress(KeyError, CellError):
            parsed[key] = [kind.parse(record[c.name], c, schema) for c, kind in inputs]
    values = {
        column.name: np.array([row[index] for row in parsed.values()], kind.dtype)
        for index, (column, kind) in enumerate(inputs)
    }
    return list(parsed), pd.DataFrame(values, copy=False)


def check_rows(rows: pd.DataFrame, schema: Schema) -> None:
    """Raises an InputError if a whole column of new rows seems to be misread."""
    for column in schema.columns:
        INPUT_KINDS[column.kind].check(rows[column.name], column)


def row_notes(rows: pd.DataFrame, schema: Schema) -> tuple[list[str], np.ndarray]:
    """Returns what is unusual about each row, and whether that makes it out of distribution."""
    notes: list[list[str]] = [[] for _ in range(len(rows))]
    is_out_of_distribution = np.zeros(len(rows), bool)
    for column in schema.columns:
        values = rows[column.name].to_numpy()
        for note in INPUT_KINDS[column.kind].notes(values, column):
            is_out_of_distribution |= note.mask & note.is_out_of_distribution
            for row in np.flatnonzero(note.mask):
                notes[row].append(f"{column.name}: {note.describe(values[row])}")
    return list(map(_join_notes, notes)), is_out_of_distribution


def _join_notes(notes: list[str]) -> str:
    text, remaining = "; ".join(notes[:_MAX_NOTES]), len(notes) - _MAX_NOTES
    return f"{text}; and {remaining} more" if remaining > 0 else text
