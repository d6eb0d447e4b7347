"""The types of file that can be an example's input, and how to find them in a folder."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from keras_ensembles.data.formatting import listed
from keras_ensembles.data.images.image_files import IMAGE_SUFFIX, visible_entries
from keras_ensembles.data.images.image_formats import is_image
from keras_ensembles.data.schema import IMAGE, SIGNAL, SOUND, Column, Schema
from keras_ensembles.errors import InputError

_SAMPLED_FILES = 1000


class FileType(NamedTuple):
    """How the files of one input kind are named, and how to know one that lacks its suffix."""

    usual_suffix: str
    suffix: re.Pattern[str]
    has_content: Callable[[Path], bool] = lambda path: False


FILE_TYPES = {
    IMAGE: FileType(".png", IMAGE_SUFFIX, is_image),
    SOUND: FileType(".wav", re.compile(r"\.(wav|flac|og[ga]|opus|mp3|aiff?)$", re.I)),
    SIGNAL: FileType(".csv", re.compile(r"\.(csv|tsv|npy)$", re.I)),
}


def kind_of_names(names: Iterable[str]) -> str:
    """Returns the kind of most of these files.

    A kind that is earlier in the table wins unless it has under half as many, since an image or a
    sound often has a CSV file of notes beside it.
    """
    names = list(names)
    counts = {k: sum(bool(x.suffix.search(n)) for n in names) for k, x in FILE_TYPES.items()}
    return next(kind for kind, count in counts.items() if 2 * count >= max(counts.values()))


def kind_of_path(path: Path, schema: Schema, asked: str | None = None) -> str:
    """Returns the kind of file to read at `path`: a run's own, the user's, or that of most."""
    if kind := schema.lone_file_kind or asked:
        return kind
    below = (x.name for x in path.rglob("[!.]*") if x.is_file()) if path.is_dir() else [path.name]
    names = list(itertools.islice(below, _SAMPLED_FILES))
    # A few tables among other files are a data set's notes, and no recordings.
    kind = kind_of_names(names)
    count = sum(bool(FILE_TYPES[kind].suffix.search(name)) for name in names)
    return IMAGE if kind == SIGNAL and 2 * count <= len(names) else kind


def files_below(folder: Path, kind: str, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yields every file of this kind under `folder`, in sorted order."""
    real, (_, suffix, has_content) = folder.resolve(), FILE_TYPES[kind]
    if real in _above:  # A symbolic link leads back to a parent folder.
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from files_below(entry, kind, _above | {real})
        elif suffix.search(entry.name) or (entry.is_file() and has_content(entry)):
            yield entry


def lone_column(kind: str) -> Column:
    """Returns the only input of a folder or an array, which has no column name of its own."""
    return Column(f"{kind}s", kind, has_blanks=False)


def with_file_input(schema: Schema, kind: str) -> Schema:
    """Returns the schema for a source that holds nothing but files or arrays of one kind.

    Raises:
        InputError: If the schema is a run's, and that run needs other inputs.
    """
    if not schema.columns:
        return dataclasses.replace(schema, columns=(lone_column(kind),))
    if schema.lone_file_kind == kind:
        return schema
    if schema.lone_file_kind:
        raise InputError(f"This run takes {schema.lone_file_kind}s, and was given {kind}s.")
    raise InputError(
        f"This run needs a table with the columns {listed(schema.names())}, and was given "
        f"only {kind}s. Pass a CSV file, a workbook or a data frame with those columns."
    )
