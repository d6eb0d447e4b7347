"""Reads a table file's rows as text, for each separator or sheet that may hold the table."""

import csv
import functools
import gzip
import io
import json
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables import workbooks
from keras_ensembles.data.tables.json_tables import column_texts, json_rows
from keras_ensembles.data.tables.workbooks import (
    MAX_CELLS,
    Readers,
    Row,
    cell_text,
    check_size,
    xls_sheets,
    xlsx_sheets,
)
from keras_ensembles.errors import InputError, missing_extra

SEPARATORS = (",", ";", "\t", "|", " ")
# This is appended as a last line. If it turns up inside a cell, a quote was left open.
END_MARKER = "\0"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def readers(path: Path, schema: Schema) -> Readers:
    """Returns a function that reads the file's rows, for each separator or sheet."""
    check_size(path, path.stat().st_size)
    try:
        return _FORMATS[path.suffix.lower()](path, schema)
    except ImportError:
        raise InputError(missing_extra(f"A {path.suffix} file", "formats")) from None
    except (InputError, PermissionError):
        raise
    except Exception as error:  # Each library raises its own exception types for a damaged file.
        raise InputError(f"Cannot read {path} ({error}). Save it again as xlsx or CSV.") from error


def _read_text(path: Path, schema: Schema) -> str:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(workbooks.MAX_TABLE_BYTES + 1)
    check_size(path, len(content))
    try:  # Without --encoding, a byte order mark tells UTF-16 from UTF-8.
        text = content.decode(schema.encoding or json.detect_encoding(content))
    except UnicodeError as error:
        if content.startswith(b"%PDF"):
            raise InputError(f"{path} is a PDF. Save its table as CSV or as a workbook.") from error
        raise InputError(
            f"{path} is not in {schema.encoding or 'UTF-8'}. Save it as UTF-8, or name its "
            "--encoding, such as cp1252 for a file from Excel in western Europe."
        ) from error
    return unicodedata.normalize("NFC", text).lstrip("\ufeff").replace("\0", "")


def text_readers(path: Path, schema: Schema) -> Readers:
    lines = [*io.StringIO(_read_text(path, schema), newline=None), END_MARKER]

    def reader(separator: str) -> Iterator[Row]:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in rows:
                if cells != [END_MARKER]:
                    yield line, cells
                line = rows.line_num + 1
        except csv.Error:  # A cell is over 128 KB, which is treated as an open quote.
            yield line, [END_MARKER]

    return {separator: functools.partial(reader, separator) for separator in SEPARATORS}


def _parquet_readers(path: Path, schema: Schema) -> Readers:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    check_size(path, metadata.num_rows * metadata.num_columns, MAX_CELLS)
    frame = pd.read_parquet(path)
    frame = frame.reset_index([name for name in frame.index.names if name not in (None, *frame)])
    values = frame.astype(object).where(frame.notna(), None)
    columns = (column_texts(column.tolist()) for _, column in values.items())
    rows = [list(map(cell_text, frame.columns)), *map(list, zip(*columns, strict=True))]
    return {"": lambda: iter(enumerate(rows))}


def _json_readers(path: Path, schema: Schema) -> Readers:
    rows = json_rows(path, _read_text(path, schema))
    return {"": lambda: iter(rows)}


def _gzip_readers(path: Path, schema: Schema) -> Readers:
    is_json = Path(path.stem).suffix.lower() in _JSON_SUFFIXES
    return (_json_readers if is_json else text_readers)(path, schema)


_FORMATS: dict[str, Callable[[Path, Schema], Readers]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), text_readers),
    **dict.fromkeys(_JSON_SUFFIXES, _json_readers),
    ".gz": _gzip_readers,
    ".xlsx": xlsx_sheets,
    ".xls": xls_sheets,
    ".parquet": _parquet_readers,
}
TABLE_SUFFIXES = tuple(_FORMATS)
