"""Chooses the score threshold at which a class or tag reaches a target recall."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from keras_ensembles.errors import InputError, get_logger, unknown_name
from keras_ensembles.targets.spellings import label_indices

if TYPE_CHECKING:
    from keras_ensembles.targets.target import Target

_log = get_logger(__name__)

# The true recall falls short of the target with at most this probability.
_SIGNIFICANCE = 0.05


def recall_threshold(target: "Target", name: str, recall: float) -> tuple[int, float]:
    """Returns the index of the class or tag `name`, and its threshold for this recall.

    It uses the held-out probabilities and labels in the target's calibration. If they are too few
    to support the recall, it logs a warning and returns a threshold of 0.
    """
    index = recall_index(target, name, recall)
    calibration = target.calibration
    if calibration is None or not len(calibration.probabilities):
        raise InputError(
            "--min_recall needs held-out predictions that this run lacks. Train it again."
        )
    scores = calibration.probabilities[:, index]
    positives = calibration.positives[:, index]
    (threshold,) = recall_thresholds(calibration, index, np.array([recall]))
    if np.isnan(threshold):
        required = math.ceil(
            math.log(_SIGNIFICANCE) / math.log(recall) / calibration.effective_share
        )
        _log.warning(
            f"{positives.sum():,} held-out examples of {name!r} cannot support a recall of "
            f"{recall:g}, which needs {required:,}. So every input is flagged. Ask for less, "
            "or label more."
        )
        return index, 0.0
    flagged = scores >= threshold
    _log.info(
        f"To catch {recall:.0%} of {name!r}, `flagged` is true from a probability of "
        f"{threshold:.4g}. So about {flagged.mean():.0%} of inputs like the training data are "
        f"flagged. Expect a precision of {positives[flagged].mean():.0%} among them."
    )
    return index, float(threshold)


def recall_thresholds(calibration: Any, index: int, recalls: np.ndarray) -> np.ndarray:
    """Returns a threshold for each recall, or NaN where the positives are too few to support it."""
    scores = np.sort(calibration.probabilities[calibration.positives[:, index], index])
    if not (effective_positives := int(calibration.effective_share * len(scores))):
        return np.full(len(recalls), np.nan)
    # With at most this many misses among the positives, a binomial test supports the recall.
    misses = scipy.stats.binom.ppf(_SIGNIFICANCE, effective_positives, 1 - recalls) - 1
    ranks = (np.maximum(misses, 0) * len(scores) / effective_positives).astype(int)
    return np.where(misses < 0, np.nan, scores[ranks])


def recall_index(target: "Target", name: str, recall: float) -> int:
    """Returns the index of the class or tag `name`, or raises an InputError for either value."""
    if not 0 < recall < 1:
        raise InputError(
            f"--min_recall is written as ill:0.95, with a share below 1. Received: {recall}."
        )
    if (index := int(label_indices(target.names, [name])[0])) < 0:
        raise unknown_name("class or tag", name, target.names)
    return index
