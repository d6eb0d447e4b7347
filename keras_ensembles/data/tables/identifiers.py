"""Finds columns that name rows or subjects. Trained on, they would flatter every figure."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from keras_ensembles.data.tables.categories import plain_text
from keras_ensembles.data.tables.date_parsing import is_date
from keras_ensembles.data.tables.duplicate_rows import standardised
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.errors import InputError

_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|idx|index|no|nr|num|key|row|uuid)\.?$|[a-z]I[dD]$|^(?i:id[\W_]|unnamed: \d|"
    r"column 1$|#$)"
)
_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|respondent|customer|client|user|student|donor|animal"
    r"|specimen|speaker|household|individual)[\W_]?(id|no|nr|number|code|name|key)?"
)
_LEAST_ROWS, _MOST_GROUP, _COMPARED_ROWS = 10, 50, 3000


def row_identifier(cells: pd.Series, labels: np.ndarray, in_order: bool) -> str | None:
    """The reason to leave the column out, if it names rows.

    `in_order` says that the rows are in the order in which the user gave them.
    """
    name, filled = str(cells.name), cells[cells.notna() & (cells != "")]
    if len(filled) < _LEAST_ROWS or filled.nunique() < 0.9 * len(filled) or cells.dtype.kind == "M":
        return None
    named = bool(_ID_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))
    values = pd.to_numeric(filled, errors="coerce").astype(float).dropna()
    if len(values) < 0.8 * len(filled):
        texts = filled.iloc[:200].map(plain_text)
        amounts = texts.map(
            lambda x: bool(parse_number(x) or is_date(x) or re.match(r"\W?\d+\W", x))
        )
        uniform = texts.str.len().nunique() == 1 and not texts.map(parse_number).any()
        is_code = uniform and not texts.map(is_date).any()
        return "hardly a value repeats" if named or is_code or amounts.mean() < 0.5 else None
    if (values % 1).any() or name.isdecimal():
        return None
    if named or (len(values) >= 20 and values.is_unique and np.ptp(values) < 1.1 * len(values)):
        return "a row number"
    steps = np.diff(values)
    if not in_order or not (min((steps < 0).mean(), (steps > 0).mean()) <= 0.02):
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
    """A column that is named as a patient or the like, and has several rows for some."""
    for name in (name for name in cells if _SUBJECT_NAME.fullmatch(name) or name.lower() == "id"):
        if _LEAST_ROWS <= cells[name].nunique() < len(cells):
            return str(name)
    return None


def check_no_subjects(rows: pd.DataFrame, labels: np.ndarray, settled: Collection[str]) -> None:
    """Stops at a column whose rows of one value are alike in the other columns too."""
    distinct = ~rows.duplicated().to_numpy()
    rows, labels = rows[distinct], labels[distinct]
    places, found = standardised(rows), {}
    for name in (name for name in rows if name not in settled and rows[name].dtype.kind != "M"):
        count, others = rows[name].nunique(), places.columns != name
        whole = rows[name].dtype.kind != "f" or not (rows[name].dropna() % 1).any()
        if (
            whole
            and others.sum() > 1
            and max(_LEAST_ROWS, len(rows) / _MOST_GROUP) <= count <= len(rows) / 1.5
        ):
            found[name] = pd.factorize(rows[name])[0]
    # Text is likelier to name a subject than a count is, and so is a column of more values.
    for name in sorted(found, key=lambda n: (rows[n].dtype.kind == "f", -found[n].max()))[:10]:
        chosen = np.argsort(found[name], kind="stable")[:_COMPARED_ROWS]
        groups, inputs = found[name][chosen], places.loc[:, places.columns != name].iloc[chosen]
        nearest = NearestNeighbors(n_neighbors=1).fit(inputs).kneighbors()[1][:, 0]
        repeated = pd.Series(groups).duplicated(keep=False).to_numpy()
        alike = np.mean((groups[nearest] == groups)[repeated])
        chance = np.mean(np.bincount(groups - groups.min())[groups - groups.min()]) / len(groups)
        one_label = pd.Series(labels[chosen]).groupby(groups).transform("nunique")[repeated] == 1
        needed = 0.5 if one_label.mean() > 0.9 else 0.8 if rows[name].dtype.kind != "f" else 2
        if alike > max(needed, 5 * chance):
            raise InputError(
                f"Rows that agree in column {name!r} are alike in the other columns too, as those "
                f"of one patient are. Pass --group_column={name} to keep them in one fold. If new "
                "rows will have these same values, name it in --category_columns or "
                "--number_columns."
            )
