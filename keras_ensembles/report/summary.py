"""A run's metrics in words, for the terminal and for the report."""

import statistics

import pandas as pd

from keras_ensembles.data.formatting import listed
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.targets.kinds import TARGETS
from keras_ensembles.targets.metric_types import Metrics, number, numbers
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.reports.rules import (
    RULE_EXPLANATIONS,
    group_columns_of_rules,
    headline_of_rules,
    summary_of_rules,
)

_MAX_CONFUSION_CLASSES = 12
_EXAMPLES_OF_METHOD = {
    "test_split": "test examples",
    "other_data": "examples",
    "cross_fitting": "examples, each predicted only by members that were not trained on it",
}
_EXPLANATIONS = {
    "One member alone": "The ensemble combines several models, its members. This is how they "
    "score singly.",
    "Outlines": "How often the heat map's peak lies inside your mask. IoU is the overlap of the "
    "outline and the mask, from 0 to 1.",
    "By period": "The score in each period, predicted only from the rows before it.",
    "Not new": "Scoring an example that the model was trained on would flatter it.",
    "With all members": "An estimate for the whole ensemble, since only some of its members may "
    "predict each training example.",
    "Random forest": "A standard model on the same data, for comparison.",
    "Linear model": "A logistic or a ridge regression on the same data, for comparison.",
    "Member weights": "The kinds of model that count most in a prediction, and the share of each.",
    "Its teacher": "The score of the larger model that this one was trained to imitate.",
    "Agreement": "How often this model predicts what the larger one does.",
    "Size": "The size of this model, against that of the larger one.",
    "Time": "The time that a prediction takes, against that of the larger model.",
}
# These rows are about the ensemble, and not about its results.
ENGINEERING_ROWS = ("One member alone", "With all members", "Member weights")
# Labels are said to help little if the last doubling removed less than this share of the error.
_MIN_ERROR_REDUCTION = 0.1


def summary(metrics: Metrics) -> str:
    """Returns any alarms, the result in a plain sentence, and then the main metrics."""
    examples = _EXAMPLES_OF_METHOD[metrics["method"]]
    if metrics["method"] == "cross_fitting" and metrics.get("validation") == "time":
        examples = f"examples, each predicted only from earlier rows by {metrics['time_column']}"
    heading = f"On {metrics['examples']:,} {examples}:"
    lines = (f"  {name:<18} {text}" for name, text in summary_rows(metrics).items())
    return "\n".join([*alarms(metrics), headline(metrics), heading, *lines])


def headline(metrics: Metrics) -> str:
    """Says in plain words what any rule achieves, and how good the model is."""
    sentences = [*headline_of_rules(metrics), TARGETS[metrics["target"]].report.headline(metrics)]
    if (periods := metrics.get("by_period")) and metrics["method"] == "cross_fitting":
        sentences.append(
            f"This holds for as long after the training data as from {periods[-1].get('from')} to "
            f"{periods[-1].get('to')}. Further ahead, expect larger errors."
        )
    return " ".join(sentences)


def alarms(metrics: Metrics) -> list[str]:
    """Returns what a reader must know before any metric."""
    messages, target = list(metrics.get("shortcuts", ())), TARGETS[metrics["target"]]
    if outliers := metrics.get("outliers"):
        messages.append(
            f"Among the good examples, these are far more unusual than the rest: "
            f"{listed(outliers)}. If one has a defect, move it out and train again."
        )
    if metrics.get("shifted") and not metrics.get("anomalies"):  # Defects are meant to differ.
        messages.append(
            "These examples differ from the training data, so the run's own metrics do not hold "
            f"for them: {'; '.join(metrics['differences'])}. Go by the metrics below, or add such "
            "examples to the training data."
        )
    for group in metrics.get("weak_groups", ()):
        own, others = (
            target.report.format_metric(number(group, x + target.metric) or 0)
            for x in ("", "others_")
        )
        messages.append(
            f"It is clearly worse where {group['column']} is {group['value']!r}: the "
            f"{_metric_name(target.metric)} is {own} on those {group['examples']:,} examples, and "
            f"{others} on the others."
        )
    if metrics.get("contradicts_estimate"):
        result = target.report.format_metric(metrics[target.metric])
        estimate = target.report.format_metric(metrics["run_estimate"])
        messages.append(
            f"This result, {result}, contradicts the run's estimate of {estimate}: it is worse by "
            "more than chance."
        )
    return messages


def details(metrics: Metrics) -> str:
    """Returns the metrics of each class or label and, for a few classes, the confusion matrix."""
    table = pd.DataFrame(TARGETS[metrics["target"]].report.details(metrics))
    text = f"\n{table.to_string(index=False)}" if len(table) else ""
    matrix = metrics.get("confusion_matrix", ())
    if 0 < len(matrix) <= _MAX_CONFUSION_CLASSES:
        names = [name[:12] for name in metrics["per_class"]]
        confusion = pd.DataFrame(matrix, names, names).to_string()
        verb = "decided" if "decision" in metrics else "predicted"
        text += f"\n\nLabelled (down) and {verb} (across):\n{confusion}"
    if by_value := rows_by_value(metrics):
        text += f"\n\n{pd.DataFrame(by_value).to_string(index=False)}"
    return text


def rows_by_value(metrics: Metrics) -> list[dict[str, str]]:
    """Returns a row of formatted metrics for each value of the column that `--by` named."""
    target = TARGETS[metrics["target"]]
    format_metric, rows = target.report.format_metric, []
    for value, own in metrics.get("by", {}).items():
        low, high = map(format_metric, numbers(own, f"{target.metric}_interval"))
        name = _metric_name(target.metric)
        row = {f"{metrics['by_column']} ": value, "Examples": f"{own['examples']:,}"}
        row[name[0].upper() + name[1:]] = f"{format_metric(own[target.metric])} ({low} to {high})"
        rows.append(row | target.report.group_columns(own) | group_columns_of_rules(own))
    return rows


def summary_rows(metrics: Metrics) -> dict[str, str]:
    """Returns the text of each main metric, by its name."""
    target = TARGETS[metrics["target"]]
    rows, format_metric = target.report.summary(metrics), target.report.format_metric
    rows |= summary_of_rules(metrics)
    if masks := metrics.get("masks"):
        rows["Outlines"] = (
            f"{metrics['peak_on_defect']:.0%} peak on the defect  (pixel ROC AUC "
            f"{metrics['pixel_roc_auc']:.3f}, mean IoU {metrics['mean_iou']:.2f}, {masks:,} masks)"
        )
    is_cross_validated = metrics["method"] == "cross_fitting"
    if distillation := metrics.get("distillation"):
        if is_cross_validated:
            rows["Note"] = "this tends to be low: what its teacher gets wrong counts as wrong"
        teacher_metric = format_metric(distillation[f"teacher_{target.metric}"])
        rows |= _compared_with_teacher(distillation, teacher_metric)
    elif target.learns_from_labels:
        members = numbers(metrics, f"member_{target.metric_plural}")
        rows["One member alone"] = (
            f"{format_metric(statistics.fmean(members))} on average  ({len(members)} members, "
            f"{format_metric(min(members))} to {format_metric(max(members))})"
        )
    if periods := metrics.get("by_period"):
        values = ", ".join(format_metric(period[target.metric]) for period in periods)
        rows["By period"] = f"{values}  ({periods[0].get('from')} to {periods[-1].get('to')})"
    if seen := metrics.get("examples_in_training"):
        rows["Not new"] = f"{seen:,} were in the training data, and are not scored"
    if (extrapolated := number(metrics, f"extrapolated_{target.metric}")) is not None:
        rows["With all members"] = f"about {format_metric(extrapolated)}  (extrapolated)"
    for key, heading in (("forest", "Random forest"), ("linear", "Linear model")):
        if (value := number(metrics, f"{key}_{target.metric}")) is None:
            continue
        text, basis = format_metric(value), "same folds" if is_cross_validated else "same examples"
        if (main := target.report.main_metric(metrics)) and (
            own := number(metrics, f"{key}_{main}")
        ):
            text = f"{_metric_name(main)} {own:.3f}"
        trees = f"{metrics['forest_trees']} trees, " if key == "forest" else ""
        rows[heading] = f"{text}  ({trees}{basis})"
        if metrics.get(f"against_{key}") == "worse":
            rows["Note"] = f"the {heading.lower()} is clearly more accurate here"
    if len(kinds := metrics.get("member_kinds", ())) > 1:
        heaviest = sorted(kinds, key=lambda kind: -kind["weight"])[:3]
        rows["Member weights"] = "; ".join(f"{x['kind']} {x['weight']:.0%}" for x in heaviest)
    return rows


def explanations(metrics: Metrics) -> dict[str, str]:
    """Returns a line that says what each of `summary_rows` means, by its name."""
    return _EXPLANATIONS | RULE_EXPLANATIONS | dict(TARGETS[metrics["target"]].report.explanations)


def more_labels_advice(metrics: Metrics, data: ReportData) -> str:
    """Says whether more labels would help, from the last two points of the learning curve."""
    target, curve = TARGETS[metrics["target"]], list(data.get("accuracy_by_examples", ()))
    if len(curve) < 2:
        if curve:
            return "More labels will very likely help: there are too few to halve them and compare."
        return "This run does not measure whether more labels would help."
    before, after = (point[1] for point in curve[-2:])
    format_metric = target.report.format_metric
    evidence = (
        f"a simpler model's {_metric_name(target.metric)} is "
        f"{format_metric(before)} with half of the labels, and {format_metric(after)} with all"
    )
    mean, standard_error, clusters = data.get("gain_from_doubling", (0, 0, 0))
    if PairedDifference(mean, standard_error, int(clusters)).exceeds():
        return f"More labels will probably help: {evidence}."
    if PairedDifference(-mean, standard_error, int(clusters)).exceeds(-_MIN_ERROR_REDUCTION):
        return f"More labels of the same kind will probably help little: {evidence}."
    return f"It is too early to tell whether more labels will help: {evidence}."


def _metric_name(key: str) -> str:
    return key.replace("_", " ").replace("rmse", "RMSE").replace("roc auc", "ROC AUC")


def _compared_with_teacher(distillation: dict[str, float], teacher_metric: str) -> dict[str, str]:
    return {
        "Its teacher": f"{teacher_metric}  (by that run's own estimate)",
        "Agreement": f"{distillation['agreement']:.0%} of {distillation['agreement_examples']} "
        "held-out unlabelled images get the teacher's prediction",
        "Size": f"{distillation['student_megabytes']:.0f} MB, against "
        f"{distillation['teacher_megabytes']:.0f}  (about a quarter with --quantize)",
        "Time": f"{distillation['student_milliseconds']:.1f} ms an image, against "
        f"{distillation['teacher_milliseconds']:.1f}",
    }
