"""The confidence from which answers can be accepted unchecked, by the held-out answers."""

import dataclasses
import math

import numpy as np
from scipy import stats

from keras_ensembles.errors import InputError

# Of each threshold's bound. Many thresholds are tried, which costs some of it.
_RISK = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class Acceptance:
    confidence: np.ndarray
    correct: np.ndarray
    worth: float = 1.0  # Of one answer: less than 1 where examples come in groups.

    def threshold(self, accuracy: float) -> float:
        """The lowest at which the accepted answers surely reach `accuracy`. Infinite if none."""
        if not 0 < accuracy < 1:
            raise InputError(
                f"--min_accuracy is between 0 and 1, as 0.95 is. Received: {accuracy}."
            )
        order = np.argsort(-self.confidence, kind="stable")
        confidence, right = self.confidence[order], self.worth * np.cumsum(self.correct[order])
        wrong = self.worth * np.cumsum(~self.correct[order])
        bound = stats.beta.ppf(_RISK, right, wrong + 1)  # Clopper and Pearson's.
        reached = (bound >= accuracy) & np.append(confidence[1:] < confidence[:-1], True)
        return float(confidence[reached][-1]) if reached.any() else math.inf

    def shortfall(self, accuracy: float) -> str | None:
        if math.isfinite(self.threshold(accuracy)):
            return None
        need = math.ceil(math.log(_RISK) / math.log(accuracy) / self.worth)
        return (
            f"The {len(self.correct):,} held-out answers cannot support an accuracy of "
            f"{accuracy:g} at any confidence, so no answer is accepted. That takes at least "
            f"{need:,} confident answers without a mistake. Ask for less, or label more."
        )
