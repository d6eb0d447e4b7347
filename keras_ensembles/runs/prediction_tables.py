"""The table that `predict` gives, and the part of it that `suggest` picks."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.tables.notes import row_notes
from keras_ensembles.data.unlabelled import Chunk
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.active_learning import select_by_margin
from keras_ensembles.inspection.drift import DriftDetector, warning
from keras_ensembles.targets.target import DEFAULT_COVERAGE, Outputs, coverage_warning

_log = logging.getLogger(__name__)


class PredictionTables:
    """Checks the options once, and then answers chunk after chunk."""

    def __init__(
        self,
        predictor: Predictor,
        coverage: float | None = None,
        probabilities: bool = False,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
    ) -> None:
        self._predictor, self._probabilities, target = predictor, probabilities, predictor.target
        self._coverage = checked_coverage(predictor, coverage)
        self._threshold = (
            None if min_accuracy is None else target.confidence_threshold(min_accuracy)
        )
        self._screening = (
            None if min_recall is None else target.recall_threshold(*_named_share(min_recall))
        )
        if probabilities and not target.has_probabilities:
            raise InputError(
                f"--probabilities is for classes, and this run predicts {target.description}."
            )

    def tables(
        self, chunks: Iterable[Chunk], batch: DriftDetector | None = None
    ) -> Iterator[pd.DataFrame]:
        """With a `batch`, it says in the end whether the inputs differ from the training data."""
        for chunk in _some(chunks):
            # Where no input can be read, a made-up one gives the columns.
            raw = chunk.raw if len(chunk.raw) else next(self._predictor.encoder.probes())[0]
            encoded = self._predictor.encoder.encode(raw)
            table, outputs = self._answer(chunk, raw, encoded)
            if batch and len(chunk.raw):
                batch.add(raw, encoded, outputs)
            yield table
        if batch and (differences := batch.differences()):
            _log.warning(warning(differences), extra={"in_summary": True})

    def suggestions(
        self, chunks: Iterable[Chunk], count: int, progress: ProgressCallback
    ) -> pd.DataFrame:
        if count < 1:
            raise InputError(f"--count is 1 or more. Received: {count}.")
        predictor, tables, found, seen = self._predictor, [], [], 0
        for chunk in (chunk for chunk in _some(chunks) if len(chunk.raw)):
            encoded = predictor.encoder.encode(chunk.raw, progress)
            table, outputs = self._answer(chunk, chunk.raw, encoded)
            new, seen = (
                ~predictor.known.includes(chunk.raw, encoded, predictor.encoder),
                seen + len(encoded),
            )
            tables.append(table[table["error"] == ""][new])
            places = predictor.known.place(predictor.encoder.statistics(encoded))
            found.append((predictor.target.margin(outputs)[new], places[new]))
        if not sum(map(len, tables)):
            raise InputError(f"Of the inputs, {seen:,} can be read and none is new to this run.")
        margin, places = map(np.concatenate, zip(*found, strict=True))
        picks = select_by_margin(margin, places, predictor.known.places, count)
        if len(picks) < count:
            _log.warning("Only %d inputs are new, and no near copy of another.", len(picks))
        return pd.concat(tables).iloc[picks].reset_index(drop=True)

    def single_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For rows that have been read, each as if it were a table of its own."""
        columns, _ = self._columns(rows, self._predictor.encoder.encode_few(rows))
        return pd.DataFrame({"input": "0"} | columns, copy=False)

    def _columns(self, raw: Any, encoded: np.ndarray) -> tuple[dict[str, Any], Outputs]:
        predictor, target = self._predictor, self._predictor.target
        notes, odd = row_notes(raw, predictor.schema) if predictor.schema.columns else (None, None)
        outputs = predictor.predict(encoded, self._coverage, odd)
        columns = target.columns(outputs) | {n: outputs[n] for n in ("unfamiliarity", "unfamiliar")}
        columns["error"] = ""
        if self._threshold is not None:
            # The held-out answers promise nothing for inputs unlike theirs.
            columns["accept"] = (outputs["confidence"] >= self._threshold) & ~outputs["unfamiliar"]
        if self._screening:
            place, threshold = self._screening
            columns["flagged"] = (outputs["scores"][:, place] >= threshold) | outputs["unfamiliar"]
        if self._probabilities:
            columns |= {
                f"probability_{n}": outputs["scores"][:, k] for k, n in enumerate(target.names)
            }
        return columns | ({} if notes is None else {"note": notes}), outputs

    def _answer(self, chunk: Chunk, raw: Any, encoded: np.ndarray) -> tuple[pd.DataFrame, Outputs]:
        columns, outputs = self._columns(raw, encoded)
        read = np.flatnonzero([not error for error in chunk.errors])
        table = pd.DataFrame(columns)[: len(read)].set_index(read).reindex(range(len(chunk.names)))
        table = table.astype(dict.fromkeys(table.select_dtypes("float32"), float))
        table.insert(0, "input", chunk.names)
        table["error"] = chunk.errors
        # An input that cannot be read goes to a person.
        unread = {"accept": False, "flagged": True, "note": ""}
        for name in unread.keys() & set(table):
            table[name] = [unread[name] if pd.isna(value) else value for value in table[name]]
        if chunk.kept is not None:
            kept = chunk.kept.rename(columns=lambda name: name + "_given" * (name in table))
            table = pd.concat([table, kept.reset_index(drop=True)], axis=1)
        return table, outputs


def checked_coverage(predictor: Predictor, coverage: float | None) -> float:
    calibration = predictor.target.calibration
    if coverage is not None and calibration is None:
        raise InputError("--coverage needs a calibrated run. Train with --folds=5.")
    coverage = DEFAULT_COVERAGE if coverage is None else coverage
    if calibration and (note := coverage_warning(len(calibration), coverage)):
        _log.warning("%s So nothing is ruled out.", note)
    return coverage


def _named_share(given: str | tuple[str, float]) -> tuple[str, float]:
    name, share = given.rpartition(":")[::2] if isinstance(given, str) else given
    try:
        return name, float(share)
    except ValueError:
        raise InputError(f"--min_recall is written as ill:0.95. Received: {given!r}.") from None


def _some(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    chunk = None
    for chunk in chunks:
        yield chunk
    if chunk is None:
        raise InputError("There is nothing to predict: no image or row was found in the inputs.")
