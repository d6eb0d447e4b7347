"""Says whether one run is better than another, from their predictions for the same examples."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from keras_ensembles.engine.libraries import sklearn
from keras_ensembles.evaluation.held_out import Scored
from keras_ensembles.evaluation.mistakes import as_texts
from keras_ensembles.paired_test import PairedDifference, Verdict
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.label_sets import has_named_labels
from keras_ensembles.targets.spellings import label_indices

MIN_GROUPS = 3
_MAX_JACKKNIFE_BLOCKS = 50
_MAX_CHANGED = 100


class Difference(TypedDict):
    """A figure of two runs, with the paired 95% interval of the second's less the first's."""

    verdict: Verdict
    examples: int
    before: float
    after: float
    interval: list[float] | None


class ChangedExample(TypedDict):
    """An example that one run predicts better than the other."""

    input: str
    label: str
    before: str
    after: str
    improved: bool


class Changes(Difference):
    """How the main metric differs, and where."""

    metric: str
    by_class: dict[str, Difference]
    improved: int
    worsened: int
    changed: list[ChangedExample]


def changes(old: Scored, new: Scored) -> Changes:
    """Compares two runs on examples that both have held out."""
    metric, sign, (before, after) = _metric([old, new])
    everything = np.ones(len(old.labels), bool)
    values = before(everything), after(everything)
    replicates = np.array([after(~x) - before(~x) for x in jackknife_blocks(old.groups)])
    paired = PairedDifference.from_jackknife(values[1] - values[0], replicates)
    gains = _errors(old) - _errors(new)
    tables = [inspector(x.target).out_of_fold_table(x.outputs, x.labels) for x in (old, new)]
    labels = as_texts(tables[1]["label"])
    old_texts, new_texts = (as_texts(table["predicted"]) for table in tables)
    # What became worse comes first, since that is what a user has to look at.
    largest = np.argsort(-np.abs(gains), kind="stable")
    worse, better = largest[gains[largest] < 0], largest[gains[largest] > 0]
    return {
        **_difference(paired, sign, len(gains), *values),
        "metric": metric,
        "by_class": _by_class(old, new),
        "improved": len(better),
        "worsened": len(worse),
        "changed": [
            {
                "input": str(new.names[row]),
                "label": str(labels[row]),
                "before": str(old_texts[row]),
                "after": str(new_texts[row]),
                "improved": bool(gains[row] > 0),
            }
            for row in (*worse[:_MAX_CHANGED], *better[:_MAX_CHANGED])
        ],
    }


def jackknife_blocks(groups: np.ndarray) -> list[np.ndarray]:
    """Deals the examples into blocks at random, in which each group stays whole."""
    names, group_of = np.unique(groups, return_inverse=True)
    count = min(len(names), _MAX_JACKKNIFE_BLOCKS)
    block_of = np.random.RandomState(0).permutation(len(names))[group_of] % count
    return [block_of == block for block in range(count)]


def _metric(runs: Sequence[Scored]) -> tuple[str, int, list[Callable[[np.ndarray], float]]]:
    """Returns the deciding metric's name and sign, and for each run its function of a mask."""
    target, labels = runs[0].target, runs[0].labels
    name, sign = str(target.metric), target.sign
    # A run that flags nothing has no false alarms, so any known defects must count too.
    if not target.learns_from_labels and labels.any():
        has_both = min(len(set(runs[0].groups[labels[:, 0] == x])) for x in (0, 1)) >= MIN_GROUPS
        name, sign = "roc_auc" if has_both else "accuracy", 1

    def function_of(run: Scored) -> Callable[[np.ndarray], float]:
        errors, scores = _errors(run), run.outputs["scores"]
        functions: dict[str, Callable[[np.ndarray], float]] = {
            "accuracy": lambda x: float(1 - errors[x].mean()),
            "false_alarm_rate": lambda x: float(errors[x].mean()),
            "rmse": lambda x: float(np.sqrt(np.mean(errors[x] ** 2))),
            "roc_auc": lambda x: float(sklearn.metrics.roc_auc_score(labels[x], scores[x])),
        }
        return functions.get(name, lambda x: run.target.score(scores[x], run.labels[x]))

    return name, sign, list(map(function_of, runs))


def _errors(run: Scored) -> np.ndarray:
    return inspector(run.target).errors(run.outputs, run.labels).astype(float)


def _by_class(old: Scored, new: Scored) -> dict[str, Difference]:
    """Compares the recall of each class or tag that has examples."""

    def marks(run: Scored, values: np.ndarray, name: str) -> np.ndarray:
        (index,) = label_indices(run.target.names, [name])
        return np.asarray(values == index if values.ndim == 1 else values[:, index] > 0.5)

    differences = {}
    for name in new.target.names if has_named_labels(new.target) else ():
        if (mask := marks(new, new.labels, name)).any():
            before, after = (
                1.0 * marks(x, x.target.predicted_labels(x.outputs), name)[mask] for x in (old, new)
            )
            paired = PairedDifference.of(after - before, new.groups[mask])
            differences[name] = _difference(paired, 1, len(after), before.mean(), after.mean())
            if interval := differences[name]["interval"]:
                differences[name]["interval"] = np.clip(interval, -1, 1).tolist()
    return differences


def _difference(
    paired: PairedDifference, sign: int, examples: int, before: float, after: float
) -> Difference:
    is_known = paired.clusters >= MIN_GROUPS
    return {
        "verdict": paired._replace(mean=sign * paired.mean).verdict if is_known else "level",
        "examples": examples,
        "before": float(before),
        "after": float(after),
        "interval": list(paired.interval) if is_known else None,
    }
