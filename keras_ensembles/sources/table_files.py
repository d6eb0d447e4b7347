"""Finds the table in a CSV, TSV or xlsx file. Every cell comes back as the text that was typed."""

import csv
import functools
import io
import itertools
import logging
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import charset_normalizer
import pandas as pd

from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_TABLE_BYTES = 200 * 2**20
MAX_COLUMNS = 20_000
_HEADER_SEARCH_ROWS = 100
Row = tuple[int, list[str]]  # The line number and the cells.


def column_key(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return " ".join(name.casefold().split())


def read_cells(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """The header is the widest early row that names a `wanted` column.

    That settles the separator too. The index holds line numbers, and `attrs["separator"]` the
    separator, which hints at the decimal mark.
    """
    keys = {column_key(name) for name in wanted}
    readers = _readers(path)
    openings = [
        (separator, line, cells)
        for separator, rows in readers.items()
        for line, cells in itertools.islice(_filled(rows()), _HEADER_SEARCH_ROWS)
    ]
    if not openings:
        raise InputError(f"{path} is empty. It needs a header and a row per example.")
    matches = [len(keys & set(map(column_key, cells))) for *_, cells in openings]
    best = max(
        range(len(openings)), key=lambda at: (matches[at], sum(map(bool, openings[at][2])), -at)
    )
    separator, header_line, header = openings[best]
    if not matches[best]:
        raise MissingColumnError(path, wanted, header)
    body = (row for row in _filled(readers[separator]()) if row[0] > header_line)
    frame = _frame(path, header, body)
    frame.attrs["separator"] = separator
    return frame


class MissingColumnError(InputError):
    def __init__(self, path: Path, wanted: Sequence[str], header: Sequence[str]) -> None:
        super().__init__(
            f"{path} has no column named {' or '.join(map(repr, wanted[:5]))}. Its header seems "
            f"to be: {', '.join(header[:30])}."
        )


def _readers(path: Path) -> dict[str, Callable[[], Iterator[Row]]]:
    """A way to read the rows for each separator that the file may have."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over {MAX_TABLE_BYTES >> 20} MB, the limit. Use a part of it.")
    if path.suffix.lower() == ".xlsx":
        try:
            sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {path} ({error}). Save it as xlsx or CSV.") from error
        return {"": lambda: enumerate(sheet.fillna("").to_numpy().tolist(), start=1)}
    decoded = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8 CSV.")
    text = unicodedata.normalize("NFC", str(decoded)).lstrip("\ufeff")

    def reader(separator: str) -> Iterator[Row]:
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            for cells in rows:
                yield rows.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {rows.line_num}: {error}. Check its quotes.") from error

    return {separator: functools.partial(reader, separator) for separator in ",;\t|"}


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return (row for row in stripped if any(row[1]))


def _frame(path: Path, header: list[str], body: Iterable[Row]) -> pd.DataFrame:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, the limit. Use fewer.")
    named = max(position for position, name in enumerate(header, start=1) if name)
    rows = {}
    for line, cells in body:
        if cells == header:  # Files that were joined end to end.
            continue
        if len(cells) == 1 and named > 2:
            _log.warning("%s, line %d is a note, not a row, and is passed over.", path, line)
        elif len(cells) < named or any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells and the header has {named}. Complete "
                "the row, or put quotes around cells that hold the separator."
            )
        else:
            rows[line] = (cells + [""] * len(header))[: len(header)]
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row per example.")
    names = [name or f"column {position}" for position, name in enumerate(header, start=1)]
    keys = pd.Index(map(column_key, names))
    if keys.has_duplicates:
        raise InputError(
            f"{path} has two columns named {keys[keys.duplicated()][0]!r}. Rename one."
        )
    frame = pd.DataFrame(list(rows.values()), list(rows), names, dtype=str)
    return frame.loc[
        :, [bool(name) or (frame[n] != "").any() for name, n in zip(header, names, strict=True)]
    ]
