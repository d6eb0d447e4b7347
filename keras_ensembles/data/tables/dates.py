"""Columns of dates, in the spellings that people and spreadsheets use."""

import re

import pandas as pd

from keras_ensembles.errors import InputError

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATE = re.compile(
    rf"(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})(?:[t ,]+\d.*)?"
)
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.]"


def holds_dates(column: pd.Series) -> bool:
    """`column` is typed, as are those below: numbers, or text in lower case."""
    filled = column[column != ""] if column.dtype.kind != "f" else column[:0]
    return bool(len(filled) and filled.map(_DATE.fullmatch).notna().mean() > 0.9)


def evident_order(columns: list[pd.Series]) -> str | None:
    """What comes first in 01/02/2024, if other dates of the table show it."""
    ends = pd.concat([text.str.extract(_YEAR_LAST) for text in columns]).astype(float)
    day, month = (ends > 12).any()
    return None if day == month else "day" if day else "month"


def as_dates(text: pd.Series, order: str | None) -> pd.Series:
    """Times in UTC, without a zone."""
    cells = pd.Series(text[text != ""].unique(), dtype=str)
    ends = cells.str.extract(_YEAR_LAST).astype(float)
    order = evident_order([cells]) or order
    if order is None and (unclear := ends[0].notna() & (ends[0] != ends[1])).any():
        raise InputError(
            f"{cells[unclear].iloc[0]!r} in column {text.name!r} may have the day or the month "
            "first. Pass --date_order=day or --date_order=month"
        )
    spelled = cells.str.replace(_YEAR_LAST, r"\2/\1/", regex=True) if order == "day" else cells
    dates = pd.to_datetime(spelled.str.upper(), format="mixed", errors="coerce", utc=True)
    if dates.isna().any():
        raise InputError(
            f"{cells[dates.isna()].iloc[0]!r} in column {text.name!r} is no date. Correct or "
            "empty that cell"
        )
    known = pd.Series(dates.dt.tz_localize(None).to_numpy("datetime64[s]"), cells)
    return known.reindex(text).set_axis(text.index)
