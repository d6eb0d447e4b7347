"""A finished run, as Python users hold it."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.data.unlabelled import Chunk, read_chunks
from keras_ensembles.deploy.distillation.distill import distill
from keras_ensembles.deploy.exports.formats import export
from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.deploy.serving.extra import check_installed
from keras_ensembles.ensemble.averaging import members_of
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import no_progress
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.drift import DriftDetector
from keras_ensembles.inspection.evaluation import evaluate
from keras_ensembles.inspection.explanations import explain
from keras_ensembles.inspection.report.page import check_page, write_evaluation
from keras_ensembles.runs.prediction_tables import PredictionTables, checked_coverage
from keras_ensembles.storage import folder

_SAMPLES = 500


class Ensemble:
    """A trained ensemble. `train` and `load` make one; do not construct it."""

    def __init__(self, predictor: Predictor, run_dir: Path) -> None:
        self._predictor, self._run_dir = predictor, run_dir.absolute()
        self._config, self._metrics = folder.read_records(run_dir)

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
        return self._predictor.target.names

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._metrics

    def predict(
        self,
        inputs: Any,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """A row per input, with the columns of the `predict` command, whose flags these are.

        `inputs` is a path, a list of image paths, images or rows.
        """
        answering = PredictionTables(
            self._predictor, coverage, probabilities, min_accuracy, min_recall
        )
        return pd.concat(
            answering.tables(
                self._chunks(inputs, keep_columns, reading), DriftDetector(self._predictor)
            ),
            ignore_index=True,
        )

    def predict_chunks(
        self,
        inputs: Any,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """As `predict`, a few hundred rows at a time, for inputs that do not fit in memory."""
        answering = PredictionTables(
            self._predictor, coverage, probabilities, min_accuracy, min_recall
        )
        yield from answering.tables(
            self._chunks(inputs, keep_columns, reading), DriftDetector(self._predictor)
        )

    def suggest(
        self,
        inputs: Any,
        count: int = 20,
        *,
        keep_columns: Sequence[str] = (),
        progress: ProgressCallback | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The rows of `predict` for the `count` inputs most worth labelling, best first."""
        chunks = self._chunks(inputs, keep_columns, reading)
        return PredictionTables(self._predictor).suggestions(chunks, count, progress or no_progress)

    def explain(
        self,
        output: str | os.PathLike[str],
        inputs: Any = None,
        *,
        progress: ProgressCallback | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Writes a folder of heat maps or of column importances, and returns its table."""
        evidence = folder.read_report_data(self._run_dir, self._config) if inputs is None else {}
        settings = self._settings(reading)
        return explain(
            self._predictor, evidence, inputs, Path(output), settings, progress or no_progress
        )

    def evaluate(
        self,
        dataset: Source | None = None,
        *,
        output: str | os.PathLike[str] | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Metrics on `dataset`'s test split, or on all of it, less what the run was trained on.

        Without a data set, the run's own test split is scored again. A run that has none gives
        its cross-fitted metrics. `output` names a page to write, with the mistakes. `reading`
        takes `train`'s settings for reading data.
        """
        own = self._config["dataset"]
        if dataset is None and (own is None or self._metrics["method"] == "cross_fitting"):
            return self._metrics
        is_own = dataset is None or (
            isinstance(dataset, str | os.PathLike) and own in (dataset, os.path.abspath(dataset))
        )
        stored = Settings.from_keywords(self._config["settings"] | reading)
        source, settings = own if is_own else dataset, stored if is_own else self._settings(reading)
        if output:
            check_page(Path(output))
        metrics, evidence = evaluate(self._predictor, self._metrics, source, settings, is_own)
        if output and evidence:
            title = Path(source).name if isinstance(source, str | os.PathLike) else "other data"
            write_evaluation(Path(output), title, self._predictor.target, metrics, evidence)
        return metrics

    def export(
        self,
        output: str | os.PathLike[str],
        format: str = "saved_model",
        *,
        coverage: float | None = None,
        unfamiliarity: bool = True,
        label: bool | None = None,
        quantize: bool = False,
        inputs: Any = None,
    ) -> float:
        """Writes a `saved_model`, `tflite` or `onnx` export, after checking it against `predict`.

        Returns the largest difference in a score that the check found. The other arguments are the
        flags of the `export` command.
        """
        options = Options(
            checked_coverage(self._predictor, coverage), unfamiliarity, label, quantize
        )
        return export(self._predictor, Path(output), format, options, self._samples(inputs))

    def distill(
        self,
        inputs: Any,
        output: str | os.PathLike[str],
        *,
        dataset: Source | None = None,
        student: str | os.PathLike[str] | None = None,
        progress: ProgressCallback | None = None,
    ) -> "Ensemble":
        """Tunes one small network to give this run's answers on `inputs`, and saves it as a run.

        `dataset` is this run's labelled data, if that has moved or was given as arrays.
        """
        read, output = functools.partial(read_chunks, inputs), Path(output).expanduser()
        options = dataset, read, output, student, progress or no_progress
        return Ensemble(distill(self._predictor, self._run_dir, *options), output)

    def serve(
        self, host: str = "127.0.0.1", port: int = 8000, *, allowed_hosts: Sequence[str] = ()
    ) -> None:
        """Answers HTTP requests until it is stopped. Beyond this machine, they need a token."""
        check_installed("serve")
        from keras_ensembles.deploy.serving.server import serve

        serve(self._answering, self._predictor, self._run_dir.name, host, port, allowed_hosts)

    def _answering(self, **options: Any) -> PredictionTables:
        return PredictionTables(self._predictor, **options)

    def _samples(self, inputs: Any) -> Iterator[Any]:
        """Up to 500 of `inputs` or, failing that, of the run's own data if it is still there."""
        schema, own = self._predictor.schema, self._config["dataset"]
        if inputs is not None:
            raws = (chunk.raw for chunk in self._chunks(inputs, (), {}) if len(chunk.raw))
            yield from (raw[: _SAMPLES // 2] for raw in itertools.islice(raws, 2))
        elif own is not None:
            with contextlib.suppress(InputError):
                dataset = open_dataset(
                    own, Settings.from_keywords(self._config["settings"]), schema
                )
                split = dataset.test or dataset.train
                rows = np.arange(0, len(split.labels), len(split.labels) // _SAMPLES + 1)
                yield from map(split.read, np.array_split(rows, len(rows) // 32 + 1))

    def _chunks(self, inputs: Any, keep: Sequence[str], reading: dict[str, Any]) -> Iterator[Chunk]:
        keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        return read_chunks(inputs, self._predictor.schema.overruled(self._settings(reading)), keep)

    def _settings(self, reading: dict[str, Any]) -> Settings:
        """For other files than the run's own, which the schema says how to read."""
        own_file = dict.fromkeys((*READING_SETTINGS, "group_pattern"))
        return Settings.from_keywords(self._config["settings"] | own_file | reading)


def load(run_dir: str | os.PathLike[str]) -> Ensemble:
    """Opens a finished run. Nothing in the folder is executed."""
    config, _ = folder.read_records(Path(run_dir))
    return Ensemble(folder.load_predictor(Path(run_dir), config), Path(run_dir))
