"""What `--dataset` may name, and how a run records it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from keras_ensembles.config.recipe import KNOWN_DATASETS
from keras_ensembles.data import tf_datasets
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.errors import InputError

# A source is a data set's name, a path, a data frame with its labels, `(inputs, labels)`, or a
# `tf.data.Dataset` of those. For anomaly detection, it may also be good images alone. Several
# sources are a list, or one string with commas.
Source: TypeAlias = (
    str | os.PathLike[str] | tuple[object, object] | pd.DataFrame | Iterable[object] | Dataset
)


def source_list(source: Source) -> list[Source]:
    """Returns the sources that `source` lists, or a list of that one source."""
    if isinstance(source, str) and "," in source and not os.path.exists(os.path.expanduser(source)):
        return [part.strip() for part in source.split(",") if part.strip()] or [source]
    is_list = isinstance(source, list) and any(map(_is_whole_source, source))
    return list(source) if is_list else [source]  # type: ignore[arg-type]


def recorded_source(source: Source) -> str | list[str] | None:
    """Returns the absolute paths or the names that a run stores, or None for data in memory."""
    names = []
    for part in source_list(source):
        if not isinstance(part, str | os.PathLike):
            return None
        names.append(os.path.abspath(path) if (path := source_path(part)) else os.fspath(part))
    return names if len(names) > 1 else names[0]


def is_available(recorded: Source | None) -> bool:
    """Returns whether all that `recorded_source` gave can be opened again."""
    names = [] if recorded is None else list(map(str, source_list(recorded)))
    return bool(names) and all(os.path.exists(x) or not os.path.isabs(x) for x in names)


def _is_whole_source(item: object) -> bool:
    """Tells a source from an example, since a list may also hold the good images of a run."""
    if not isinstance(item, str | os.PathLike):
        return isinstance(item, tuple | pd.DataFrame | Dataset) or tf_datasets.is_dataset(item)
    name = os.path.expanduser(item)
    has_suffix = name.lower().endswith((".zip", ".npz", *TABLE_SUFFIXES))
    return has_suffix or os.path.isdir(name) or name in (*KNOWN_DATASETS, "digits")


def source_path(source: Source) -> Path | None:
    """Returns the file or folder that `source` names, or None for a name or data in memory."""
    if not isinstance(source, str | os.PathLike) or source in KNOWN_DATASETS:
        return None
    path = Path(source).expanduser()
    if path.exists():
        return path
    # A TFDS name has at most one slash, before its configuration, and no suffix but a version.
    name = os.fspath(source)
    could_be_tfds_name = (
        isinstance(source, str)
        and name[:1].isalpha()
        and not name.endswith("/")
        and not path.suffix[1:].isalpha()
        and len(path.parts) <= 2
    )
    if not could_be_tfds_name:
        raise InputError(f"{path} does not exist. Check the path.")
    return None
