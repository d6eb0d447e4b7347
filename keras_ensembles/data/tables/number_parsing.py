"""Numbers as people type them: with either decimal mark, thousands marks and a unit."""

import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CellError, Column
from keras_ensembles.data.tables.categories import SIGNS, TRUTHS, evenly, plain_text

LARGEST = 1e37  # Members compute in float32.
_NO_NUMBER = {"", "none", "missing", "unknown", *SIGNS}  # Missing only among numbers.
_MONEY = "$€£¥₹₽₩"
_PLAIN = re.compile(r"-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<money>[{_MONEY}]|usd|eur|gbp|chf|r\$)? ?(?P<inner>[-+]?)"
    r"(?P<digits>[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]*)?|[0-9.,]*[0-9][.,]?)"
    r"(?P<exponent>e[-+]?[0-9]+)? ?"
    rf"(?P<unit>[{_MONEY}%‰]|(?:[^\W\d_]|°)(?:[^\W\d]|[ /°.]){{0,15}}[23]?|°)? ?(?P<end>[-)]?)"
)
_CLOCK = re.compile(r"([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?([ap]m)?")
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # Decimal mark, thousands mark.
_VALID = {
    name: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\{group}[0-9]{{2,3}})*\{group}[0-9]{{3}})(?:\{mark}[0-9]*)?"
    )
    for name, (mark, group) in _MARKS.items()
}
_NINES = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1)]
_SENTINELS = (*_NINES, -9, -99.9, -999.9, -9999.9, 999.9, 9999.9, -99.99, -999.99, -999.25, -32768)


class ParsedNumber(NamedTuple):
    """A cell's value under each decimal mark, or NaN where it has none."""

    point: float
    comma: float
    unit: str = ""

    @property
    def reads_two_ways(self) -> bool:
        return abs(self.point - self.comma) > 0


def is_blank(cell: Any) -> bool:
    return plain_text(cell) in _NO_NUMBER


def parse_number(cell: Any, in_workbook: bool = False) -> ParsedNumber | None:
    """A workbook's numbers come with a point, whatever it shows."""
    if isinstance(cell, str) and _PLAIN.fullmatch(cell):
        return ParsedNumber(
            float(cell), float(cell) if in_workbook or "." not in cell else math.nan
        )
    if isinstance(cell, numbers.Real) and not isinstance(cell, bool) and cell == cell:
        return ParsedNumber(float(cell), float(cell))
    if (text := plain_text(cell)).lstrip("+-") in ("inf", "infinity"):
        return ParsedNumber(math.inf, math.inf)
    if clock := _CLOCK.fullmatch(text):
        hours = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        hours += int(clock[2]) / 60 + float(clock[3] or 0) / 3600  # type: ignore[assignment]
        return ParsedNumber(hours, hours, "h:m:s" if clock[3] else "h:m")
    if not (found := _AMOUNT.fullmatch(text)) or (found["sign"] == "(") != (found["end"] == ")"):
        return None
    digits = re.sub("[ '’]", "", found["digits"])
    sign = -1 if found["end"] or "-" in (found["sign"], found["inner"]) else 1
    point, comma = (
        sign * float(digits.replace(group, "").replace(mark, ".") + (found["exponent"] or ""))
        if _VALID[name].fullmatch(digits)
        else math.nan
        for name, (mark, group) in _MARKS.items()
    )
    if math.isnan(point) and math.isnan(comma):
        return None
    unit = (found["money"] or "") + (found["unit"] or "").strip(" .").replace(" ", "")
    stored = in_workbook and "," not in digits and not math.isnan(point)
    return ParsedNumber(point, point if stored else comma, unicodedata.normalize("NFKC", unit))


def proven_decimal_marks(amounts: Iterable[ParsedNumber]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    found = {(math.isnan(amount.comma), math.isnan(amount.point)) for amount in amounts}
    return {"point" if point else "comma" for point, comma in found if point or comma}


def has_one_unit(amounts: Collection[ParsedNumber]) -> bool:
    """A currency may be left off, and so may the unit of a zero."""
    units = {amount.unit for amount in amounts if amount.unit or amount.point}
    return len(units - {""} if units & set(_MONEY) else units) <= 1


def with_values(column: Column, values: pd.Series) -> Column:
    """The column with its span. A value such as -999 far outside the others stands for a blank."""
    distinct = values.dropna().unique()
    usual = distinct[~np.isin(distinct, _SENTINELS)]
    unknown: list[float] = []
    if len(usual) > 2:
        reach = usual.max() - usual.min()
        beyond = (x for x in _SENTINELS if x < usual.min() - reach or x > usual.max() + reach)
        unknown = [x for x in beyond if abs(x) >= 999 or x in distinct]
        unknown += [x for x in distinct if x <= -99 and x in _SENTINELS and usual.min() >= 0]
        unknown += [-1] * bool(
            len(usual) > 12 and sum(usual < 0) == 1 and -1 in usual and 0 not in usual
        )
    kept = values[values.notna() & ~values.isin(unknown)]
    span = [float(kept.min()), float(kept.max())] if len(kept) else None
    return column._replace(
        span=span,
        typical=evenly(kept),
        sentinels=sorted(set(map(float, unknown))),
        has_blanks=len(kept) < len(values),
    )


def read_number(cell: Any, column: Column, forced: str | None, in_workbook: bool) -> float:
    """It depends on the cell and on what training settled, and never on other cells."""
    if (amount := parse_number(cell, in_workbook)) is None:
        if is_blank(cell):
            return math.nan
        if list(column.span or ()) == [0, 1] and plain_text(cell) in TRUTHS:
            return float(TRUTHS[plain_text(cell)])
        raise CellError("is no number. Correct or empty it")
    value = _by_mark(amount, column, forced)
    if amount.unit == "%" and column.unit != "%" and column.span:
        fitting = [
            x for x in (value, value / 100) if _size(column) / 50 < abs(x) <= 2 * _size(column)
        ]
        if value and len(fitting) != 1:
            raise CellError(
                "is a percentage, and training had plain numbers. Write it as they were"
            )
        value = fitting[0] if value else 0.0
    elif amount.unit not in ("", column.unit) and (column.unit or amount.unit not in _MONEY):
        trained = f"in {column.unit!r}" if column.unit else "plain"
        raise CellError(
            f"has the unit {amount.unit!r}, and training's numbers were {trained}. Convert it"
        )
    if not abs(value) < LARGEST:
        raise CellError("is infinite, or too large to compute with. Correct or empty it")
    return math.nan if value in column.sentinels else value


def _by_mark(amount: ParsedNumber, column: Column, forced: str | None) -> float:
    if forced:
        if math.isnan(value := getattr(amount, forced)):
            raise CellError(f"is no number with a decimal {forced}. Correct it, or --decimal")
        return float(value)
    if not amount.reads_two_ways:
        return amount.comma if math.isnan(amount.point) else amount.point
    small, large = sorted(amount[:2], key=abs)
    own = getattr(amount, column.decimal) if column.decimal else None
    if own == small or (own == large and not _size(column) < 1000):
        return float(own)
    # Training had no thousands in this column, so such a mark is another file's decimal one.
    if _size(column) < 100:
        return small
    if own is None and column.span and column.span[0] > 100:
        return large
    raise CellError(
        "may have a decimal or a thousands mark. Pass --decimal=point or --decimal=comma"
    )


def _size(column: Column) -> float:
    return max(map(abs, column.span)) if column.span else math.nan
