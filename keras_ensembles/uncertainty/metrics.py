"""The figures of `metrics.json`. Shares are fractions of 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

_CALIBRATION_BINS = 10


def classification_metrics(
    scores: np.ndarray, labels: np.ndarray, class_names: Sequence[str], are_probabilities: bool
) -> dict[str, Any]:
    """The last three figures are None for scores that are no probabilities."""
    predicted = scores.argmax(axis=-1)
    correct = predicted == labels
    interval = stats.binomtest(int(correct.sum()), len(labels)).proportion_ci(method="wilson")
    precision, recall, f1, support = precision_recall_fscore_support(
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
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "examples": len(labels),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "per_class": {
            name: {"precision": float(p), "recall": float(r), "f1": float(f), "examples": int(n)}
            for name, p, r, f, n in zip(class_names, precision, recall, f1, support, strict=True)
        },
        **{key: float(v) if are_probabilities else None for key, v in probabilistic.items()},
    }


def reliability(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Mean confidence, accuracy and count, for each tenth of the confidence range in use."""
    bins = np.clip((confidence * _CALIBRATION_BINS).astype(int), 0, _CALIBRATION_BINS - 1)
    masks = (bins == index for index in np.unique(bins))
    return np.array([(confidence[m].mean(), correct[m].mean(), m.sum()) for m in masks])


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    mean_confidence, accuracy, counts = reliability(confidence, correct).T
    return float(np.average(np.abs(mean_confidence - accuracy), weights=counts))


def accuracy(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(scores.argmax(axis=-1) == labels))


def disagreement(member_scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The share of members, by weight, that would not give the ensemble's label."""
    label = np.average(member_scores, axis=0, weights=weights).argmax(axis=-1)
    return np.asarray(np.average(member_scores.argmax(axis=-1) != label, axis=0, weights=weights))
