"""A linear probe: ridge regression on standardised feature blocks."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import KerasTensor

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.least_squares import best_penalty, gram_matrix, linear_solution
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head

MAX_TUNING_ROWS = 1000  # The penalty is chosen on a sample of this size.


class RidgeFit(NamedTuple):
    """A fitted ridge regression, with its leave-one-group-out predictions.

    Those are for the tuning sample, which is all the examples if there are few enough.
    """

    kernel: np.ndarray
    bias: np.ndarray
    held_out_predictions: np.ndarray
    held_out_targets: np.ndarray


@dataclasses.dataclass(frozen=True)
class Ridge(Probe):
    def __str__(self) -> str:
        return " ".join(["ridge", *(str(block.size) for block in self.blocks)])

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """Returns the kernel and the bias of a dense layer."""
        fit = self.fit_ridge(examples, head, seed)
        factor, offset = head.link(fit.held_out_predictions, fit.held_out_targets)
        return [factor * fit.kernel, factor * fit.bias + offset]

    def fit_ridge(self, examples: Examples, head: Head, seed: int) -> RidgeFit:
        """Fits the regression targets, with the penalty of least leave-one-group-out error."""
        inputs = examples.inputs
        mean, scale = inputs.mean(axis=0), block_scales(inputs, self.blocks)
        standardised = inputs - mean
        standardised *= scale
        examples = examples.with_inputs(standardised)
        sample = examples.sample(MAX_TUNING_ROWS, seed)
        trial = best_penalty(gram_matrix(sample.inputs), sample, head)
        kernel, bias = linear_solution(examples, trial.penalty)
        prior = self._prior(sample, trial.predictions, scale)
        kernel = (kernel + prior) * scale[:, None]
        predictions = trial.predictions + sample.inputs @ prior
        return RidgeFit(kernel, bias - mean @ kernel, predictions, sample.labels)

    def _prior(self, sample: Examples, predictions: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Returns what a subclass adds to the kernel on the standardised features.

        Args:
            sample: The standardised tuning sample.
            predictions: Its leave-one-group-out predictions.
            scale: The factor by which each feature was standardised.
        """
        return np.zeros((len(scale), predictions.shape[1]), np.float32)

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs @ arrays[0] + arrays[1])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        # Features differ in size by orders of magnitude. Moving each row's norm out of the kernel
        # lets them survive 8-bit quantization.
        kernel, bias = arrays
        norms = np.maximum(np.linalg.norm(kernel, axis=1), 1e-12)
        rescaled = keras.layers.Rescaling(norms)(inputs)
        # This changes no value. It keeps the TFLite converter from folding the norms back in.
        return dense(keras.ops.maximum(rescaled, -1e30), kernel / norms[:, None], bias)


def block_scales(inputs: np.ndarray, blocks: Sequence[FeatureBlock]) -> np.ndarray:
    """Returns factors that standardise each feature, and give each block the same variance."""
    std = inputs.std(axis=0)
    std += 0.01 * std.mean() + 1e-6  # This keeps a feature that hardly varies from being amplified.
    widths = [block.size for block in blocks]
    return np.asarray(
        1 / (std * np.sqrt(np.repeat(widths, widths) * len(widths), dtype=np.float32))
    )
