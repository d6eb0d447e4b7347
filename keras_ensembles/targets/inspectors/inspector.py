"""The base class of the targets' inspectors."""

import abc
import dataclasses
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from keras_ensembles.targets.outputs import Outputs

TargetType = TypeVar("TargetType")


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

    def soft_labels(self, outputs: Outputs) -> np.ndarray:
        """Returns the predictions as soft labels for distillation, `[example, output]`."""
        return np.asarray(outputs["scores"])

    def agrees(self, scores: np.ndarray, soft_labels: np.ndarray) -> np.ndarray:
        """Returns whether each example's `scores` give the same prediction as its soft label."""
        return np.asarray(((scores > 0.5) == (soft_labels > 0.5)).all(axis=1))
