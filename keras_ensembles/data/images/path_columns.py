"""Columns whose cells name files by their paths, or images by their names without a suffix."""

import collections
import glob
import itertools
import os
import re
import unicodedata
from pathlib import Path

import pandas as pd

from keras_ensembles.data.file_types import FILE_TYPES
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.listings import MAX_IMAGES
from keras_ensembles.data.images.masks import MASK_NAME
from keras_ensembles.data.images.split_names import AFFIXED, split_of
from keras_ensembles.data.schema import IMAGE, SIGNAL
from keras_ensembles.errors import InputError

_SAMPLED_CELLS = 3
# A sentence with a slash is no path, and may be too long for the file system to look up.
_RELATIVE_PATH = re.compile(r"(?:[^/:.\0][^/:\0]{0,59}/){0,4}[^/\0]{1,255}")


def named_kind(cells: pd.Series) -> str | None:
    """Returns the kind of file whose suffix most of the cells end in, if there is one."""
    if cells.dtype.kind != "O":
        return None
    texts = cells.astype(object).map(str)
    shares = {kind: texts.map(x.suffix.search).notna().mean() for kind, x in FILE_TYPES.items()}
    return next((kind for kind, share in shares.items() if share > 0.5), None)


def names_inputs(cells: pd.Series) -> bool:
    """Returns whether the cells are paths of inputs.

    A table often notes the CSV file that each row came from. Such names repeat, or the files are
    not there.
    """
    if (kind := named_kind(cells)) != SIGNAL:
        return kind is not None
    is_there = any(path and os.path.isfile(path) for path in resolve_paths(cells[:20]))
    return is_there and 2 * cells.nunique() > len(cells)


def resolve_paths(cells: pd.Series) -> list[Path | None]:
    """Returns the file that each cell names, or None for an empty cell.

    Paths are relative to the table's folder or, for a data frame, to the working directory. Files
    that are not there are looked for in the folders below.
    """
    folder = _table_folder(cells)
    texts = [_as_text(cell) for cell in cells]
    sample = list(itertools.islice(filter(None, texts), _SAMPLED_CELLS))
    if not any(os.path.isfile(_resolve(folder, x)) for x in sample) and (
        found := find_files(cells)
    ):
        return [path if text else None for path, text in zip(found, texts, strict=True)]
    return [
        cell if isinstance(cell, Path) else _resolve(folder, text) if text else None
        for cell, text in zip(cells, texts, strict=True)
    ]


def find_files(cells: pd.Series) -> list[Path] | None:
    """Returns the files, up to two folders down, that the cells name with or without a suffix.

    Returns None unless most of them exist, or if the cells did not come from a file.

    Raises:
        InputError: If a name fits several files, and the table's own name does not choose one.
    """
    if "folder" not in cells.attrs:
        return None
    folder = _table_folder(cells)
    names = [display_name(_as_text(cell)).replace("\\", "/") for cell in cells]
    sample = list(
        filter(_RELATIVE_PATH.fullmatch, itertools.islice(filter(None, names), _SAMPLED_CELLS))
    )
    spellings = {glob.escape(unicodedata.normalize(f, x)) for f in ("NFC", "NFD") for x in sample}
    suffix = FILE_TYPES[named_kind(cells) or IMAGE].suffix
    patterns = {x if suffix.search(x) else f"{x}.*" for x in spellings}
    for depth in ("", "[!.]*/", "[!.]*/[!.]*/"):
        matches = (path for pattern in patterns for path in folder.glob(f"{depth}{pattern}"))
        if not any(suffix.search(path.name) for path in matches):
            continue
        files = collections.defaultdict(list)
        below = folder.glob(f"{depth}{'*/' * sample[0].count('/')}*.*")
        for path in sorted(itertools.islice(below, 2 * MAX_IMAGES)):
            name = display_name("/".join(path.relative_to(folder).parts[depth.count("/") :]))
            if suffix.search(name):
                files[name].append(path)
                files[suffix.sub("", name)].append(path)
        if 2 * sum(name in files for name in names) > len(names):
            return [_choose(files.get(name, [folder / name]), cells) for name in names]
    return None


def _choose(paths: list[Path], cells: pd.Series) -> Path:
    """Of files with one name, returns that in the table's own split, and no mask."""
    if len(paths) == 1:
        return paths[0]
    role, folder = split_of(cells.attrs.get("name", ""), AFFIXED), _table_folder(cells)
    folders = {path: path.relative_to(folder).parts[:-1] for path in paths}
    images = [path for path in paths if not any(map(MASK_NAME.search, folders[path]))]
    own = [x for x in images if role and role in (split_of(part, AFFIXED) for part in folders[x])]
    if len(chosen := own or images) != 1:
        raise InputError(
            f"Column {cells.name!r} may name {paths[0]} or {paths[1]}. Write each file's path, "
            "from the table's folder."
        )
    return chosen[0]


def find_file_column(cells: pd.DataFrame) -> str | None:
    """Returns the first column of inputs' paths or, failing that, one of images' file stems."""
    by_path = (name for name in cells if names_inputs(cells[name]))
    return next(by_path, None) or find_stem_column(cells)


def find_stem_column(cells: pd.DataFrame) -> str | None:
    """Returns the column, among the first three without repeats, that names images by stem."""
    candidates = itertools.islice((name for name in cells if cells[name].is_unique), 3)
    return next((name for name in candidates if find_files(cells[name])), None)


def _table_folder(cells: pd.Series) -> Path:
    return Path(cells.attrs.get("folder", ""))


def _as_text(cell: object) -> str:
    return os.fspath(cell) if isinstance(cell, os.PathLike) else "" if pd.isna(cell) else str(cell)


def _resolve(folder: Path, text: str) -> Path:
    """Finds a file whose accents may be stored composed or decomposed, whatever the table has."""
    text = text.replace("\\", "/")
    if text.isascii():
        return folder / text
    for part in Path(text).parts:
        spellings = [folder / unicodedata.normalize(form, part) for form in ("NFC", "NFD")]
        folder = next(filter(Path.exists, spellings), spellings[0])
    return folder
