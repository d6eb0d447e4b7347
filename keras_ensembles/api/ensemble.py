"""A finished run, as Python users hold it.

Importing this module imports neither TensorFlow nor any training code. The methods that need them
import them when they are called.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.config.plan import Plan
from keras_ensembles.config.settings import DEFAULT_LOG_SIZE, ProgressCallback
from keras_ensembles.data.in_memory import plain_inputs, plain_source
from keras_ensembles.data.recordings.pictures import PICTURE_SHAPE
from keras_ensembles.data.schema import IMAGE
from keras_ensembles.data.sources import Source
from keras_ensembles.data.tf_datasets import check_fixed_order
from keras_ensembles.data.unlabelled import Inputs, read_chunks
from keras_ensembles.engine.libraries import (
    array_defaults,
    each_with_defaults,
    keras,
    keras_defaults,
)
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.evaluation.scoring import evaluate_run
from keras_ensembles.explanation.explanations import explain
from keras_ensembles.monitoring.log_file import PredictionLog
from keras_ensembles.prediction.averaging import members_of
from keras_ensembles.prediction.effects import effects_table, label_of_interest
from keras_ensembles.prediction.heat_maps import at_image_size, heat_maps
from keras_ensembles.prediction.neighbours import nearest_examples
from keras_ensembles.prediction.out_of_distribution import semantic_embedding
from keras_ensembles.prediction.tables import PredictionTables, checked_coverage
from keras_ensembles.report.card import summary_card
from keras_ensembles.report.figures import available_figures, draw_figure
from keras_ensembles.report.page import check_page_path, write_evaluation
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.costs import Costs
from keras_ensembles.targets.metric_types import Metrics, number
from keras_ensembles.targets.rules import RuleOptions
from keras_ensembles.web.serving.extra import check_installed
from keras_ensembles.web.serving.handle import ServerHandle

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.figure import Figure


class Ensemble:
    """A trained ensemble. `train` and `load` return one; do not construct it yourself.

    Wherever a method takes `inputs`, they may be a path (an image, a folder of images, an `.npz`
    file or a table), a data frame, an array of images or of rows, a `tf.data.Dataset`, or a list of
    image paths, of Pillow images, of arrays or of texts. A run with several inputs takes a table,
    in which an image is its file's path.

    Wherever it takes `**reading`, those are `train`'s settings for reading a file, such as
    `encoding`, `sheet` or `decimal`.

    Example:

    >>> ensemble = load("runs/photos")  # doctest: +SKIP
    >>> ensemble.predict("new/")[["input", "label", "confidence"]]  # doctest: +SKIP
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def model(self) -> keras.Model:
        """The averaging model, as in `ensemble.keras`.

        It returns the members' weighted mean scores before calibration, and takes images with
        pixels from 0 to 255. It does not decode files, fit a pixel range or resize with
        antialiasing, as `predict` does, so images that were resized in another way can score a
        few points lower. For a model that agrees with `predict` on raw inputs, use `export`.
        """
        return self._run.predictor.model

    @property
    def members(self) -> list[keras.Model]:
        """The members, each as a model from its own feature blocks to logits."""
        return members_of(self._run.predictor.model)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes, of the labels, or of the regression target."""
        return self._run.predictor.target.names

    @property
    def metrics(self) -> Metrics:
        """The content of `metrics.json`."""
        return self._run.metrics

    @property
    def plan(self) -> Plan:
        """How the data was read, and each decision about the run with its reason."""
        return self._run.config.plan

    @property
    def version(self) -> str:
        """The run's ID, which its exports, its server and its logged predictions carry."""
        return self._run.config.version

    @property
    def parent(self) -> str | None:
        """The version of the run that this one was updated or distilled from, if there is one."""
        return self._run.config.parent

    @array_defaults()
    def predict(
        self,
        inputs: Inputs,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        masks: str | os.PathLike[str] | None = None,
        quantize: bool = False,
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
        **reading: object,
    ) -> pd.DataFrame:
        """Predicts, and says how sure each prediction is.

        Args:
            inputs: What to predict.
            coverage: How often a prediction set or interval should hold the truth. Default: 0.9.
            probabilities: Whether to add a column for each class.
            keep_columns: Columns of a table to carry through to the result.
            masks: In a run that looks for defects, a folder to write a PNG mask of each image to.
                The column `mask` then has its path.
            quantize: Whether the pre-trained networks compute in 8 bits, which is quicker. The
                first use logs how many predictions on the run's own data change.
            costs: Adds a column `decision`, with the class of least expected cost. It is a CSV file
                or a data frame with the columns `true`, `predicted` and `cost`, or a mapping from
                `(true, predicted)` to the cost. An unlisted mistake costs 1. This rule and the next
                two default to the run's own, and `"none"` or 0 switches one off.
            min_accuracy: Adds a column `accept`, for predictions that together reach this accuracy.
            min_recall: Adds a column `flagged`, which catches this share of a class or label. It
                is written as `"ill:0.95"` or `("ill", 0.95)`.
            false_alarms: In an anomaly run, the share of good images that may be `anomalous`.
                Default: the run's own.
            **reading: How to read the file.

        Returns:
            A row for each input, with the columns of the `predict` command, and with the index of a
            data frame or series. An input that cannot be read has its reason in the column `error`.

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
            masks=masks,
            quantize=quantize,
            costs=costs,
            min_accuracy=min_accuracy,
            min_recall=min_recall,
            false_alarms=false_alarms,
            **reading,
        )
        return pd.concat(tables)

    def predict_chunks(
        self,
        inputs: Inputs,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        masks: str | os.PathLike[str] | None = None,
        quantize: bool = False,
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
        **reading: object,
    ) -> Iterator[pd.DataFrame]:
        """Yields the rows of `predict` a few hundred at a time, for inputs too large for memory.

        Args:
            inputs: What to predict.
            coverage: As in `predict`.
            probabilities: As in `predict`.
            keep_columns: As in `predict`.
            masks: As in `predict`.
            quantize: As in `predict`.
            costs: As in `predict`.
            min_accuracy: As in `predict`.
            min_recall: As in `predict`.
            false_alarms: As in `predict`.
            **reading: How to read the file.

        Yields:
            Data frames of consecutive rows.

        Raises:
            InputError: Where `predict` does.

        Example:

        >>> sum(len(rows) for rows in ensemble.predict_chunks("archive/"))  # doctest: +SKIP
        """
        rules = self._run.rules(RuleOptions(costs, min_accuracy, min_recall, false_alarms))
        with array_defaults():
            predictor = (self._run.quantized if quantize else self._run).predictor
            folder = None if masks is None else Path(masks).expanduser()
            tables = PredictionTables(predictor, coverage, probabilities, rules, masks=folder)
            chunks = self._run.chunks(inputs, keep_columns, reading)
        yield from each_with_defaults(tables.tables(chunks, check_drift=True))

    @array_defaults()
    def suggest(
        self,
        inputs: Inputs,
        count: int = 20,
        *,
        keep_columns: Sequence[str] = (),
        progress: ProgressCallback | None = None,
        **reading: object,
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
        chunks = self._run.chunks(inputs, keep_columns, reading)
        with shown_progress(progress) as progress:
            return PredictionTables(self._run.predictor).suggestions(chunks, count, progress)

    @array_defaults()
    def embed(self, inputs: Inputs, **reading: object) -> np.ndarray:
        """Returns a vector for each input, such that similar inputs lie close together.

        For images it holds each frozen backbone's last features, and for texts and columns their
        encoded values. A run that was trained from scratch on pixels has only image statistics.

        Args:
            inputs: What to embed.
            **reading: How to read the file.

        Returns:
            A float32 array of the shape `[example, feature]`, in the order of `predict`'s rows.

        Raises:
            InputError: If an input cannot be read, or there is none.

        Example:

        >>> sklearn.cluster.KMeans(5).fit_predict(ensemble.embed("new/"))  # doctest: +SKIP
        """
        check_fixed_order(inputs)
        preprocessor = self._run.predictor.preprocessor
        parts = [
            semantic_embedding(preprocessor, preprocessor.encode(chunk.all_rows()))
            for chunk in self._run.chunks(inputs, (), reading)
        ]
        if not parts:
            raise InputError("There are no inputs. Pass at least one.")
        return np.vstack(parts, dtype=np.float32)

    @array_defaults()
    def nearest(self, inputs: Inputs, count: int = 5, **reading: object) -> pd.DataFrame:
        """Finds the training examples that are most similar to each input.

        Args:
            inputs: What to find similar examples for.
            count: How many to find for each input.
            **reading: How to read the file.

        Returns:
            `count` rows for each input, with its index. The columns are `input`, `rank`, the
            `example` as a file or a line, its `label`, and its `distance` in the run's embedding.

        Raises:
            InputError: If an input cannot be read, or the run is from an earlier release.

        Example:

        >>> ensemble.nearest(["tile.jpg"], count=3)[["example", "label"]]  # doctest: +SKIP
        """
        chunks = (x for x in self._run.chunks(inputs, (), reading) if len(x.all_rows()))
        return nearest_examples(self._run.predictor, self._run.report_data(), chunks, count)

    @array_defaults()
    def heat_maps(
        self, inputs: Inputs, *, column: str | None = None, **reading: object
    ) -> np.ndarray:
        """Shows which parts of each image the prediction rests on.

        A run with patch members, such as an anomaly run, shows how unusual each part is. Any other
        pre-trained run gives a class activation map. Both come from the forward pass that predicts.
        Networks that were trained from scratch get an occlusion map, which takes 50 predictions.

        Args:
            inputs: The images, or a table that names them.
            column: The image input, in a run that has several. Default: the first.
            **reading: How to read the file.

        Returns:
            Values from 0 to 1, as `[image, height, width]`. The size is the one at which the run
            reads images, so stretch a map over the whole of its image. In the map of a recording,
            time runs from left to right.

        Raises:
            InputError: If the run takes no image or recording, or an input cannot be read.

        Example:

        >>> ensemble.heat_maps(["tile.jpg"]).shape  # doctest: +SKIP
        (1, 336, 336)
        """
        check_fixed_order(inputs)
        schema = self._run.predictor.schema
        if not (names := schema.files):
            raise InputError(
                "This run takes no image or recording. `explain` shows the effects of its columns."
            )
        if column is not None and column not in names:
            raise unknown_name("image or recording", column, names)
        predictor, name = self._run.predictor, column or names[0]
        shape = schema.shape if name in schema.names(IMAGE) and schema.shape else PICTURE_SHAPE
        maps = [
            at_image_size(grid, shape)
            for chunk in self._run.chunks(inputs, (), reading)
            for grid in heat_maps(predictor, chunk.all_rows(), name).grids
        ]
        return np.array(maps, np.float32).reshape(-1, *shape[:2])

    @array_defaults()
    def evaluate(
        self,
        dataset: Source | None = None,
        *,
        output: str | os.PathLike[str] | None = None,
        by: str | None = None,
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
        **reading: object,
    ) -> Metrics:
        """Scores the ensemble on labelled data, less any examples that it was trained on.

        Args:
            dataset: Anything that `train` takes. Its test split is scored or, without one, all of
                it. By default the run's own test split is scored again, and a run that has none
                gives its cross-validated metrics.
            output: An HTML page to write, which shows the mistakes.
            by: A column of the table, which need be no input. The key `by` then has the metrics
                for each of its values.
            costs: As in `predict`.
            min_accuracy: As in `predict`.
            min_recall: As in `predict`.
            false_alarms: As in `predict`.
            **reading: How to read the data.

        Returns:
            The metrics, with the keys of `metrics.json`. `costs` adds `mean_cost`, and the other
            two rules add `accept` and `flagged`. Any `unknown_classes` count as mistakes.

        Raises:
            InputError: If the data lacks an input that the run needs, or it knows no label.

        Example:

        >>> ensemble.evaluate("more_photos/")["accuracy"]  # doctest: +SKIP
        """
        options = RuleOptions(costs, min_accuracy, min_recall, false_alarms)
        if output:
            check_page_path(Path(output))
        metrics, page = evaluate_run(self._run, dataset, options, by, reading)
        if output and page:
            write_evaluation(
                Path(output), page.title, self._run.predictor.target, metrics, page.data
            )
        return metrics

    @array_defaults()
    def explain(
        self,
        output: str | os.PathLike[str],
        inputs: Inputs | None = None,
        *,
        label: object = None,
        progress: ProgressCallback | None = None,
        **reading: object,
    ) -> pd.DataFrame:
        """Writes a heat map for each image, and the effect and the importance of other inputs.

        Args:
            output: The folder to write.
            inputs: What to explain. Default: the report's images, or the training rows.
            label: The class or tag to explain. Default: a rare class, or the one that the run's
                rule is to catch, or else each row's decision or prediction.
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
        stored = self._run.report_data()
        settings = self._run.settings(reading)
        inputs = None if inputs is None else plain_inputs(inputs)  # They are read several times.
        with shown_progress(progress) as progress:
            rules, predictor = self._run.rules(RuleOptions()), self._run.predictor
            return explain(
                predictor, stored, inputs, Path(output), settings, label, rules, progress
            )

    @array_defaults()
    def effects(self, label: object = None) -> pd.DataFrame:
        """Says how the outcome changes with each column of numbers, categories or dates.

        Each row has the mean outcome if every training example had that value in that column. It is
        an association, and is a cause only where the values were assigned at random.

        Args:
            label: The class or tag whose probability is wanted. Default: the rarer of two classes.
                With more, the table has all of them, and a column `label`.

        Returns:
            The columns `column`, `value` and `prediction`, and `low` and `high` for its 95%
            interval. They are probabilities, or are in the target's own units.

        Raises:
            InputError: If the run has no such columns, or does not know the label.

        Example:

        >>> ensemble.effects(label="ill").query("column == 'age'")  # doctest: +SKIP
        """
        predictor = self._run.predictor
        index = label_of_interest(predictor.target, label, self._run.rules(RuleOptions()))
        return effects_table(self._run.report_data(), predictor.schema, predictor.target, index)

    def plot(self, name: str) -> Figure:
        """Draws one of the report's figures.

        Args:
            name: One of `plot_names`, such as `confusion_matrix`, `reliability`, `roc_curve`,
                `residuals`, `learning_curve`, `training_history`, `importance` or `heat_maps`.

        Returns:
            A new Matplotlib figure, which a notebook shows and `savefig` writes.

        Raises:
            InputError: If this run has no such figure.

        Example:

        >>> ensemble.plot("confusion_matrix").savefig("confusion.pdf")  # doctest: +SKIP
        """
        stored = self._run.report_data()
        return draw_figure(name, stored, self._run.predictor.target)

    @property
    def plot_names(self) -> list[str]:
        """The names that `plot` takes for this run. They depend on its target and its members."""
        stored = self._run.report_data()
        return list(available_figures(stored, self._run.predictor.target))

    @property
    def history(self) -> pd.DataFrame:
        """The training `loss` and `accuracy` of each network, by `member` and `epoch`.

        Both count from 0. Regression has no accuracy, and a run without networks has no rows.
        """
        rows = self._run.report_data()["history"]
        table = pd.DataFrame(rows, columns=["member", "epoch", "loss", "accuracy"], dtype=float)
        table = table.astype({"member": int, "epoch": int})
        return (
            table
            if self._run.predictor.target.has_probabilities
            else table.drop(columns="accuracy")
        )

    @keras_defaults()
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
            quantize: Whether to store 8-bit weights. It is for `tflite` and `onnx`.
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
        from keras_ensembles.exports.formats import export
        from keras_ensembles.exports.graph import Options

        coverage = checked_coverage(self._run.predictor, coverage)
        rules = self._run.rules(RuleOptions(costs, min_accuracy, min_recall, false_alarms))
        options = Options(coverage, unfamiliarity, label, quantize, rules, self._run.config.lineage)
        return export(self._run.predictor, Path(output), format, options, self._run.samples(inputs))

    @keras_defaults()
    def update(
        self,
        dataset: Source | None,
        output: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
        **settings: object,
    ) -> Self:
        """Trains a new run with this one's plan, on its data and more, and compares the two.

        An example that this run has already takes its new label. This run is not changed.

        Args:
            dataset: New examples or corrected labels, as anything that `train` takes. With None,
                the run's own data is read as it is now. If that has moved or was in memory, pass
                it too, as in `[old, new]`.
            output: The new run's folder.
            overwrite: Whether to replace a run in `output`, once the new one is complete.
            progress: Called with the share of the work done and a short text.
            **settings: How to read the data, `workers`, and any `model` or `backbone` object that
                this run was given.

        Returns:
            The new run. Its `metrics["update"]` has the `verdict`, which is `better`, `worse` or
            `level`, and the figures behind that.

        Raises:
            InputError: If this run's examples are gone, or the new ones lack one of its inputs.
            TrainingError: If no member could be trained.

        Example:

        >>> new = ensemble.update("more_photos/", "runs/photos-2")  # doctest: +SKIP
        >>> new.metrics["update"]["verdict"]  # doctest: +SKIP
        'better'
        """
        from keras_ensembles.api.updating import update

        with shown_progress(progress) as progress:
            folder = Path(output).expanduser()
            return type(self)(update(self._run, dataset, folder, overwrite, settings, progress))

    @keras_defaults()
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
        from keras_ensembles.distillation.distill import distill

        read = functools.partial(read_chunks, plain_inputs(inputs))
        if dataset is not None:
            dataset = plain_source(dataset, self._run.config.target.kind == "tags")
        with shown_progress(progress) as progress:
            run = distill(self._run, dataset, read, Path(output).expanduser(), student, progress)
        return type(self)(run)

    def serve(
        self,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        allowed_hosts: Sequence[str] = (),
        quantize: bool = False,
        log: str | os.PathLike[str] | None = None,
        log_inputs: bool = False,
        log_size: str = DEFAULT_LOG_SIZE,
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
    ) -> ServerHandle:
        """Serves predictions over HTTP, with a page to try them on, until it is interrupted.

        In a notebook, it starts the server in the background and returns at once. `POST /reload`
        moves it to the run that is then in this run's folder, which may be a link.

        Args:
            host: The address to listen on. Beyond this machine, clients need a token.
            port: The port. With 0, any free one is taken.
            allowed_hosts: Host names to respond to, besides `localhost` and IP addresses.
            quantize: As in `predict`.
            log: A JSON Lines file, to which each prediction is appended for `monitor`.
            log_inputs: Whether the log also keeps the raw inputs, so that they can be labelled.
            log_size: The most that the log may take. Beyond it, the older half is dropped.
            costs: As in `predict`.
            min_accuracy: As in `predict`. A request may ask for another, as for the next two.
            min_recall: As in `predict`.
            false_alarms: As in `predict`.

        Returns:
            A handle with the page's `url`, the `token` if there is one, `stop()`, and
            `switch(run_dir)`.

        Raises:
            InputError: If the `serve` extra is missing, or the address is in use.

        Example:

        >>> ensemble.serve(port=8080)  # doctest: +SKIP
        """
        check_installed("serve")
        from keras_ensembles.web.serving.server import serve
        from keras_ensembles.web.serving.service import Service

        if log_inputs and not log:
            raise InputError("--log_inputs needs a file to write to. Pass --log too.")
        rules = RuleOptions(costs, min_accuracy, min_recall, false_alarms)
        file = PredictionLog(Path(log).expanduser().absolute(), log_size) if log else None
        return serve(
            Service(self._run, rules, file, log_inputs, quantize), host, port, allowed_hosts
        )

    @array_defaults()
    def monitor(
        self,
        log: str | os.PathLike[str],
        *,
        labels: Source | None = None,
        output: str | os.PathLike[str] | None = None,
        count: int = 40,
    ) -> JsonObject:
        """Summarises this run's logged predictions, and tests them for drift.

        Args:
            log: The file that `serve` wrote.
            labels: Labels that came later. They are a table with the columns `id` and `label`, or
                anything that `train` takes, whose examples are recognised by their content.
            output: An HTML page to write. Any logged inputs to label are written beside it.
            count: How many inputs to choose for labelling.

        Returns:
            A dictionary with `drift`, the `findings` in words, the figures of the whole log and of
            its `periods`, any `clusters` that may be a new class, and the inputs `to_label`.

        Raises:
            InputError: If the log has no prediction of this run, or no label is for one.

        Example:

        >>> ensemble.monitor("predictions.jsonl")["drift"]  # doctest: +SKIP
        False
        """
        from keras_ensembles.monitoring.monitor import monitor

        page = Path(output).expanduser() if output else None
        return monitor(self._run, Path(log).expanduser(), labels, page, count)

    def __repr__(self) -> str:
        target, recipe = self._run.predictor.target, self._run.config.recipe
        key = target.report.main_metric(self.metrics) or target.metric
        score = f"{key}={number(self.metrics, key):.4g}"
        return f"Ensemble(run_dir={str(self._run.directory)!r}, recipe={recipe!r}, {score})"

    def _repr_html_(self) -> str:
        return summary_card(self._run.directory, self._run.config, self._run.metrics)


@array_defaults()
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
    return Ensemble(Run.open(Path(run_dir)))
