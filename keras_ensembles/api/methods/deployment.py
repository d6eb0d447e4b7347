"""The methods of `Ensemble` that export, distill and serve it."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from keras_ensembles.api.methods.stored_run import StoredRun
from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.in_memory import plain_inputs, plain_source
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.data.unlabelled import Inputs, read_chunks
from keras_ensembles.distillation.distill import distill
from keras_ensembles.errors import InputError
from keras_ensembles.exports.formats import export
from keras_ensembles.exports.graph import Options
from keras_ensembles.prediction.tables import PredictionTables, checked_coverage
from keras_ensembles.targets.costs import Costs
from keras_ensembles.targets.rules import RuleOptions, Rules
from keras_ensembles.web.serving.extra import check_installed
from keras_ensembles.web.serving.handle import ServerHandle

_MAX_QUANTIZATION_SAMPLES = 500
_CACHED_OPTIONS = 32  # The server keeps the thresholds of this many sets of options.


class DeploymentMethods(StoredRun):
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
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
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
            costs: As in `predict`. It adds the output `decision`.
            min_accuracy: As in `predict`. It adds the output `accept`.
            min_recall: As in `predict`. It adds the output `flagged`.
            false_alarms: As in `predict`.

        Returns:
            The largest difference in a score that the check found.

        Raises:
            InputError: If the format cannot hold this run, or the export fails the check.

        Example:

        >>> ensemble.export("model.onnx", "onnx")  # doctest: +SKIP
        """
        coverage = checked_coverage(self._predictor, coverage)
        rules = self._rules(RuleOptions(costs, min_accuracy, min_recall, false_alarms))
        options = Options(coverage, unfamiliarity, label, quantize, rules)
        samples = self._quantization_samples(inputs)
        return export(self._predictor, Path(output), format, options, samples)

    def distill(
        self,
        inputs: Inputs,
        output: str | os.PathLike[str],
        *,
        dataset: Source | None = None,
        student: str | os.PathLike[str] | keras.Model | None = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Fine-tunes one small network on this run's predictions, and saves it as a run.

        Args:
            inputs: Unlabelled images.
            output: The new run's folder.
            dataset: This run's labelled data, if that has moved or was given as arrays.
            student: The network to fine-tune, as for `backbone`. Default: MobileNetV3-Large.
            progress: Called with the share of the work done and a short text.

        Returns:
            The small network's run.

        Raises:
            InputError: If this run has inputs other than one image, or the images are too few.
            TrainingError: If the loss diverges.

        Example:

        >>> small = ensemble.distill("unlabelled/", "runs/photos-small")  # doctest: +SKIP
        """
        read, output = (
            functools.partial(read_chunks, plain_inputs(inputs)),
            Path(output).expanduser(),
        )
        if dataset is not None:
            dataset = plain_source(dataset, self._config["settings"].get("target") == "tags")
        with shown_progress(progress) as progress:
            predictor = distill(
                self._predictor, self._run_dir, dataset, read, output, student, progress
            )
        return type(self)(predictor, output)

    def serve(
        self,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        allowed_hosts: Sequence[str] = (),
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
    ) -> ServerHandle:
        """Serves predictions over HTTP, with a page to try them on, until it is interrupted.

        In a notebook, it starts the server in the background and returns at once.

        Args:
            host: The address to listen on. Beyond this machine, clients need a token.
            port: The port. With 0, any free one is taken.
            allowed_hosts: Host names to respond to, besides `localhost` and IP addresses.
            costs: As in `predict`.
            min_accuracy: As in `predict`. A request may ask for another, as for the next two.
            min_recall: As in `predict`.
            false_alarms: As in `predict`.

        Returns:
            A handle with the page's `url`, the `token` if there is one, and `stop()`.

        Raises:
            InputError: If the `serve` extra is missing, or the address is in use.

        Example:

        >>> ensemble.serve(port=8080)  # doctest: +SKIP
        """
        check_installed("serve")
        from keras_ensembles.web.serving.server import serve

        rules = self._rules(RuleOptions(costs, min_accuracy, min_recall, false_alarms))
        with_rules = functools.partial(self._prediction_tables, defaults=rules)
        tables = functools.lru_cache(_CACHED_OPTIONS)(with_rules)
        return serve(tables, self._predictor, self._run_dir.name, host, port, allowed_hosts)

    def _prediction_tables(
        self,
        coverage: float | None = None,
        probabilities: bool = False,
        defaults: Rules = Rules(),  # noqa: B008
        **rule_options: Any,
    ) -> PredictionTables:
        """Returns the tables for one request's options, whose rules replace the `defaults`."""
        requested = vars(self._rules(RuleOptions(**rule_options)))
        rules = dataclasses.replace(
            defaults, **{k: x for k, x in requested.items() if x is not None}
        )
        return PredictionTables(self._predictor, coverage, probabilities, rules)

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
