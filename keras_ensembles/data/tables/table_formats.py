"""The rows of a table file as text, for each separator or sheet that may hold the table."""

import csv
import functools
import gzip
import io
import logging
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from keras_ensembles.data.schema import Schema
from keras_ensembles.errors import InputError, missing_extra, unknown_name

_log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 200 * 2**20
MAX_CELLS = 50_000_000
SEPARATORS = (",", ";", "\t", "|", " ")
END = "\0"  # A last line of ours. An open quote swallows it.
Row = tuple[int, list[str]]  # The number of its first line, and its cells.
Readers = dict[str, Callable[[], Iterator[Row]]]


def readers(path: Path, schema: Schema) -> Readers:
    _check_size(path, path.stat().st_size)
    try:
        return _FORMATS[path.suffix.lower()](path, schema)
    except ImportError:
        raise InputError(missing_extra(f"A {path.suffix} file", "formats")) from None
    except (InputError, PermissionError):
        raise
    except Exception as error:  # Each library has its own kinds for a damaged file.
        raise InputError(f"Cannot read {path} ({error}). Save it again as xlsx or CSV.") from error


def _check_size(path: Path, size: int, limit: int | None = None) -> None:
    if size > (limit or MAX_TABLE_BYTES):
        raise InputError(
            f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MB, unpacked, or {MAX_CELLS:,} "
            "cells. Use a part of it."
        )


def _text(path: Path, schema: Schema) -> Readers:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        _check_size(path, len(content := file.read(MAX_TABLE_BYTES + 1)))
    encodings = [schema.encoding] if schema.encoding else ["utf_8", "utf_16", "cp1252"]
    decoded = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1.0).best()
    if decoded is None:
        raise InputError(f"{path} is no text in {' or '.join(encodings)}. Name its --encoding.")
    if not schema.encoding and decoded.encoding == "cp1252" and not content.isascii():
        _log.warning("%s is read as Windows-1252. If its text looks wrong, pass --encoding.", path)
    text = unicodedata.normalize("NFC", str(decoded)).lstrip("\ufeff").replace("\0", "")
    lines = [*io.StringIO(text, newline=None), END]

    def reader(separator: str) -> Iterator[Row]:
        rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
        try:
            for cells in rows:
                if cells != [END]:
                    yield line, cells
                line = rows.line_num + 1
        except csv.Error:  # A cell of over 128 KB.
            yield line, [END]

    return {separator: functools.partial(reader, separator) for separator in SEPARATORS}


def _xlsx(path: Path, schema: Schema) -> Readers:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_size(
            path, sum(e.file_size for e in archive.infolist() if e.filename.endswith("xml"))
        )
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)

    def reader(sheet: Any) -> Iterator[Row]:
        # Rows then come at their own lengths, and not padded to the furthest cell of the sheet.
        sheet.reset_dimensions()
        cells = 0
        try:
            for line, row in enumerate(sheet.iter_rows(values_only=True), start=1):
                _check_size(path, cells := cells + len(row), MAX_CELLS)
                yield line, [_cell(value) for value in row]
        except (SyntaxError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}). Save it again.") from error

    return _sheets({s.title: functools.partial(reader, s) for s in book.worksheets}, schema)


def _xls(path: Path, schema: Schema) -> Readers:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    found = {name: functools.partial(_rows, frame) for name, frame in sheets.items()}
    return _sheets(dict(found), schema)


def _parquet(path: Path, schema: Schema) -> Readers:
    import pyarrow.parquet

    facts = pyarrow.parquet.read_metadata(path)
    _check_size(path, facts.num_rows * facts.num_columns, MAX_CELLS)
    frame = pd.read_parquet(path)
    return {"": lambda: iter([(0, list(map(str, frame.columns))), *_rows(frame)])}


def _rows(frame: pd.DataFrame) -> Iterator[Row]:
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    return ((n, [_cell(value) for value in row]) for n, row in enumerate(values, start=1))


def _cell(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    text = "" if value is None else str(int(value) if whole else value)
    return unicodedata.normalize("NFC", text)


def _sheets(sheets: Readers, schema: Schema) -> Readers:
    """Their keys begin with "sheet", as no separator does."""
    names = list(sheets)
    if wanted := schema.sheet:
        known = {str(n): name for n, name in enumerate(names, 1)} | {n.casefold(): n for n in names}
        if wanted.casefold() not in known:
            raise unknown_name("sheet", wanted, names)
        names = [known[wanted.casefold()]]
    return {f"sheet {name!r}": sheets[name] for name in names}


_FORMATS: dict[str, Callable[[Path, Schema], Readers]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz"), _text),
    ".xlsx": _xlsx,
    ".xls": _xls,
    ".parquet": _parquet,
}
TABLE_SUFFIXES = tuple(_FORMATS)
