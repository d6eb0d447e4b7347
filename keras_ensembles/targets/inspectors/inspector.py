"""The base class of the targets' inspectors."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from keras_ensembles.targets.outputs import Outputs, ReportData
from keras_ensembles.targets.target import Target

TargetType = TypeVar("TargetType", bound=Target, covariant=True)


class ThresholdChoice(NamedTuple):
    """What flagging one class would do at each threshold, for the report's slider.

    Attributes:
        name: The class.
        positives: The number of examples of that class.
        negatives: The number of the others.
        steps: The threshold, the misses, the false alarms, and the flag that sets it.
    """

    name: str
    positives: int
    negatives: int
    steps: list[tuple[float, int, int, str]]

    @classmethod
    def of(
        cls, name: str, scores: np.ndarray, positives: np.ndarray, flags: Mapping[float, str]
    ) -> list["ThresholdChoice"]:
        """Returns a list of one, or an empty list if there is nothing to trade off."""
        if len(flags) < 2 or positives.all() or not positives.any():
            return []
        steps = [
            (
                float(x),
                int(np.sum(scores[positives] < x)),
                int(np.sum(scores[~positives] >= x)),
                flag,
            )
            for x, flag in sorted(flags.items())
        ]
        return [cls(name, int(positives.sum()), int((~positives).sum()), steps)]


@dataclasses.dataclass(frozen=True)
class TargetInspector(abc.ABC, Generic[TargetType]):
    """Derives from a fitted target's outputs what the tools that examine a run need."""

    target: TargetType

    @abc.abstractmethod
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """Returns how strongly each example's outputs support the first example's prediction."""

    @abc.abstractmethod
    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        """Returns the predicted probability of each stratum, as `[example, stratum]`."""

    @abc.abstractmethod
    def margin(self, outputs: Outputs) -> np.ndarray:
        """Returns each prediction's certainty, from 0 to 1. `suggest` picks the lowest."""

    @abc.abstractmethod
    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        """Returns the columns of `held_out.csv`, which include `label` and `predicted`."""

    @abc.abstractmethod
    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the arrays that `plots` draws."""

    def errors(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        """Returns whether each prediction is wrong or, for a number, by how much."""
        is_wrong = self.target.predicted_labels(outputs) != labels
        return np.asarray(is_wrong.reshape(len(labels), -1).any(axis=1))

    def outliers(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        """Returns the rows of the training examples that the summary names, the oddest first."""
        return np.empty(0, int)

    def threshold_choices(self, data: ReportData) -> list[ThresholdChoice]:
        """Returns the thresholds to choose from, if the prediction is a yes or a no."""
        return []

    def soft_labels(self, outputs: Outputs) -> np.ndarray:
        """Returns the predictions as soft labels for distillation, `[example, output]`."""
        return np.asarray(outputs["scores"])

    def agrees(self, scores: np.ndarray, soft_labels: np.ndarray) -> np.ndarray:
        """Returns whether each example's `scores` give the same prediction as its soft label."""
        return np.asarray(((scores > 0.5) == (soft_labels > 0.5)).all(axis=1))
