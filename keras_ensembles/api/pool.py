"""A pool of unlabelled examples with their embeddings, for active learning. It needs no run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.file_types import files_below, kind_of_path, with_file_input
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.path_columns import find_file_column, named_kind, resolve_paths
from keras_ensembles.data.in_memory import as_one_column, plain_inputs
from keras_ensembles.data.inputs.kinds import inputs_by_kind
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.data.tables.cells import select_columns
from keras_ensembles.data.tables.tables import as_frame, with_run_column_names
from keras_ensembles.data.unlabelled import Inputs, is_table_file, read_chunks, read_table
from keras_ensembles.engine.libraries import keras_defaults
from keras_ensembles.errors import InputError
from keras_ensembles.planning.recipes.unlabelled import fit_without_labels
from keras_ensembles.prediction.active_learning import MAX_COVERAGE_CANDIDATES, select_for_coverage
from keras_ensembles.prediction.out_of_distribution import semantic_embedding
from keras_ensembles.prediction.predictor import Predictor

_MAX_EXAMPLES = 30_000
# A batch is this many times smaller than a chunk of `predict`, so that the page fills quickly.
_BATCHES_PER_CHUNK = 16


class Pool:
    """Unlabelled examples, which are embedded a batch at a time.

    With a `predictor`, they are read and encoded as that run does. Otherwise they get the encoders
    that `train` would choose, and of a table that names images only the images are used.

    Attributes:
        cells: A row for each example, in which an image is its file's path.
        schema: The inputs.
        preprocessor: The encoders.
        embeddings: The embedding of each example that has been read so far, by row.
        hashes: The content hash of each of those.
        errors: The reason why a row cannot be read.
    """

    def __init__(
        self, inputs: Path | pd.DataFrame, settings: Settings, predictor: Predictor | None = None
    ) -> None:
        if isinstance(inputs, Path) and not inputs.exists():
            raise InputError(f"{inputs} does not exist. Check the path.")
        schema = (predictor.schema if predictor else Schema()).with_settings(settings)
        self.cells, schema = _read_pool(inputs, schema, settings)
        if not 0 < len(self) <= _MAX_EXAMPLES:
            name = inputs if isinstance(inputs, Path) else "The pool"
            raise InputError(f"{name} has {len(self):,} inputs, and needs 1 to {_MAX_EXAMPLES:,}.")
        if predictor:
            self.schema, self.preprocessor = schema, predictor.preprocessor
        else:
            self.schema, self.preprocessor = fit_without_labels(self.cells, schema, settings)
        self.embeddings: dict[int, np.ndarray] = {}
        self.hashes: dict[int, int] = {}
        self.errors: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.cells)

    def file_path(self, row: int) -> Path | None:
        """Returns the file of the example's first file input, if it has one."""
        return next((self.cells[name].iloc[row] for name in self.schema.files), None) or None

    def name(self, row: int) -> str:
        path = self.file_path(row)
        return display_name(path) if path else f"line {self.cells.index[row]}"

    def batches(self, first: Sequence[int] = ()) -> list[list[int]]:
        """Returns the rows in batches. Those after `first` come in a random order."""
        shuffled = np.random.RandomState(0).permutation(len(self)).tolist()
        rows = list(dict.fromkeys([*first, *shuffled]))
        size = min(kind.chunk_size for kind in inputs_by_kind(self.schema)) // _BATCHES_PER_CHUNK
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def read(self, rows: list[int]) -> None:
        """Reads and embeds one batch."""
        (chunk,) = read_chunks(self.cells.iloc[rows], self.schema)
        self.errors |= {row: error for row, error in zip(rows, chunk.errors, strict=True) if error}
        if readable := [row for row in rows if row not in self.errors]:
            features = self.preprocessor.encode(chunk.rows, use_cache=True)
            hashes = self.preprocessor.content_hashes(chunk.rows, features, self.schema)
            self.hashes.update(zip(readable, hashes.tolist(), strict=True))
            embeddings = semantic_embedding(self.preprocessor, features)
            self.embeddings.update(zip(readable, embeddings, strict=True))


def _read_pool(
    inputs: Path | pd.DataFrame, schema: Schema, settings: Settings
) -> tuple[pd.DataFrame, Schema]:
    """Returns the cells, and the schema with a file input if the examples are plain files."""
    if isinstance(inputs, pd.DataFrame):
        cells = as_frame(inputs)
    elif not is_table_file(inputs, schema):
        schema = with_file_input(schema, kind := kind_of_path(inputs, schema, settings.input_kind))
        paths = files_below(inputs, kind) if inputs.is_dir() else [inputs]
        return array_frame(paths, schema.names()[0]), schema
    else:
        cells = read_table(inputs, schema)
        cells = cells[(cells != "").any(axis=1) & ~cells.index.isin(cells.attrs["errors"])]
    if not schema.columns and (name := find_file_column(cells)):
        schema = with_file_input(schema, named_kind(cells[name]) or IMAGE)
    if schema.files:
        cells = select_columns(with_run_column_names(cells, schema), schema.names())
        cells = cells.assign(
            **{x: [path or "" for path in resolve_paths(cells[x])] for x in schema.files}
        )
    return cells, schema


def _path_or_table(inputs: Any) -> Path | pd.DataFrame:
    if isinstance(inputs, str | os.PathLike):
        return Path(inputs).expanduser()
    if isinstance(inputs, pd.DataFrame):
        return inputs
    if (column := as_one_column(inputs, Schema())) is not None:
        return column
    if len(inputs) and np.ndim(inputs[0]) > 1:
        raise InputError("Without a run, `suggest` names images by their files. Pass their paths.")
    return pd.DataFrame(inputs)


@keras_defaults()
def suggest(
    inputs: Inputs,
    count: int = 20,
    *,
    progress: ProgressCallback | None = None,
    **settings: object,
) -> pd.DataFrame:
    """Chooses the examples that best cover a folder or a table, to be labelled first.

    Once there is a trained run, `Ensemble.suggest` chooses better.

    Args:
        inputs: A folder of images, a table, a data frame, or a list of image paths or texts.
        count: How many to choose.
        progress: Called with the share of the work done and a short text.
        **settings: `train`'s settings for reading and encoding the inputs.

    Returns:
        The chosen rows of the table or, for images, their paths in a column `input`.

    Raises:
        InputError: If no input can be read, or the images are not in files.

    Example:

    >>> suggest("new/", count=30)["input"]  # doctest: +SKIP
    """
    if count < 1:
        raise InputError(f"--count is 1 or more. Received: {count}.")
    pool = Pool(_path_or_table(plain_inputs(inputs)), Settings.from_keywords(settings))
    wanted = min(len(pool), MAX_COVERAGE_CANDIDATES)
    with shown_progress(progress) as progress:
        for batch in (batch for batch in pool.batches() if len(pool.embeddings) < wanted):
            progress(len(pool.embeddings) / wanted, f"{len(pool.embeddings)}/{wanted} inputs")
            pool.read(batch)
    if not pool.embeddings:
        raise InputError(f"No input can be read: {next(iter(pool.errors.values()))}.")
    chosen = select_for_coverage(np.array(list(pool.embeddings.values())), [], count)
    rows = np.array(list(pool.embeddings))[chosen]
    index = inputs.index[rows] if isinstance(inputs, pd.DataFrame | pd.Series) else range(len(rows))
    if pool.file_path(rows[0]):
        return pd.DataFrame({"input": list(map(pool.name, rows))}, index)
    return pool.cells.iloc[rows].set_axis(index)
