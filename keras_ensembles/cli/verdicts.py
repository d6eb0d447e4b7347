"""Words the verdict of `update` and `compare`."""

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.formatting import format_number

_NAMES = {"rmse": "RMSE", "roc_auc": "ROC AUC"}
_RELATIONS = {"better": "better than", "worse": "worse than", "level": "level with"}
_MAX_CLASSES = 12
_MAX_EXAMPLES = 3


def verdict_text(changes: JsonObject, old: str, new: str) -> str:
    """Returns the verdict, the recall of the classes, and some examples that changed."""
    import pandas as pd  # `--help` does not wait for it.

    if not changes["examples"]:
        return f"{new} and {old} have held out too few of the same examples to be compared."
    metric = changes["metric"]
    before, after, interval = _figures(changes, metric)
    lines = [
        f"{new} is {_RELATIONS[changes['verdict']]} {old}.",
        f"On {changes['examples']:,} held-out examples, the "
        f"{_NAMES.get(metric, metric.replace('_', ' '))} goes from {before} to {after} (paired "
        f"95% interval of the change: {interval}).",
    ]
    by_change = sorted(
        changes["by_class"].items(), key=lambda x: -abs(x[1]["after"] - x[1]["before"])
    )
    if rows := [
        (k, x["examples"], *_figures(x), x["verdict"]) for k, x in by_change[:_MAX_CLASSES]
    ]:
        headings = ["Class", "Examples", "Recall before", "After", "Change", "Verdict"]
        lines += ["", pd.DataFrame(rows, columns=headings).to_string(index=False)]
    lines += [
        "",
        f"{changes['improved']:,} examples got better, and {changes['worsened']:,} worse.",
    ]
    for improved, word in ((False, "Worse"), (True, "Better")):
        examples = [x for x in changes["changed"] if x["improved"] == improved]
        lines += [
            f"  {word}: {x['input']} is {x['label']!r}, and went from {x['before']!r} to "
            f"{x['after']!r}."
            for x in examples[:_MAX_EXAMPLES]
        ]
    return "\n".join(lines)


def _figures(difference: JsonObject, metric: str = "recall") -> tuple[str, str, str]:
    def text(value: float, signed: bool = False) -> str:
        shown = format_number(value) if metric == "rmse" else f"{value:.1%}"
        return f"+{shown}" if signed and value >= 0 else shown

    interval = " to ".join(text(end, signed=True) for end in difference["interval"] or ())
    return text(difference["before"]), text(difference["after"]), interval or "–"
