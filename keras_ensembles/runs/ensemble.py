"""A finished run, as Python users hold it."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.export.formats import export
from keras_ensembles.models.ensemble import members_of
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs import folder
from keras_ensembles.runs.evaluation import evaluate
from keras_ensembles.sources.opening import Source
from keras_ensembles.sources.unlabelled import read_chunks
from keras_ensembles.uncertainty.calibration import DEFAULT_COVERAGE

_log = logging.getLogger(__name__)


class Ensemble:
    """A trained ensemble. `train` and `load` make one; do not construct it."""

    def __init__(
        self, predictor: Predictor, config: dict[str, Any], metrics: dict[str, Any]
    ) -> None:
        self._predictor, self._config, self._metrics = predictor, config, metrics

    @property
    def model(self) -> keras.Model:
        """The averaging model, as in `ensemble.keras`."""
        return self._predictor.model

    @property
    def members(self) -> list[keras.Model]:
        """The members, as models from preprocessed inputs to logits."""
        return members_of(self.model)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._predictor.class_names

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._metrics

    def predict(
        self, inputs: Any, *, coverage: float | None = None, **reading: Any
    ) -> pd.DataFrame:
        """A row per input, with the columns of the `predict` command.

        `inputs` is a path, a list of image paths, images or rows. `reading` is as its flags.
        """
        return pd.concat(
            self.predict_chunks(inputs, coverage=coverage, **reading), ignore_index=True
        )

    def predict_chunks(
        self, inputs: Any, *, coverage: float | None = None, **reading: Any
    ) -> Iterator[pd.DataFrame]:
        """As `predict`, a few hundred rows at a time, for inputs that do not fit in memory."""
        predictor = self._predictor
        if coverage is not None and predictor.calibration is None:
            raise InputError("--coverage needs a calibrated run. Train with --folds=5.")
        coverage = DEFAULT_COVERAGE if coverage is None else coverage
        if predictor.calibration and (shortfall := predictor.calibration.shortfall(coverage)):
            _log.warning(shortfall)
        columns = ["label", "confidence", "disagreement", "prediction_set"]
        columns = [*columns[: 4 if predictor.calibration else 3], "unfamiliarity", "unfamiliar"]
        chunk = None
        for chunk in read_chunks(inputs, predictor.encoder.layout, self._settings(reading)):
            read = np.flatnonzero([not error for error in chunk.errors])
            answers = predictor.predictions(chunk.raw, coverage) if len(read) else pd.DataFrame()
            table = answers.set_index(read).reindex(range(len(chunk.names)), columns=columns)
            table.insert(0, "input", chunk.names)
            yield table.assign(error=chunk.errors)
        if chunk is None:
            raise InputError(
                "There is nothing to predict: no image or row was found in the inputs."
            )

    def evaluate(self, dataset: Source | None = None, **reading: Any) -> dict[str, Any]:
        """Metrics on `dataset`'s test split, or on all of it if it has none.

        Without a data set, the run's own test split is scored again. A run that has none gives
        its cross-fitted metrics. `reading` takes `train`'s settings for reading data.
        """
        own = self._config["dataset"]
        if dataset is None and (own is None or self._metrics["method"] == "cross_fitting"):
            return self._metrics
        if dataset is None or (
            isinstance(dataset, str | os.PathLike) and own in (dataset, os.path.abspath(dataset))
        ):
            settings = Settings.from_keywords(self._config["settings"] | reading)
            return evaluate(self._predictor, own, settings, own_data=True)
        return evaluate(self._predictor, dataset, self._settings(reading), own_data=False)

    def export(self, output: str | os.PathLike[str], format: str = "saved_model") -> float:
        """Writes a `saved_model` or `tflite` export, after checking it against the ensemble.

        Returns the largest difference in a score that the check found.
        """
        return export(self._predictor, Path(output), format)

    def _settings(self, reading: dict[str, Any]) -> Settings:
        """For other files than the run's own, which need not share its encoding or its sheet."""
        own_file = dict.fromkeys(("encoding", "sheet", "group_pattern"))
        return Settings.from_keywords(self._config["settings"] | own_file | reading)


def load(run_dir: str | os.PathLike[str]) -> Ensemble:
    """Opens a finished run. Nothing in the folder is executed."""
    config, metrics = folder.read_records(Path(run_dir))
    return Ensemble(folder.load_predictor(Path(run_dir), config), config, metrics)
