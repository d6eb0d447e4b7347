"""An anomaly detector for feature vectors, which learns from good examples alone."""

import dataclasses

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import block_scales
from keras_ensembles.targets.heads import Head

_MAX_COMPONENTS = 10
_GROUPS_PER_COMPONENT = 5  # With as many components as examples, an export would hold them all.
_MAX_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Residual(Probe):
    """Gives the standardised distance from the principal subspace of the good examples."""

    def __str__(self) -> str:
        return "PCA residual"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        good = examples[examples.labels[:, 0] == 0].sample(_MAX_ROWS, seed)
        mean, scale = good.inputs.mean(axis=0), block_scales(good.inputs, self.blocks)
        count = np.clip(
            len(np.unique(np.asarray(good.groups))) // _GROUPS_PER_COMPONENT, 1, _MAX_COMPONENTS
        )
        components = np.linalg.svd((good.inputs - mean) * scale, full_matrices=False)[2][:count]
        return [mean, scale, components]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        mean, scale, components = arrays
        standardised = (inputs - mean) * scale
        residual = standardised - standardised @ components.T @ components
        return np.asarray(np.linalg.norm(residual, axis=1, keepdims=True))

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        mean, scale, components = arrays
        standardised = layers.Rescaling(scale, -mean * scale)(inputs)
        coordinates = dense(standardised, components.T, np.zeros(len(components)))
        residual = standardised - dense(coordinates, components, np.zeros(len(mean)))
        return ops.sqrt(ops.sum(residual * residual, axis=1, keepdims=True))
