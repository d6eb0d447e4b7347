"""Saves a request's input files to a temporary folder, under names that the server chooses."""

import base64
import contextlib
import io
import itertools
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_ensembles.data.file_types import FILE_TYPES
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.inputs.kinds import read_shown
from keras_ensembles.data.schema import IMAGE, SIGNAL, SOUND, Schema
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.heat_maps import overlay
from keras_ensembles.prediction.regions import Box, with_boxes
from keras_ensembles.web.serving.uploads import MAX_FILES, TooLargeError, Upload

_PREVIEW_SIZE = 640
_SEARCHED_BYTES = 5000
_POSTSCRIPT_ERROR = "it is PostScript, a program. Send it as PNG or JPEG"


class SavedFiles:
    """The images or recordings of one request."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._folder, self._schema = folder, schema
        self._numbers = itertools.count()
        self._names: dict[str, str] = {}  # This maps each saved path to the client's name for it.
        self._postscript: set[str] = set()

    def save(self, upload: Upload) -> Path:
        if (number := next(self._numbers)) >= MAX_FILES:
            raise TooLargeError(f"A request holds up to {MAX_FILES} files. Send them in parts.")
        path = self._folder / str(number)
        self._names[display_name(path)] = upload.name
        # Pillow would hand PostScript to Ghostscript, so such a file is saved empty.
        if is_postscript := _image_format(upload.content) == "EPS":
            self._postscript.add(display_name(path))
        path.write_bytes(b"" if is_postscript else upload.content)
        return path

    def link_by_name(self, cells: pd.DataFrame, uploads: Sequence[Upload]) -> pd.DataFrame:
        """Replaces each file's cell by the uploaded file that has its path or its file name."""
        paths = {upload.name: self.save(upload) for upload in uploads}
        names = self._schema.files
        wanted = {cell for name in names for cell in cells[name] if cell}
        by_file_name: dict[str, list[str]] = {}
        for cell in wanted - paths.keys():
            by_file_name.setdefault(PureWindowsPath(cell).name, []).append(cell)
        for file_name, matches in sorted(by_file_name.items()):
            if file_name not in paths or len(matches) > 1 or file_name in wanted:
                raise InputError(
                    f"The table names the file {matches[0]!r}, and the request has no file that "
                    "is clearly that one. Send it beside the table, under that name."
                )
            paths[matches[0]] = paths[file_name]
        linked = {name: [paths.get(cell, "") for cell in cells[name]] for name in names}
        return cells.assign(**linked)

    def decode_cells(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Replaces each file's cell, which holds base64 or a data URL, by a saved file."""

        def decode(row: int, name: str, cell: object) -> Path | str:
            if pd.isna(cell) or cell == "":
                return ""
            try:
                content = base64.b64decode(str(cell).rpartition(",")[2], validate=True)
            except ValueError:
                raise InputError(
                    f"Row {row} has no file for {name!r}. Send the file's content in base64."
                ) from None
            return self.save(Upload(str(row), content))

        decoded = {
            name: [decode(row, name, cell) for row, cell in enumerate(cells[name])]
            for name in self._schema.files
        }
        return cells.assign(**decoded)

    def previews(self, predictions: pd.DataFrame, heat_maps: Sequence[Any] = ()) -> list[str]:
        """Returns a data URL that shows each row's first file, or "" if there is none.

        Any `heat_maps` are laid over the images. Without them, any defects are outlined.
        """
        columns = predictions["input"], predictions["error"], predictions.get("regions", ())
        return [
            _preview(Path(name), self._schema, heat, boxes)
            if name in self._names and not error
            else ""
            for name, error, boxes, heat in itertools.zip_longest(*columns, heat_maps)
        ]

    def audio(self, predictions: pd.DataFrame) -> list[str]:
        """Returns a data URL that plays each row's first file, or "" if that is no sound."""
        plays = self._schema.files[:1] == self._schema.names(SOUND)[:1] != ()
        return [
            read_shown(Path(name), self._schema)[1] if plays and not error else ""
            for name, error in zip(predictions["input"], predictions["error"], strict=True)
        ]

    def encoded(self, cell: object) -> dict[str, str] | None:
        """Returns a saved file's name and its content in base64, or None for an empty cell."""
        if not isinstance(cell, Path):
            return None
        content = base64.b64encode(cell.read_bytes()).decode()
        return {"name": self._names[display_name(cell)], "base64": content}

    def with_client_names(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Returns the predictions with the client's names in place of the temporary paths."""
        is_postscript = predictions["input"].isin(self._postscript)
        return predictions.assign(
            input=[self._names.get(name, name) for name in predictions["input"]],
            error=predictions["error"].mask(is_postscript, _POSTSCRIPT_ERROR),
        )


def split_uploads(
    uploads: Sequence[Upload], has_signals: bool
) -> tuple[list[Upload], list[Upload]]:
    """Returns the tables, and the files that they name. Among signals, a table names another."""
    tables = [
        x
        for x in uploads
        if not any(FILE_TYPES[kind].suffix.search(x.name) for kind in (IMAGE, SOUND))
        and not _image_format(x.content)
    ]
    if has_signals:
        names = {x.name: PureWindowsPath(x.name).name.encode(errors="replace") for x in uploads}
        tables = [
            x
            for x in tables
            if not FILE_TYPES[SIGNAL].suffix.search(x.name)
            or any(k != x.name and name in x.content[:_SEARCHED_BYTES] for k, name in names.items())
        ]
    return tables, [x for x in uploads if x not in tables]


def thumbnail(
    path: Path,
    schema: Schema,
    size: int,
    heat: np.ndarray | None = None,
    boxes: Sequence[Box] | None = None,
) -> bytes:
    """Returns a JPEG of the file as the model reads it, since a browser may not show the file."""
    image, jpeg = Image.fromarray(read_shown(path, schema)[0]), io.BytesIO()
    own_width = image.width
    image.thumbnail((size, size))
    if heat is not None:
        image = Image.fromarray(overlay(np.asarray(image), heat))
    elif boxes:
        image = Image.fromarray(with_boxes(np.asarray(image), boxes, image.width / own_width))
    image.save(jpeg, "JPEG")
    return jpeg.getvalue()


def _preview(
    path: Path, schema: Schema, heat: np.ndarray | None, boxes: Sequence[Box] | None
) -> str:
    encoded = base64.b64encode(thumbnail(path, schema, _PREVIEW_SIZE, heat, boxes)).decode()
    return f"data:image/jpeg;base64,{encoded}"


def _image_format(content: bytes) -> str | None:
    with contextlib.suppress(Exception), Image.open(io.BytesIO(content)) as image:
        return image.format
    return None
