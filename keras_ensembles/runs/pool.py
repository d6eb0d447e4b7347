"""Unlabelled inputs as points whose distances mean something. It needs no run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.images.image_files import display_name, find_images
from keras_ensembles.data.images.path_tables import named_images
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.table_files import read_cells
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.data.tables.tables import table_dataset
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.encoders.backbones.encoder import Backbones
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.out_of_distribution import focused
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import no_progress
from keras_ensembles.ensemble.recipes.tuned_tables import TunedTables
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.active_learning import MAX_COVERAGE_CANDIDATES, select_for_coverage

_MOST_INPUTS, _AT_ONCE = 30_000, 16


class Pool:
    """Image files, or a table's rows. With a `predictor`, they are read and encoded as by it."""

    encoder: Encoder

    def __init__(
        self, inputs: Path, settings: Settings, predictor: Predictor | None = None
    ) -> None:
        if not inputs.exists():
            raise InputError(f"{inputs} does not exist. Check the path.")
        self.schema = (predictor.schema if predictor else Schema()).overruled(settings)
        self.paths: list[Path] = []
        self.cells = pd.DataFrame()
        if inputs.is_dir() or inputs.suffix.lower() not in TABLE_SUFFIXES:
            self.paths = list(find_images(inputs)) if inputs.is_dir() else [inputs]
        else:
            cells = read_cells(inputs, self.schema.names(), self.schema)
            cells = cells[(cells != "").any(axis=1) & ~cells.index.isin(cells.attrs["errors"])]
            if not self.schema.columns and (named := named_images(inputs, cells, alone=False)):
                self.paths = named
            else:
                self.cells = cells
        if not 0 < len(self) <= _MOST_INPUTS:
            raise InputError(f"{inputs} has {len(self):,} inputs, and needs 1 to {_MOST_INPUTS:,}.")
        if predictor:
            if bool(self.paths) != bool(self.schema.shape):
                raise InputError(f"The run is for other inputs than {inputs}. Leave out --run_dir.")
            self.encoder = predictor.encoder
        elif self.paths:
            self.encoder = Backbones.pretrained(settings)
            self.schema = Schema(self.encoder.shape).overruled(settings)
        else:
            stand_ins = pd.Series(np.arange(len(self)) % 2).astype(str)
            dataset = table_dataset(inputs.name, self.cells, stand_ins, settings, self.schema)
            self.encoder = TunedTables().encoder(dataset.train.read_all(), dataset, settings)
            self.schema = dataset.schema
        self.points: dict[int, np.ndarray] = {}  # Of the inputs that have been read so far.
        self.errors: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.paths) or len(self.cells)

    def name(self, row: int) -> str:
        return display_name(self.paths[row]) if self.paths else f"line {self.cells.index[row]}"

    def batches(self, first: Sequence[int] = ()) -> list[list[int]]:
        """The rest come in a random order, so that a part of them stands for all."""
        rows = list(
            dict.fromkeys([*first, *np.random.RandomState(0).permutation(len(self)).tolist()])
        )
        size = _AT_ONCE * (1 if self.paths else 16)
        return [rows[at : at + size] for at in range(0, len(rows), size)]

    def read(self, rows: list[int]) -> None:
        given = [self.paths[row] for row in rows] if self.paths else self.cells.iloc[rows]
        (chunk,) = read_chunks(given, self.schema)
        self.errors |= {row: error for row, error in zip(rows, chunk.errors, strict=True) if error}
        if len(chunk.raw):
            statistics = np.asarray(
                self.encoder.statistics(self.encoder.encode(chunk.raw, no_progress))
            )
            # An image's first layers tell only whether it is a picture at all.
            views = self.encoder.lenses[: 1 if self.paths else None]
            points = np.hstack([focused(statistics, x.stretches, x.by_angle) for x in views])
            self.points.update(
                zip((row for row in rows if row not in self.errors), points, strict=True)
            )


def suggest(
    inputs: str | os.PathLike[str],
    count: int = 20,
    *,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The `count` inputs that best cover a folder or a table. Label these first."""
    if count < 1:
        raise InputError(f"--count is 1 or more. Received: {count}.")
    pool = Pool(Path(inputs).expanduser(), Settings.from_keywords(settings))
    wanted = min(len(pool), MAX_COVERAGE_CANDIDATES)
    for rows in (rows for rows in pool.batches() if len(pool.points) < wanted):
        (progress or no_progress)(len(pool.points) / wanted, f"{len(pool.points)}/{wanted} inputs")
        pool.read(rows)
    if not (rows := list(pool.points)):
        raise InputError(f"No input can be read: {next(iter(pool.errors.values()))}.")
    picks = np.array(rows)[select_for_coverage(np.array(list(pool.points.values())), [], count)]
    names = pd.DataFrame({"input": list(map(pool.name, picks))})
    return names if pool.paths else pool.cells.iloc[picks].reset_index(drop=True)
