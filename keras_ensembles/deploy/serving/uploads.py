"""What a request holds, as inputs of `predict`. No name in a request is ever opened."""

import base64
import contextlib
import csv
import io
import json
import math
import tempfile
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

from keras_ensembles.data.images.image_files import read_image
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.table_files import column_key, read_cells
from keras_ensembles.data.tables.table_formats import SEPARATORS
from keras_ensembles.errors import InputError

MAX_BYTES = 32 * 2**20
MAX_FILES = 256
MAX_ROWS = 10_000
_TABLE_SUFFIXES = {b"PK\3": ".xlsx", b"\xd0\xcf": ".xls", b"\x1f\x8b": ".gz", b"PAR1": ".parquet"}
_PREVIEW = 192


class TooLargeError(InputError):
    pass


class Upload(NamedTuple):
    name: str
    content: bytes


def as_table(uploads: list[Upload], schema: Schema) -> pd.DataFrame:
    if len(uploads) > 1:
        raise InputError("Send one table at a time.")
    name, content = uploads[0]
    suffix = next((x for start, x in _TABLE_SUFFIXES.items() if content.startswith(start)), ".csv")
    _check_rows(content.count(b"\n") // 20)  # Quickly, though blank lines and notes are no rows.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"upload{suffix}")).write_bytes(content)
        try:
            cells = read_cells(path, schema.names(), schema)
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from error
    _check_rows(len(cells))
    return cells


def plain_rows(uploads: list[Upload], schema: Schema) -> list[dict[str, Any]]:
    """The row of a CSV file that is just a header with the run's columns and one line.

    Any other file gives none, and is left to `as_table`.
    """
    (upload,) = uploads
    text = unicodedata.normalize("NFC", upload.content.decode(schema.encoding or "utf-8-sig"))
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if len(lines) != 2 or "\r" in "".join(lines) or "\0" in text:
        return []
    for separator in SEPARATORS[:-1]:
        parsed = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        header, cells = ([cell.strip() for cell in line] for line in parsed)
        distinct = len(set(map(column_key, header))) == len(header) == len(cells)
        if distinct and set(schema.names()) <= set(header) and any(cells) and cells != header:
            return [dict(zip(header, cells, strict=True))]
    return []


def as_image_files(uploads: list[Upload], folder: Path) -> list[Path]:
    """Saves them under names of our own. Pillow would hand PostScript to Ghostscript."""
    paths = [folder / str(number) for number in range(len(uploads))]
    for path, upload in zip(paths, uploads, strict=True):
        path.write_bytes(b"" if is_postscript(upload) else upload.content)
    return paths


def is_postscript(upload: Upload) -> bool:
    with contextlib.suppress(Exception), Image.open(io.BytesIO(upload.content)) as image:
        return image.format == "EPS"
    return False


def thumbnail(path: Path, schema: Schema, side: int) -> bytes:
    """A JPEG of it as the model has it, since a browser may not be able to show the file."""
    (image := Image.fromarray(read_image(path, schema))).thumbnail((side, side))
    image.save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


def preview(path: Path, schema: Schema) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(thumbnail(path, schema, _PREVIEW)).decode()}"


def json_rows(content: bytes, schema: Schema) -> list[dict[str, Any]]:
    if schema.shape is not None:
        raise InputError("This model takes images. Send the files themselves, not JSON.")
    try:
        given = json.loads(content, parse_int=_whole)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from error
    rows = (
        given.get("rows")
        if isinstance(given, dict) and isinstance(given.get("rows"), list)
        else given
    )
    rows = [rows] if isinstance(rows, dict) else rows
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError('Send rows as {"rows": [{"column": value, ...}, ...]}.')
    _check_rows(len(rows))
    names = set(schema.names())
    wanted = {column_key(name): name for name in schema.names()}
    cells = (
        (at, key if key in names else wanted.get(column_key(key)), value)
        for at, row in enumerate(rows)
        for key, value in row.items()
    )
    found: list[dict[str, Any]] = [{} for _ in rows]
    for at, name, value in (cell for cell in cells if cell[1] is not None):
        if isinstance(value, list | dict):
            raise InputError(
                f"Row {at} has no plain value for {name!r}. Send a number, text or null."
            )
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        text = math.nan if value is None else str(value).encode(errors="replace").decode()
        found[at][str(name)] = value if is_number else text
    return found


def _whole(text: str) -> int | float:
    return int(text) if len(text) < 300 else math.inf


def _check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise TooLargeError(f"A request holds up to {MAX_ROWS:,} rows. Send them in parts.")
