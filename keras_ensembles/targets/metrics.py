"""The figures of `metrics.json`. Shares are fractions of 1."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

_CALIBRATION_BINS = 10


def classification_metrics(
    scores: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    are_probabilities: bool,
    groups: np.ndarray | None = None,
) -> dict[str, Any]:
    """The last three figures are None for scores that are no probabilities."""
    predicted = scores.argmax(axis=-1)
    correct = predicted == labels
    _, recall, _, support = precision_recall_fscore_support(
        labels, predicted, labels=range(len(class_names)), zero_division=0
    )
    truth = scores[np.arange(len(labels)), labels].astype(np.float64)
    probabilistic = {
        "log_loss": -np.log(np.maximum(truth, 1e-15)).mean(),
        "brier_score": ((scores**2).sum(axis=-1) - 2 * truth + 1).mean(),
        "calibration_error": calibration_error(scores.max(axis=-1), correct),
    }
    return {
        "accuracy": float(correct.mean()),
        "accuracy_interval": accuracy_interval(correct, groups),
        "examples": len(labels),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "majority_accuracy": float(support.max() / len(labels)),
        "per_class": {
            name: label_figures(labels == at, predicted == at, groups)
            for at, name in enumerate(class_names)
        },
        "confusion_matrix": confusion_matrix(
            labels, predicted, labels=range(len(class_names))
        ).tolist(),
        **{key: float(v) if are_probabilities else None for key, v in probabilistic.items()},
    }


def label_figures(
    truths: np.ndarray, given: np.ndarray, groups: np.ndarray | None
) -> dict[str, Any]:
    """Of one class or tag."""
    figures = share_figures("precision", truths, given, groups) | share_figures(
        "recall", given, truths, groups
    )
    return figures | {
        "f1": float(2 * np.sum(truths & given) / max(truths.sum() + given.sum(), 1)),
        "examples": int(truths.sum()),
    }


def share_figures(name: str, hits: np.ndarray, among: np.ndarray, groups: Any) -> dict[str, Any]:
    if not among.any():
        return {name: 0.0, f"{name}_interval": [0.0, 1.0]}
    interval = accuracy_interval(hits[among], None if groups is None else groups[among])
    return {name: float(hits[among].mean()), f"{name}_interval": interval}


def figures_in_words(figures: Mapping[str, Any], *names: str) -> dict[str, str]:
    """Those of the named shares that are there, with their intervals."""
    ends = {name: figures.get(f"{name}_interval") for name in names if name in figures}
    return {
        name.replace("_", " ").capitalize(): f"{figures[name]:.0%}"
        + (" ({:.0%}–{:.0%})".format(*x) if x else "")
        for name, x in ends.items()
    } | {"Examples": f"{figures['examples']:,}"}


def effective_sample_size(values: np.ndarray, groups: np.ndarray | None) -> float:
    """How many independent examples would pin the mean of `values` as well as these groups do."""
    group_of = np.unique(np.arange(len(values)) if groups is None else groups, return_inverse=True)[
        1
    ]
    count, deviations = group_of.max() + 1, values - values.mean()
    between = np.sum(np.bincount(group_of, deviations) ** 2)
    if count == len(values) or between < 1e-12:
        return float(count)
    return float(np.clip(len(values) * np.sum(deviations**2) / between, 1, len(values)))


def accuracy_interval(correct: np.ndarray, groups: np.ndarray | None) -> list[float]:
    """Wilson's 95% interval."""
    share, count, z = correct.mean(), effective_sample_size(correct, groups), stats.norm.ppf(0.975)
    spread = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    ends = (share + z**2 / (2 * count) + np.array([-spread, spread])) / (1 + z**2 / count)
    return np.clip(ends, 0, 1).round(12).tolist()


def roc_auc(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Each class against the rest, averaged over the classes that occur."""
    present = np.unique(labels)
    if len(present) < 2:
        return None
    return float(np.mean([roc_auc_score(labels == label, scores[:, label]) for label in present]))


def reliability(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Mean confidence, accuracy and count, for each tenth of the confidence range in use."""
    bins = np.clip((confidence * _CALIBRATION_BINS).astype(int), 0, _CALIBRATION_BINS - 1)
    masks = (bins == index for index in np.unique(bins))
    return np.array([(confidence[m].mean(), correct[m].mean(), m.sum()) for m in masks])


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    mean_confidence, accuracy, counts = reliability(confidence, correct).T
    return float(np.average(np.abs(mean_confidence - accuracy), weights=counts))


def thinned(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Ascending, and only as many as they are worth: copies and groups count for less."""
    count = round(effective_sample_size(values, groups))
    return np.sort(values)[((np.arange(count) + 0.5) * len(values) / count).astype(int)]


def worst_first(heading: str, by_name: Mapping[str, Any], *keys: str) -> list[dict[str, str]]:
    """A line for each class or tag that has examples, in the order of the first figure."""
    seen = [(name, figures) for name, figures in by_name.items() if figures["examples"]]
    return [
        {heading: name} | figures_in_words(figures, *keys)
        for name, figures in sorted(seen, key=lambda each: each[1][keys[0]])
    ]
