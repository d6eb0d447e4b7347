"""The member of an anomaly run, which has no labels to learn from."""

import dataclasses

import numpy as np
from keras import KerasTensor, ops

from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head

_USUAL_QUANTILE = 0.95


@dataclasses.dataclass(frozen=True)
class AnomalyScore(Probe):
    """Gives the mean of an image's highest patch distances, less its median distance.

    Its block holds the median, and then the highest distances. A change of light raises all the
    distances a little, and taking the median off undoes that. No more is taken off than good images
    usually have, so an image that is unusual all over still scores high.
    """

    def __str__(self) -> str:
        return "anomaly score"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        return [
            np.quantile(examples.inputs[examples.labels[:, 0] == 0, :1], _USUAL_QUANTILE, axis=0)
        ]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        highest = inputs[:, 1:].mean(axis=1, keepdims=True)
        return np.asarray(highest - np.minimum(inputs[:, :1], arrays[0]))

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        highest = ops.mean(inputs[:, 1:], axis=1, keepdims=True)
        return highest - ops.minimum(inputs[:, :1], float(arrays[0][0]))
