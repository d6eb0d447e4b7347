"""Finds the table among a file's rows. Every cell is returned as the text that was typed."""

import itertools
import logging
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.categories import TO_ASCII
from keras_ensembles.data.tables.date_parsing import is_date
from keras_ensembles.data.tables.number_parsing import is_blank, parse_number
from keras_ensembles.data.tables.table_formats import END_MARKER, SEPARATORS, readers
from keras_ensembles.data.tables.workbooks import UNEVALUATED_FORMULA, Readers, Row
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

MAX_COLUMNS = 20_000
_HEADER_SEARCH_ROWS = 100
_MAX_FURTHER_HEADER_ROWS = 4


class MissingColumnError(InputError):
    """Raised when no row of a file has any of the expected column names."""

    def __init__(self, path: Path, wanted: Sequence[str], header: Sequence[str]) -> None:
        super().__init__(
            f"{path} has no column named {' or '.join(map(repr, wanted[:5]))}. Its header seems "
            f"to be: {', '.join(header[:30])[:500]}. If that is a row of data, add a header."
        )


class _Header(NamedTuple):
    """A row that may be the header."""

    part: str  # This is the separator or the sheet that it was read with.
    line: int
    cells: list[str]
    matches: int  # This many of the expected column names occur in it.
    filled: int  # This many of its cells are not empty.


def column_key(name: str) -> str:
    """Returns a key by which column names match, whatever their case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name.translate(TO_ASCII)).casefold().split())


def read_cells(path: Path, wanted: Sequence[str], schema: Schema) -> pd.DataFrame:
    """Returns every non-blank line below the header, indexed by line number.

    The header is found by the column names in `wanted`. The frame's `attrs` hold the `separator`,
    and the `errors` of the lines that are not data.
    """
    parts = readers(path, schema)
    header = _find_header(path, parts, wanted)
    separator = header.part if header.part in SEPARATORS else ""
    body = (row for row in _stripped(parts[header.part]()) if row[0] > header.line)
    body = (row for row in body if any(row[1]) or len(row[1]) >= header.filled)
    errors: dict[int, str] = {}
    frame = _to_frame(
        path, header.cells, _data_rows(path, header.cells, body, separator, errors), separator
    )
    if header.part.startswith("sheet"):  # Cell formatting leaves empty rows below the last one.
        frame = frame[(frame != "").any(axis=1)[::-1].cummax()[::-1]]
    # JSON and Parquet files, whose header is line 0, have nothing but data below it.
    if header.line and (count := _further_header_rows(rows := frame.drop(index=list(errors)))):
        for line in rows.index[:count]:
            _log.warning("Line %s is skipped: it holds units or further headings.", line)
        frame = frame.drop(index=rows.index[:count])
    frame.attrs = {"separator": separator, "errors": errors, "header_line": header.line}
    frame.attrs["name"] = path.stem
    return frame


def non_data_lines(cells: pd.DataFrame) -> list[int]:
    """Returns the lines that training skips: notes and repeated headers."""
    lines = cells.attrs.get("errors", {})
    for line, reason in itertools.islice(lines.items(), 10):
        _log.warning("Line %s is skipped: %s.", line, reason)
    return list(lines)


def _find_header(path: Path, parts: Readers, wanted: Sequence[str]) -> _Header:
    """Returns the first wide row with the most `wanted` names. This also settles the separator."""
    keys = {column_key(name) for name in wanted}
    rows = []
    for part, reader in parts.items():
        non_blank = (row for row in _stripped(reader(), path) if any(row[1]))
        for line, cells in itertools.islice(non_blank, _HEADER_SEARCH_ROWS):
            matches = len(keys & set(map(column_key, cells)))
            rows.append(_Header(part, line, cells, matches, filled=sum(map(bool, cells))))
    if not rows:
        raise InputError(f"{path} is empty. It needs a header and a row per example.")
    fits = {x: _separator_fit([len(y.cells) for y in rows if y.part == x]) for x in SEPARATORS}
    # Spaces separate cells only where nothing else does.
    best = max(rows, key=lambda x: (x.matches, x.part != " ", fits.get(x.part, ()), x.filled))
    if wanted and not best.matches:
        raise MissingColumnError(path, wanted, best.cells)
    candidates = [
        row for row in rows if row.matches == best.matches and 2 * row.filled > best.filled
    ]
    if best.part.startswith("sheet") and len({row.part for row in candidates}) > 1:
        best = candidates[0]
        _log.warning("Several sheets have the columns. Using %s; --sheet picks another.", best.part)
    header = next(row for row in candidates if row.part == best.part)
    above = [row for row in rows if row.part == header.part and row.line < header.line]
    if skipped := [row.line for row in above if row.filled >= max(header.filled, 2)]:
        _log.warning("The header is line %d, so line %s is skipped.", header.line, skipped[:5])
    return header


def _separator_fit(widths: Sequence[int]) -> tuple[bool, float]:
    """Returns whether a separator splits the usual row, and the share of rows that are as wide.

    A character that merely occurs in texts or in numbers splits rows unevenly, or not the header.
    """
    usual = statistics.mode(widths[len(widths) // 2 :] or [1])  # Titles come before the rows.
    return usual > 1, widths.count(usual) / max(len(widths), 1)


def _further_header_rows(frame: pd.DataFrame) -> int:
    """Counts the first rows that hold units, questions or identifiers rather than data.

    Such a row has words above columns of numbers, dates or a few categories, and no value that
    belongs in any of those.
    """
    for count in range(min(_MAX_FURTHER_HEADER_ROWS, len(frame) - 2), 0, -1):
        body = frame.iloc[count : count + _HEADER_SEARCH_ROWS]
        if all(_is_header_row(row, body) for _, row in frame.iloc[:count].iterrows()):
            return count
    return 0


def _is_header_row(row: pd.Series, body: pd.DataFrame) -> bool:
    if row.str.fullmatch("-+").all():
        return True
    filled, misfits = row[~row.map(is_blank).astype(bool)], 0.0
    for name, cell in filled.items():
        below = body[name][body[name] != ""]
        if cell in set(below) or _is_quantity(cell):
            return False
        if below.map(_is_quantity).mean() > 0.8:
            misfits += 1
        elif 0 < below.nunique() <= len(below) / 4:
            misfits += 0.5  # A real row may hold a rare category.
    # One word among a row's other cells is a typo, and is reported as one.
    return misfits >= min(max(len(filled), 1), 1.5)


def _is_quantity(cell: str) -> bool:
    """A numbered question, such as `1. Your age`, does not count."""
    return bool(parse_number(cell) or is_date(cell.lower())) and not re.match(r"\d+\. ", cell)


def _stripped(rows: Iterable[Row], path: Path | None = None) -> Iterator[Row]:
    """Strips the cells' whitespace. If `path` is given, it also enforces the column limit."""
    for line, cells in rows:
        if len(cells) > MAX_COLUMNS and path:
            raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, the limit. Use fewer.")
        yield line, [cell.strip() for cell in cells]


def _to_frame(path: Path, header: list[str], body: Iterable[Row], separator: str) -> pd.DataFrame:
    """Builds a data frame of text from the rows, and drops the empty columns without a name."""
    width = max(position for position, name in enumerate(header, start=1) if name)
    rows = dict(body)
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row per example.")
    # R writes a row name at the start of each row, without a heading for that column.
    filled = [cells for cells in rows.values() if any(cells)]
    one_cell_longer = all(len(cells) == len(header) + 1 for cells in filled)
    row_names = {cells[0] for cells in filled}
    if one_cell_longer and any(cells[-1] for cells in filled) and len(row_names) == len(filled) > 1:
        rows = {line: cells[1:] for line, cells in rows.items()}
    for line, cells in rows.items():
        if any(cells[len(header) :]) or (len(cells) < width and separator and any(cells)):
            raise _row_length_error(path, line, cells, width)
        rows[line] = (cells + [""] * len(header))[: len(header)]
    names = [name or f"column {position}" for position, name in enumerate(header, start=1)]
    keys = pd.Index(map(column_key, names))
    if keys.has_duplicates:
        raise InputError(
            f"{path} has two columns named {keys[keys.duplicated()][0]!r}. Rename one, or add a "
            "header if that is a row of data."
        )
    frame = pd.DataFrame(list(rows.values()), list(rows), names, dtype=str)
    keep = [
        bool(heading) or (frame[name] != "").any()
        for heading, name in zip(header, names, strict=True)
    ]
    return frame.loc[:, keep]


def _data_rows(
    path: Path, header: list[str], body: Iterable[Row], separator: str, errors: dict[int, str]
) -> Iterator[Row]:
    """Yields the checked rows. Notes and repeated headers are blanked, and listed in `errors`."""
    width = max(position for position, name in enumerate(header, start=1) if name)
    for line, cells in body:
        if cells and cells[-1].startswith(UNEVALUATED_FORMULA):
            address = cells[-1].removeprefix(UNEVALUATED_FORMULA)
            raise InputError(
                f"{path} stores no value for the formula in {address}. "
                "Open it in a spreadsheet program and save it, which calculates the formulas."
            )
        if separator and _has_unclosed_quote(cells, separator, width):
            raise _open_quote_error(path, line)
        if any(cells[len(header) + 1 :]):
            raise _row_length_error(path, line, cells, width)
        if len(cells) == 1 and width > 2 and separator:
            errors[line] = "it is a note, not a row"
            cells = [""] * width
        elif cells == header:  # Files that were concatenated repeat the header.
            errors[line] = "it repeats the header"
            cells = [""] * width
        yield line, cells[: len(header) + 2]


def _has_unclosed_quote(cells: list[str], separator: str, width: int) -> bool:
    """Returns whether a quoted cell runs to the end of the file, or over whole rows."""
    text = "".join(cells)
    if "\n" not in text:
        return END_MARKER in text
    later = [line for cell in cells for line in cell.split("\n")[1:] if line]
    rows = sum(line.count(separator) >= width - 1 for line in later)
    return END_MARKER in text or (width > 2 and rows >= max(len(later) - 1, 1))


def _row_length_error(path: Path, line: int, cells: list[str], width: int) -> InputError:
    if any("\n" in cell for cell in cells):
        return _open_quote_error(path, line)
    return InputError(
        f"{path}, line {line} has {len(cells):,} cells and the header has {width}. Complete the "
        "row, clear stray cells, or put quotes around cells that hold the separator."
    )


def _open_quote_error(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line} opens a quote and does not close it. Remove it.")
