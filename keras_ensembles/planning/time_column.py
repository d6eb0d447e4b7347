"""Finds the inputs by which a run may be validated forward in time."""

import numpy as np
import pandas as pd

from keras_ensembles.config.plan import NO_TIME_COLUMN
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.splitting import Folds, Splitter
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError


def requested_time_column(rows: pd.DataFrame, settings: Settings) -> str | None:
    """Returns the input that `--time_column` names, if it names one."""
    if settings.time_column is None or column_key(settings.time_column) == NO_TIME_COLUMN:
        return None
    ordered = list(rows.select_dtypes(["datetime", "number"]))
    for name in ordered:
        if column_key(name) == column_key(settings.time_column):
            return str(name)
    raise InputError(
        f"--time_column names an input of dates or numbers, or is none. Those inputs are: "
        f"{listed(ordered) or 'none'}. A column that was left out as a row number needs "
        f"--number_columns too. Received: {settings.time_column!r}."
    )


def forward_folds(splitter: Splitter, column: pd.Series, groups: np.ndarray) -> Folds:
    """Returns folds that are consecutive periods of this column. There may be none."""
    times = (as_days(column) if column.dtype.kind == "M" else column).to_numpy(float)
    fold_of = splitter.assign_by_time(times, groups)
    return Folds(int(fold_of.max()) + 1, fold_of, groups, column)
