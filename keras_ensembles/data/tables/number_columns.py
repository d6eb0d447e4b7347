"""Tells columns of numbers from categorical columns that merely hold digits."""

import functools
import re

import numpy as np
import pandas as pd

from keras_ensembles.data.tables.categories import category_text
from keras_ensembles.data.tables.cells import is_workbook
from keras_ensembles.data.tables.number_parsing import ParsedNumber, is_blank, parse_number
from keras_ensembles.errors import InputError

# With no more distinct values than this, "2, 3, 4, 5more" are categories and not a typo.
FEW_VALUES = 12
_CODE_NAME = re.compile(
    r"(?<![a-z])(zip|plz|fips)(?![a-z])|(zip|post|postal).?code|(?<![a-z])code$"
)
# Detecting and fitting a column each parse its cells.
_parse_number = functools.lru_cache(maxsize=2**16, typed=True)(parse_number)


def parse_distinct(cells: pd.Series) -> dict[object, ParsedNumber | None]:
    """Maps each distinct, non-blank cell to its number, or to None if it holds none.

    A column with a numeric dtype needs no parsing, and gives an empty mapping.
    """
    if cells.dtype.kind in "iuf":
        return {}
    in_workbook = is_workbook(cells)
    parsed = ((cell, _parse_number(cell, in_workbook)) for cell in cells.unique().tolist())
    return {cell: number for cell, number in parsed if number or not is_blank(cell)}


def label_numbers(labels: pd.Series) -> pd.Series:
    """Returns each label as a number, with either decimal mark, or NaN if it is none."""
    parsed = parse_distinct(labels).items()
    return labels.map({text: np.fmin(x.point, x.comma) for text, x in parsed if x}).astype(float)


def are_codes(cells: pd.Series, parsed: dict[object, ParsedNumber | None]) -> bool:
    """Returns whether a column holds integers with leading zeros, or is named like a postcode."""
    has_code_name = _CODE_NAME.search(str(cells.name).lower())
    if cells.dtype.kind in "iuf":
        return bool(has_code_name and not (cells.dropna() % 1).any())
    texts = list(map(category_text, parsed))
    is_padded = any(len(text) > 2 and text[0] == "0" for text in texts)
    return bool(texts and all(map(str.isdigit, texts)) and (is_padded or has_code_name))


def ambiguous_column(name: str, cause: str, cells: pd.Series) -> InputError:
    """Returns the error for a column whose kind only the user can decide."""
    examples = cells.drop_duplicates().iloc[[0, -1]].unique()
    shown = ", ".join(repr(str(cell)[:20]) for cell in examples)
    return InputError(
        f"Column {name!r} {cause}, such as {shown}. Write them as plain numbers in one unit, or "
        "name the column in --category_columns, --number_columns or --ignore_columns."
    )
