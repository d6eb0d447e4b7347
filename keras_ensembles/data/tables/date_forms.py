"""Reads periods such as `Jan-20`, `2020Q1` and `2019/20`, and dates that are numbers."""

import contextlib
import datetime
import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

# These are the months in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTH_NUMBERS = {
    spelling: number
    for number, names in enumerate(_MONTHS, start=1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4])
}
_NAME = rf"(?P<name>{'|'.join(_MONTH_NUMBERS)})\.?"
_YEAR, _ANY_YEAR = r"(?P<year>(?:1[89]|20)\d\d)", r"(?P<year>(?:1[89]|20)?\d\d)"
_MONTH, _GAP = "(?P<month>0?[1-9]|1[0-2])", "[-_/,'’ ]{0,2}"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        f"{_NAME}{_GAP}{_ANY_YEAR}",
        f"{_ANY_YEAR}{_GAP}{_NAME}",
        f"{_YEAR}(?:[-/_]|[- ]?m){_MONTH}",
        f"{_MONTH}[-/]{_YEAR}",
        rf"(?P<month>0[1-9]|1[0-2])\.{_YEAR}",
        f"(?:fy ?)?{_YEAR}{_GAP}q(?P<quarter>[1-4])",
        f"q(?P<quarter>[1-4]){_GAP}(?:fy ?)?{_ANY_YEAR}",
        f"(?P<quarter>[1-4])q{_GAP}{_ANY_YEAR}",
        f"{_YEAR}{_GAP}w(?P<week>[0-4]?[0-9]|5[0-3])",
    )
]

_SEASON = re.compile(rf"(?:fy ?)?{_YEAR}[-/](?:19|20)?(?P<next>\d\d)")

_TIME_NAME = re.compile(
    r"date(?!d?[a-z])|datum|time|stamp|epoch|period|created|updated|month|week|year|yyyy"
    r"|(?<![a-z])(day|when|ts|dt|ds|dob|at|on)$"
)
_DATE_NAME = re.compile(r"(?<![a-z])dat(e|um)(?![a-z])|^(day|week|month)$")
_EPOCH = datetime.datetime(1970, 1, 1)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DIGIT_FORMATS = {"%Y%m": 6, "%Y%m%d": 8, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
_SPREADSHEET, _YEARS, _SEASONS = "spreadsheet days", "years", "seasons"
# A column has one of these formats only if all its cells do. The last two also need its name.
_TEXT_FORMATS = (_SEASONS, "%Y年%m月%d日", "%Y年%m月", "%Y_%m_%d", "%m/%y", "%m-%y")
_SECONDS_PER_YEAR = 31_556_952
# A column that is not named like a time needs this many values that are all valid dates.
_MIN_UNNAMED_VALUES = 13


def match_period(text: str) -> re.Match[str] | None:
    """Matches lower-case text that names a month, a quarter or a week of some year."""
    return next(filter(None, (pattern.fullmatch(text) for pattern in _PERIODS)), None)


def period_start(match: re.Match[str], year: int) -> datetime.datetime:
    """Returns the first day of a matched period, in the year that it stands for."""
    parts = match.groupdict()
    if "week" in parts:
        first_monday = datetime.datetime.fromisocalendar(year, 1, 1)
        return first_monday + datetime.timedelta(weeks=int(parts["week"]) - 1)
    if "quarter" in parts:
        return datetime.datetime(year, 3 * int(parts["quarter"]) - 2, 1)
    return datetime.datetime(year, int(parts.get("month") or _MONTH_NUMBERS[parts["name"]]), 1)


def text_format(name: str, texts: Collection[str]) -> str | None:
    """Returns the format of a column whose cells show only together that they are dates."""
    for form in _TEXT_FORMATS if len(texts) > 2 else ():
        if all(from_text(text, form) for text in texts):
            if not form.endswith("%y"):
                return form
            if _TIME_NAME.search(name.lower()) and not _are_days({int(x[-2:]) for x in texts}):
                return form
    return None


def from_text(text: str, form: str | None) -> datetime.datetime | None:
    """Returns the date that lower-case text stands for in a result of `text_format`, if any."""
    if form == _SEASONS and (match := _SEASON.fullmatch(text)):
        is_season = (int(match["year"]) + 1) % 100 == int(match["next"])
        return datetime.datetime(int(match["year"]), 1, 1) if is_season else None
    with contextlib.suppress(ValueError):
        if form and form in _TEXT_FORMATS:
            return datetime.datetime.strptime(text, form)
    return None


def lack_years(texts: Iterable[str]) -> bool:
    """Returns whether the numbers in texts such as `Jan-20` are days or counts, and no years."""
    matches = [x for x in map(match_period, texts) if x and "name" in x.groupdict()]
    numbers = {int(match["year"]) for match in matches}
    if not numbers or max(numbers) > 99:
        return False
    return _are_days(numbers) or len({x["name"] for x in matches}) == 1


def _are_days(numbers: Collection[int]) -> bool:
    return 1 <= min(numbers) <= 7 and 28 <= max(numbers) <= 31


def number_format(name: str, numbers: pd.Series) -> str | None:
    """Returns how a column of numbers stands for dates, or None unless it plainly does."""
    name, values = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower(), numbers.dropna().unique()
    if not len(values) or not 1800 <= np.abs(values).max() < np.inf:
        return None
    is_named, has_many = bool(_TIME_NAME.search(name)), len(values) >= _MIN_UNNAMED_VALUES
    for form in _DIGIT_FORMATS if is_named or has_many else ():
        if all((x := from_number(value, form)) and 1900 <= x.year < 2100 for value in values):
            return form
    for form, ticks in _TICKS_PER_SECOND.items():
        years = 1970 + values / ticks / _SECONDS_PER_YEAR
        if years.min() < 1900 or years.max() > 2100:
            continue
        are_recent = years.min() > 1990 and years.max() < 2050
        hours = values / (3600 * ticks)
        are_midnights = not (hours % 24).any() and np.abs(years - 1970).max() > 10
        if (is_named and are_recent) or (
            (is_named or has_many) and (are_midnights or (are_recent and not (hours % 1).any()))
        ):
            return form
    if _DATE_NAME.search(name) and values.min() > 20_000 and values.max() < 60_000:
        return _SPREADSHEET  # Those limits are the years 1954 and 2064.
    if name in ("year", "yr", "date", "time") and values.min() >= 1800 and values.max() < 2100:
        # A series has about as many rows in each year. Cars' model years do not.
        counts = numbers.value_counts()
        is_regular = len(counts) > 4 and np.isclose(counts, counts.median(), rtol=0.1).mean() >= 0.8
        if is_regular or (name != "time" and (values % 1).any()):
            return _YEARS
    return None


def from_number(value: float, form: str) -> datetime.datetime | None:
    """Returns the date that a number stands for in a result of `number_format`, if any."""
    with contextlib.suppress(ValueError, OverflowError):
        if form in _TICKS_PER_SECOND:
            return _EPOCH + datetime.timedelta(seconds=value / _TICKS_PER_SECOND[form])
        if form == _SPREADSHEET:
            return datetime.datetime(1899, 12, 30) + datetime.timedelta(days=float(value))
        if form == _YEARS:
            days = round(365 * (value % 1))
            return datetime.datetime(int(value), 1, 1) + datetime.timedelta(days=days)
        if not value % 1 and len(digits := str(int(value))) == _DIGIT_FORMATS.get(form):
            return datetime.datetime.strptime(digits, form)
    return None
