"""Answers a report's reader: where does the model fail, and what should I do next?"""

import numpy as np

from keras_ensembles.data.formatting import counted
from keras_ensembles.report.summary import more_labels_advice
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.target import Target

_MIN_CONFUSIONS = 3


def failures(target: Target, metrics: Metrics, data: ReportData) -> list[str]:
    """Returns a few sentences that count the model's mistakes."""
    sentences = []
    if "confusion_matrix" in metrics:
        counts, names = np.array(metrics["confusion_matrix"]), list(metrics["per_class"])
        np.fill_diagonal(counts, 0)
        mistakes, examples = (
            counted(counts.sum(), "mistake"),
            counted(metrics["examples"], "example"),
        )
        sentences.append(f"It made {mistakes} on {examples}.")
        for place in np.argsort(-counts, axis=None, kind="stable")[:2]:
            true, predicted = np.unravel_index(place, counts.shape)
            if (count := counts[true, predicted]) >= _MIN_CONFUSIONS:
                total = metrics["per_class"][names[true]]["examples"]
                sentences.append(
                    f"Of {total:,} examples of {names[true]!r}, it took {count:,} for "
                    f"{names[predicted]!r}."
                )
    elif "rmse" in metrics:
        errors = np.abs(data["predicted"] - data["labels"])
        usual, large, worst = map(target.report.format_metric, np.quantile(errors, (0.5, 0.9, 1)))
        sentences.append(
            f"Half of its predictions were off by under {usual}, and one in ten by over {large}. "
            f"The worst was off by {worst}."
        )
    elif "per_tag" in metrics:
        for name, own in sorted(metrics["per_tag"].items(), key=lambda item: item[1]["recall"]):
            if own["examples"] and own["recall"] < 1 and len(sentences) < 2:
                missed = round((1 - own["recall"]) * own["examples"])
                sentences.append(
                    f"It missed {missed:,} of {counted(own['examples'], 'example')} of {name!r}."
                )
    elif "anomalies" in metrics:
        good, defective = metrics["examples"] - metrics["anomalies"], metrics["anomalies"]
        alarms, escapes = metrics["false_alarm_rate"] * good, (1 - metrics["recall"]) * defective
        sentences += [f"It flagged {alarms:.0f} of {counted(good, 'good example')}."] * bool(good)
        sentences.append(
            f"It missed {escapes:.0f} of {counted(defective, 'defective example')}."
            if defective
            else "It has seen no defect, so what it would miss is not known."
        )
    if metrics.get("weak_groups"):
        sentences.append("It is worse for the groups in the warnings above.")
    return sentences or ["It missed no tag." if "per_tag" in metrics else "See the figures below."]


def next_steps(target: Target, metrics: Metrics, data: ReportData) -> list[str]:
    """Returns what is most likely to make a trained run more useful, the first thing first."""
    steps = []
    if metrics.get("shortcuts"):
        steps.append("Settle the warnings above first. Until then, these figures may be too good.")
    if "rare" in metrics and "decision" not in metrics:
        steps.append("Choose a threshold below, since the likeliest label misses most rare cases.")
    if len(data.get("mistake_names", ())):
        steps.append("Look through the examples below, and correct any label that is wrong.")
    if target.learns_from_labels:
        steps.append(f"{more_labels_advice(metrics, data)} `suggest` chooses what to label next.")
    elif not metrics["anomalies"]:
        steps.append("Run `evaluate` on a few defective examples, to learn how many it finds.")
    return steps or ["Try it on new examples with `predict` or `serve`."]
