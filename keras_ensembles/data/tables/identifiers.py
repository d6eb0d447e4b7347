"""Finds columns that identify rows or subjects. Training on them would inflate every metric."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_flag
from keras_ensembles.data.tables.categories import plain_text
from keras_ensembles.data.tables.duplicate_rows import standardised
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.errors import InputError

_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|idx|index|no|nr|num|number|key|row|uuid|guid|mrn|seqn|serial)\.?$|[a-z]I[dD]$"
    r"|^(?i:id[\W_]|unnamed: \d|column 1$|#$|row.?names?$"
    r"|([cersu]|case|rec|record|sample|study|obs|hh|order|item)id$)"
)
_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|respondent|customer|client|user|student|donor|animal"
    r"|specimen|speaker|household|individual)[\W_]?(id|no|nr|number|code|name|key)?"
    r"|(p|pt|pat|subj|usubj|resp)[\W_]?id|subj|mrn"
)
# Whole numbers that never repeat are identifiers if measurements would have this many equal pairs.
_MIN_EXPECTED_REPEATS = 10
# An identifier needs at least this many values to be recognised.
_MIN_VALUES = 10
# A column whose values have more rows than this on average is a category, not a subject.
_MAX_ROWS_PER_SUBJECT = 50
_MAX_COMPARED_ROWS = 3000


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))


def row_identifier(cells: pd.Series, labels: np.ndarray, in_order: bool) -> str | None:
    """Returns the reason to drop the column if it identifies rows, and otherwise None.

    `in_order` says that the rows are still in the order in which the user gave them. It raises
    `InputError` if the column may be either a row number that leaks the labels or a measurement.
    """
    name = str(cells.name)
    non_empty = cells[cells.notna() & (cells != "")]
    if (
        len(non_empty) < _MIN_VALUES
        or non_empty.nunique() < 0.9 * len(non_empty)
        or cells.dtype.kind == "M"
    ):
        return None
    named_like_id = is_named_like_id(name)
    values = pd.to_numeric(non_empty, errors="coerce").astype(float).dropna()
    if len(values) < 0.8 * len(non_empty):
        texts = non_empty.iloc[:200].map(plain_text)
        is_quantity = texts.map(
            lambda text: bool(parse_number(text) or re.match(r"\W?\d+\W", text))
        )
        is_code = texts.str.len().nunique() == 1 and not texts.map(parse_number).any()
        return (
            "hardly a value repeats"
            if named_like_id or is_code or is_quantity.mean() < 0.5
            else None
        )
    if (values % 1).any() or name.isdecimal():
        return None
    if named_like_id or (
        len(values) >= 20 and values.is_unique and np.ptp(values) < 1.1 * len(values)
    ):
        return "a row number"
    steps = np.diff(values)
    if min((steps < 0).mean(), (steps > 0).mean()) > 0.02:
        expected_repeats = len(values) ** 2 / (2 * np.ptp(values))
        is_identifier = values.is_unique and expected_repeats > _MIN_EXPECTED_REPEATS
        return "no value repeats" if is_identifier else None
    if not in_order:
        return None
    if np.ptp(values) < 3 * len(values) or len(set(steps)) == 1:
        return "a row number"
    if sum(labels[1:] != labels[:-1]) < 2 * len(set(labels)) < len(labels) / 2:
        raise InputError(
            f"The table is sorted by column {name!r} and by its labels, so if that column numbers "
            "the rows, it gives them away. Name it in --ignore_columns, or in --number_columns if "
            "it is a measurement."
        )
    return None


def subject_column(cells: pd.DataFrame) -> str | None:
    """Returns a column that is named like a subject's ID and has repeated values, if any."""
    for name in (name for name in cells if _SUBJECT_NAME.fullmatch(name) or name.lower() == "id"):
        if _MIN_VALUES <= cells[name].nunique() < len(cells):
            return str(name)
    return None


def check_no_subjects(rows: pd.DataFrame, labels: np.ndarray, settled: Collection[str]) -> None:
    """Raises `InputError` for a column that seems to identify subjects.

    In such a column, rows with the same value are also nearest neighbours in the other columns. The
    columns in `settled` are not checked.
    """
    from sklearn.neighbors import NearestNeighbors

    distinct = ~rows.duplicated().to_numpy()
    rows = rows[distinct]
    labels = labels[distinct]
    features = standardised(rows)
    candidates = {}
    for name in (name for name in rows if name not in settled and rows[name].dtype.kind != "M"):
        count = rows[name].nunique()
        others = features.columns != name
        is_discrete = rows[name].dtype.kind != "f" or not (rows[name].dropna() % 1).any()
        if (
            is_discrete
            and others.sum() > 1
            and max(_MIN_VALUES, len(rows) / _MAX_ROWS_PER_SUBJECT) <= count <= len(rows) / 1.5
        ):
            candidates[name] = pd.factorize(rows[name])[0]
    # Text columns are tried first, and then those with more values, as the likelier identifiers.
    for name in sorted(candidates, key=lambda n: (rows[n].dtype.kind == "f", -candidates[n].max()))[
        :10
    ]:
        sample = np.argsort(candidates[name], kind="stable")[:_MAX_COMPARED_ROWS]
        groups = candidates[name][sample]
        inputs = features.loc[:, features.columns != name].iloc[sample]
        nearest = NearestNeighbors(n_neighbors=1).fit(inputs).kneighbors()[1][:, 0]
        repeated = pd.Series(groups).duplicated(keep=False).to_numpy()
        same_group_rate = np.mean((groups[nearest] == groups)[repeated])
        chance_rate = np.mean(np.bincount(groups - groups.min())[groups - groups.min()]) / len(
            groups
        )
        one_label = pd.Series(labels[sample]).groupby(groups).transform("nunique")[repeated] == 1
        if one_label.mean() > 0.9:
            threshold = 0.5
        elif rows[name].dtype.kind != "f":
            threshold = 0.8
        else:
            continue  # A numeric column whose rows differ in their labels is taken for a count.
        if same_group_rate > max(threshold, 5 * chance_rate):
            raise InputError(
                f"Rows that agree in column {name!r} are alike in the other columns too, as those "
                f"of one patient are. Pass {format_flag('group_column', name)} to keep them in "
                "one fold. If new rows will have these same values, name it in "
                "--category_columns or --number_columns."
            )
