"""Calibrated probabilities and conformal prediction sets, from held-out scores."""

import dataclasses
import math

import numpy as np
from scipy import special

from keras_ensembles.errors import InputError
from keras_ensembles.models.heads import Head
from keras_ensembles.uncertainty.metrics import effective_count
from keras_ensembles.uncertainty.temperature import fit_temperature

DEFAULT_COVERAGE = 0.9


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """Temperature scaling of the averaged scores. It never changes a label."""

    head: Head
    temperature: float
    true_class_probabilities: np.ndarray  # Of the held-out examples, ascending.

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        labels: np.ndarray,
        head: Head,
        temperature: float | None = None,
        groups: np.ndarray | None = None,
    ) -> "Calibration":
        temperature = temperature or fit_head_temperature(scores, labels, head)
        probabilities = special.softmax(
            head.evidence(scores.astype(np.float64)) / temperature, axis=-1
        )
        truths = probabilities[np.arange(len(labels)), labels]
        # Copies and groups are worth fewer examples, and a threshold must allow for that.
        count = round(effective_count(truths, groups))
        kept = ((np.arange(count) + 0.5) * len(labels) / count).astype(int)
        return cls(head, temperature, np.sort(truths)[kept])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        evidence = self.head.evidence(scores.astype(np.float64))
        return np.asarray(special.softmax(evidence / self.temperature, -1))

    def threshold(self, coverage: float) -> float:
        """The probability that a label needs to enter a set. Zero if the examples are too few."""
        if not 0 < coverage < 1:
            raise InputError(f"--coverage is between 0 and 1, such as 0.9. Received: {coverage}.")
        may_miss = math.floor((len(self.true_class_probabilities) + 1) * (1 - coverage) + 1e-9)
        return float(self.true_class_probabilities[may_miss - 1]) if may_miss else 0.0

    def shortfall(self, coverage: float) -> str | None:
        """Says so if there are too few held-out examples for `coverage`."""
        self.threshold(coverage)
        have, need = len(self.true_class_probabilities), math.ceil(1 / (1 - coverage) - 1 - 1e-9)
        if have >= need:
            return None
        return (
            f"{have} held-out examples are too few for a coverage of {coverage:g}, which needs "
            f"{need}. Every prediction set holds all classes."
        )

    def prediction_sets(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """A mask over classes. The top label is always in, so that no set is empty."""
        top = probabilities.max(axis=-1, keepdims=True)
        return probabilities >= np.minimum(self.threshold(coverage), top)


def fit_head_temperature(scores: np.ndarray, labels: np.ndarray, head: Head) -> float:
    return fit_temperature(head.evidence(scores.astype(np.float64)), labels)
