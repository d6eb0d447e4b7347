"""What a request holds, as inputs of `predict`. No name in a request is ever opened."""

import contextlib
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

from keras_ensembles.data.schema import NUMBER, Schema
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError

MAX_BYTES = 32 * 2**20
MAX_FILES = 256
MAX_ROWS = 10_000
_SUFFIXES = {b"II*\0": ".tif", b"MM\0*": ".tif"}  # The one format whose reader goes by its name.


class TooLargeError(InputError):
    pass


class Upload(NamedTuple):
    name: str
    content: bytes


def from_files(uploads: list[Upload], schema: Schema, folder: Path) -> list[Path] | Path:
    """Saves the files under names of our own."""
    if not uploads:
        raise InputError("The request holds no file. Send images or a CSV in the field `files`.")
    if schema.shape is None:
        if len(uploads) > 1:
            raise InputError("Send one CSV file at a time.")
        content = uploads[0].content
        _check_rows(max(content.count(b"\n"), content.count(b"\r")) - 1)
        (path := folder / "upload.csv").write_bytes(content)
        return path
    paths = [folder / f"{n}{_SUFFIXES.get(x.content[:4], '')}" for n, x in enumerate(uploads)]
    for path, upload in zip(paths, uploads, strict=True):
        path.write_bytes(upload.content)
        if _format(path) == "EPS":  # Pillow would hand it to Ghostscript.
            raise InputError(f"{upload.name} is PostScript, a program. Send it as PNG or JPEG.")
    return paths


def from_json(content: bytes, schema: Schema) -> pd.DataFrame:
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
    names, numbers = set(schema.names()), set(schema.names(NUMBER))
    wanted = {column_key(name): name for name in schema.names()}
    cells = (
        (at, key if key in names else wanted.get(column_key(key)), value)
        for at, row in enumerate(rows)
        for key, value in row.items()
    )
    columns: dict[str, list[Any]] = {}
    for at, name, value in (cell for cell in cells if cell[1] is not None):
        if isinstance(value, list | dict):
            raise InputError(
                f"Row {at} has no plain value for {name!r}. Send a number, text or null."
            )
        column = columns.setdefault(str(name), [math.nan] * len(rows))
        if value is not None:
            is_number = name in numbers and not isinstance(value, str)
            column[at] = float(value) if is_number else str(value).encode(errors="replace").decode()
    return pd.DataFrame(columns, range(len(rows)))


def _whole(text: str) -> int | float:
    return int(text) if len(text) < 300 else math.inf


def _check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise TooLargeError(f"A request holds up to {MAX_ROWS:,} rows. Send them in parts.")


def _format(path: Path) -> str | None:
    with contextlib.suppress(Exception), Image.open(path) as image:
        return image.format
    return None
