"""Reads a workbook's visible sheets, with each cell as the spreadsheet displays it."""

import collections
import functools
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from keras_ensembles.data.schema import Schema
from keras_ensembles.errors import InputError, unknown_name

MAX_TABLE_BYTES = 200 * 2**20
MAX_CELLS = 50_000_000
# A row with a formula that has no stored value gets an extra last cell, which starts with this.
UNEVALUATED_FORMULA = "\0="
_FORMULA_WITHOUT_VALUE = re.compile(
    r'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
# A row holds the number of its first line, and its cells.
Row = tuple[int, list[str]]
Readers = dict[str, Callable[[], Iterator[Row]]]
# A merged range holds its first column, first line, last column and last line, counted from 1.
Merge = tuple[int, int, int, int]


def check_size(path: Path, size: int, limit: int | None = None) -> None:
    """Raises `InputError` if `size` is over `limit`, which defaults to the limit in bytes."""
    if size > (limit or MAX_TABLE_BYTES):
        raise InputError(
            f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MB, unpacked, or {MAX_CELLS:,} "
            "cells. Use a part of it."
        )


def cell_text(value: Any, number_format: str | None = None) -> str:
    """Returns a cell as text, keeping the percent sign or leading zeros of its number format."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    format_codes = re.sub(r'"[^"]*"|\\.', "", number_format or "") if is_number else ""
    if "%" in format_codes:
        return f"{100 * value:.15g}%"
    if is_number and float(value).is_integer():
        return str(int(value)).zfill(len(format_codes) if set(format_codes) == {"0"} else 0)
    return "" if value is None else unicodedata.normalize("NFC", str(value))


def xlsx_sheets(path: Path, schema: Schema) -> Readers:
    """Returns a reader for each selected sheet of an .xlsx file."""
    content = io.BytesIO(path.read_bytes())
    archive = zipfile.ZipFile(content)
    check_size(path, sum(e.file_size for e in archive.infolist() if e.filename.endswith("xml")))
    import openpyxl

    book = openpyxl.load_workbook(content, read_only=True, data_only=True)

    def rows(sheet: Any) -> Iterator[Row]:
        # This gives each row its own length, instead of padding it to the sheet's furthest cell.
        sheet.reset_dimensions()
        cells = 0
        for line, row in enumerate(sheet.iter_rows(), start=1):
            cells += len(row)
            check_size(path, cells, MAX_CELLS)
            yield line, [cell_text(cell.value, cell.number_format) for cell in row]

    def reader(sheet: Any) -> Iterator[Row]:
        try:  # In read-only mode, openpyxl reports neither formulas nor merged cells.
            xml = archive.read(sheet._worksheet_path).decode()
            unevaluated = {
                int(re.sub(r"\D", "", name)): name for name in _FORMULA_WITHOUT_VALUE.findall(xml)
            }
            merges = map(
                openpyxl.utils.range_boundaries, re.findall(r'<mergeCell ref="(.+?)"', xml)
            )
            for line, cells in _unmerged(rows(sheet), merges):
                yield (
                    line,
                    [*cells, UNEVALUATED_FORMULA + unevaluated[line]]
                    if line in unevaluated
                    else cells,
                )
        except (SyntaxError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}). Save it again.") from error

    sheets = {s.title: (functools.partial(reader, s), s.sheet_state == "visible") for s in book}
    return _chosen(sheets, schema)


def xls_sheets(path: Path, schema: Schema) -> Readers:
    """Returns a reader for each selected sheet of an .xls file."""
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return str(moment if cell.value >= 1 else moment.time())
        if cell.ctype in (xlrd.XL_CELL_BOOLEAN, xlrd.XL_CELL_ERROR):
            return str(bool(cell.value)) if cell.ctype == xlrd.XL_CELL_BOOLEAN else "#N/A"
        return cell_text(
            cell.value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        )

    def reader(sheet: Any) -> Iterator[Row]:
        rows = enumerate((list(map(text, row)) for row in sheet.get_rows()), start=1)
        # xlrd counts from 0, and its ranges exclude their ends.
        merges = (
            (left + 1, top + 1, right, bottom) for top, bottom, left, right in sheet.merged_cells
        )
        return _unmerged(rows, merges)

    sheets = {
        sheet.name: (functools.partial(reader, sheet), not sheet.visibility) for sheet in book
    }
    return _chosen(sheets, schema)


def _unmerged(rows: Iterable[Row], merges: Iterable[Merge]) -> Iterator[Row]:
    """Copies a merged range's value to all its cells. A title across one line stays one cell."""
    by_first_line = collections.defaultdict(list)
    for merge in merges:
        first_column, first_line, _, last_line = merge
        if first_column > 1 or first_line < last_line:
            by_first_line[first_line].append(merge)
    active: list[tuple[Merge, str]] = []
    for line, cells in rows:
        active = [(merge, value) for merge, value in active if merge[3] >= line]
        for merge in by_first_line[line]:
            if len(cells) >= merge[0]:
                active.append((merge, cells[merge[0] - 1]))
        for (first, _, last, _), value in active:
            cells += [""] * (last - len(cells))
            cells[first - 1 : last] = [value] * (last - first + 1)
        yield line, cells


def _chosen(
    sheets: Mapping[str, tuple[Callable[[], Iterator[Row]], bool]], schema: Schema
) -> Readers:
    """Returns the reader of the sheet that --sheet names, or else those of all visible sheets.

    The keys start with "sheet", which tells them from separators.
    """
    names = [name for name, (_, visible) in sheets.items() if visible]
    if requested := schema.sheet:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.casefold(): name for name in sheets}
        if requested.casefold() not in known:
            raise unknown_name("sheet", requested, sheets)
        names = [known[requested.casefold()]]
    return {f"sheet {name!r}": sheets[name][0] for name in names}
