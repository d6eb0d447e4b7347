"""The member of an anomaly run, which has no labels to learn from."""

import dataclasses

import keras
import numpy as np
from keras import KerasTensor

from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head


@dataclasses.dataclass(frozen=True)
class MeanOfFeatures(Probe):
    """Gives the mean of its block, which holds the distances of an image's most unusual patches."""

    def __str__(self) -> str:
        return "mean of features"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        return []

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs.mean(axis=1, keepdims=True))

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        return keras.ops.mean(inputs, axis=1, keepdims=True)
