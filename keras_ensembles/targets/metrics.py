"""Computes the metrics of `metrics.json`. Rates such as accuracy are fractions from 0 to 1."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from keras_ensembles.engine.libraries import sklearn
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.targets.metric_types import Metrics, named, number, numbers

_CALIBRATION_BINS = 10


def classification_metrics(
    scores: np.ndarray,
    predicted: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    are_probabilities: bool,
    groups: np.ndarray | None = None,
) -> Metrics:
    """Returns the overall and per-class metrics of a classifier.

    The log loss, Brier score and calibration error are None if the scores are not probabilities.
    """
    correct = predicted == labels
    _, recall, _, support = sklearn.metrics.precision_recall_fscore_support(
        labels, predicted, labels=range(len(class_names)), average=None, zero_division=0
    )
    true_scores = scores[np.arange(len(labels)), labels].astype(np.float64)
    probabilistic = {
        "log_loss": -np.log(np.maximum(true_scores, 1e-15)).mean(),
        "brier_score": ((scores**2).sum(axis=-1) - 2 * true_scores + 1).mean(),
        "calibration_error": calibration_error(scores[np.arange(len(labels)), predicted], correct),
    }
    gains = correct.astype(float) - (labels == support.argmax())
    masks = {name: labels == index for index, name in enumerate(class_names)}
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
        "against_guessing": PairedDifference.of(gains, groups).verdict,
        "weakest": weakest_class(correct, masks, groups),
        **named({k: float(x) if are_probabilities else None for k, x in probabilistic.items()}),
    }


def step_metrics(
    predicted: np.ndarray, labels: np.ndarray, ranks: Sequence[int], groups: np.ndarray | None
) -> Metrics:
    """Returns the errors of ordered classes in steps, and those of guessing the median."""
    true_ranks = np.array(ranks)[labels]
    steps = np.abs(np.array(ranks)[predicted] - true_ranks)
    guessing = np.abs(np.quantile(true_ranks, 0.5, method="lower") - true_ranks)
    low, high = PairedDifference.of(steps, groups).interval
    return {
        "mean_step_error": float(steps.mean()),
        "mean_step_error_interval": [max(low, 0), min(high, max(ranks))],
        "within_one_step": float(np.mean(steps <= 1)),
        "guessing_step_error": float(guessing.mean()),
        "against_guessing": PairedDifference.of(guessing - steps, groups).verdict,
    }


def label_metrics(
    positives: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None
) -> Metrics:
    """Returns the precision, recall and F1 score of one class or tag, from boolean masks."""
    return {
        **rate_metrics("precision", positives, predicted, groups),
        **rate_metrics("recall", predicted, positives, groups),
        "f1": float(2 * np.sum(positives & predicted) / max(positives.sum() + predicted.sum(), 1)),
        "examples": int(positives.sum()),
    }


def rate_metrics(
    name: str, hits: np.ndarray, mask: np.ndarray, groups: np.ndarray | None
) -> Metrics:
    """Returns the rate of `hits` among the examples in `mask`, and its 95% interval."""
    if not mask.any():
        return named({name: 0.0, f"{name}_interval": [0.0, 1.0]})
    interval = accuracy_interval(hits[mask], None if groups is None else groups[mask])
    return named({name: float(hits[mask].mean()), f"{name}_interval": interval})


def _format_rates(metrics: Metrics, *names: str) -> dict[str, str]:
    """Formats those of the named rates that are present, with their intervals, by heading."""
    formatted = {
        name.replace("_", " ").capitalize(): format_rate(metrics, name)
        for name in names
        if name in metrics
    }
    return formatted | {"Examples": f"{metrics['examples']:,}"}


def format_rate(metrics: Metrics, name: str) -> str:
    """Formats a rate with its interval. One that rests on no example is shown as a dash."""
    if not (interval := numbers(metrics, f"{name}_interval")):
        return f"{number(metrics, name):.0%}"
    if list(interval) == [0, 1]:
        return "–"
    return f"{number(metrics, name):.0%} ({interval[0]:.0%}–{interval[1]:.0%})"


def in_100(metrics: Metrics, name: str, noun: str) -> str:
    """Says a rate and its interval in words, as a count of this many things in a hundred."""
    rate, (low, high) = number(metrics, name) or 0, numbers(metrics, f"{name}_interval")
    return f"{100 * rate:.0f} in 100 {noun} (between {100 * low:.0f} and {100 * high:.0f})"


def regression_metrics(
    outputs: Mapping[str, np.ndarray],
    true_values: np.ndarray,
    groups: np.ndarray | None,
    training_mean: float,
    training_std: float,
) -> Metrics:
    """Returns the errors of the predictions and, if there are intervals, their coverage."""
    squared_errors = (outputs["prediction"] - true_values) ** 2
    # Squared errors are skewed, so the interval is symmetric in their mean's logarithm.
    count = effective_sample_size(squared_errors, groups)
    variation = squared_errors.std() / max(squared_errors.mean(), 1e-300) / np.sqrt(count)
    factor = np.exp(min(scipy.stats.t.ppf(0.975, max(count - 1, 1)) * variation / 2, 5))
    mean_errors = (true_values - training_mean) ** 2
    metrics: Metrics = {
        "rmse": float(np.sqrt(squared_errors.mean())),
        "rmse_interval": (np.sqrt(squared_errors.mean()) * np.array([1 / factor, factor])).tolist(),
        "mae": float(np.sqrt(squared_errors).mean()),
        "r2": float(1 - squared_errors.mean() / true_values.var())
        if true_values.std() > 1e-9 * training_std
        else None,
        "mean_rmse": float(np.sqrt(mean_errors.mean())),
        "against_guessing": PairedDifference.of(mean_errors - squared_errors, groups).verdict,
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


def worst_first(heading: str, by_name: Mapping[str, Metrics], *keys: str) -> list[dict[str, str]]:
    """Returns a text row for each class or tag that has examples, sorted by the first metric."""
    names = [name for name, metrics in by_name.items() if metrics["examples"]]
    names.sort(key=lambda name: number(by_name[name], keys[0]) or 0)
    return [{heading: name} | _format_rates(by_name[name], *keys) for name in names]


def weakest_class(
    is_found: np.ndarray, masks: Mapping[str, np.ndarray], groups: np.ndarray | None
) -> str | None:
    """Returns the class that is found least often, if that is clearly less than all the others."""
    masks = {name: mask for name, mask in masks.items() if 0 < mask.sum() < len(mask)}
    if len(masks) < 2:
        return None
    weakest, *others = sorted(masks, key=lambda name: is_found[masks[name]].mean())
    rows = masks[weakest] | masks[others[0]]
    own_groups = None if groups is None else groups[rows]
    lead = PairedDifference.between(is_found[rows], masks[others[0]][rows], own_groups)
    return weakest if lead.exceeds() else None


def against_guessing(metrics: Metrics) -> str:
    """Returns the end of a sentence about a baseline. A run of an earlier release has no test."""
    phrases = {"better": "clearly better", "level": "not clearly better", "worse": "worse"}
    verdict = metrics.get("against_guessing")
    return f", so it is {phrases[verdict]} than that." if verdict else "."
