"""Parses dates in the formats that people and spreadsheets use."""

import contextlib
import datetime
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser
from dateutil.relativedelta import relativedelta

from keras_ensembles.data.schema import DATE, CellError, Column
from keras_ensembles.data.tables.categories import plain_text
from keras_ensembles.data.tables.date_forms import (
    from_number,
    from_text,
    match_period,
    number_format,
    period_start,
)
from keras_ensembles.data.tables.number_parsing import is_blank

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_NUMERIC_DATE = re.compile(r"(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})(?:[t ,]+(\d.*))?")
_NAMED_MONTH_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{1,2}}(?:st|nd|rd|th)?[-./ ]*{_MONTH}[-,/ ]*\d{{2,4}}|"
    rf"\d{{4}}[- ]{_MONTH}[- ]\d{{1,2}}"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{2,4}})(?:[t ,]+\d.*)?"
)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e\+\d+)?")
_COMPACT_DATE = re.compile(r"(?:19|20)\d{6}[t ]\d\d:?\d\d[\d:.z+-]*")
# These are the positions of the year, the month and the day, by which part comes first.
_POSITIONS = {"day": (2, 1, 0), "month": (2, 0, 1), "year": (0, 1, 2)}
# A two-digit year may lie at most this many years in the future.
_MAX_YEARS_AHEAD = 15


def is_date(text: str) -> bool:
    """Returns whether lower-case text has the form of a date."""
    return bool(
        _NUMERIC_DATE.fullmatch(text)
        or _NAMED_MONTH_DATE.fullmatch(text)
        or _COMPACT_DATE.fullmatch(text)
        or match_period(text)
    )


def possible_orders(texts: Iterable[str]) -> set[str]:
    """Returns which of "day", "month" and "year" may come first in these dates.

    Dates that can be read in only one way allow any order.
    """
    matches = map(_NUMERIC_DATE.fullmatch, texts)
    cells = [match for match in matches if match and len(match[1]) < 3]
    readings = {order: [_to_date(cell, order, 2000) for cell in cells] for order in _POSITIONS}
    valid = {order: days for order, days in readings.items() if all(days)}
    if not cells or len({tuple(days) for days in valid.values()}) <= 1:
        return set(valid)
    # Days that are mistaken for years scatter the dates over three decades, which rules that out.
    year_spans = {
        order: np.ptp([day.year for day in days if day]) + 1 for order, days in valid.items()
    }
    return {order for order in valid if year_spans[order] < 3 * min(year_spans.values())}


def date_column(name: str, texts: Sequence[str], orders: set[str]) -> Column:
    """Returns the description of a date column.

    `orders` are the orders that the column, the rest of the table and --date_order still allow.
    Two-digit years are placed in the 100-year window that keeps the dates closest together.
    """
    column = Column(name, DATE, order=next(iter(orders)) if len(orders) == 1 else None)
    year = datetime.date.today().year
    windows = [
        column._replace(middle_year=year + ahead - 49) for ahead in range(_MAX_YEARS_AHEAD, -1, -1)
    ]
    # Each date's year is read in the window 1850 to 1949, and in 1950 to 2049. The two agree only
    # if it has four digits.
    year_pairs = []
    for text in filter(None, texts):
        with contextlib.suppress(CellError):
            year_pairs.append(
                [read_date(text, column._replace(middle_year=y)).year for y in (1900, 2000)]
            )

    def year_span(window: Column) -> int:
        years = [
            early if early == late else _full_year(early % 100, window.middle_year)
            for early, late in year_pairs
        ]
        return int(np.ptp(years or [0]))

    return min(windows, key=year_span)


def read_date(cell: Any, column: Column, forced: str | None = None) -> Any:
    """Returns a datetime without a time zone, or None for a missing value.

    `forced` is the value of --date_order. An invalid or ambiguous date raises `CellError`.
    """
    if is_blank(cell):
        return None
    text = plain_text(cell)
    if date := from_text(text, column.date_format):
        return date
    if period := match_period(text):
        year = int(period["year"])
        return period_start(period, year if year > 99 else _full_year(year, column.middle_year))
    if _NUMBER.fullmatch(text):
        form = column.date_format or number_format("date", pd.Series([float(text)]))
        if form and (date := from_number(float(text), form)):
            return date
    order = forced or column.order
    if match := _NUMERIC_DATE.fullmatch(text):
        if len(match[1]) > 2:
            orders = ["year"]
        elif order:
            orders = [order]
        else:
            orders = ["day", "month"]
        days = {_to_date(match, order, column.middle_year) for order in orders} - {None}
        if len(days) > 1:
            raise CellError(
                "may have the day or the month first. Pass --date_order=day, month or year"
            )
        if not days:
            raise CellError(
                f"is no date with the {' or '.join(orders)} first. Correct it, or --date_order"
            )
        text = f"{days.pop()} {match[4] or ''}"
    try:
        parsed = parser.parse(text.upper()) if is_date(text.strip()) else None
    except (ValueError, OverflowError):
        parsed = None
    if parsed is None:
        raise CellError("is no date. Correct or empty it")
    if f"{parsed.year:04}" not in text:
        parsed += relativedelta(year=_full_year(parsed.year % 100, column.middle_year))
    if column.in_utc and parsed.tzinfo:
        parsed = parsed.astimezone(datetime.UTC)
    return parsed.replace(tzinfo=None)


def as_days(dates: pd.Series) -> pd.Series:
    """Returns the dates as fractional days since 1970."""
    return (dates - pd.Timestamp("1970-01-01").as_unit("s")) / pd.Timedelta(days=1)


def _to_date(match: re.Match[str], order: str, middle_year: int) -> datetime.date | None:
    """Returns the date that the digits give in this order, or None if it is invalid."""
    year, month, day = (match[position + 1] for position in _POSITIONS[order])
    with contextlib.suppress(ValueError):
        if len(year) in (2, 4) and len(day) < 3:
            full = int(year) if len(year) == 4 else _full_year(int(year), middle_year)
            return datetime.date(full, int(month), int(day))
    return None


def _full_year(short: int, middle_year: int) -> int:
    """Expands a two-digit year into the 100-year window around `middle_year`."""
    return middle_year - 50 + (short - middle_year + 50) % 100
