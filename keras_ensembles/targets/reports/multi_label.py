"""The metrics of a multi-label run, in words and plots."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_ensembles.targets.metrics import (
    weakest_label,
    worst_first,
)
from keras_ensembles.targets.outputs import Plot
from keras_ensembles.targets.reports import plots
from keras_ensembles.targets.reports.report import TargetReport


class MultiLabelReport(TargetReport):
    def headline(self, metrics: Mapping[str, Any]) -> str:
        score = metrics["mean_average_precision"]
        low, high = metrics["mean_average_precision_interval"]
        sentences = [
            f"On new examples, it will score about {100 * score:.0f} out of 100 at "
            f"finding the examples that have each tag (between {100 * low:.0f} and "
            f"{100 * high:.0f}). That score is the mean average precision."
        ]
        if (weakest := weakest_label(metrics["per_tag"], "average_precision")) is not None:
            sentences.append(f"It is weakest on {weakest}.")
        baseline = metrics["mean_tag_share"]
        comparison = "clearly better" if low > baseline else "not clearly better"
        sentences.append(
            f"Guessing at random scores {100 * baseline:.0f}, so it is {comparison} than that."
        )
        return " ".join(sentences)

    def summary(self, metrics: Mapping[str, Any]) -> dict[str, str]:
        score = metrics["mean_average_precision"]
        low, high = metrics["mean_average_precision_interval"]
        return {
            "Average precision": f"{score:.2%}  (mean of the tags; 95% interval "
            f"{low:.1%} to {high:.1%})",
            "F1": f"{metrics['micro_f1']:.1%} micro (all tags pooled), {metrics['macro_f1']:.1%} "
            "macro (mean of the tags)",
            "Calibration error": f"{metrics['calibration_error']:.3f}",
        }

    def details(self, metrics: Mapping[str, Any]) -> list[dict[str, str]]:
        return worst_first("Tag", metrics["per_tag"], "average_precision", "recall", "precision")

    def plots(self, names: Sequence[str]) -> list[Plot]:
        return [plots.TAG_RELIABILITY]
