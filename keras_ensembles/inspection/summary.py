"""A run's metrics in words, for the terminal and for the report."""

import statistics
from typing import Any

import pandas as pd

from keras_ensembles.targets.kinds import TARGETS

_MAX_CONFUSION_CLASSES = 12
_EXAMPLES_OF_METHOD = {
    "test_split": "test examples",
    "other_data": "examples",
    "cross_fitting": "examples, each predicted only by members that were not trained on it",
}


def summary(metrics: dict[str, Any]) -> str:
    """Returns any alarms, the result in a plain sentence, and then the main metrics."""
    report = TARGETS[metrics["target"]].report
    examples = _EXAMPLES_OF_METHOD[metrics["method"]]
    if metrics["method"] == "cross_fitting" and metrics.get("validation") == "time":
        examples = f"examples, each predicted only from earlier rows by {metrics['time_column']}"
    heading = f"On {metrics['examples']:,} {examples}:"
    lines = (f"  {name:<18} {text}" for name, text in summary_rows(metrics).items())
    return "\n".join([*alarms(metrics), report.headline(metrics), heading, *lines])


def alarms(metrics: dict[str, Any]) -> list[str]:
    """Returns what a reader must know before any metric."""
    messages, target = list(metrics.get("shortcuts", ())), TARGETS[metrics["target"]]
    if metrics.get("shifted"):
        messages.append(
            "These examples differ from the training data, so the run's own metrics do not hold "
            f"for them: {'; '.join(metrics['differences'])}. Go by the metrics below, or add such "
            "examples to the training data."
        )
    if metrics.get("contradicts_estimate"):
        result = target.report.format_metric(metrics[target.metric])
        estimate = target.report.format_metric(metrics["run_estimate"])
        messages.append(
            f"This result, {result}, contradicts the run's estimate of {estimate}: it is worse by "
            "more than chance."
        )
    return messages


def details(metrics: dict[str, Any]) -> str:
    """Returns the metrics of each class or label and, for a few classes, the confusion matrix."""
    table = pd.DataFrame(TARGETS[metrics["target"]].report.details(metrics))
    text = f"\n{table.to_string(index=False)}" if len(table) else ""
    matrix = metrics.get("confusion_matrix", ())
    if 0 < len(matrix) <= _MAX_CONFUSION_CLASSES:
        names = [name[:12] for name in metrics["per_class"]]
        confusion = pd.DataFrame(matrix, names, names).to_string()
        text += f"\n\nLabelled (down) and predicted (across):\n{confusion}"
    return text


def summary_rows(metrics: dict[str, Any]) -> dict[str, str]:
    """Returns the text of each main metric, by its name."""
    target = TARGETS[metrics["target"]]
    rows, format_metric = target.report.summary(metrics), target.report.format_metric
    is_cross_validated = metrics["method"] == "cross_fitting"
    if distillation := metrics.get("distillation"):
        if is_cross_validated:
            rows["Note"] = "this tends to be low: what its teacher gets wrong counts as wrong"
        teacher_metric = format_metric(distillation[f"teacher_{target.metric}"])
        rows |= _compared_with_teacher(distillation, teacher_metric)
    else:
        members = metrics[f"member_{target.metric_plural}"]
        rows["One member alone"] = (
            f"{format_metric(statistics.fmean(members))} on average  ({len(members)} members, "
            f"{format_metric(min(members))} to {format_metric(max(members))})"
        )
    if periods := metrics.get("by_period"):
        values = ", ".join(format_metric(period[target.metric]) for period in periods)
        rows["By period"] = f"{values}  ({periods[0]['from']} to {periods[-1]['to']})"
    if seen := metrics.get("examples_in_training"):
        rows["Not new"] = f"{seen:,} were in the training data, and are not scored"
    if (extrapolated := metrics.get(f"extrapolated_{target.metric}")) is not None:
        rows["With all members"] = f"about {format_metric(extrapolated)}  (extrapolated)"
    if (forest := metrics.get(f"forest_{target.metric}")) is not None:
        basis = "same folds" if is_cross_validated else "same examples"
        rows["Random forest"] = (
            f"{format_metric(forest)}  ({metrics['forest_trees']} trees, {basis})"
        )
        if target.sign * (forest - metrics[target.metric]) > 0:
            rows["Note"] = "the forest is more accurate here"
    if len(kinds := metrics.get("member_kinds", ())) > 1:
        heaviest = sorted(kinds, key=lambda kind: -kind["weight"])[:3]
        rows["Member weights"] = "; ".join(f"{x['kind']} {x['weight']:.0%}" for x in heaviest)
    return rows


def _compared_with_teacher(distillation: dict[str, Any], teacher_metric: str) -> dict[str, str]:
    return {
        "Its teacher": f"{teacher_metric}  (by that run's own estimate)",
        "Agreement": f"{distillation['agreement']:.0%} of {distillation['agreement_examples']} "
        "held-out unlabelled images get the teacher's prediction",
        "Size": f"{distillation['student_megabytes']:.0f} MB, against "
        f"{distillation['teacher_megabytes']:.0f}  (about a quarter with --quantize)",
        "Time": f"{distillation['student_milliseconds']:.1f} ms an image, against "
        f"{distillation['teacher_milliseconds']:.1f}",
    }
