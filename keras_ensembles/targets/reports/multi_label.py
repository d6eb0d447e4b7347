"""The metrics of a multi-label run, in words and plots."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import (
    against_guessing,
    worst_first,
)
from keras_ensembles.targets.outputs import Plot, ReportData
from keras_ensembles.targets.reports import curves, plots
from keras_ensembles.targets.reports.report import TargetReport


class MultiLabelReport(TargetReport):
    explanations: ClassVar[Mapping[str, str]] = {
        "Average precision": "How well it ranks the examples that have a tag above those that "
        "lack it. 100% is perfect.",
        "F1": "It falls with each tag that is missed or wrongly given. 100% is perfect.",
        "Calibration error": "The usual gap between a tag's probability and how often the tag "
        "applies. 0 is perfect.",
    }
    column_explanations: ClassVar[Mapping[str, str]] = {
        "Average precision": "how well it ranks the examples with this tag above the others.",
        "Recall": "of the examples with this tag, the share that it finds.",
        "Precision": "of the examples that it gives this tag, the share that have it.",
    }

    def headline(self, metrics: Metrics) -> str:
        score = metrics["mean_average_precision"]
        low, high = metrics["mean_average_precision_interval"]
        sentences = [
            f"On new examples, it will score about {100 * score:.0f} out of 100 at "
            f"finding the examples that have each tag (between {100 * low:.0f} and "
            f"{100 * high:.0f}). That score is the mean average precision."
        ]
        if weakest := metrics.get("weakest"):
            sentences.append(f"It is weakest on {weakest}.")
        baseline = metrics["mean_tag_share"]
        sentences.append(
            f"Guessing at random scores {100 * baseline:.0f}{against_guessing(metrics)}"
        )
        return " ".join(sentences)

    def summary(self, metrics: Metrics) -> dict[str, str]:
        score = metrics["mean_average_precision"]
        low, high = metrics["mean_average_precision_interval"]
        return {
            "Average precision": f"{score:.2%}  (mean of the tags; 95% interval "
            f"{low:.1%} to {high:.1%})",
            "F1": f"{metrics['micro_f1']:.1%} micro (all tags pooled), {metrics['macro_f1']:.1%} "
            "macro (mean of the tags)",
            "Calibration error": f"{metrics['calibration_error']:.3f}",
        }

    def details(self, metrics: Metrics) -> list[dict[str, str]]:
        return worst_first("Tag", metrics["per_tag"], "average_precision", "recall", "precision")

    def plots(self, names: Sequence[str], data: ReportData) -> list[Plot]:
        return [plots.TAG_RELIABILITY, *curves.curve_plots(data["scores"], data["labels"], names)]
