"""Helpers for a table's cells: a data frame of the values as the user typed them.

If the cells came from a file, the index holds line numbers, and `attrs` holds the file's
`separator`, its `folder`, its `name`, and the `errors` of the lines that are not rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CellError
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError


def parse_cells(
    cells: pd.Series, parse: Callable[[Any], Any], dtype: str
) -> tuple[np.ndarray, np.ndarray]:
    """Parses each distinct cell once.

    Returns:
        The values, and for each cell an error message, which is empty if it was parsed.
    """
    indices, distinct = cells.factorize(use_na_sentinel=False)
    values: list[Any] = [None] * len(distinct)
    errors = [""] * len(distinct)
    for index, cell in enumerate(distinct.tolist()):
        try:
            values[index] = parse(cell)
        except CellError as error:
            errors[index] = f"{str(cell)[:40]!r} in column {cells.name!r} {error}"
    return np.array(values, dtype)[indices], np.array(errors, object)[indices]


def raise_first_error(errors: pd.Series, noun: str) -> None:
    """Raises an InputError for the first non-empty message. `noun` says what the index counts."""
    failed = errors[errors != ""]
    if len(failed):
        others = f" {len(failed) - 1:,} more rows cannot be read." if len(failed) > 1 else ""
        raise InputError(f"On {noun} {failed.index[0]}, {failed.iloc[0]}.{others}")


def select_columns(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Returns the named columns under those names, whatever their letter case in `cells`."""
    by_key = {column_key(name): name for name in cells}
    matches = [name if name in cells else by_key.get(column_key(name)) for name in names]
    if missing := [name for name, match in zip(names, matches, strict=True) if match is None]:
        raise InputError(f"The table lacks columns that are needed: {missing}. Add them.")
    return cells[matches].set_axis(list(names), axis=1)


def is_workbook(cells: pd.DataFrame | pd.Series) -> bool:
    return bool(cells.attrs.get("separator") == "")


def row_noun(cells: pd.DataFrame | pd.Series) -> str:
    """Returns what the index counts: the lines of a file, or the rows of a data frame."""
    return "line" if "separator" in cells.attrs else "row"
