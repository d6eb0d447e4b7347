"""Folders of images whose labels are in a file, as Roboflow and Hugging Face write them."""

import logging
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images import roboflow
from keras_ensembles.data.images.image_files import relative_path, visible_entries
from keras_ensembles.data.images.path_columns import find_file_column, names_inputs, resolve_paths
from keras_ensembles.data.images.split_names import AFFIXED, split_of, splits_of, splits_of_paths
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.categories import plain_text
from keras_ensembles.data.tables.label_columns import (
    MissingLabelsError,
    label_column,
    read_labelled,
)
from keras_ensembles.data.tables.table_files import column_key, non_data_lines, read_cells
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_SPLIT_COLUMN = re.compile(r"split|set$|partition|usage|fold|phase|train")
_SAMPLED_ROWS = 200


class _Format(NamedTuple):
    read: Callable[[Path, Settings, Schema], pd.DataFrame]
    # This gives the rows of all the files a column of labels, if they have none.
    finish: Callable[[pd.DataFrame, Settings, Schema], pd.DataFrame] = lambda cells, *_: cells


LABEL_FILES = {
    "_classes.csv": _Format(
        lambda path, _, schema: read_cells(path, (), schema), roboflow.with_label_column
    ),
    "metadata.csv": _Format(read_labelled),
    "metadata.jsonl": _Format(read_labelled),
    "metadata.parquet": _Format(read_labelled),
}


def read_label_file(path: Path, settings: Settings, schema: Schema) -> pd.DataFrame:
    """Returns the cells of any labelled table, whose paths are relative to its folder."""
    read, finish = LABEL_FILES.get(path.name, _Format(read_labelled))
    cells = read(path, settings, schema)
    cells.attrs["folder"] = path.parent
    return finish(cells, settings, schema)


def read_folder_labels(root: Path, settings: Settings, schema: Schema) -> pd.DataFrame | None:
    """Returns the folder's label files as one table, or None if class folders give the labels."""
    if not (paths := _find_label_files(root)):
        return None
    names_columns = settings.label_column or settings.label_columns or len(schema.columns) > 1
    if names_columns or not _may_have_class_folders(root):
        return _joined(root, paths, settings, schema)
    try:
        cells = _joined(root, paths, settings, schema)
        labels = cells[label_column(cells, settings)]
    except InputError as error:
        _log.warning("The folders' names are the labels, and %s is not used: %s", paths[0], error)
        return None
    folders = [_class_folder(path) for path in cells[find_file_column(cells)]]
    pairs = set(zip(folders, labels, strict=True))
    return None if len(pairs) == len(set(folders)) == labels.nunique() else cells


def table_splits(cells: pd.DataFrame, named: Collection[str]) -> tuple[list[str | None], list[str]]:
    """Returns each row's split, and the columns that do nothing but name it.

    The splits are in a column such as `split`, or else in the paths of the images. `named` has the
    keys of the columns that have another use.
    """
    for name in (name for name in cells if _SPLIT_COLUMN.search(column_key(name))):
        values = cells[name].astype(object).map(plain_text)
        roles = splits_of(set(values))
        if {"train"} < set(roles.values()) - {None} and column_key(name) not in named:
            return [roles[value] for value in values], [name]
    name = next((name for name in cells if names_inputs(cells[name][:_SAMPLED_ROWS])), None)
    if name is None:
        return [None] * len(cells), []
    return splits_of_paths(list(map(str, cells[name]))), []


def _find_label_files(root: Path) -> list[Path]:
    """Returns the label files that lie highest, up to two folders down, as in `data/train/`."""
    for depth in ("", "[!.]*/", "[!.]*/[!.]*/"):
        for name in LABEL_FILES:
            if paths := sorted(root.glob(f"{depth}{name}")):
                return paths
    return []


def _may_have_class_folders(folder: Path) -> bool:
    subfolders = [entry for entry in visible_entries(folder) if entry.is_dir()]
    splits = [entry for entry in subfolders if split_of(entry.name, AFFIXED)]
    return len(subfolders) - len(splits) > 1 or any(map(_may_have_class_folders, splits))


def _class_folder(path: str) -> str:
    return next((part for part in Path(path).parent.parts if not split_of(part)), "")


def _joined(root: Path, paths: list[Path], settings: Settings, schema: Schema) -> pd.DataFrame:
    """Reads the files into one table, whose paths are relative to `root`."""
    read, finish = LABEL_FILES[paths[0].name]
    tables = []
    for path in paths:
        try:
            cells = read(path, settings, schema)
        except MissingLabelsError:
            if len(paths) == 1 or split_of(path.parent.name, AFFIXED) != "test":
                raise
            _log.warning("%s has no labels, and is skipped.", path)
            continue
        cells = _with_paths_from(root, cells.drop(index=non_data_lines(cells)), path)
        if len(paths) > 1:
            cells.index = [f"{line} of {relative_path(path, root)}" for line in cells.index]
        tables.append(cells)
    if not tables:
        raise MissingLabelsError(f"No {paths[0].name} under {root} has a column of labels.")
    joined = pd.concat(tables)
    joined.attrs = {"separator": tables[0].attrs["separator"], "errors": {}, "folder": root}
    return finish(joined, settings, schema)


def _with_paths_from(root: Path, cells: pd.DataFrame, file: Path) -> pd.DataFrame:
    cells.attrs["folder"] = file.parent
    if (first := find_file_column(cells)) is None:
        raise InputError(f"No column of {file} names files. Put their paths in `file_name`.")
    names = {first, *(name for name in cells if names_inputs(cells[name]))}
    return cells.assign(
        **{
            name: [relative_path(x, root) if x else "" for x in resolve_paths(cells[name])]
            for name in names
        }
    )
