"""A table whose rows name image files."""

import glob
import itertools
import unicodedata
from pathlib import Path

import pandas as pd

from keras_ensembles.data.images.image_files import IMAGE_SUFFIX, display_name
from keras_ensembles.data.images.listings import MAX_IMAGES
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.table_files import read_cells
from keras_ensembles.errors import InputError


def named_images(path: Path, cells: pd.DataFrame, alone: bool = True) -> list[Path] | None:
    """The files that a column names, relative to the table. None if no column names images."""
    for name in cells:
        if cells[name].map(IMAGE_SUFFIX.search).notna().mean() > 0.5:
            return [_in_any_form(path.parent, cell.replace("\\", "/")) for cell in cells[name]]
    for name in itertools.islice((name for name in cells if cells[name].is_unique), 3):
        if files := _by_stem(path.parent, cells[name]):
            if others := [other for other in cells if other != name and alone]:
                raise InputError(
                    f"Column {name!r} names images such as {files[0]}. To train on them, pass "
                    f"--ignore_columns={','.join(others)}. For the table, --ignore_columns={name}."
                )
            return files
    return None


def _in_any_form(folder: Path, name: str) -> Path:
    """A file's accents may be stored composed or not, whatever the table has."""
    if name.isascii():
        return folder / name
    for part in Path(name).parts:
        forms = [folder / unicodedata.normalize(form, part) for form in ("NFC", "NFD")]
        folder = next(filter(Path.exists, forms), forms[0])
    return folder


def _by_stem(folder: Path, stems: pd.Series) -> list[Path] | None:
    """The images up to two folders down that have these names and any suffix, if most exist."""
    first = stems.iloc[0]
    for depth in ("", "*/", "*/*/") if first and "/" not in first else ():
        forms = {glob.escape(unicodedata.normalize(form, first)) for form in ("NFC", "NFD")}
        if any(
            IMAGE_SUFFIX.search(x.name) for form in forms for x in folder.glob(f"{depth}{form}.*")
        ):
            files = itertools.islice(folder.glob(f"{depth}*.*"), 2 * MAX_IMAGES)
            known = {display_name(x.stem): x for x in sorted(files) if IMAGE_SUFFIX.search(x.name)}
            if stems.isin(known).mean() > 0.5:
                return [known.get(stem, folder / stem) for stem in stems]
    return None


def listed_images(path: Path, schema: Schema) -> list[tuple[str, Path]]:
    """For `predict`: each file that a table names, under the name that training would give it."""
    cells = read_cells(path, (), schema)
    if (files := named_images(path, cells[(cells != "").any(axis=1)], alone=False)) is None:
        raise InputError(f"This run predicts from images, and no column of {path} names any.")
    return [(display_name(file), file) for file in files]
