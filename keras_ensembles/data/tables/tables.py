"""A user's table as a data set: its labels, its groups, and the columns that are of use."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split, as_label_texts, index_labels
from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, Column, Schema
from keras_ensembles.data.tables import dates
from keras_ensembles.data.tables.table_files import MissingColumnError, column_key, read_cells
from keras_ensembles.data.tables.table_values import are_numbers, looks_like_row_id, typed_frame
from keras_ensembles.errors import InputError, unknown_name

_log = logging.getLogger(__name__)

_USUAL_LABEL_COLUMNS = ("label", "class", "target")


class MissingLabelsError(InputError):
    pass


def read_labelled(path: Path, settings: Settings, schema: Schema) -> pd.DataFrame:
    try:
        cells = read_cells(path, _label_columns(settings), schema, keep_empty=True)
    except MissingColumnError as error:
        raise MissingLabelsError(
            f"{error} Name the column of labels with --label_column."
        ) from None
    if _header_is_data(cells, _label_column(cells, settings)):
        raise InputError(f"The first row of {path} seems to be data. Add a header above it.")
    return cells


def split_labels(cells: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, pd.Series]:
    """The labelled rows, and their labels under the rows' numbers from 0, as `predict` counts."""
    column = cells[name := _label_column(cells, settings)]
    labelled = column.notna() & (column != "")
    if not labelled.any():
        raise InputError(f"Column {name!r} is empty. Fill in the labels.")
    if len(lost := cells.index[~labelled & (cells != "").any(axis=1)]):
        lines = ", ".join(map(str, lost[:10]))
        _log.warning("%d rows have no label and are passed over: line %s.", len(lost), lines)
    labels = as_label_texts(column[labelled], labelled.sum())
    return cells[labelled].drop(columns=name), pd.Series(
        labels, np.flatnonzero(labelled), name=name
    )


def _label_column(cells: pd.DataFrame, settings: Settings) -> str:
    found = [
        name for name in cells if column_key(name) in map(column_key, _label_columns(settings))
    ]
    if len(found) != 1:
        raise (InputError if found else MissingLabelsError)(
            f"The table has the columns {(found or list(cells))[:30]}. Name the one with the "
            "labels with --label_column."
        )
    return str(found[0])


def _label_columns(settings: Settings) -> Sequence[str]:
    return [settings.label_column] if settings.label_column else _USUAL_LABEL_COLUMNS


def _header_is_data(cells: pd.DataFrame, label_column: str) -> bool:
    """The label column is named as one of its labels, and most others could be values too."""
    names = cells.columns.to_series()
    if not (cells[label_column] == label_column).any() or list(names) == list(
        map(str, range(len(names)))
    ):
        return False
    return bool((are_numbers(names) | (cells == names).any()).mean() > 0.7)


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
    for name, reason in reasons.items():
        if (found := present.get(column_key(str(name)))) is not None:
            left_out[found] = reason
            if name == settings.group_column:
                text = cells[found].astype(object).where(cells[found].notna(), "").astype(str)
                groups = text.str.strip().str.casefold().to_numpy(str)
        elif strict:
            raise unknown_name("column", str(name), cells.columns)
    return cells.drop(columns=list(left_out)), groups, left_out


def model_rows(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Cells or values in any order and letter case, as the columns that a model was trained on."""
    rows = typed_frame(select_columns(frame, schema.names()), schema)
    for name in schema.names(DATE):
        rows[name] = dates.as_dates(rows[name], schema.date_order)
    return rows


def select_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    present = {column_key(name): name for name in frame}
    found = [name if name in frame else present.get(column_key(name)) for name in names]
    if missing := [name for name, own in zip(names, found, strict=True) if own is None]:
        raise InputError(f"The table lacks columns that are needed: {missing}. Add them.")
    return frame[found].set_axis(list(names), axis=1)


def table_dataset(
    name: str, cells: pd.DataFrame, labels: pd.Series, settings: Settings, schema: Schema
) -> Dataset:
    """Types the columns and leaves out those of no use, or takes those that `schema` names."""
    if settings.group_pattern:
        raise InputError("--group_pattern is for image files. For a table, use --group_column.")
    cells, groups, left_out = set_aside(cells, settings, strict=not schema.columns)
    if schema.columns:
        frame = model_rows(cells, schema)
    else:
        frame = typed_frame(cells, schema)
        order = _read_dates(frame, settings, left_out)
        left_out |= _useless_texts(frame)
        frame = frame.drop(columns=list(left_out), errors="ignore")
        schema = dataclasses.replace(schema, columns=columns_of(frame), date_order=order)
    if frame.columns.empty:
        raise InputError(f"{name} has no usable column beside the labels. Add features.")
    texts, (places,) = index_labels(labels)
    split = Split(places, frame.iloc.__getitem__, list(map(str, labels.index)), groups)
    return Dataset(name, texts, split, None, schema, label_column=labels.name, left_out=left_out)


def columns_of(typed: pd.DataFrame) -> tuple[Column, ...]:
    kinds = {"f": NUMBER, "M": DATE}
    return tuple(Column(name, kinds.get(typed[name].dtype.kind, CATEGORY)) for name in typed)


def _read_dates(frame: pd.DataFrame, settings: Settings, left_out: dict[str, str]) -> str | None:
    """Turns columns of dates into dates, and returns the order of day and month."""
    names = [name for name in frame if dates.holds_dates(frame[name])]
    order = settings.date_order or (
        dates.evident_order([frame[n] for n in names]) if names else None
    )
    for name in names:
        try:
            frame[name] = dates.as_dates(frame[name], order)
        except InputError as error:
            _log.warning("%s. Until then the column is left out.", error)
            left_out[name] = "unclear dates"
            del frame[name]
    return order


def _useless_texts(frame: pd.DataFrame) -> dict[str, str]:
    left_out = {}
    for name in (name for name in frame if frame[name].dtype.kind != "M"):
        column, is_text = frame[name], frame[name].dtype.kind != "f"
        if looks_like_row_id(column) and is_text:
            left_out[name] = "no value repeats"
            _log.warning(
                "Column %r is left out, since no text in it repeats. %s", name, _hint(column)
            )
        elif looks_like_row_id(column):
            advice = "It can leak the label; leave it out with --ignore_columns"
            _log.warning("Column %r looks like a row ID. %s.", name, advice)
        elif (
            is_text
            and (count := column.nunique()) > 12
            and (count > (column != "").sum() / 2 or column.str.match(r"[-+<>~]?\d").mean() > 0.8)
        ):
            _log.warning(
                "Column %r counts as %d unrelated categories. %s", name, count, _hint(column)
            )
    return left_out


def _hint(column: pd.Series) -> str:
    return (
        f"If cells such as {column.max()[:40]!r} are amounts or times, write them as plain numbers."
    )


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
