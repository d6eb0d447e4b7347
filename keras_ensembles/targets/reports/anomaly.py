"""The metrics of an anomaly run, in words and plots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from keras_ensembles.targets.metric_types import Metrics, number, numbers
from keras_ensembles.targets.metrics import format_rate, in_100
from keras_ensembles.targets.outputs import Plot, ReportData
from keras_ensembles.targets.reports import curves
from keras_ensembles.targets.reports.plots import BLUE, ORANGE
from keras_ensembles.targets.reports.report import TargetReport

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.axes import Axes


class AnomalyReport(TargetReport):
    explanations: ClassVar[Mapping[str, str]] = {
        "False alarms": "The share of good examples that it flags.",
        "Anomalies found": "The share of defective examples that it flags (the recall).",
        "ROC AUC": "How well it ranks defective examples above good ones. 1 is perfect, and 0.5 is "
        "chance.",
        "Threshold": "An example is flagged if its anomaly score is above this.",
    }
    mistakes_note = (
        "It got these examples wrong when they were held out. A good example that has a defect "
        "after all should leave its folder."
    )

    def headline(self, metrics: Metrics) -> str:
        sentences = []
        if metrics["anomalies"]:
            sentences.append(f"It finds about {in_100(metrics, 'recall', 'defective examples')}.")
        if metrics["anomalies"] < metrics["examples"]:
            sentences.append(
                f"It flags about {in_100(metrics, 'false_alarm_rate', 'good examples')}."
            )
        if not metrics["anomalies"]:
            sentences.append("To learn how many defects it finds, `evaluate` it on some.")
        return " ".join(sentences)

    def summary(self, metrics: Metrics) -> dict[str, str]:
        def with_interval(key: str) -> str:
            low, high = numbers(metrics, f"{key}_interval")
            return f"{number(metrics, key):.1%}  (95% interval {low:.1%} to {high:.1%})"

        rows = {}
        if metrics["anomalies"] < metrics["examples"]:
            rows["False alarms"] = with_interval("false_alarm_rate")
        if metrics["anomalies"]:
            rows["Anomalies found"] = with_interval("recall")
        if metrics["roc_auc"] is not None:
            rows["ROC AUC"] = f"{metrics['roc_auc']:.3f}"
        rate = metrics["false_alarms"]
        return rows | {"Threshold": f"{metrics['threshold']:.4f}  (for {rate:.1%} false alarms)"}

    def group_columns(self, metrics: Metrics) -> dict[str, str]:
        return {"Anomalies found": format_rate(metrics, "recall")}

    def plots(self, names: Sequence[str], data: ReportData) -> list[Plot]:
        caption = "Examples to the right of the dashed line are flagged."
        histogram: Plot = ("Anomaly scores", caption, _score_histogram)
        return [histogram, *curves.curve_plots(data["scores"], data["labels"], ["anomalous"])]


def _score_histogram(axes: Axes, data: ReportData) -> None:
    scores, is_defective = data["scores"][:, 0], data["labels"][:, 0]
    bins = np.histogram_bin_edges(scores, 30).tolist()
    for name, rows, color in (("Good", ~is_defective, BLUE), ("Defective", is_defective, ORANGE)):
        if rows.any():
            axes.hist(scores[rows], bins, color=color, alpha=0.6, label=name)
    axes.axvline(data["threshold"][0], color="grey", linestyle="--", linewidth=1)
    axes.set(xlabel="Anomaly score", ylabel="Examples")
    axes.legend(frameon=False)
