"""The closing summary of `train` and `evaluate`."""

import statistics
from typing import Any

_METHODS = {
    "test_split": "test examples",
    "other_data": "examples",
    "cross_fitting": "examples, each answered only by members that never trained on it",
}


def summary(metrics: dict[str, Any]) -> str:
    members = metrics["member_accuracies"]
    mean, (low, high) = statistics.fmean(members), metrics["accuracy_interval"]
    spread = f"{min(members):.1%} to {max(members):.1%}"
    rows = {
        "Ensemble": f"{metrics['accuracy']:.2%}  (95% interval {low:.1%} to {high:.1%})",
        "Mean member": f"{mean:.2%}  ({len(members)} members, {spread})",
        "Gain": f"{100 * (metrics['accuracy'] - mean):+z.2f} points",
        "Balanced accuracy": f"{metrics['balanced_accuracy']:.2%}",
    }
    if metrics.get("roc_auc") is not None:
        rows["ROC AUC"] = f"{metrics['roc_auc']:.3f}"
    if seen := metrics.get("examples_in_training"):
        new = metrics["accuracy_on_new"]
        rest = "" if new is None else f"; the accuracy on the others is {new:.2%}"
        rows["Not new"] = f"{seen:,} were in the training data{rest}"
    if metrics.get("extrapolated_accuracy") is not None:
        rows["With all members"] = f"about {metrics['extrapolated_accuracy']:.0%}  (extrapolated)"
    if metrics.get("forest_accuracy") is not None:
        trees = metrics.get("forest_trees") or 500
        rows["Random forest"] = f"{metrics['forest_accuracy']:.2%}  ({trees} trees, same folds)"
        if metrics["forest_accuracy"] > metrics["accuracy"]:
            rows["Note"] = "the forest is more accurate here"
    if metrics["calibration_error"] is not None:
        uncalibrated = "  (uncalibrated)" if metrics["set_coverage"] is None else ""
        rows["Calibration error"] = f"{metrics['calibration_error']:.3f}{uncalibrated}"
    if metrics["set_coverage"] is not None:
        rows["90% sets"] = (
            f"cover {metrics['set_coverage']:.1%} with {metrics['mean_set_size']:.2f} labels"
        )
    lines = [f"  {name:<18} {text}" for name, text in rows.items()]
    if len(kinds := metrics.get("member_kinds", ())) > 1:
        shares = sorted(kinds, key=lambda kind: -kind["weight"])[:3]
        heaviest = "; ".join(f"{kind['kind']} {kind['weight']:.0%}" for kind in shares)
        lines.append(f"  {'Most weight':<18} {heaviest}")
    return "\n".join(
        [f"Accuracy on {metrics['examples']:,} {_METHODS[metrics['method']]}:", *lines]
    )
