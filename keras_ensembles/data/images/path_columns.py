"""Columns whose cells name image files, by path or by file name without a suffix."""

import glob
import itertools
import os
import unicodedata
from pathlib import Path

import pandas as pd

from keras_ensembles.data.images.image_files import IMAGE_SUFFIX, display_name
from keras_ensembles.data.images.listings import MAX_IMAGES


def names_images(cells: pd.Series) -> bool:
    """Returns whether most cells are paths that end in an image's suffix."""
    if cells.dtype.kind != "O":
        return False
    return bool(cells.astype(object).map(str).map(IMAGE_SUFFIX.search).notna().mean() > 0.5)


def resolve_paths(cells: pd.Series) -> list[Path | None]:
    """Returns the file that each cell names, or None for an empty cell.

    Paths are relative to the table's folder or, for a data frame, to the working directory.
    """
    folder = _table_folder(cells)
    texts = [_as_text(cell) for cell in cells]
    if not any(map(IMAGE_SUFFIX.search, texts)) and (by_stem := find_by_stem(cells)):
        return [path if text else None for path, text in zip(by_stem, texts, strict=True)]
    return [
        cell if isinstance(cell, Path) else _resolve(folder, text) if text else None
        for cell, text in zip(cells, texts, strict=True)
    ]


def find_by_stem(cells: pd.Series) -> list[Path] | None:
    """Returns the images, up to two folders down, that have these names and any suffix.

    Returns None unless most of them exist, or if the cells did not come from a file.
    """
    stems = pd.Series([_as_text(cell) for cell in cells], dtype=object)
    first = next(filter(None, stems), "")
    if "folder" not in cells.attrs or not first or "/" in first:
        return None
    folder = _table_folder(cells)
    spellings = {glob.escape(unicodedata.normalize(form, first)) for form in ("NFC", "NFD")}
    for depth in ("", "*/", "*/*/"):
        matches = (path for stem in spellings for path in folder.glob(f"{depth}{stem}.*"))
        if any(IMAGE_SUFFIX.search(path.name) for path in matches):
            files = sorted(itertools.islice(folder.glob(f"{depth}*.*"), 2 * MAX_IMAGES))
            by_stem = {display_name(x.stem): x for x in files if IMAGE_SUFFIX.search(x.name)}
            if stems.isin(by_stem).mean() > 0.5:
                return [by_stem.get(stem, folder / stem) for stem in stems]
    return None


def find_image_column(cells: pd.DataFrame) -> str | None:
    """Returns the first column of image paths or, failing that, one of images' file stems."""
    by_path = (name for name in cells if names_images(cells[name]))
    return next(by_path, None) or find_stem_column(cells)


def find_stem_column(cells: pd.DataFrame) -> str | None:
    """Returns the column, among the first three without repeats, that names images by stem."""
    candidates = itertools.islice((name for name in cells if cells[name].is_unique), 3)
    return next((name for name in candidates if find_by_stem(cells[name])), None)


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
