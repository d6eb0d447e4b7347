"""The metrics of a classification run, in words and plots."""

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from keras_ensembles.data.formatting import format_flag
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import (
    against_guessing,
    format_rate,
    in_100,
    worst_first,
)
from keras_ensembles.targets.outputs import Plot, ReportData
from keras_ensembles.targets.reports import curves, plots
from keras_ensembles.targets.reports.report import TargetReport

_GOOD_AUC = 0.75


class ClassificationReport(TargetReport):
    explanations: ClassVar[Mapping[str, str]] = {
        "Accuracy": "The share of examples that get the right class.",
        "Error in steps": "How many classes away from the true one a prediction is, on average.",
        "Balanced accuracy": "The accuracy if all classes were equally common.",
        "ROC AUC": "How well it ranks a class's examples above the others. 1 is perfect, and "
        "0.5 is chance.",
        "Calibration error": "The usual gap between how sure it is and how often it is right. "
        "0 is perfect.",
        "90% sets": "With each prediction comes a short list of classes, which should hold the "
        "true one nine times in ten. The shorter the lists, the better.",
    }
    column_explanations: ClassVar[Mapping[str, str]] = {
        "Recall": "of the examples of this class, the share that it finds.",
        "Precision": "of the examples that it puts in this class, the share that belong there.",
        "Coverage": "of the examples of this class, the share whose 90% set includes it.",
    }

    def main_metric(self, metrics: Metrics) -> str | None:
        return (
            "roc_auc"
            if "rare" in metrics
            else "mean_step_error"
            if "mean_step_error" in metrics
            else None
        )

    def headline(self, metrics: Metrics) -> str:
        if "rare" in metrics:
            return _rare_headline(metrics)
        low, high = metrics["accuracy_interval"]
        accuracy = (
            f"About {100 * metrics['accuracy']:.0f} in 100 new examples will be labelled correctly "
            f"(between {100 * low:.0f} and {100 * high:.0f})."
        )
        baseline = max(x["examples"] for x in metrics["per_class"].values()) / metrics["examples"]
        guessing = f"Always guessing the most common class gets {100 * baseline:.0f} in 100"
        sentences = [accuracy]
        if "mean_step_error" in metrics:
            low, high = metrics["mean_step_error_interval"]
            sentences.insert(
                0,
                f"The classes are ordered, and it is off by {metrics['mean_step_error']:.2f} steps "
                f"on average (between {low:.2f} and {high:.2f}).",
            )
            guessing = (
                f"Always guessing the middle class is off by {metrics['guessing_step_error']:.2f}"
            )
        if weakest := metrics.get("weakest"):
            sentences.append(f"It is weakest on {weakest}.")
        sentences.append(guessing + against_guessing(metrics))
        if (coverage := metrics["set_coverage"]) is not None:
            sentences.append(
                "Its short lists of likely classes (90% prediction sets) held the true class "
                f"{coverage:.0%} of the time."
            )
        return " ".join(sentences)

    def summary(self, metrics: Metrics) -> dict[str, str]:
        low, high = metrics["accuracy_interval"]
        rows = {
            "Accuracy": f"{metrics['accuracy']:.1%}  (95% interval {low:.1%} to {high:.1%})",
            "Balanced accuracy": f"{metrics['balanced_accuracy']:.1%}",
        }
        if metrics["roc_auc"] is not None:
            rows["ROC AUC"] = f"{metrics['roc_auc']:.3f}"
        if "rare" in metrics:
            low, high = metrics["roc_auc_interval"]
            rows = {
                "ROC AUC": f"{rows.pop('ROC AUC')}  (95% interval {low:.3f} to {high:.3f})"
            } | rows
        if "mean_step_error" in metrics:
            steps = (
                f"{metrics['mean_step_error']:.2f}  ({metrics['within_one_step']:.1%} within one)"
            )
            rows = {"Error in steps": steps} | rows
        if metrics["calibration_error"] is not None:
            uncalibrated = "  (uncalibrated)" if metrics["set_coverage"] is None else ""
            rows["Calibration error"] = f"{metrics['calibration_error']:.3f}{uncalibrated}"
        if (covered := metrics["set_coverage"]) is not None:
            rows["90% sets"] = (
                f"{covered:.1%} hold the true class  "
                f"(classes in a set: {metrics['mean_set_size']:.2f} on average)"
            )
        return rows

    def details(self, metrics: Metrics) -> list[dict[str, str]]:
        return worst_first("Class", metrics["per_class"], "recall", "precision", "coverage")

    def group_columns(self, metrics: Metrics) -> dict[str, str]:
        """With two classes, a group's two recalls show which kind of mistake it gets."""
        per_class = metrics["per_class"] if len(metrics["per_class"]) == 2 else {}
        return {f"Recall of {name}": format_rate(x, "recall") for name, x in per_class.items()}

    def plots(self, names: Sequence[str], data: ReportData) -> list[Plot]:
        confusion = functools.partial(plots.confusion, class_names=names)
        return [
            plots.RELIABILITY,
            plots.ACCURACY_BY_ACCEPTANCE,
            (
                "Confusion matrix",
                ("These are the decisions of the run's rule. " if "decided" in data else "")
                + "Counts on the diagonal are right. Any other shows which classes it mixes up.",
                confusion,
            ),
            *(_curves(names, data) if "scores" in data else ()),
        ]


def _rare_headline(metrics: Metrics) -> str:
    """Accuracy hardly differs from always guessing the common class, so the ranking comes first."""
    rare, (low, high) = metrics["rare"], metrics["roc_auc_interval"]
    name, auc = repr(rare["label"]), metrics["roc_auc"] or 0
    quality = "well" if auc >= _GOOD_AUC else "better than chance"
    quality = quality if metrics["against_guessing"] == "better" else "no better than chance"
    text = (
        f"It ranks {name} {quality}, with a ROC AUC of {auc:.2f} (between {low:.2f} and "
        f"{high:.2f}). Checking the riskiest fifth finds "
        f"{in_100(rare, 'top_fifth_recall', f'cases of {name}')}, where chance would find 20."
    )
    if "decision" in metrics or "flagged" in metrics:
        return text
    found = metrics["per_class"][rare["label"]]["recall"]
    label = (
        f"is never {name}"
        if not rare["predicted_share"]
        else f"finds {100 * found:.0f} in 100 of them"
    )
    return (
        f"{text} Only {100 * rare['share']:.2g} in 100 examples are {name}, so the likeliest label "
        f"{label}. To decide which to check, pass "
        f"{format_flag('min_recall', rare['label'] + ':0.8')}, or the --costs of mistakes."
    )


def _curves(names: Sequence[str], data: ReportData) -> list[Plot]:
    """Of two classes only the rarer is drawn, since the other's ROC curve is its mirror image."""
    positives, drawn = data["labels"][:, None] == np.arange(len(names)), list(range(len(names)))
    if len(names) == 2:
        drawn = [int(positives.sum(axis=0).argmin())]
    return curves.curve_plots(
        data["scores"][:, drawn], positives[:, drawn], [names[index] for index in drawn]
    )
