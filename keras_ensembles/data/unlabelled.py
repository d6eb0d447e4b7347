"""Reads the inputs of `predict` one chunk at a time, so that memory use stays flat."""

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.file_types import FILE_TYPES, files_below, with_file_input
from keras_ensembles.data.images import arrays
from keras_ensembles.data.images.npz import npz_examples
from keras_ensembles.data.images.path_columns import named_kind
from keras_ensembles.data.images.server_paths import with_local_images
from keras_ensembles.data.in_memory import as_batch, plain_inputs
from keras_ensembles.data.inputs.kinds import INPUT_KINDS, inputs_by_kind
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.data.tables import label_studio
from keras_ensembles.data.tables.cells import raise_first_error, select_columns
from keras_ensembles.data.tables.rows import check_rows, read_rows
from keras_ensembles.data.tables.table_files import read_cells
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.data.tables.tables import array_as_frame, as_frame, with_run_column_names
from keras_ensembles.errors import InputError

# The inputs are a path, a data frame, an array of rows or images, one image, or an iterable of
# paths, images or texts, such as a list or a `tf.data.Dataset`.
Inputs: TypeAlias = (
    str | os.PathLike[str] | pd.DataFrame | np.ndarray | Image.Image | Iterable[object]
)
_PlainInputs: TypeAlias = Path | pd.DataFrame | np.ndarray | list[object]
_MAX_CHUNK_BYTES = 2**27


@dataclasses.dataclass(frozen=True, eq=False)
class Chunk:
    """Some consecutive examples.

    Attributes:
        names: Each example's file name or row number.
        errors: Why each example cannot be read, or an empty string.
        rows: The inputs of the examples that could be read.
        kept: The cells to carry through to the output, for every example.
        index: The examples' labels in the user's data frame or series, if they came in one.
        sizes: The own height and width of each of the first image input's values in `rows`.
    """

    names: list[str]
    errors: list[str]
    rows: pd.DataFrame
    kept: pd.DataFrame | None = None
    index: pd.Index | None = None
    sizes: Sequence[tuple[int, ...]] = ()

    def all_rows(self) -> pd.DataFrame:
        """Returns `rows`, or raises an InputError if any example cannot be read."""
        raise_first_error(pd.Series(self.errors, self.names), "row")
        return self.rows


def read_chunks(given: Inputs, schema: Schema, keep: Sequence[str] = ()) -> Iterator[Chunk]:
    """Reads unlabelled inputs by a run's schema. `keep` names columns to carry through."""
    chunks = _chunks(as_batch(plain_inputs(given), schema), schema, keep)
    return (
        _with_index(chunks, given.index) if isinstance(given, pd.DataFrame | pd.Series) else chunks
    )


def _with_index(chunks: Iterable[Chunk], index: pd.Index) -> Iterator[Chunk]:
    for chunk in chunks:
        yield dataclasses.replace(chunk, index=index[: len(chunk.names)])
        index = index[len(chunk.names) :]


def _chunks(inputs: _PlainInputs, schema: Schema, keep: Sequence[str]) -> Iterator[Chunk]:
    if isinstance(inputs, list) and not inputs:
        raise InputError("There are no inputs. Pass at least one.")
    if isinstance(inputs, str | os.PathLike):
        inputs = Path(inputs).expanduser()
        if not inputs.exists():
            raise InputError(f"{inputs} does not exist. Check the path.")
    if _is_table(inputs, schema):
        return _table_chunks(_as_cells(inputs, schema), schema, keep)
    schema = with_file_input(schema, schema.lone_file_kind or IMAGE)
    if keep:
        raise InputError("--keep_columns is for tables. A file's path is in the column `input`.")
    return _file_chunks(_files(inputs, schema), schema)


def read_table(path: Path, schema: Schema) -> pd.DataFrame:
    """Returns the cells of a table file that holds inputs for a run with this schema."""
    # A run whose only input is a file takes it from a column of any name.
    cells = read_cells(path, () if schema.lone_file_kind else schema.names(), schema)
    cells.attrs["folder"] = path.parent
    return with_local_images(cells) if label_studio.is_export(cells) else cells


def is_table_file(path: Path, schema: Schema) -> bool:
    """Returns whether the file is a table of examples. A CSV file may also be one signal."""
    if path.suffix.lower() not in TABLE_SUFFIXES or not path.is_file():
        return False
    if not ((kind := schema.lone_file_kind) and FILE_TYPES[kind].suffix.search(path.name)):
        return True
    with contextlib.suppress(InputError):
        return kind in (named_kind(cells) for _, cells in read_cells(path, (), schema).items())
    return False


def _is_table(inputs: _PlainInputs, schema: Schema) -> bool:
    """Returns whether the inputs are a table, rather than files with no other columns."""
    if isinstance(inputs, pd.DataFrame):
        return True
    if isinstance(inputs, Path):
        return is_table_file(inputs, schema)
    if schema.lone_file_kind:
        return False
    first = next(iter(inputs), ())
    is_path = isinstance(first, str | os.PathLike) and len(schema.columns) > 1
    return not (is_path or np.ndim(np.asarray(first, object)) > 1)


def _as_cells(inputs: _PlainInputs, schema: Schema) -> pd.DataFrame:
    if isinstance(inputs, Path):
        cells = read_table(inputs, schema)
        # An empty line is a row of missing values, except in a list of files.
        return cells[(cells != "").any(axis=1)] if schema.lone_file_kind else cells
    if isinstance(inputs, pd.DataFrame):
        return inputs if "separator" in inputs.attrs else as_frame(inputs)
    return array_as_frame(inputs, schema)


def _table_chunks(cells: pd.DataFrame, schema: Schema, keep: Sequence[str]) -> Iterator[Chunk]:
    rows, errors = read_rows(with_run_column_names(cells, schema), schema)
    kept = select_columns(cells, keep)
    check_rows(rows[errors == ""], schema)
    size = _chunk_size(schema)
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        chunk = _load(rows.iloc[part], errors.iloc[part].tolist(), start, schema)
        yield dataclasses.replace(chunk, kept=kept.iloc[part])


def _files(inputs: _PlainInputs, schema: Schema) -> Iterable[Path | np.ndarray]:
    """Returns each example's file or its array."""
    kind = schema.columns[0].kind
    if isinstance(inputs, Path):
        if inputs.suffix.lower() == ".npz":
            return npz_examples(inputs, "x_test", schema)
        return files_below(inputs, kind) if inputs.is_dir() else [inputs]

    def as_arrays(examples: Iterable[object]) -> Sequence[np.ndarray]:
        if kind == IMAGE:
            return arrays.image_list(examples, schema)
        return list(map(np.asarray, examples))

    if isinstance(inputs, list):
        return [Path(x) if isinstance(x, str | os.PathLike) else as_arrays([x])[0] for x in inputs]
    return as_arrays(inputs[None] if inputs.ndim == 1 and inputs.dtype != object else inputs)


def _file_chunks(files: Iterable[Path | np.ndarray], schema: Schema) -> Iterator[Chunk]:
    (column,) = schema.columns
    size, remaining = _chunk_size(schema), iter(files)
    for start in itertools.count(step=size):
        rows = array_frame(itertools.islice(remaining, size), column.name)
        if rows.empty:
            return
        yield _load(rows, [""] * len(rows), start, schema)


def _load(rows: pd.DataFrame, errors: list[str], start: int, schema: Schema) -> Chunk:
    """Loads whatever the rows point to. `start` is the first row's number."""
    kinds = [(column.name, INPUT_KINDS[column.kind]) for column in schema.columns]
    names = next(filter(None, (kind.example_names(rows[name]) for name, kind in kinds)), None)
    names = [name or str(start + row) for row, name in enumerate(names or [""] * len(rows))]
    messages = np.array(errors, object)
    rows, sizes = rows[messages == ""], None
    for name, kind in kinds:
        if (loaded := kind.load(rows[name], schema)) is None:
            continue
        values, load_errors = loaded.values, loaded.errors
        sizes = loaded.sizes if sizes is None else sizes
        if len(kinds) > 1:
            load_errors = [f"column {name!r}: {error}" if error else "" for error in load_errors]
        messages[messages == ""] = load_errors
        rows = rows.assign(**{name: values})[np.array(load_errors, object) == ""]
    own_sizes = () if sizes is None else sizes.loc[rows.index].tolist()
    return Chunk(names, messages.tolist(), rows, sizes=own_sizes)


def _chunk_size(schema: Schema) -> int:
    size = min(kind.chunk_size for kind in inputs_by_kind(schema))
    return min(size, _MAX_CHUNK_BYTES // math.prod(schema.shape or ()))
