"""A user's table as a data set: rows of features, or rows that name image files."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.sources.arrays import encode_labels
from keras_ensembles.sources.folders import Listing
from keras_ensembles.sources.image_files import IMAGE_SUFFIX
from keras_ensembles.sources.labelled import Dataset, Layout, Split
from keras_ensembles.sources.table_files import MissingColumnError, column_key, read_cells
from keras_ensembles.sources.table_values import looks_like_row_id, typed_frame

_log = logging.getLogger(__name__)

_USUAL_LABEL_COLUMNS = ("label", "class", "target")


def read_labelled(path: Path, label_column: str | None) -> tuple[pd.DataFrame, pd.Series]:
    """The cells and, apart from them, the labels as typed."""
    wanted = [label_column] if label_column else _USUAL_LABEL_COLUMNS
    try:
        cells = read_cells(path, wanted)
    except MissingColumnError as error:
        raise InputError(f"{error} Name the column of labels with --label_column.") from None
    found = [name for name in cells if column_key(name) in map(column_key, wanted)]
    if len(found) > 1:
        raise InputError(f"{path} has the columns {found}. Choose one with --label_column.")
    labelled = cells[found[0]] != ""
    if not labelled.any():
        raise InputError(f"Column {found[0]!r} of {path} is empty. Fill in the labels.")
    if not labelled.all():
        lines = ", ".join(map(str, cells.index[~labelled][:10]))
        _log.warning("%d rows have no label and are passed over: line %s.", sum(~labelled), lines)
    return cells[labelled].drop(columns=found), cells.loc[labelled, found[0]]


def image_listing(path: Path, cells: pd.DataFrame, labels: pd.Series) -> Listing | None:
    """The files that a column names, relative to the table. None if no column names images."""
    for name in cells:
        if cells[name].map(IMAGE_SUFFIX.search).notna().mean() > 0.5:
            files = (path.parent / cell.replace("\\", "/") for cell in cells[name])
            return list(zip(files, labels, strict=True))
    return None


def model_rows(frame: pd.DataFrame, layout: Layout, decimal: str | None) -> pd.DataFrame:
    """Cells or values in any order and letter case, as the columns that a model was trained on."""
    present, names = {column_key(str(name)): name for name in frame}, list(layout.columns)
    if missing := [name for name in names if column_key(name) not in present]:
        raise InputError(f"The table lacks columns that the model needs: {missing}. Add them.")
    chosen = frame[[present[column_key(name)] for name in names]].set_axis(names, axis=1)
    return typed_frame(chosen, decimal, layout.numbers)


def table_dataset(
    name: str,
    features: pd.DataFrame,
    labels: Sequence[str],
    settings: Settings,
    layout: Layout | None,
) -> Dataset:
    """`features` holds cells or values. They are typed, and columns of no use are left out."""
    if layout and layout.is_table:
        return _labelled_rows(name, model_rows(features, layout, settings.decimal), labels)
    present = {column_key(column): column for column in features}
    for column in settings.ignore_columns:
        if column_key(column) not in present:
            raise unknown_name("column", column, features.columns)
    features = features.drop(columns=[present[column_key(c)] for c in settings.ignore_columns])
    frame = typed_frame(features, settings.decimal)
    for column in [column for column in frame if looks_like_row_id(frame[column])]:
        if frame[column].dtype.kind == "f":
            advice = "It can leak the label; leave it out with --ignore_columns"
        else:
            advice = "No value repeats, so it is left out"
            del frame[column]
        _log.warning("Column %r looks like a row ID. %s.", column, advice)
    if frame.columns.empty:
        raise InputError(f"{name} has no usable column beside the labels. Add features.")
    return _labelled_rows(name, frame, labels)


def _labelled_rows(name: str, frame: pd.DataFrame, labels: Sequence[str]) -> Dataset:
    names, (indices,) = encode_labels(labels)
    if len({label.casefold() for label in names}) < len(names):
        _log.warning("Some labels differ only in letter case. They count as separate classes.")
    return Dataset(name, names, table_split(frame, indices), None, is_table=True)


def table_split(frame: pd.DataFrame, labels: np.ndarray) -> Split:
    return Split(labels, frame.iloc.__getitem__, [f"line {line}" for line in frame.index])


def as_frame(rows: np.ndarray | pd.DataFrame) -> pd.DataFrame:
    """Rows from Python, with text for column names and a plain index."""
    return pd.DataFrame(rows).infer_objects().rename(columns=str).reset_index(drop=True)


def by_position(inputs: Any) -> Any:
    """Rows under the names 0, 1, ..., as scikit-learn knows columns. Images stay as they are."""
    if np.ndim(inputs) != 2:
        return inputs
    return as_frame(pd.DataFrame(inputs).set_axis(range(inputs.shape[1]), axis=1))
