"""Settles what each column holds. Where that is not plain, it stops and names the flag."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, TEXT, Column, Schema
from keras_ensembles.data.tables.categories import category_column, category_text, plain_text
from keras_ensembles.data.tables.date_parsing import as_days, date_column, is_date, possible_orders
from keras_ensembles.data.tables.number_parsing import (
    ParsedNumber,
    has_one_unit,
    is_blank,
    parse_number,
    proven_decimal_marks,
    with_values,
)
from keras_ensembles.data.tables.rows import is_workbook, raise_first_error, read_column, row_noun
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError

_FEW_VALUES = 12  # With no more than this, "2, 3, 4, 5more" is a category and no typing slip.
_CODE_NAME = re.compile(
    r"(?<![a-z])(zip|plz|fips)(?![a-z])|(zip|post|postal).?code|(?<![a-z])code$"
)
_AMOUNT_START = re.compile(r"[-+<>~≤≥$€£]? ?\d")


def fit_columns(
    cells: pd.DataFrame, settings: Settings, schema: Schema, free_texts: Collection[str] = ()
) -> tuple[Column, ...]:
    asked = {column_key(name): NUMBER for name in settings.number_columns}
    asked |= {column_key(name): CATEGORY for name in settings.category_columns}
    asked |= {column_key(name): TEXT for name in free_texts}
    amounts = {n: _amounts(cells[n], is_workbook(cells)) for n in cells if n not in free_texts}
    kinds = {n: asked.get(column_key(n)) or _kind(cells[n], amounts[n]) for n in cells}
    marks = {
        n: proven_decimal_marks(filter(None, amounts[n].values()))
        for n in cells
        if kinds[n] == NUMBER
    }
    texts = {n: list(map(plain_text, cells[n].unique())) for n in cells if kinds[n] == DATE}
    orders = {name: possible_orders(dates) for name, dates in texts.items()}
    # A column that does not settle it itself goes by the others, and then by the separator.
    table_marks = set().union(*marks.values())
    if not table_marks and cells.attrs.get("separator", ",") in (",", ""):
        table_marks = {"point"}
    table_orders = set.intersection(*orders.values()) if orders else set()

    def fitted(name: str) -> Column:
        if kinds[name] == TEXT:
            return Column(name, TEXT, "" in read_column(cells[name], Column(name, TEXT), schema)[0])
        if kinds[name] == CATEGORY:
            return category_column(name, cells[name].astype(object).map(category_text))
        if kinds[name] == DATE:
            own = {schema.date_order} if schema.date_order else table_orders or orders[name]
            column = date_column(name, texts[name], own)
            days = as_days(pd.Series(read_column(cells[name], column, schema)[0]))
            return with_values(column, days)._replace(sentinels=())
        return number_column(cells[name], schema, table_marks, amounts[name])

    return tuple(map(fitted, cells))


def number_column(
    cells: pd.Series, schema: Schema, table_marks: set[str], amounts: Any = None
) -> Column:
    """`table_marks` are the decimal marks that the rest of the table has."""
    name, amounts = str(cells.name), amounts or _amounts(cells, is_workbook(cells))
    if not has_one_unit(found := [amount for amount in amounts.values() if amount]):
        raise _unclear(name, "mixes units", cells)
    marks = {schema.decimal} if schema.decimal else proven_decimal_marks(found) or table_marks
    unit = max((amount.unit for amount in found), default="")
    column = Column(name, NUMBER, unit=unit, decimal=next(iter(marks)) if len(marks) == 1 else None)
    values, errors = read_column(cells, column, schema, is_workbook(cells))
    raise_first_error(pd.Series(errors, cells.index), row_noun(cells))
    return with_values(column, pd.Series(values))


def _amounts(cells: pd.Series, in_workbook: bool) -> dict[Any, ParsedNumber | None]:
    """For each distinct cell that is filled. Numbers from Python need no reading."""
    if cells.dtype.kind in "iuf":
        return {}
    parsed = ((cell, parse_number(cell, in_workbook)) for cell in cells.unique().tolist())
    return {cell: amount for cell, amount in parsed if amount or not is_blank(cell)}


def _kind(cells: pd.Series, amounts: dict[Any, ParsedNumber | None]) -> str:
    name, found = str(cells.name), [amount for amount in amounts.values() if amount]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return CATEGORY
    if len(found) == len(amounts) and _are_codes(cells, amounts):
        if cells.nunique() > max(len(cells) / 2, _FEW_VALUES):
            raise _unclear(name, "holds codes that seldom repeat, or padded numbers", cells)
        return CATEGORY
    few = len(amounts) <= _FEW_VALUES
    if (len(found) > 0.8 * len(amounts) and not few) or not amounts:
        return NUMBER
    if len(found) == len(amounts) and has_one_unit(found):
        return NUMBER
    texts = list(map(plain_text, amounts))
    if np.mean(list(map(is_date, texts))) > 0.8:
        return DATE
    words = [cell for cell, amount in amounts.items() if not amount]
    if (
        few
        and len(found) > 2
        and has_one_unit(found)
        and cells.isin(words).sum() == 1 < len(cells) / 20
    ):
        return NUMBER  # One slip of the hand, which reading then names.
    if not few and np.mean([bool(_AMOUNT_START.match(text)) for text in texts]) > 0.5:
        raise _unclear(
            name, "looks like amounts that cannot be read", pd.Series(words or list(amounts))
        )
    return CATEGORY


def _are_codes(cells: pd.Series, amounts: dict[Any, ParsedNumber | None]) -> bool:
    """Whole numbers with leading zeros, or under a name such as postcode."""
    named = _CODE_NAME.search(str(cells.name).lower())
    if cells.dtype.kind in "iuf":
        return bool(named and not (cells.dropna() % 1).any())
    texts = list(map(category_text, amounts))
    padded = any(len(text) > 2 and text[0] == "0" for text in texts)
    return bool(texts and all(map(str.isdigit, texts)) and (padded or named))


def _unclear(name: str, cause: str, cells: pd.Series) -> InputError:
    shown = ", ".join(
        repr(str(cell)[:20]) for cell in cells.drop_duplicates().iloc[[0, -1]].unique()
    )
    return InputError(
        f"Column {name!r} {cause}, such as {shown}. Write them as plain numbers in one unit, or "
        "name the column in --category_columns, --number_columns or --ignore_columns."
    )
