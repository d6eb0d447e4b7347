"""Finds the local files of images that a table names by their address on a server."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd

from keras_ensembles.data.images.image_files import IMAGE_SUFFIX, display_name
from keras_ensembles.data.images.listings import MAX_IMAGES
from keras_ensembles.errors import InputError

_ADDRESS = re.compile(r"/data/|/storage-data/|upload/\d+/|[a-z][a-z\d-]+://")
# Label Studio puts eight hexadecimal digits before an upload's name, and replaces its spaces.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def with_local_images(cells: pd.DataFrame) -> pd.DataFrame:
    """Replaces each image's address by the path of its file under the table's folder."""
    folder = Path(cells.attrs.get("folder", ""))
    for name in cells:
        addresses = {x for x in cells[name] if isinstance(x, str) and _ADDRESS.match(x)}
        paths = {x: _path_on_server(x) for x in sorted(addresses) if not os.path.exists(folder / x)}
        if paths := {x: path for x, path in paths.items() if IMAGE_SUFFIX.search(path)}:
            local = _find_files(paths, folder)
            cells = cells.assign(**{name: [local.get(cell, cell) for cell in cells[name]]})
    return cells


def holds_addresses(cells: pd.Series) -> bool:
    return bool(cells.map(lambda cell: bool(_ADDRESS.match(str(cell)))).mean() > 0.5)


def _path_on_server(address: str) -> str:
    parts = urlsplit(address)
    query = parse_qs(parts.query.replace("+", "%2B"))
    return display_name(
        next(iter(query.get("d") or query.get("filepath") or ()), None) or unquote(parts.path)
    )


def _find_files(paths: dict[str, str], folder: Path) -> dict[str, str]:
    """Returns the local path for each address. A missing file is reported when it is read."""
    by_name: dict[str, list[Path]] = {}
    for file in itertools.islice(_image_files(folder), 2 * MAX_IMAGES):
        by_name.setdefault(_name_key(file.name), []).append(file)
    found = {}
    for address, path in paths.items():
        name = _name_key(Path(path).name)
        if files := by_name.get(name) or by_name.get(_UPLOAD_PREFIX.sub("", name)):
            found[address] = _closest(files, path, folder).as_posix()
    if not found:
        raise InputError(
            f"The table names images on a server, such as {next(iter(paths))}, and none of them is "
            f"under {folder.resolve()}. Copy the images there, into any subfolder."
        )
    owners: dict[str, str] = {}
    for address, local in found.items():
        if (first := owners.setdefault(local, paths[address])) != paths[address]:
            raise InputError(
                f"{first} and {paths[address]} both match {folder / local}. Copy the images from "
                "the server, with the names and the folders that they have there."
            )
    return paths | found


def _closest(files: list[Path], path: str, folder: Path) -> Path:
    """Returns the file whose folders end most like those of the path on the server."""

    def shared_parts(file: Path) -> int:
        pairs = zip(reversed(file.parent.parts), reversed(Path(path).parent.parts), strict=False)
        return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

    best, *others = sorted(files, key=shared_parts, reverse=True)
    if others and shared_parts(others[0]) == shared_parts(best):
        raise InputError(
            f"{path} could be {folder / best} or {folder / others[0]}. Move one of them out of "
            f"{folder.resolve()}."
        )
    return best


def _image_files(folder: Path) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(x for x in subfolders if not x.startswith((".", "__MACOSX")))
        for name in filter(IMAGE_SUFFIX.search, sorted(names)):
            yield Path(parent, name).relative_to(folder)


def _name_key(name: str) -> str:
    """Returns a file name as Django, on which Label Studio runs, stores it."""
    return re.sub(r"[^-\w.]", "", display_name(name).replace(" ", "_"))
