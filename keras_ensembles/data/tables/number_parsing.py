"""Parses numbers as people type them: with either decimal mark, thousands marks and a unit."""

import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from keras_ensembles.data.schema import CellError, Column
from keras_ensembles.data.tables.categories import BOOLEANS, SIGNS, plain_text, typical_values

# Members compute in float32, so larger values are refused.
MAX_VALUE = 1e37
# These texts count as missing values in a numeric column, but not in other columns.
_MISSING_NUMBERS = {"", "none", "missing", "unknown", *SIGNS}
_CURRENCIES = "$€£¥₹₽₩"
# This is the fast path. It excludes three decimals, since 1.234 may mean a thousand.
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
# This matches a sign, a currency, the digits, an exponent and a unit, as in "-$1,200" or "3 kg".
_FORMATTED_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<money>[{_CURRENCIES}]|usd|eur|gbp|chf|r\$)? ?(?P<inner>[-+]?)"
    r"(?P<digits>[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]*)?|[0-9.,]*[0-9][.,]?)"
    r"(?P<exponent>e[-+]?[0-9]+)? ?"
    rf"(?P<unit>[{_CURRENCIES}%‰]|(?:[^\W\d_]|°)(?:[^\W\d]|[ /°.]){{0,15}}[23]?|°)? ?(?P<end>[-)]?)"
)
_TIME_OF_DAY = re.compile(r"([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?([ap]m)?")
# Each convention has a decimal mark and a thousands mark.
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_VALID_DIGITS = {
    name: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\{group}[0-9]{{2,3}})*\{group}[0-9]{{3}})(?:\{mark}[0-9]*)?"
    )
    for name, (mark, group) in _MARKS.items()
}


class ParsedNumber(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma.

    A value is NaN if the cell is not a valid number with that mark.
    """

    point: float
    comma: float
    unit: str = ""

    @property
    def is_ambiguous(self) -> bool:
        """Whether both decimal marks give a valid value, and the two differ."""
        return abs(self.point - self.comma) > 0


def is_blank(cell: object) -> bool:
    """Returns whether the cell is a missing value in a numeric column."""
    return plain_text(cell) in _MISSING_NUMBERS


def parse_number(cell: object, in_workbook: bool = False) -> ParsedNumber | None:
    """Parses a number or a time of day, and returns None for anything else.

    A workbook stores its numbers with a decimal point, however it displays them.
    """
    if isinstance(cell, str) and _PLAIN_NUMBER.fullmatch(cell):
        value = float(cell)
        return ParsedNumber(value, value if in_workbook or "." not in cell else math.nan)
    if isinstance(cell, numbers.Real) and not isinstance(cell, bool) and cell == cell:
        return ParsedNumber(float(cell), float(cell))
    if (text := plain_text(cell)).lstrip("+-") in ("inf", "infinity"):
        return ParsedNumber(math.inf, math.inf)
    if clock := _TIME_OF_DAY.fullmatch(text):
        hours = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        hours += int(clock[2]) / 60 + float(clock[3] or 0) / 3600  # type: ignore[assignment]
        return ParsedNumber(hours, hours, "h:m:s" if clock[3] else "h:m")
    if not (match := _FORMATTED_NUMBER.fullmatch(text)) or (match["sign"] == "(") != (
        match["end"] == ")"
    ):
        return None
    digits = re.sub("[ '’]", "", match["digits"])
    sign = -1 if match["end"] or "-" in (match["sign"], match["inner"]) else 1
    point, comma = (
        sign * float(digits.replace(group, "").replace(mark, ".") + (match["exponent"] or ""))
        if _VALID_DIGITS[name].fullmatch(digits)
        else math.nan
        for name, (mark, group) in _MARKS.items()
    )
    if math.isnan(point) and math.isnan(comma):
        return None
    unit = (match["money"] or "") + (match["unit"] or "").strip(" .").replace(" ", "")
    stored_as_number = in_workbook and "," not in digits and not math.isnan(point)
    return ParsedNumber(
        point, point if stored_as_number else comma, unicodedata.normalize("NFKC", unit)
    )


def proven_decimal_marks(amounts: Iterable[ParsedNumber]) -> set[str]:
    """Returns each decimal mark that is the only valid one for some cell."""
    marks = set()
    for number in amounts:
        if math.isnan(number.comma):
            marks.add("point")
        elif math.isnan(number.point):
            marks.add("comma")
    return marks


def has_one_unit(amounts: Collection[ParsedNumber]) -> bool:
    """Returns whether the numbers share a unit. A currency may be omitted, as may a zero's unit."""
    units = {amount.unit for amount in amounts if amount.unit or amount.point}
    return len(units - {""} if units & set(_CURRENCIES) else units) <= 1


def with_value_range(column: Column, values: pd.Series, sentinels: Sequence[float]) -> Column:
    """Returns the column with its range and typical values, in which `sentinels` are missing."""
    kept = values[values.notna() & ~values.isin(sentinels)]
    span = [float(kept.min()), float(kept.max())] if len(kept) else None
    return column._replace(
        span=span,
        typical=typical_values(kept),
        sentinels=list(sentinels),
        has_blanks=len(kept) < len(values),
    )


def read_number(cell: object, column: Column, forced: str | None, in_workbook: bool) -> float:
    """Returns a cell's value, or NaN if it is missing. Raises `CellError` if it is invalid.

    The result depends only on the cell and on what training found, never on other cells. `forced`
    is the value of --decimal.
    """
    if (number := parse_number(cell, in_workbook)) is None:
        if is_blank(cell):
            return math.nan
        if list(column.span or ()) == [0, 1] and plain_text(cell) in BOOLEANS:
            return float(BOOLEANS[plain_text(cell)])
        raise CellError("is not a number. Correct or empty it")
    value = _resolve_decimal_mark(number, column, forced)
    if number.unit == "%" and column.unit != "%" and column.span:
        plausible = [
            x
            for x in (value, value / 100)
            if _magnitude(column) / 50 < abs(x) <= 2 * _magnitude(column)
        ]
        if value and len(plausible) != 1:
            raise CellError(
                "is a percentage, and training had plain numbers. Write it as they were"
            )
        value = plausible[0] if value else 0.0
    elif number.unit not in ("", column.unit) and (column.unit or number.unit not in _CURRENCIES):
        trained = f"in {column.unit!r}" if column.unit else "plain"
        raise CellError(
            f"has the unit {number.unit!r}, and training's numbers were {trained}. Convert it"
        )
    if not abs(value) < MAX_VALUE:
        raise CellError("is infinite, or too large to compute with. Correct or empty it")
    return math.nan if value in column.sentinels else value


def _resolve_decimal_mark(number: ParsedNumber, column: Column, forced: str | None) -> float:
    """Chooses between a number's two readings, by the column's decimal mark and magnitude."""
    if forced:
        if math.isnan(value := getattr(number, forced)):
            raise CellError(f"is not a number with a decimal {forced}. Correct it, or --decimal")
        return float(value)
    if not number.is_ambiguous:
        return number.comma if math.isnan(number.point) else number.point
    small, large = sorted(number[:2], key=abs)
    as_trained = getattr(number, column.decimal) if column.decimal else None
    if as_trained == small or (as_trained == large and not _magnitude(column) < 1000):
        return float(as_trained)
    # Training saw no thousands in this column, so the mark must be another file's decimal mark.
    if _magnitude(column) < 100:
        return small
    if as_trained is None and column.span and column.span[0] > 100:
        return large
    raise CellError(
        "may have a decimal or a thousands mark. Pass --decimal=point or --decimal=comma"
    )


def _magnitude(column: Column) -> float:
    """Returns the largest absolute value that the column had in training."""
    return max(map(abs, column.span)) if column.span else math.nan
