"""A run's figures in words, for the terminal and for the report."""

import statistics
from typing import Any

from keras_ensembles.targets.kinds import TARGETS

_METHODS = {
    "test_split": "test examples",
    "other_data": "examples",
    "cross_fitting": "examples, each answered only by members that never trained on it",
}


def summary(metrics: dict[str, Any]) -> str:
    lines = (f"  {name:<18} {text}" for name, text in summary_rows(metrics).items())
    return "\n".join([f"On {metrics['examples']:,} {_METHODS[metrics['method']]}:", *lines])


def summary_rows(metrics: dict[str, Any]) -> dict[str, str]:
    target = TARGETS[metrics["target"]]
    rows, show, members = target.summary(metrics), target.show, metrics[f"member_{target.figures}"]
    spread = f"{len(members)} members, {show(min(members))} to {show(max(members))}"
    rows["Mean member"] = f"{show(statistics.fmean(members))}  ({spread})"
    if seen := metrics.get("examples_in_training"):
        rows["Not new"] = f"{seen:,} were in the training data"
    if (whole := metrics.get(f"extrapolated_{target.figure}")) is not None:
        rows["With all members"] = f"about {show(whole)}  (extrapolated)"
    if (forest := metrics.get(f"forest_{target.figure}")) is not None:
        same = "same folds" if metrics["method"] == "cross_fitting" else "same examples"
        rows["Random forest"] = f"{show(forest)}  ({metrics['forest_trees']} trees, {same})"
        if target.sign * (forest - metrics[target.figure]) > 0:
            rows["Note"] = "the forest is more accurate here"
    if len(kinds := metrics.get("member_kinds", ())) > 1:
        shares = sorted(kinds, key=lambda kind: -kind["weight"])[:3]
        rows["Most weight"] = "; ".join(f"{kind['kind']} {kind['weight']:.0%}" for kind in shares)
    return rows
