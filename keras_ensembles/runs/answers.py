"""The table that `predict` gives, and the part of it that `suggest` picks."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from keras_ensembles.analysis.suggestions import margins, most_useful
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.errors import InputError
from keras_ensembles.predictor import Predictor
from keras_ensembles.sources.unlabelled import Chunk
from keras_ensembles.uncertainty.calibration import DEFAULT_COVERAGE

_log = logging.getLogger(__name__)


class Answering:
    """Checks the options once, and then answers chunk after chunk."""

    def __init__(
        self,
        predictor: Predictor,
        coverage: float | None = None,
        probabilities: bool = False,
        min_accuracy: float | None = None,
    ) -> None:
        self._predictor, self._probabilities = predictor, probabilities
        self._coverage, self._threshold = checked_coverage(predictor, coverage), None
        if min_accuracy is not None:
            if predictor.acceptance is None:
                raise InputError(
                    "--min_accuracy needs the held-out answers, which this run does not hold. Run "
                    "its `train` again, with --folds=5 and --overwrite if it had no folds."
                )
            self._threshold = predictor.acceptance.threshold(min_accuracy)
            if shortfall := predictor.acceptance.shortfall(min_accuracy):
                _log.warning(shortfall)

    def tables(self, chunks: Iterable[Chunk]) -> Iterator[pd.DataFrame]:
        for chunk in _some(chunks):
            encoded = self._predictor.encoder.encode(chunk.raw) if len(chunk.raw) else chunk.raw
            yield self._answer(chunk, encoded)[0]

    def suggestions(
        self, chunks: Iterable[Chunk], count: int, progress: ProgressCallback
    ) -> pd.DataFrame:
        if count < 1:
            raise InputError(f"--count is 1 or more. Received: {count}.")
        predictor, tables, found, seen = self._predictor, [], [], 0
        for chunk in (chunk for chunk in _some(chunks) if len(chunk.raw)):
            encoded = predictor.encoder.encode(chunk.raw, progress)
            table, scores = self._answer(chunk, encoded)
            new, seen = ~predictor.were_trained_on(chunk.raw, encoded), seen + len(encoded)
            tables.append(table[table["error"] == ""][new])
            places = predictor.unfamiliarity.places(predictor.encoder.statistics(encoded))
            found.append((margins(scores)[new], places[new]))
        if not sum(map(len, tables)):
            raise InputError(f"Of the inputs, {seen:,} can be read and none is new to this run.")
        margin, places = map(np.concatenate, zip(*found, strict=True))
        picks = most_useful(margin, places, predictor.unfamiliarity.reference, count)
        if len(picks) < count:
            _log.warning("Only %d inputs are new, and no near copy of another.", len(picks))
        return pd.concat(tables).iloc[picks].reset_index(drop=True)

    def _answer(self, chunk: Chunk, encoded: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        predictor, read = self._predictor, np.flatnonzero([not error for error in chunk.errors])
        answers, scores = pd.DataFrame(), np.empty((0, len(predictor.class_names)))
        if len(read):
            answers, scores = predictor.predictions(encoded, self._coverage)
        columns = ["label", "confidence", "disagreement", "prediction_set"]
        columns = [*columns[: 4 if predictor.calibration else 3], "unfamiliarity", "unfamiliar"]
        table = answers.set_index(read).reindex(range(len(chunk.names)), columns=columns)
        table.insert(0, "input", chunk.names)
        table["error"] = chunk.errors
        if self._threshold is not None:
            # The held-out answers promise nothing for inputs unlike theirs.
            table["accept"] = (table["confidence"] >= self._threshold) & table["unfamiliar"].eq(
                False
            )
        if self._probabilities:
            names = [f"probability_{name}" for name in predictor.class_names]
            table = table.join(pd.DataFrame(scores, read, names))
        if chunk.kept is not None:
            kept = chunk.kept.rename(columns=lambda name: name + "_given" * (name in table))
            table = pd.concat([table, kept.reset_index(drop=True)], axis=1)
        return table, scores


def checked_coverage(predictor: Predictor, coverage: float | None) -> float:
    if coverage is not None and predictor.calibration is None:
        raise InputError("--coverage needs a calibrated run. Train with --folds=5.")
    coverage = DEFAULT_COVERAGE if coverage is None else coverage
    if predictor.calibration and (shortfall := predictor.calibration.shortfall(coverage)):
        _log.warning(shortfall)
    return coverage


def _some(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    chunk = None
    for chunk in chunks:
        yield chunk
    if chunk is None:
        raise InputError("There is nothing to predict: no image or row was found in the inputs.")
