"""Writes CSV files that are safe to open in a spreadsheet program."""

import json
import re
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import pandas as pd

# A spreadsheet program may run a cell that starts like this as a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Signed numbers and cells of only signs start like formulas, but cannot do harm.
_HARMLESS = re.compile(r"[+-]\d+([.,]\d+)*([eE][+-]?\d+)?%?|[-+/=@ ]+")

Cell = TypeVar("Cell")


def write_rows(table: pd.DataFrame, stream: IO[str], header: bool = True) -> None:
    """Writes the table to a stream as CSV, with every cell and heading made safe."""
    table.map(safe_cell).rename(columns=safe_cell).to_csv(
        stream, header=header, index=False, float_format=_float_text, lineterminator="\n"
    )


def _float_text(value: float) -> str:
    """Writes a float32 with the seven digits that it has, and any other number with fifteen."""
    with np.errstate(over="ignore"):
        is_float32 = float(np.float32(value)) == value
    return f"{value:.7g}" if is_float32 and abs(value) < 1e7 else f"{value:.15g}"


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Writes the table to a UTF-8 file, as `write_rows` does."""
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(table, file)


def safe_cell(value: Cell) -> Cell | str:
    """Turns a list into JSON, and puts an apostrophe before text that would run as a formula."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value
