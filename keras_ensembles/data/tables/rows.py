"""Applies a schema to a table's cells. No row's reading depends on another row."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, TEXT, CellError, Column, Schema
from keras_ensembles.data.tables.categories import category_reader
from keras_ensembles.data.tables.date_parsing import read_date
from keras_ensembles.data.tables.free_text import read_text
from keras_ensembles.data.tables.number_parsing import LARGEST, read_number
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError

_UNLIKELY = 1e-3
_MANY_ROWS = 20


def read_rows(cells: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, pd.Series]:
    """Floats, dates and plain texts, and for each row what is wrong with it, or "".

    The cells may be text or values, with columns in any order and letter case.
    """
    chosen, columns = select_columns(cells, schema.names()), {}
    errors = np.array([cells.attrs.get("errors", {}).get(line, "") for line in cells.index], object)
    for column in schema.columns:
        values, wrong = read_column(chosen[column.name], column, schema, is_workbook(cells))
        columns[column.name], errors = values, np.where(errors == "", wrong, errors)
    return pd.DataFrame(columns, cells.index), pd.Series(errors, cells.index, object)


def read_column(
    cells: pd.Series, column: Column, schema: Schema, in_workbook: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    if column.kind == NUMBER and cells.dtype.kind in "iuf":
        values = cells.to_numpy(float, na_value=np.nan)
        if not (np.abs(values) >= LARGEST).any():
            return np.where(np.isin(values, column.sentinels), np.nan, values), np.full(
                len(cells), ""
            )
    read, kind = _cell_reader(column, schema, in_workbook)
    places, distinct = cells.factorize(use_na_sentinel=False)
    found: list[Any] = [None] * len(distinct)
    errors = [""] * len(distinct)
    for at, cell in enumerate(distinct.tolist()):
        try:
            found[at] = read(cell)
        except CellError as error:
            errors[at] = f"{str(cell)[:40]!r} in column {column.name!r} {error}"
    return np.array(found, kind)[places], np.array(errors, object)[places]


def _cell_reader(
    column: Column, schema: Schema, in_workbook: bool = False
) -> tuple[Callable[[Any], Any], str]:
    """And the type of its values."""
    if column.kind == NUMBER:
        return lambda cell: read_number(cell, column, schema.decimal, in_workbook), "float"
    if column.kind == DATE:
        return lambda cell: read_date(cell, column, schema.date_order), "datetime64[s]"
    return read_text if column.kind == TEXT else category_reader(column), "object"


def readable_records(
    records: Mapping[int, Mapping[str, Any]], schema: Schema
) -> tuple[list[int], pd.DataFrame]:
    """The keys and rows of those that are whole. For a few, it is quicker than `read_rows`."""
    readers, found = {c.name: _cell_reader(c, schema) for c in schema.columns}, {}
    for key, record in records.items():
        with contextlib.suppress(KeyError, CellError):
            found[key] = [read(record[name]) for name, (read, _) in readers.items()]
    columns = {
        name: np.array([row[at] for row in found.values()], kind)
        for at, (name, (_, kind)) in enumerate(readers.items())
    }
    return list(found), pd.DataFrame(columns, copy=False)


def checked_rows(cells: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """For labelled rows, none of which may be lost."""
    rows, errors = read_rows(cells, schema)
    raise_first_error(errors, row_noun(cells))
    return rows


def raise_first_error(errors: pd.Series, place: str) -> None:
    if len(wrong := errors[errors != ""]):
        more = f" {len(wrong) - 1:,} more rows cannot be read." * (len(wrong) > 1)
        raise InputError(f"On {place} {wrong.index[0]}, {wrong.iloc[0]}.{more}")


def check_some_known(rows: pd.DataFrame, schema: Schema) -> None:
    """Stops where a whole column is spelled otherwise than in training."""
    for column in (column for column in schema.columns if column.kind == CATEGORY):
        filled = rows[column.name][rows[column.name] != ""]
        telling = filled.nunique() > 1 or len(filled) >= _MANY_ROWS
        if (
            telling
            and column.unseen_rate ** len(filled) < _UNLIKELY
            and not filled.isin(column.values).any()
        ):
            raise InputError(
                f"No value of column {column.name!r} was in the training data: it has "
                f"{list(filled.unique()[:3])}, and training had "
                f"{[x for x in column.values if x][:3]}. Spell them as in training, check "
                "--encoding, or empty the column."
            )


def select_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    present = {column_key(name): name for name in frame}
    found = [name if name in frame else present.get(column_key(name)) for name in names]
    if missing := [name for name, own in zip(names, found, strict=True) if own is None]:
        raise InputError(f"The table lacks columns that are needed: {missing}. Add them.")
    return frame[found].set_axis(list(names), axis=1)


def is_workbook(cells: pd.DataFrame) -> bool:
    return bool(cells.attrs.get("separator") == "")


def row_noun(cells: pd.DataFrame) -> str:
    return "line" if "separator" in cells.attrs else "row"
