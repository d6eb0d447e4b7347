"""Calibrated probabilities of classes, conformal sets, and answers that need no check."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
from scipy import special, stats

from keras_ensembles.errors import InputError
from keras_ensembles.targets.heads import Head, fit_temperature
from keras_ensembles.targets.metrics import effective_sample_size, thinned
from keras_ensembles.targets.target import EnsembleGrowth

_log = logging.getLogger(__name__)

_MOST_SHARPENING = 0.25  # Of the log temperature. More would be noise from a few examples.
_RISK = 0.02  # Of each threshold's bound. Many thresholds are tried, which costs some of it.


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """Temperature scaling, which never changes a label, and the held-out answers under it."""

    temperature: float
    true_class_probabilities: (
        np.ndarray
    )  # The probabilities of the true classes, ascending within each.
    true_classes: np.ndarray  # -1 for one that stands for every class.
    confidence: np.ndarray
    correct: np.ndarray
    effective_share: float = 1.0  # Of one answer: less than 1 where examples come in groups.
    probabilities: Any = ()  # `[example, class]`, and which of them are true.
    positives: Any = ()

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
    ) -> "Calibration":
        def best(scores: np.ndarray, labels: np.ndarray) -> float:
            return fit_temperature(head.calibration_logits(scores.astype(np.float64)), labels)

        temperature = best(scores, labels)
        if growth:
            change = growth.reach * math.log(best(*growth[2:4]) / best(*growth[:2]))
            temperature *= math.exp(growth.share * np.clip(change, -_MOST_SHARPENING, 0))
        probabilities = special.softmax(
            head.calibration_logits(scores.astype(np.float64)) / temperature, -1
        )
        truths = probabilities[np.arange(len(labels)), labels]
        correct = probabilities.argmax(axis=1) == labels
        effective_share = effective_sample_size(correct, groups) / len(correct)
        masks = [labels == label for label in np.unique(labels)]
        kept = [thinned(truths[own], None if groups is None else groups[own]) for own in masks]
        classes = np.repeat(np.unique(labels), list(map(len, kept)))
        answers = probabilities.astype(np.float32), labels[:, None] == np.arange(scores.shape[1])
        return cls(
            temperature,
            np.hstack(kept),
            classes,
            probabilities.max(axis=1),
            correct,
            effective_share,
            *answers,
        )

    def threshold(self, coverage: float, label: int) -> float:
        """The probability that a label needs to enter a set, so that its own class is covered.

        A class that is too small for the coverage gets a part of its lowest probability, and at
        most the threshold of all classes together.
        """
        own = self.true_class_probabilities[np.isin(self.true_classes, (label, -1))]
        if (may_miss := (len(own) + 1) * (1 - coverage) + 1e-9) >= 1:
            return float(own[int(may_miss) - 1])
        pooled = np.append(0.0, np.sort(self.true_class_probabilities))[
            int((len(self) + 1) * (1 - coverage) + 1e-9)
        ]
        return float(min(own[0] * may_miss**2, pooled)) if len(own) else 0.0

    def confidence_threshold(self, accuracy: float) -> float:
        """The lowest confidence from which answers surely reach `accuracy`. Infinite if none."""
        if not 0 < accuracy < 1:
            raise InputError(
                f"--min_accuracy is between 0 and 1, as 0.95 is. Received: {accuracy}."
            )
        order = np.argsort(-self.confidence, kind="stable")
        confidence, right = (
            self.confidence[order],
            self.effective_share * np.cumsum(self.correct[order]),
        )
        wrong = self.effective_share * np.cumsum(~self.correct[order])
        bound = stats.beta.ppf(_RISK, right, wrong + 1)  # Clopper and Pearson's.
        reached = (bound >= accuracy) & (np.diff(confidence, append=-1) < 0)
        if reached.any():
            return float(confidence[reached][-1])
        need = math.ceil(math.log(_RISK) / math.log(accuracy) / self.effective_share)
        _log.warning(
            f"The {len(self.correct):,} held-out answers cannot support an accuracy of "
            f"{accuracy:g} at any confidence, so no answer is accepted. That takes at least "
            f"{need:,} confident answers without a mistake. Ask for less, or label more."
        )
        return math.inf
