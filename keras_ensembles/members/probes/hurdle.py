"""A hurdle model for an amount that is often zero: the chance of any amount, times its size."""

import dataclasses

import numpy as np
from keras import KerasTensor, layers, ops
from scipy import special

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.trees import Trees
from keras_ensembles.targets.heads import Head

_MAX_EXTRAPOLATION = 3.0  # No amount is predicted above about this many times the largest label.


@dataclasses.dataclass(frozen=True)
class Hurdle(Probe):
    """Trees give the chance, and a ridge regression the logarithm of the size.

    Zero stands for the lowest label. A skewed target has two scales, and each gets its own size.
    """

    @property
    def _trees(self) -> Trees:
        return Trees(self.blocks, feature_share=1.0)

    def __str__(self) -> str:
        return f"hurdle of {self._trees}"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        lowest = examples.labels.min(axis=0)
        is_positive = examples.labels[:, 0] > lowest[0]
        is_positive |= not is_positive.any()  # A fold may hold nothing but zeros.
        classes = dataclasses.replace(examples, labels=np.eye(2)[is_positive.astype(int)] - 0.5)

        log_sizes = np.log(np.maximum(examples.labels[is_positive] - lowest, 1e-6))
        mean = log_sizes.mean(axis=0)
        sizes = dataclasses.replace(examples[is_positive], labels=log_sizes - mean)
        fit = Ridge(self.blocks).fit_ridge(sizes, head, seed)
        # This is Duan's smearing estimate, which turns the mean logarithm into the mean size.
        smearing = np.exp(fit.held_out_targets - fit.held_out_predictions).mean(axis=0)
        bias = fit.bias + mean + np.log(smearing)
        # Rounding keeps the largest label out of an export.
        limit = np.round(2 * (log_sizes.max(axis=0) + np.log(_MAX_EXTRAPOLATION))) / 2
        return [fit.kernel, bias, limit, lowest, *self._trees.solve(classes, head, seed)]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        kernel, bias, limit, lowest, *trees = arrays
        chance = special.softmax(self._trees.apply(trees, inputs), axis=1)[:, 1:]
        return np.asarray(lowest + chance * np.exp(np.minimum(inputs @ kernel + bias, limit)))

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        kernel, bias, limit, lowest, *trees = arrays
        chance = layers.Softmax()(self._trees.layers(trees, inputs))[:, 1:]
        share_of_limit = ops.exp(ops.minimum(dense(inputs, kernel, bias - limit), 0.0))
        return layers.Rescaling(np.exp(limit).tolist(), lowest.tolist())(chance * share_of_limit)
