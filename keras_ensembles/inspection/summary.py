"""A run's figures in words, for the terminal and for the report."""

import statistics
from typing import Any

import pandas as pd

from keras_ensembles.targets.kinds import TARGETS

_MOST_CONFUSED = 12
_METHODS = {
    "test_split": "test examples",
    "other_data": "examples",
    "cross_fitting": "examples, each answered only by members that never trained on it",
}


def summary(metrics: dict[str, Any]) -> str:
    lines = (f"  {name:<18} {text}" for name, text in summary_rows(metrics).items())
    heading = f"On {metrics['examples']:,} {_METHODS[metrics['method']]}:"
    return "\n".join([*alarms(metrics), heading, *lines])


def alarms(metrics: dict[str, Any]) -> list[str]:
    """What a reader must know before any figure."""
    found, target = list(metrics.get("shortcuts", ())), TARGETS[metrics["target"]]
    if metrics.get("shifted"):
        found.append(
            "These examples differ from the training data, so the run's own figures do not hold "
            f"for them: {'; '.join(metrics['differences'])}. Go by the figures below, or add such "
            "examples to the training data."
        )
    if metrics.get("contradicts_estimate"):
        found.append(
            f"This result, {target.format_metric(metrics[target.metric])}, contradicts the run's estimate "
            f"of {target.format_metric(metrics['run_estimate'])}: they differ by more than chance."
        )
    return found


def details(metrics: dict[str, Any]) -> str:
    """The figures of each class or tag, and for a few classes what they were taken for."""
    lines = pd.DataFrame(TARGETS[metrics["target"]].details(metrics))
    text = f"\n{lines.to_string(index=False)}" if len(lines) else ""
    if 0 < len(matrix := metrics.get("confusion_matrix", ())) <= _MOST_CONFUSED:
        names = [name[:12] for name in metrics["per_class"]]
        table = pd.DataFrame(matrix, names, names).to_string()
        text += f"\n\nLabelled (down) and predicted (across):\n{table}"
    return text


def summary_rows(metrics: dict[str, Any]) -> dict[str, str]:
    target = TARGETS[metrics["target"]]
    rows, show, members = (
        target.summary(metrics),
        target.format_metric,
        metrics[f"member_{target.metric_plural}"],
    )
    spread = f"{len(members)} members, {show(min(members))} to {show(max(members))}"
    rows["Mean member"] = f"{show(statistics.fmean(members))}  ({spread})"
    if compared := metrics.get("distillation"):
        del rows["Mean member"]
        if metrics["method"] == "cross_fitting":
            rows["Note"] = "this tends to be low: what its teacher gets wrong counts as wrong"
        rows |= _beside_the_teacher(compared, show(compared[f"teacher_{target.metric}"]))
    if seen := metrics.get("examples_in_training"):
        rows["Not new"] = f"{seen:,} were in the training data, and are not scored"
    if (whole := metrics.get(f"extrapolated_{target.metric}")) is not None:
        rows["With all members"] = f"about {show(whole)}  (extrapolated)"
    if (forest := metrics.get(f"forest_{target.metric}")) is not None:
        same = "same folds" if metrics["method"] == "cross_fitting" else "same examples"
        rows["Random forest"] = f"{show(forest)}  ({metrics['forest_trees']} trees, {same})"
        if target.sign * (forest - metrics[target.metric]) > 0:
            rows["Note"] = "the forest is more accurate here"
    if len(kinds := metrics.get("member_kinds", ())) > 1:
        shares = sorted(kinds, key=lambda kind: -kind["weight"])[:3]
        rows["Most weight"] = "; ".join(f"{kind['kind']} {kind['weight']:.0%}" for kind in shares)
    return rows


def _beside_the_teacher(compared: dict[str, Any], figure: str) -> dict[str, str]:
    sizes, times = (
        [compared[f"{name}_{unit}"] for name in ("student", "teacher")]
        for unit in ("megabytes", "milliseconds")
    )
    return {
        "Its teacher": f"{figure}  (by that run's own estimate)",
        "Agreement": f"{compared['agreement']:.0%} of {compared['agreement_examples']} held-out "
        "unlabelled images get its answer",
        "Size": f"{sizes[0]:.0f} MB, against {sizes[1]:.0f}  (about a quarter with --quantize)",
        "Time": f"{times[0]:.1f} ms an image, against {times[1]:.1f}",
    }
