"""Computes the metrics of `metrics.json`. Rates such as accuracy are fractions from 0 to 1."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from keras_ensembles.engine.libraries import sklearn

_CALIBRATION_BINS = 10


def classification_metrics(
    scores: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    are_probabilities: bool,
    groups: np.ndarray | None = None,
) -> dict[str, Any]:
    """Returns the overall and per-class metrics of a classifier.

    The log loss, Brier score and calibration error are None if the scores are not probabilities.
    """
    predicted = scores.argmax(axis=-1)
    correct = predicted == labels
    _, recall, _, support = sklearn.metrics.precision_recall_fscore_support(
        labels, predicted, labels=range(len(class_names)), average=None, zero_division=0
    )
    true_scores = scores[np.arange(len(labels)), labels].astype(np.float64)
    probabilistic = {
        "log_loss": -np.log(np.maximum(true_scores, 1e-15)).mean(),
        "brier_score": ((scores**2).sum(axis=-1) - 2 * true_scores + 1).mean(),
        "calibration_error": calibration_error(scores.max(axis=-1), correct),
    }
    return {
        "accuracy": float(correct.mean()),
        "accuracy_interval": accuracy_interval(correct, groups),
        "examples": len(labels),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "majority_accuracy": float(support.max() / len(labels)),
        "per_class": {
            name: label_metrics(labels == index, predicted == index, groups)
            for index, name in enumerate(class_names)
        },
        "confusion_matrix": sklearn.metrics.confusion_matrix(
            labels, predicted, labels=range(len(class_names))
        ).tolist(),
        **{
            key: float(value) if are_probabilities else None for key, value in probabilistic.items()
        },
    }


def label_metrics(
    positives: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None
) -> dict[str, Any]:
    """Returns the precision, recall and F1 score of one class or tag, from boolean masks."""
    return {
        **rate_metrics("precision", positives, predicted, groups),
        **rate_metrics("recall", predicted, positives, groups),
        "f1": float(2 * np.sum(positives & predicted) / max(positives.sum() + predicted.sum(), 1)),
        "examples": int(positives.sum()),
    }


def rate_metrics(
    name: str, hits: np.ndarray, mask: np.ndarray, groups: np.ndarray | None
) -> dict[str, Any]:
    """Returns the rate of `hits` among the examples in `mask`, and its 95% interval."""
    if not mask.any():
        return {name: 0.0, f"{name}_interval": [0.0, 1.0]}
    interval = accuracy_interval(hits[mask], None if groups is None else groups[mask])
    return {name: float(hits[mask].mean()), f"{name}_interval": interval}


def _format_rates(metrics: Mapping[str, Any], *names: str) -> dict[str, str]:
    """Formats those of the named rates that are present, with their intervals, by heading."""
    formatted = {
        name.replace("_", " ").capitalize(): format_rate(metrics, name)
        for name in names
        if name in metrics
    }
    return formatted | {"Examples": f"{metrics['examples']:,}"}


def format_rate(metrics: Mapping[str, Any], name: str) -> str:
    """Formats a rate with its interval. One that rests on no example is shown as a dash."""
    if not (interval := metrics.get(f"{name}_interval")):
        return f"{metrics[name]:.0%}"
    if list(interval) == [0, 1]:
        return "–"
    return f"{metrics[name]:.0%} ({interval[0]:.0%}–{interval[1]:.0%})"


def regression_metrics(
    outputs: Mapping[str, np.ndarray],
    true_values: np.ndarray,
    groups: np.ndarray | None,
    training_mean: float,
    training_std: float,
) -> dict[str, Any]:
    """Returns the errors of the predictions and, if there are intervals, their coverage."""
    squared_errors = (outputs["prediction"] - true_values) ** 2
    half_width = (
        scipy.stats.norm.ppf(0.975)
        * squared_errors.std()
        / np.sqrt(effective_sample_size(squared_errors, groups))
    )
    metrics = {
        "rmse": float(np.sqrt(squared_errors.mean())),
        "rmse_interval": np.sqrt(
            np.maximum(squared_errors.mean() + np.array([-half_width, half_width]), 0)
        ).tolist(),
        "mae": float(np.sqrt(squared_errors).mean()),
        "r2": float(1 - squared_errors.mean() / true_values.var())
        if true_values.std() > 1e-9 * training_std
        else None,
        "mean_rmse": float(np.sqrt(np.mean((true_values - training_mean) ** 2))),
        "examples": len(true_values),
    }
    if "lower" not in outputs:
        return metrics | {"interval_coverage": None, "mean_interval_width": None}
    # The bounds get a tolerance for their rounding.
    rounding = 8 * np.finfo(outputs["lower"].dtype).eps
    tolerance = 1e-6 * training_std + rounding * np.abs(true_values)
    covered = (outputs["lower"] - tolerance <= true_values) & (
        true_values <= outputs["upper"] + tolerance
    )
    width = np.mean(outputs["upper"].astype(float) - outputs["lower"])
    return metrics | {
        "interval_coverage": float(covered.mean()),
        "mean_interval_width": float(width),
    }


def effective_sample_size(values: np.ndarray, groups: np.ndarray | None) -> float:
    """Returns how many independent examples would estimate the mean as well as these groups do."""
    if groups is None:
        groups = np.arange(len(values))
    group_indices = np.unique(groups, return_inverse=True)[1]
    group_count = group_indices.max() + 1
    centred = values - values.mean()
    between_groups = np.sum(np.bincount(group_indices, centred) ** 2)
    if group_count == len(values) or between_groups < 1e-12:
        return float(group_count)
    return float(np.clip(len(values) * np.sum(centred**2) / between_groups, 1, len(values)))


def accuracy_interval(correct: np.ndarray, groups: np.ndarray | None) -> list[float]:
    """Returns Wilson's 95% interval for the accuracy, at the effective sample size."""
    accuracy = correct.mean()
    count = effective_sample_size(correct, groups)
    z = scipy.stats.norm.ppf(0.975)
    half_width = z * np.sqrt(accuracy * (1 - accuracy) / count + z**2 / (4 * count**2))
    bounds = (accuracy + z**2 / (2 * count) + np.array([-half_width, half_width])) / (
        1 + z**2 / count
    )
    return np.clip(bounds, 0, 1).round(12).tolist()


def roc_auc(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Returns the one-vs-rest ROC AUC, averaged over the classes that occur.

    It is None if fewer than two classes occur.
    """
    present = np.unique(labels)
    if len(present) < 2:
        return None
    return float(
        np.mean(
            [sklearn.metrics.roc_auc_score(labels == label, scores[:, label]) for label in present]
        )
    )


def reliability(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Returns the mean confidence, accuracy and count of each non-empty confidence bin."""
    bins = np.clip((confidence * _CALIBRATION_BINS).astype(int), 0, _CALIBRATION_BINS - 1)
    masks = (bins == index for index in np.unique(bins))
    return np.array([(confidence[m].mean(), correct[m].mean(), m.sum()) for m in masks])


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Returns the expected calibration error: the mean gap between confidence and accuracy."""
    mean_confidence, accuracy, counts = reliability(confidence, correct).T
    return float(np.average(np.abs(mean_confidence - accuracy), weights=counts))


def thin_to_effective_size(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Sorts the values, and keeps as many evenly spaced ones as their effective sample size.

    Near-duplicates and examples of one group thus count for less than independent examples.
    """
    count = round(effective_sample_size(values, groups))
    return np.sort(values)[((np.arange(count) + 0.5) * len(values) / count).astype(int)]


def worst_first(heading: str, by_name: Mapping[str, Any], *keys: str) -> list[dict[str, str]]:
    """Returns a text row for each class or tag that has examples, sorted by the first metric."""
    names = [name for name, metrics in by_name.items() if metrics["examples"]]
    names.sort(key=lambda name: by_name[name][keys[0]])
    return [{heading: name} | _format_rates(by_name[name], *keys) for name in names]


def weakest_label(by_name: Mapping[str, Any], key: str) -> str | None:
    """Returns the class or tag with the lowest value of a metric, or None if all are equal."""
    values = {name: metrics[key] for name, metrics in by_name.items() if metrics["examples"]}
    if len(set(values.values())) < 2:
        return None
    return min(values, key=values.__getitem__)
