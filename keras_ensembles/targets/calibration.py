"""Calibrates class probabilities, and sets the thresholds for conformal sets and acceptance."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import scipy

from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.targets.heads import Head, fit_temperature
from keras_ensembles.targets.metrics import effective_sample_size, thin_to_effective_size
from keras_ensembles.targets.outputs import EnsembleGrowth

_log = get_logger(__name__)

# Extrapolating to the whole ensemble lowers the log temperature by at most this much. A larger
# change would be noise from a few examples.
_MAX_SHARPENING = 0.25
# Each threshold's bound on the accuracy fails with this probability. It is below the usual 5%
# because many thresholds are tried.
_SIGNIFICANCE = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted temperature, and the out-of-fold predictions after scaling by it.

    Attributes:
        temperature: The divisor of the calibration logits.
        true_class_probabilities: The probability that each example gave its true class, grouped
            by class and ascending within each class.
        true_classes: The class of each of those. The value -1 counts for every class.
        confidence: The probability of each example's predicted label.
        correct: Whether each example's prediction was correct.
        effective_share: The effective sample size divided by the number of examples. It is below
            1 where examples come in groups.
        probabilities: All probabilities, as `[example, class]`. It is empty in older runs.
        positives: The one-hot labels, in the same shape.
    """

    temperature: float
    true_class_probabilities: np.ndarray
    true_classes: np.ndarray
    confidence: np.ndarray
    correct: np.ndarray
    effective_share: float = 1.0
    probabilities: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))
    positives: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.true_class_probabilities)

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        labels: np.ndarray,
        head: Head,
        groups: np.ndarray | None = None,
        growth: EnsembleGrowth | None = None,
        choose: Callable[[np.ndarray], np.ndarray] = lambda scores: scores.argmax(axis=1),
    ) -> "Calibration":
        """Fits the temperature on out-of-fold scores.

        Only a few networks predict each example out of fold. With `growth`, the temperature is
        extrapolated from those few to the whole ensemble. `choose` picks each example's label.
        """

        def best_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
            return fit_temperature(head.calibration_logits(scores.astype(np.float64)), labels)

        temperature = best_temperature(scores, labels)
        if growth:
            averaged = best_temperature(growth.averaged, growth.averaged_labels)
            single = best_temperature(growth.single, growth.single_labels)
            change = growth.extrapolation * math.log(averaged / single)
            temperature *= math.exp(growth.network_weight * np.clip(change, -_MAX_SHARPENING, 0))
        logits = head.calibration_logits(scores.astype(np.float64))
        probabilities = scipy.special.softmax(logits / temperature, -1)
        true_probabilities = probabilities[np.arange(len(labels)), labels]
        correct = (predicted := choose(probabilities)) == labels
        by_class = []
        for label in np.unique(labels):
            in_class = labels == label
            class_groups = None if groups is None else groups[in_class]
            by_class.append(thin_to_effective_size(true_probabilities[in_class], class_groups))
        return cls(
            temperature=temperature,
            true_class_probabilities=np.hstack(by_class),
            true_classes=np.repeat(np.unique(labels), list(map(len, by_class))),
            confidence=probabilities[np.arange(len(labels)), predicted],
            correct=correct,
            effective_share=effective_sample_size(correct, groups) / len(correct),
            probabilities=probabilities.astype(np.float32),
            positives=labels[:, None] == np.arange(scores.shape[1]),
        )

    def threshold(self, coverage: float, label: int) -> float:
        """Returns the probability that `label` needs to enter a prediction set.

        The threshold is class-conditional, so that every class is covered. A class with too few
        examples for the coverage gets a fraction of its lowest probability, and at most the
        threshold of all classes pooled.
        """
        probabilities = self.true_class_probabilities[np.isin(self.true_classes, (label, -1))]
        allowed_misses = (len(probabilities) + 1) * (1 - coverage) + 1e-9
        if allowed_misses >= 1:
            return float(probabilities[int(allowed_misses) - 1])
        if not len(probabilities):
            return 0.0
        pooled = np.append(0.0, np.sort(self.true_class_probabilities))
        pooled_threshold = pooled[int((len(self) + 1) * (1 - coverage) + 1e-9)]
        return float(min(probabilities[0] * allowed_misses**2, pooled_threshold))

    def confidence_threshold(self, accuracy: float) -> float:
        """Returns the lowest confidence above which predictions reliably reach `accuracy`.

        If no confidence does, it logs a warning and returns infinity.
        """
        if not 0 < accuracy < 1:
            raise InputError(
                f"--min_accuracy is between 0 and 1, as 0.95 is. Received: {accuracy}."
            )
        order = np.argsort(-self.confidence, kind="stable")
        confidence = self.confidence[order]
        right = self.effective_share * np.cumsum(self.correct[order])
        wrong = self.effective_share * np.cumsum(~self.correct[order])
        # This is the Clopper–Pearson lower bound on the accuracy.
        bound = scipy.stats.beta.ppf(_SIGNIFICANCE, right, wrong + 1)
        reached = (bound >= accuracy) & (np.diff(confidence, append=-1) < 0)
        if reached.any():
            threshold = float(confidence[reached][-1])
            _log.info(
                f"`accept` is true from a confidence of {threshold:.4f}, which about "
                f"{np.mean(confidence >= threshold):.0%} of inputs like the training data reach."
            )
            return threshold
        required = math.ceil(math.log(_SIGNIFICANCE) / math.log(accuracy) / self.effective_share)
        _log.warning(
            f"The {len(self.correct):,} held-out predictions cannot support an accuracy of "
            f"{accuracy:g} at any confidence, so no prediction is accepted. That takes at least "
            f"{required:,} confident predictions without a mistake. Ask for less, or label more."
        )
        return math.inf
