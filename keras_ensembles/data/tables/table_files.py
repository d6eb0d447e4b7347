"""Finds the table among a file's rows. Every cell comes back as the text that was typed."""

import itertools
import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.categories import TO_ASCII
from keras_ensembles.data.tables.number_parsing import is_blank, parse_number
from keras_ensembles.data.tables.table_formats import END, SEPARATORS, readers
from keras_ensembles.data.tables.workbooks import UNWORKED, Readers, Row
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

MAX_COLUMNS = 20_000
_HEADER_SEARCH_ROWS = 100


class MissingColumnError(InputError):
    def __init__(self, path: Path, wanted: Sequence[str], header: Sequence[str]) -> None:
        super().__init__(
            f"{path} has no column named {' or '.join(map(repr, wanted[:5]))}. Its header seems "
            f"to be: {', '.join(header[:30])[:500]}. If that is a row of data, add a header."
        )


class _Header(NamedTuple):
    part: str  # The separator or the sheet.
    line: int
    cells: list[str]
    matches: int
    filled: int


def column_key(name: str) -> str:
    """Column names match whatever their case, spacing and normal form."""
    return " ".join(unicodedata.normalize("NFC", name.translate(TO_ASCII)).casefold().split())


def read_cells(path: Path, wanted: Sequence[str], schema: Schema) -> pd.DataFrame:
    """Every line below the header that is not blank. The index holds line numbers.

    `attrs` has the `separator`, and `errors` for the lines that are no rows.
    """
    parts = readers(path, schema)
    header = _find_header(path, parts, wanted)
    separator = header.part if header.part in SEPARATORS else ""
    body = (row for row in _stripped(parts[header.part]()) if row[0] > header.line)
    body = (row for row in body if any(row[1]) or len(row[1]) >= header.filled)
    errors: dict[int, str] = {}
    frame = _frame(
        path, header.cells, _data_rows(path, header.cells, body, separator, errors), separator
    )
    if header.part.startswith("sheet"):  # Formatting leaves empty cells below the last row.
        frame = frame[(frame != "").any(axis=1)[::-1].cummax()[::-1]]
    frame.attrs = {"separator": separator, "errors": errors}
    return frame


def no_rows(cells: pd.DataFrame) -> list[int]:
    """For training: the lines that are notes, repeated headers or units."""
    lines = dict(cells.attrs.get("errors", {}))
    if "separator" in cells.attrs and _starts_with_units(rows := cells.drop(index=lines)):
        lines[rows.index[0]] = "it holds units"
    for line, reason in itertools.islice(lines.items(), 10):
        _log.warning("Line %d is passed over: %s.", line, reason)
    return list(lines)


def _find_header(path: Path, parts: Readers, wanted: Sequence[str]) -> _Header:
    """The first wide row that names the most `wanted` columns. It settles the separator too."""
    keys = {column_key(name) for name in wanted}
    rows = [
        _Header(part, line, cells, len(keys & set(map(column_key, cells))), sum(map(bool, cells)))
        for part, reader in parts.items()
        for line, cells in itertools.islice(
            (row for row in _stripped(reader(), path) if any(row[1])), _HEADER_SEARCH_ROWS
        )
    ]
    if not rows:
        raise InputError(f"{path} is empty. It needs a header and a row per example.")
    # Spaces separate cells only where nothing else does.
    best = max(rows, key=lambda row: (row.matches, row.part != " ", row.filled))
    if wanted and not best.matches:
        raise MissingColumnError(path, wanted, best.cells)
    rivals = [row for row in rows if row.matches == best.matches and 2 * row.filled > best.filled]
    if best.part.startswith("sheet") and len({row.part for row in rivals}) > 1:
        best = rivals[0]
        _log.warning("Several sheets have the columns. Using %s; --sheet picks another.", best.part)
    header = next(row for row in rivals if row.part == best.part)
    above = [row for row in rows if row.part == header.part and row.line < header.line]
    if lost := [row.line for row in above if row.filled >= max(header.filled, 2)]:
        _log.warning("The header is line %d, so line %s is passed over.", header.line, lost[:5])
    return header


def _starts_with_units(frame: pd.DataFrame) -> bool:
    """Whether the first row is dashes, or has no number and text above most columns of numbers."""
    if len(frame) < 3 or (first := frame.iloc[0]).map(parse_number).notna().any():
        return False
    if first.str.fullmatch("-+").all():
        return True
    is_word = (frame[1:] != first).all() & ~first.map(is_blank)
    return bool(is_word[frame.iloc[1].map(parse_number).notna()].mean() > 0.5)


def _stripped(rows: Iterable[Row], path: Path | None = None) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) > MAX_COLUMNS and path:
            raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, the limit. Use fewer.")
        yield line, [cell.strip() for cell in cells]


def _frame(path: Path, header: list[str], body: Iterable[Row], separator: str) -> pd.DataFrame:
    named = max(position for position, name in enumerate(header, start=1) if name)
    rows = dict(body)
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row per example.")
    # R writes a name before each row, and nothing above them.
    filled = [cells for cells in rows.values() if any(cells)]
    longer = all(len(cells) == len(header) + 1 for cells in filled)
    if longer and any(c[-1] for c in filled) and len({c[0] for c in filled}) == len(filled) > 1:
        rows = {line: cells[1:] for line, cells in rows.items()}
    for line, cells in rows.items():
        if any(cells[len(header) :]) or (len(cells) < named and separator and any(cells)):
            raise _misshapen(path, line, cells, named)
        rows[line] = (cells + [""] * len(header))[: len(header)]
    names = [name or f"column {position}" for position, name in enumerate(header, start=1)]
    keys = pd.Index(map(column_key, names))
    if keys.has_duplicates:
        raise InputError(
            f"{path} has two columns named {keys[keys.duplicated()][0]!r}. Rename one, or add a "
            "header if that is a row of data."
        )
    frame = pd.DataFrame(list(rows.values()), list(rows), names, dtype=str)
    return frame.loc[
        :, [bool(name) or (frame[n] != "").any() for name, n in zip(header, names, strict=True)]
    ]


def _data_rows(
    path: Path, header: list[str], body: Iterable[Row], separator: str, errors: dict[int, str]
) -> Iterator[Row]:
    named = max(position for position, name in enumerate(header, start=1) if name)
    for line, cells in body:
        if cells and cells[-1].startswith(UNWORKED):
            raise InputError(
                f"{path} stores no value for the formula in {cells[-1].removeprefix(UNWORKED)}. "
                "Open it in a spreadsheet program and save it, which works the formulas out."
            )
        if separator and _swallows_rows(cells, separator, named):
            raise _open_quote(path, line)
        if any(cells[len(header) + 1 :]):
            raise _misshapen(path, line, cells, named)
        if len(cells) == 1 and named > 2 and separator:
            errors[line], cells = "it is a note, not a row", [""] * named
        elif cells == header:  # Files that were joined end to end repeat it.
            errors[line], cells = "it repeats the header", [""] * named
        yield line, cells[: len(header) + 2]


def _swallows_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether a quoted cell runs to the file's end, or over lines that are whole rows."""
    text = "".join(cells)
    if "\n" not in text:
        return END in text
    later = [line for cell in cells for line in cell.split("\n")[1:] if line]
    rows = sum(line.count(separator) >= width - 1 for line in later)
    return END in text or (width > 2 and rows >= max(len(later) - 1, 1))


def _misshapen(path: Path, line: int, cells: list[str], named: int) -> InputError:
    if any("\n" in cell for cell in cells):
        return _open_quote(path, line)
    return InputError(
        f"{path}, line {line} has {len(cells):,} cells and the header has {named}. Complete the "
        "row, clear stray cells, or put quotes around cells that hold the separator."
    )


def _open_quote(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line} opens a quote and does not close it. Remove it.")
