"""Dates, in the spellings that people and spreadsheets use."""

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
from keras_ensembles.data.tables.number_parsing import is_blank

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DIGITS = re.compile(r"(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})(?:[t ,]+(\d.*))?")
_WORDS = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{1,2}}(?:st|nd|rd|th)?[-./ ]*{_MONTH}[-,/ ]*\d{{2,4}}|"
    rf"\d{{4}}[- ]{_MONTH}[- ]\d{{1,2}}"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{2,4}})(?:[t ,]+\d.*)?"
)
_PLACES = {"day": (2, 1, 0), "month": (2, 0, 1), "year": (0, 1, 2)}  # Of year, month and day.
_YEARS_AHEAD = 15  # That a year of two digits may lie.


def is_date(text: str) -> bool:
    return bool(_DIGITS.fullmatch(text) or _WORDS.fullmatch(text))


def possible_orders(texts: Iterable[str]) -> set[str]:
    """What may come first in these dates. Those that read only one way allow any order."""
    cells = [found for found in map(_DIGITS.fullmatch, texts) if found and len(found[1]) < 3]
    readings = {order: [_day(cell, order, 2000) for cell in cells] for order in _PLACES}
    valid = {order: days for order, days in readings.items() if all(days)}
    if not cells or len({tuple(days) for days in valid.values()}) <= 1:
        return set(valid)
    # Days that are taken for years scatter the dates over three decades.
    spreads = {
        order: np.ptp([day.year for day in days if day]) + 1 for order, days in valid.items()
    }
    return {order for order in valid if spreads[order] < 3 * min(spreads.values())}


def date_column(name: str, texts: Sequence[str], orders: set[str]) -> Column:
    """`orders` are those that the column, the rest of the table and the flag leave."""
    column = Column(name, DATE, order=next(iter(orders)) if len(orders) == 1 else None)
    year = datetime.date.today().year
    windows = [
        column._replace(middle_year=year + ahead - 49) for ahead in range(_YEARS_AHEAD, -1, -1)
    ]
    known = []  # Each date's year in 1850 to 1949, and in 1950 to 2049. Four digits give one year.
    for text in filter(None, texts):
        with contextlib.suppress(CellError):
            known.append(
                [read_date(text, column._replace(middle_year=y)).year for y in (1900, 2000)]
            )

    def stretch(window: Column) -> int:
        years = [a if a == b else _full_year(a % 100, window.middle_year) for a, b in known]
        return int(np.ptp(years or [0]))

    return min(windows, key=stretch)


def read_date(cell: Any, column: Column, forced: str | None = None) -> Any:
    """A time without a zone, or None for a blank."""
    if is_blank(cell):
        return None
    text, order = plain_text(cell), forced or column.order
    if found := _DIGITS.fullmatch(text):
        orders = ["year"] if len(found[1]) > 2 else [order] if order else ["day", "month"]
        days = {_day(found, order, column.middle_year) for order in orders} - {None}
        if len(days) > 1:
            raise CellError(
                "may have the day or the month first. Pass --date_order=day, month or year"
            )
        if not days:
            raise CellError(
                f"is no date with the {' or '.join(orders)} first. Correct it, or --date_order"
            )
        text = f"{days.pop()} {found[4] or ''}"
    try:
        moment = parser.parse(text.upper()) if is_date(text.strip()) else None
    except (ValueError, OverflowError):
        moment = None
    if moment is None:
        raise CellError("is no date. Correct or empty it")
    if f"{moment.year:04}" not in text:
        moment += relativedelta(year=_full_year(moment.year % 100, column.middle_year))
    if column.in_utc and moment.tzinfo:
        moment = moment.astimezone(datetime.UTC)
    return moment.replace(tzinfo=None)


def as_days(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp("1970-01-01").as_unit("s")) / pd.Timedelta(days=1)


def _day(found: re.Match[str], order: str, middle_year: int) -> datetime.date | None:
    year, month, day = (found[place + 1] for place in _PLACES[order])
    with contextlib.suppress(ValueError):
        if len(year) in (2, 4) and len(day) < 3:
            full = int(year) if len(year) == 4 else _full_year(int(year), middle_year)
            return datetime.date(full, int(month), int(day))
    return None


def _full_year(short: int, middle_year: int) -> int:
    return middle_year - 50 + (short - middle_year + 50) % 100
