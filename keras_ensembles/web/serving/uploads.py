"""Turns what a request holds into a table's cells. No name in a request is ever opened."""

import json
import math
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.table_files import column_key, read_cells
from keras_ensembles.errors import InputError

MAX_BYTES = 32 * 2**20
MAX_FILES = 256
MAX_ROWS = 10_000
MAX_PAUSE_SECONDS = 20
MAX_UPLOAD_SECONDS = 300

# A table's format is told by its first bytes. Any other file is read as CSV.
_TABLE_SUFFIXES = {b"PK\3": ".xlsx", b"\xd0\xcf": ".xls", b"\x1f\x8b": ".gz", b"PAR1": ".parquet"}
_MAX_INTEGER_DIGITS = 300  # A longer JSON integer would overflow a float.


class TooLargeError(InputError):
    """A request is past one of the limits."""


class TooSlowError(InputError):
    """A request's body has stalled, or is taking too long."""


class Upload(NamedTuple):
    name: str
    content: bytes


def read_table_upload(uploads: list[Upload], schema: Schema) -> pd.DataFrame:
    """Returns the cells of the one table among a request's files."""
    if len(uploads) != 1:
        raise InputError("Send one table at a time.")
    name, content = uploads[0]
    suffix = next((x for start, x in _TABLE_SUFFIXES.items() if content.startswith(start)), ".csv")
    # This refuses a huge file before parsing it, and leaves room for lines that are not rows.
    _check_row_count(content.count(b"\n") // 20)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"upload{suffix}")).write_bytes(content)
        try:
            cells = read_cells(path, schema.names(), schema)
        except InputError as error:
            message = str(error).replace("--encoding", "encoding in the request")
            raise InputError(message.replace(str(path), name)) from error
    _check_row_count(len(cells))
    return cells


def read_json_rows(content: bytes, schema: Schema) -> list[dict[str, object]]:
    """Returns each row's cells for the schema's inputs. Other keys are ignored."""
    try:
        body = json.loads(content, parse_int=_parse_integer)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from error
    has_rows = isinstance(body, dict) and isinstance(body.get("rows"), list)
    rows = body["rows"] if has_rows else [body] if isinstance(body, dict) else body
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError('Send rows as {"rows": [{"column": value, ...}, ...]}.')
    _check_row_count(len(rows))

    names = set(schema.names())
    name_of_key = {column_key(name): name for name in names}
    records: list[JsonObject] = [{} for _ in rows]
    for number, row in enumerate(rows):
        for key, value in row.items():
            if (name := key if key in names else name_of_key.get(column_key(key))) is None:
                continue
            if isinstance(value, list | dict):
                raise InputError(
                    f"Row {number} has no plain value for {name!r}. Send a number, text or null."
                )
            records[number][name] = _as_cell(value)
        # Many clients leave out a null. But where training had no blank, a typo is more likely.
        absent = [column for column in schema.columns if column.name not in records[number]]
        if needed := [x.name for x in absent if not (x.has_blanks and records[number])]:
            raise InputError(f"Row {number} lacks {listed(needed)}. Send a value, or null.")
        records[number] |= {column.name: math.nan for column in absent}
    return records


def _as_cell(value: str | float | bool | None) -> str | float:
    if value is None:
        return math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return str(value).encode(errors="replace").decode()  # JSON allows lone surrogates.


def _parse_integer(text: str) -> int | float:
    return int(text) if len(text) < _MAX_INTEGER_DIGITS else math.inf


def _check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise TooLargeError(f"A request holds up to {MAX_ROWS:,} rows. Send them in parts.")
