"""The methods of `Ensemble` that score and explain it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from keras_ensembles.api.methods.stored_run import StoredRun
from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.in_memory import plain_inputs
from keras_ensembles.data.opening import Source
from keras_ensembles.data.unlabelled import Inputs
from keras_ensembles.evaluation.scoring import evaluate, evaluate_out_of_fold
from keras_ensembles.explanation.explanations import explain
from keras_ensembles.report.figures import available_figures, draw_figure
from keras_ensembles.report.page import check_page_path, write_evaluation
from keras_ensembles.storage import folder
from keras_ensembles.targets.costs import Costs
from keras_ensembles.targets.rules import RuleOptions

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.figure import Figure


class InspectionMethods(StoredRun):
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
        **reading: Any,
    ) -> dict[str, Any]:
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
            two rules add `accept` and `flagged`.

        Raises:
            InputError: If the data lacks an input that the run needs, or has an unknown label.

        Example:

        >>> ensemble.evaluate("more_photos/")["accuracy"]  # doctest: +SKIP
        """
        options = RuleOptions(costs, min_accuracy, min_recall, false_alarms)
        own_source, rules = self._config["dataset"], self._rules(options)
        own_settings = Settings.from_keywords(self._config["settings"] | reading)
        is_own_data = dataset is None or (
            isinstance(dataset, str | os.PathLike)
            and own_source in (dataset, os.path.abspath(dataset))
        )
        has_no_test_split = own_source is None or self._metrics["method"] == "cross_fitting"
        if by or any(option is not None for option in options):
            if is_own_data and has_no_test_split:
                stored = folder.read_report_data(self._run_dir, self._config)
                return self._metrics | evaluate_out_of_fold(
                    self._predictor, stored, own_source, own_settings, rules, by
                )
        elif dataset is None and has_no_test_split:
            return self._metrics
        source, settings = dataset, self._settings(reading)
        if is_own_data or source is None:
            source, settings = own_source, own_settings
        if output:
            check_page_path(Path(output))
        metrics, page_data = evaluate(
            self._predictor, self._metrics, source, settings, is_own_data, rules, by
        )
        if output and page_data:
            title = Path(source).name if isinstance(source, str | os.PathLike) else "other data"
            write_evaluation(Path(output), title, self._predictor.target, metrics, page_data)
        return metrics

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
        settings = self._settings(reading)
        inputs = None if inputs is None else plain_inputs(inputs)  # They are read several times.
        with shown_progress(progress) as progress:
            return explain(self._predictor, stored, inputs, Path(output), settings, progress)

    def plot(self, name: str) -> "Figure":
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
        stored = folder.read_report_data(self._run_dir, self._config)
        return draw_figure(name, stored, self._predictor.target)

    @property
    def plot_names(self) -> list[str]:
        """The names that `plot` takes for this run. They depend on its target and its members."""
        stored = folder.read_report_data(self._run_dir, self._config)
        return list(available_figures(stored, self._predictor.target))

    @property
    def history(self) -> pd.DataFrame:
        """The training `loss` and `accuracy` of each network, by `member` and `epoch`.

        Both count from 0. Regression has no accuracy, and a run without networks has no rows.
        """
        rows = folder.read_report_data(self._run_dir, self._config)["history"]
        table = pd.DataFrame(rows, columns=["member", "epoch", "loss", "accuracy"], dtype=float)
        table = table.astype({"member": int, "epoch": int})
        return table if self._predictor.target.has_probabilities else table.drop(columns="accuracy")
