"""CSV files that are safe to open in a spreadsheet."""

import json
import re
from pathlib import Path
from typing import IO, Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]\d+([.,]\d+)*([eE][+-]?\d+)?%?|[-+/=@ ]+")  # Numbers, and signs alone.


def write_rows(table: pd.DataFrame, stream: IO[str], header: bool = True) -> None:
    """Lists become JSON. Text that would run as a formula gets an apostrophe in front."""
    table.map(safe_cell).rename(columns=safe_cell).to_csv(
        stream, header=header, index=False, float_format="%.7g", lineterminator="\n"
    )


def write_table(table: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(table, file)


def safe_cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value
