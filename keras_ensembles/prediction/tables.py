"""Builds the table that `predict` returns, and picks the rows of it that `suggest` returns."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import Features
from keras_ensembles.data.images.image_columns import takes_only_an_image
from keras_ensembles.data.tables.rows import row_notes
from keras_ensembles.data.unlabelled import Chunk
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.prediction.active_learning import select_by_margin
from keras_ensembles.prediction.drift import DriftDetector, drift_warning
from keras_ensembles.prediction.heat_maps import HEAT_MAP, heat_maps
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.regions import MaskFolder, Outline, outlines, patch_encoder
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE, Columns, Outputs
from keras_ensembles.targets.rules import Rules
from keras_ensembles.targets.target import coverage_warning

_log = get_logger(__name__)

# An input that cannot be read is passed to a person.
_VALUES_IF_UNREADABLE = {"accept": False, "flagged": True, "anomalous": True, "note": ""}

# This computes further columns from some rows, their features and their outputs.
MoreColumns = Callable[[pd.DataFrame, Features, Outputs], Columns]


class PredictionTables:
    """Checks the options of `predict` once, and then makes a table for each chunk.

    Attributes:
        predictor: The run's predictor.
        rules: The decision rules that it applies.
    """

    def __init__(
        self,
        predictor: Predictor,
        coverage: float | None = None,
        probabilities: bool = False,
        rules: Rules | None = None,
        more_columns: MoreColumns | None = None,
        masks: Path | None = None,
    ) -> None:
        target, self._more_columns = predictor.target, more_columns
        self.predictor, self._probabilities = predictor, probabilities
        self._coverage, self.rules = checked_coverage(predictor, coverage), rules or Rules()
        self._patches = patch_encoder(predictor.preprocessor)
        if masks and not self._patches:
            raise InputError("--masks is for runs that look for defects, and this one does not.")
        self._masks = masks and MaskFolder(masks)
        if probabilities and not target.has_probabilities:
            raise InputError(
                f"--probabilities is for classes, and this run predicts {target.description}."
            )

    def tables(
        self, chunks: Iterable[Chunk], check_drift: bool = False, with_heat_maps: bool = False
    ) -> Iterator[pd.DataFrame]:
        """Yields a table for each chunk.

        Args:
            chunks: The inputs.
            check_drift: Whether to warn at the end if they differ from the training data.
            with_heat_maps: Whether to add the column `HEAT_MAP`, for the first file input.
        """
        preprocessor, drift = self.predictor.preprocessor, DriftDetector(self.predictor)
        self.predictor.start()
        done = 0
        for chunk in _at_least_one(chunks):
            # If no input can be read, synthetic ones give the table its columns.
            rows = chunk.rows if len(chunk.rows) else preprocessor.synthetic_inputs()[0]
            if with_heat_maps and (files := self.predictor.schema.files):
                grids, features = heat_maps(self.predictor, rows, files[0])
                table, outputs = self._table(chunk, rows, features)
                table[HEAT_MAP] = pd.Series(
                    list(grids[: len(chunk.rows)]), _readable(chunk), object
                )
            else:
                features = preprocessor.encode(rows)
                table, outputs = self._table(chunk, rows, features)
            if check_drift and len(chunk.rows):
                drift.add(rows, features, outputs)
            numbers = pd.RangeIndex(done, done := done + len(table))
            yield table.set_axis(numbers if chunk.index is None else chunk.index)
        if differences := drift.differences():
            _log.warning(drift_warning(differences), extra={"in_summary": True})

    def single_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Predicts parsed rows with low latency, and numbers each as if it were a table alone."""
        columns, _ = self._columns(rows, self.predictor.preprocessor.encode(rows))
        return pd.DataFrame({"input": "0"} | columns, copy=False)

    def suggestions(
        self, chunks: Iterable[Chunk], count: int, progress: ProgressCallback
    ) -> pd.DataFrame:
        """Returns the rows of the `count` new inputs that are most worth labelling."""
        if count < 1:
            raise InputError(f"--count is 1 or more. Received: {count}.")
        predictor, readable = self.predictor, 0
        tables, margins, projections = [], [], []
        for chunk in (chunk for chunk in _at_least_one(chunks) if len(chunk.rows)):
            features = predictor.preprocessor.encode(chunk.rows, progress, use_cache=True)
            table, outputs = self._table(chunk, chunk.rows, features)
            is_new = ~predictor.was_trained_on(chunk.rows, features, or_equals=True)
            readable += len(chunk.rows)
            table = table if chunk.index is None else table.set_axis(chunk.index)
            tables.append(table[table["error"] == ""][is_new])
            margins.append(inspector(predictor.target).margin(outputs)[is_new])
            embedding = predictor.preprocessor.embedding(features)
            projections.append(predictor.reference.project(embedding)[is_new])
        if not sum(map(len, tables)):
            raise InputError(
                f"Of the inputs, {readable:,} can be read and none is new to this run."
            )
        picks = select_by_margin(
            np.concatenate(margins), np.vstack(projections), predictor.reference.projections, count
        )
        if len(picks) < count:
            _log.warning("Only %d inputs are new, and no near-duplicate of another.", len(picks))
        chosen = pd.concat(tables).iloc[picks]
        return chosen.reset_index(drop=True) if chunk.index is None else chosen

    def _columns(self, rows: pd.DataFrame, features: Features) -> tuple[Columns, Outputs]:
        predictor, target = self.predictor, self.predictor.target
        notes, out_of_range = row_notes(rows, predictor.schema)
        outputs = self.rules.apply(predictor.predict(features, self._coverage, out_of_range))
        scores, is_unfamiliar = outputs["scores"], outputs["unfamiliar"]
        columns = target.columns(outputs)
        columns |= {"unfamiliarity": outputs["unfamiliarity"], "unfamiliar": is_unfamiliar}
        columns["error"] = np.full(len(rows), "", object)
        columns |= self.rules.columns(outputs, target.names)
        if self._probabilities:
            columns |= {f"probability_{x}": scores[:, i] for i, x in enumerate(target.names)}
        if not takes_only_an_image(predictor.schema):  # An image has no notes.
            columns["note"] = notes
        if self._more_columns:
            columns |= self._more_columns(rows, features, outputs)
        return columns, outputs

    def _outline_columns(self, chunk: Chunk, found: list[Outline]) -> Columns:
        regions, paths = np.empty(len(found), object), np.full(len(found), "", object)
        for row, (place, size) in enumerate(zip(_readable(chunk), chunk.sizes, strict=True)):
            regions[row] = found[row].boxes(size)
            if self._masks:
                paths[row] = self._masks.write(chunk.names[place], found[row].mask(size))
        return {"regions": regions, "mask": paths} if self._masks else {"regions": regions}

    def _table(
        self, chunk: Chunk, rows: pd.DataFrame, features: Features
    ) -> tuple[pd.DataFrame, Outputs]:
        """Returns a row for each of the chunk's examples, including those that cannot be read."""
        columns, outputs = self._columns(rows, features)
        readable = _readable(chunk)
        if self._patches:
            columns |= self._outline_columns(chunk, outlines(self._patches, features, outputs))
        table = pd.DataFrame(columns)[: len(readable)].set_index(readable)
        table = table.reindex(range(len(chunk.names)))
        table = table.astype(dict.fromkeys(table.select_dtypes("float32"), float))
        table.insert(0, "input", chunk.names)
        table["error"] = chunk.errors
        for name in _VALUES_IF_UNREADABLE.keys() & set(table):
            table[name] = [_VALUES_IF_UNREADABLE[name] if pd.isna(x) else x for x in table[name]]
        if chunk.kept is not None:
            kept = chunk.kept.rename(columns=lambda x: f"{x}_given" if x in table else x)
            table = pd.concat([table, kept.reset_index(drop=True)], axis=1)
        return table, outputs


def checked_coverage(predictor: Predictor, coverage: float | None) -> float:
    """Returns the coverage to use, and warns if the run has too few examples to reach it."""
    calibration = predictor.target.calibration
    if not predictor.target.has_coverage:
        if coverage is not None:
            raise InputError("This run has no prediction sets or intervals. Leave out --coverage.")
        return DEFAULT_COVERAGE
    if coverage is not None and calibration is None:
        raise InputError("--coverage needs a calibrated run. Train with --folds=5.")
    coverage = DEFAULT_COVERAGE if coverage is None else coverage
    if calibration and (warning := coverage_warning(len(calibration), coverage)):
        _log.warning("%s So nothing is ruled out.", warning)
    return coverage


def _readable(chunk: Chunk) -> np.ndarray:
    return np.flatnonzero([not error for error in chunk.errors])


def _at_least_one(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    chunk = None
    for chunk in chunks:
        yield chunk
    if chunk is None:
        raise InputError("There is nothing to predict: no file or row was found in the inputs.")
