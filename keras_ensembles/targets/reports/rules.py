"""The metrics of the decision rules, in words."""

from keras_ensembles.data.formatting import format_number
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import format_rate, in_100

RULE_EXPLANATIONS = {
    "Mean cost": "The cost for each example of acting on `decision`, with your costs of mistakes.",
    "Without costs": "The same cost with two simpler ways of deciding.",
    "Accepted": "The predictions that are sure enough to use, and how many of those are right.",
    "Flagged": "The examples that are flagged, the share of the class that they catch (the "
    "recall), and the share of them that belong to it (the precision).",
}


def headline_of_rules(metrics: Metrics) -> list[str]:
    """Returns a sentence on what the rule that decides achieves, if there is one."""
    if not (decision := metrics.get("decision")):
        return []
    name = repr(decision["label"])
    sentences = [
        f"Its rule decides on {name} for {100 * decision['share']:.0f} in 100 examples, and so "
        f"finds {in_100(decision, 'recall', f'cases of {name}')}. Of those decisions, "
        f"{100 * decision['precision']:.0f} in 100 are right."
    ]
    if "mean_cost" in metrics:
        cost, constant = (
            format_number(x, 3) for x in (metrics["mean_cost"], metrics["mean_cost_of_constant"])
        )
        sentences.append(
            f"Mistakes cost {cost} an example, against {constant} for always deciding on "
            f"{metrics['constant_label']!r}."
        )
    return sentences


def summary_of_rules(metrics: Metrics) -> dict[str, str]:
    """Formats the result of `Rules.metrics` as text, by heading."""
    rows = {}
    if "mean_cost" in metrics:
        low, high = (format_number(x, 3) for x in metrics["mean_cost_interval"])
        costs = (
            metrics["mean_cost"],
            metrics["mean_cost_of_likeliest"],
            metrics["mean_cost_of_constant"],
        )
        cost, likeliest, constant = (format_number(x, 3) for x in costs)
        rows["Mean cost"] = f"{cost}  (95% interval {low} to {high})"
        rows["Without costs"] = (
            f"{likeliest} for the likeliest class; {constant} for always "
            f"{metrics['constant_label']!r}"
        )
    if accept := metrics.get("accept"):
        accuracy = f"  (accuracy {accept['accuracy']:.1%})" if accept["share"] else ""
        rows["Accepted"] = f"{accept['share']:.1%}{accuracy}"
    if flagged := metrics.get("flagged"):
        rows["Flagged"] = (
            f"{flagged['share']:.1%}  (recall {flagged['recall']:.1%} and precision "
            f"{flagged['precision']:.1%} for {flagged['label']!r})"
        )
    return rows


def group_columns_of_rules(metrics: Metrics) -> dict[str, str]:
    """Formats the rules' main metrics for one row of `evaluate --by`."""
    columns = {}
    if "mean_cost" in metrics:
        cost, low, high = (
            format_number(x, 3) for x in (metrics["mean_cost"], *metrics["mean_cost_interval"])
        )
        columns["Mean cost"] = f"{cost} ({low} to {high})"
    if accept := metrics.get("accept"):
        columns["Accepted"] = f"{accept['share']:.0%}"
    if flagged := metrics.get("flagged"):
        columns["Flagged"] = f"{flagged['share']:.0%}"
        columns["Recall of flagged"] = format_rate(flagged, "recall")
    return columns
