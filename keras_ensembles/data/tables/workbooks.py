"""A workbook's visible sheets, with each cell as it is shown there."""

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
UNWORKED = "\0="  # Starts a last cell of ours, in a line with a formula that has no value.
_WITHOUT_VALUE = re.compile(
    r'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
Row = tuple[int, list[str]]  # The number of its first line, and its cells.
Readers = dict[str, Callable[[], Iterator[Row]]]
Merge = tuple[int, int, int, int]  # First column, first line, last column, last line, from 1.


def check_size(path: Path, size: int, limit: int | None = None) -> None:
    if size > (limit or MAX_TABLE_BYTES):
        raise InputError(
            f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MB, unpacked, or {MAX_CELLS:,} "
            "cells. Use a part of it."
        )


def cell_text(value: Any, number_format: str | None = None) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    shown = re.sub(r'"[^"]*"|\\.', "", number_format or "") if is_number else ""
    if "%" in shown:
        return f"{100 * value:.15g}%"
    if is_number and float(value).is_integer():
        return str(int(value)).zfill(len(shown) if set(shown) == {"0"} else 0)
    return "" if value is None else unicodedata.normalize("NFC", str(value))


def xlsx_sheets(path: Path, schema: Schema) -> Readers:
    archive = zipfile.ZipFile(content := io.BytesIO(path.read_bytes()))
    check_size(path, sum(e.file_size for e in archive.infolist() if e.filename.endswith("xml")))
    import openpyxl

    book = openpyxl.load_workbook(content, read_only=True, data_only=True)

    def rows(sheet: Any) -> Iterator[Row]:
        # Rows then come at their own lengths, and not padded to the furthest cell of the sheet.
        sheet.reset_dimensions()
        cells = 0
        for line, row in enumerate(sheet.iter_rows(), start=1):
            check_size(path, cells := cells + len(row), MAX_CELLS)
            yield line, [cell_text(cell.value, cell.number_format) for cell in row]

    def reader(sheet: Any) -> Iterator[Row]:
        try:  # Reading row by row, openpyxl tells of neither formulas nor merged cells.
            xml = archive.read(sheet._worksheet_path).decode()
            lacking = {int(re.sub(r"\D", "", name)): name for name in _WITHOUT_VALUE.findall(xml)}
            merges = map(
                openpyxl.utils.range_boundaries, re.findall(r'<mergeCell ref="(.+?)"', xml)
            )
            for line, cells in _unmerged(rows(sheet), merges):
                yield line, [*cells, UNWORKED + lacking[line]] if line in lacking else cells
        except (SyntaxError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}). Save it again.") from error

    sheets = {s.title: (functools.partial(reader, s), s.sheet_state == "visible") for s in book}
    return _chosen(sheets, schema)


def xls_sheets(path: Path, schema: Schema) -> Readers:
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
        return _unmerged(rows, ((c + 1, r + 1, d, s) for r, s, c, d in sheet.merged_cells))

    return _chosen({s.name: (functools.partial(reader, s), not s.visibility) for s in book}, schema)


def _unmerged(rows: Iterable[Row], merges: Iterable[Merge]) -> Iterator[Row]:
    """Each cell of a merged range gets its value. A title across one line stays a single cell."""
    starting, underway = collections.defaultdict(list), list[tuple[Merge, str]]()
    for merge in (merge for merge in merges if merge[0] > 1 or merge[1] < merge[3]):
        starting[merge[1]].append(merge)
    for line, cells in rows:
        underway = [each for each in underway if each[0][3] >= line]
        underway += [(m, cells[m[0] - 1]) for m in starting[line] if len(cells) >= m[0]]
        for (first, _, last, _), value in underway:
            cells += [""] * (last - len(cells))
            cells[first - 1 : last] = [value] * (last - first + 1)
        yield line, cells


def _chosen(
    sheets: Mapping[str, tuple[Callable[[], Iterator[Row]], bool]], schema: Schema
) -> Readers:
    """Their keys begin with "sheet", as no separator does. A hidden one must be named."""
    names = [name for name, (_, visible) in sheets.items() if visible]
    if wanted := schema.sheet:
        known = {str(n): name for n, name in enumerate(names, 1)} | {
            n.casefold(): n for n in sheets
        }
        if wanted.casefold() not in known:
            raise unknown_name("sheet", wanted, sheets)
        names = [known[wanted.casefold()]]
    return {f"sheet {name!r}": sheets[name][0] for name in names}
