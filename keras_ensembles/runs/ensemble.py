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

from keras_ensembles.config import machine
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.data.unlabelled import Chunk, Inputs, read_chunks
from keras_ensembles.deploy.distillation.distill import distill
from keras_ensembles.deploy.exports.formats import export
from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.deploy.serving.extra import check_installed
from keras_ensembles.deploy.serving.handle import ServerHandle
from keras_ensembles.ensemble.averaging import members_of
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import no_progress
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.evaluation import evaluate
from keras_ensembles.inspection.explanations import explain
from keras_ensembles.inspection.report.page import check_page_path, write_evaluation
from keras_ensembles.runs.prediction_tables import PredictionTables, checked_coverage
from keras_ensembles.storage import folder

_MAX_QUANTIZATION_SAMPLES = 500


class Ensemble:
    """A trained ensemble. `train` and `load` return one; do not construct it yourself.

    Wherever a method takes `inputs`, they may be a path (an image, a folder of images, an `.npz`
    file or a table), a list of image paths, an array or a list of images, an array of rows, or a
    data frame. A run with several inputs takes a table, in which an image is its file's path.

    Wherever it takes `**reading`, those are `train`'s settings for reading a file, such as
    `encoding`, `sheet` or `decimal`.

    Example:

    >>> ensemble = load("runs/photos")  # doctest: +SKIP
    >>> ensemble.predict("new/")[["input", "label", "confidence"]]  # doctest: +SKIP
    """

    def __init__(self, predictor: Predictor, run_dir: Path) -> None:
        self._predictor, self._run_dir = predictor, run_dir.absolute()
        self._config, self._metrics = folder.read_records(run_dir)

    @property
    def model(self) -> keras.Model:
        """The averaging model, as in `ensemble.keras`.

        It returns the members' weighted mean scores before calibration, and takes images with
        pixels from 0 to 255. It does not decode files, fit a pixel range or resize with
        antialiasing, as `predict` does, so images that were resized in another way can score a
        few points lower. For a model that agrees with `predict` on raw inputs, use `export`.
        """
        return self._predictor.whole_model

    @property
    def members(self) -> list[keras.Model]:
        """The members, each as a model from its own feature blocks to logits."""
        return members_of(self.model)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes, of the labels, or of the regression target."""
        return self._predictor.target.names

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._metrics

    def predict(
        self,
        inputs: Inputs,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predicts, and says how sure each prediction is.

        Args:
            inputs: What to predict.
            coverage: How often a prediction set or interval should hold the truth. Default: 0.9.
            probabilities: Whether to add a column for each class.
            keep_columns: Columns of a table to carry through to the result.
            min_accuracy: Adds a column `accept`, for predictions that together reach this accuracy.
            min_recall: Adds a column `flagged`, which catches this share of a class or label. It
                is written as `"ill:0.95"` or `("ill", 0.95)`.
            **reading: How to read the file.

        Returns:
            A row for each input, with the columns of the `predict` command. An input that cannot
            be read has its reason in the column `error`.

        Raises:
            InputError: If the inputs lack something that the run needs, or an option does not
                apply to this run.

        Example:

        >>> ensemble.predict("patients.csv", min_recall=("ill", 0.95))  # doctest: +SKIP
        """
        tables = self.predict_chunks(
            inputs,
            coverage=coverage,
            probabilities=probabilities,
            keep_columns=keep_columns,
            min_accuracy=min_accuracy,
            min_recall=min_recall,
            **reading,
        )
        return pd.concat(tables, ignore_index=True)

    def predict_chunks(
        self,
        inputs: Inputs,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """Yields the rows of `predict` a few hundred at a time, for inputs too large for memory.

        It takes the same arguments and raises the same errors as `predict`.
        """
        tables = PredictionTables(
            self._predictor, coverage, probabilities, min_accuracy, min_recall
        )
        yield from tables.tables(self._chunks(inputs, keep_columns, reading), check_drift=True)

    def suggest(
        self,
        inputs: Inputs,
        count: int = 20,
        *,
        keep_columns: Sequence[str] = (),
        progress: ProgressCallback | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Chooses the unlabelled inputs that are most worth labelling next.

        Args:
            inputs: The unlabelled inputs.
            count: How many to choose.
            keep_columns: Columns of a table to carry through to the result.
            progress: Called with the share of the work done and a short text.
            **reading: How to read the file.

        Returns:
            The rows of `predict` for those inputs, the most useful first.

        Raises:
            InputError: If no input is both readable and new to the run.

        Example:

        >>> ensemble.suggest("new/", count=10)["input"]  # doctest: +SKIP
        """
        chunks = self._chunks(inputs, keep_columns, reading)
        return PredictionTables(self._predictor).suggestions(chunks, count, progress or no_progress)

    def explain(
        self,
        output: str | os.PathLike[str],
        inputs: Inputs | None = None,
        *,
        progress: ProgressCallback | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Writes a heat map for each image, and the effect and the importance of other inputs.

        Args:
            output: The folder to write.
            inputs: What to explain. Default: the report's images, or the training rows.
            progress: Called with the share of the work done and a short text.
            **reading: How to read the file.

        Returns:
            The permutation importances if there are any, or else each row's attributions, or
            else the table of heat maps.

        Raises:
            InputError: If `output` holds anything other than earlier explanations.

        Example:

        >>> ensemble.explain("why/", "new.csv")  # doctest: +SKIP
        """
        stored = folder.read_report_data(self._run_dir, self._config) if inputs is None else {}
        settings, progress = self._settings(reading), progress or no_progress
        return explain(self._predictor, stored, inputs, Path(output), settings, progress)

    def evaluate(
        self,
        dataset: Source | None = None,
        *,
        output: str | os.PathLike[str] | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Scores the ensemble on labelled data, less any examples that it was trained on.

        Args:
            dataset: Anything that `train` takes. Its test split is scored or, without one, all of
                it. By default the run's own test split is scored again, and a run that has none
                gives its cross-validated metrics.
            output: An HTML page to write, which shows the mistakes.
            **reading: How to read the data.

        Returns:
            The metrics, with the keys of `metrics.json`.

        Raises:
            InputError: If the data lacks an input that the run needs, or has an unknown label.

        Example:

        >>> ensemble.evaluate("more_photos/")["accuracy"]  # doctest: +SKIP
        """
        own_source = self._config["dataset"]
        if dataset is None and (own_source is None or self._metrics["method"] == "cross_fitting"):
            return self._metrics
        is_own_data = dataset is None or (
            isinstance(dataset, str | os.PathLike)
            and own_source in (dataset, os.path.abspath(dataset))
        )
        source, settings = dataset, self._settings(reading)
        if is_own_data or source is None:
            source, settings = (
                own_source,
                Settings.from_keywords(self._config["settings"] | reading),
            )
        if output:
            check_page_path(Path(output))
        metrics, page_data = evaluate(self._predictor, self._metrics, source, settings, is_own_data)
        if output and page_data:
            title = Path(source).name if isinstance(source, str | os.PathLike) else "other data"
            write_evaluation(Path(output), title, self._predictor.target, metrics, page_data)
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
        inputs: Inputs | None = None,
    ) -> float:
        """Writes the ensemble for another runtime, after checking it against `predict`.

        Args:
            output: The file or folder to write.
            format: `saved_model`, `tflite` or `onnx`.
            coverage: The coverage of the prediction sets or intervals. Default: 0.9.
            unfamiliarity: Whether to include the out-of-distribution score.
            label: Whether to include the label as text. Default: yes, except for `tflite`.
            quantize: Whether to store 8-bit weights. It is for `tflite` only.
            inputs: What a quantized export is checked on. Default: the run's own data.

        Returns:
            The largest difference in a score that the check found.

        Raises:
            InputError: If the format cannot hold this run, or the export fails the check.

        Example:

        >>> ensemble.export("model.onnx", "onnx")  # doctest: +SKIP
        """
        options = Options(
            checked_coverage(self._predictor, coverage), unfamiliarity, label, quantize
        )
        samples = self._quantization_samples(inputs)
        return export(self._predictor, Path(output), format, options, samples)

    def distill(
        self,
        inputs: Inputs,
        output: str | os.PathLike[str],
        *,
        dataset: Source | None = None,
        student: str | os.PathLike[str] | None = None,
        progress: ProgressCallback | None = None,
    ) -> "Ensemble":
        """Fine-tunes one small network on this run's predictions, and saves it as a run.

        Args:
            inputs: Unlabelled images.
            output: The new run's folder.
            dataset: This run's labelled data, if that has moved or was given as arrays.
            student: The name or folder of the backbone to fine-tune. Default: MobileNetV3-Large.
            progress: Called with the share of the work done and a short text.

        Returns:
            The small network's run.

        Raises:
            InputError: If this run has inputs other than one image, or the images are too few.
            TrainingError: If the loss diverges.

        Example:

        >>> small = ensemble.distill("unlabelled/", "runs/photos-small")  # doctest: +SKIP
        """
        read, output = functools.partial(read_chunks, inputs), Path(output).expanduser()
        progress = progress or no_progress
        predictor = distill(
            self._predictor, self._run_dir, dataset, read, output, student, progress
        )
        return Ensemble(predictor, output)

    def serve(
        self, host: str = "127.0.0.1", port: int = 8000, *, allowed_hosts: Sequence[str] = ()
    ) -> ServerHandle:
        """Serves predictions over HTTP, with a page to try them on, until it is interrupted.

        In a notebook, it starts the server in the background and returns at once.

        Args:
            host: The address to listen on. Beyond this machine, clients need a token.
            port: The port. With 0, any free one is taken.
            allowed_hosts: Host names to respond to, besides `localhost` and IP addresses.

        Returns:
            A handle with the page's `url`, the `token` if there is one, and `stop()`.

        Raises:
            InputError: If the `serve` extra is missing, or the address is in use.

        Example:

        >>> ensemble.serve(port=8080)  # doctest: +SKIP
        """
        check_installed("serve")
        from keras_ensembles.deploy.serving.server import serve

        name = self._run_dir.name
        return serve(self._prediction_tables, self._predictor, name, host, port, allowed_hosts)

    def _prediction_tables(self, **options: Any) -> PredictionTables:
        return PredictionTables(self._predictor, **options)

    def _quantization_samples(self, inputs: Inputs | None) -> Iterator[pd.DataFrame]:
        """Yields some of `inputs` or, without any, of the run's own data if it is still there."""
        own_source = self._config["dataset"]
        if inputs is not None:
            batches = (chunk.rows for chunk in self._chunks(inputs, (), {}) if len(chunk.rows))
            for rows in itertools.islice(batches, 2):
                yield rows[: _MAX_QUANTIZATION_SAMPLES // 2]
        elif own_source is not None:
            with contextlib.suppress(InputError):
                settings = Settings.from_keywords(self._config["settings"])
                split = open_dataset(own_source, settings, self._predictor.schema).splits[-1]
                step = len(split.labels) // _MAX_QUANTIZATION_SAMPLES + 1
                indices = np.arange(0, len(split.labels), step)
                yield from map(split.read, np.array_split(indices, len(indices) // 32 + 1))

    def _chunks(
        self, inputs: Inputs, keep: Sequence[str], reading: dict[str, Any]
    ) -> Iterator[Chunk]:
        keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        return read_chunks(
            inputs, self._predictor.schema.with_settings(self._settings(reading)), keep
        )

    def _settings(self, reading: dict[str, Any]) -> Settings:
        """Returns the run's settings for another file, without those that were for its own file."""
        unset = dict.fromkeys((*READING_SETTINGS, "group_pattern"))
        return Settings.from_keywords(self._config["settings"] | unset | reading)


def load(run_dir: str | os.PathLike[str]) -> Ensemble:
    """Opens a finished run. Nothing in the folder is executed.

    Args:
        run_dir: The folder that `train` or `distill` wrote, with this release or an earlier one.

    Returns:
        The trained ensemble.

    Raises:
        InputError: If the folder holds no finished run, is damaged, or is from a later release.

    Example:

    >>> load("runs/photos").class_names  # doctest: +SKIP
    ('cat', 'dog')
    """
    machine.share_gpus()
    config, _ = folder.read_records(Path(run_dir))
    return Ensemble(folder.load_predictor(Path(run_dir), config), Path(run_dir))
