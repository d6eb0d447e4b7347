"""Ridge regression on some stretches of the features."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.least_squares import best_penalty, linear_solution, products
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head

_TRIAL_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Ridge(Probe):
    stretches: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        return " ".join(["ridge", *(f"{start}:{stop}" for start, stop in self.stretches)])

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """The kernel and the bias of a dense layer on the chosen features."""
        kernel, bias, answers, regression_targets = self.fitted(examples, head, seed)
        factor, offset = head.link(answers, regression_targets)
        return [factor * kernel, factor * bias + offset]

    def fitted(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """A kernel and a bias, then a sample's held-out answers and what they should be."""
        features = np.hstack(self._chosen(examples.inputs))
        centre, deviation = features.mean(axis=0), features.std(axis=0)
        # Each stretch counts alike, however wide. A feature that hardly varies is not blown up.
        widths = [stop - start for start, stop in self.stretches]
        deviation += 0.01 * deviation.mean() + 1e-6
        scale = 1 / (deviation * np.sqrt(np.repeat(widths, widths) * len(widths), dtype=np.float32))
        features -= centre
        features *= scale
        examples = dataclasses.replace(examples, inputs=features)
        sample = examples.sample(_TRIAL_ROWS, seed)
        trial = best_penalty(products(sample.inputs), sample, head)
        kernel, bias = linear_solution(examples, trial.penalty)
        prior = self._prior(sample, trial.answers, scale)
        kernel = (kernel + prior) * scale[:, None]
        return [
            kernel,
            bias - centre @ kernel,
            trial.answers + sample.inputs @ prior,
            sample.labels,
        ]

    def _prior(self, sample: Examples, answers: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """What is added to the kernel on the standardised features, given held-out `answers`."""
        return np.zeros((len(scale), answers.shape[1]), np.float32)

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(np.hstack(self._chosen(inputs)) @ arrays[0] + arrays[1])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        features = keras.layers.Concatenate()(self._chosen(inputs))
        # Features differ in size by orders of magnitude. Evened out, they survive an 8-bit export.
        kernel, bias = arrays
        sizes = np.maximum(np.linalg.norm(kernel, axis=1), 1e-12)
        evened = keras.layers.Rescaling(sizes.tolist())(features)
        # This changes no value. It keeps the TFLite converter from folding the sizes back in.
        return dense(keras.ops.maximum(evened, -1e30), kernel / sizes[:, None], bias)

    def _chosen(self, inputs: Any) -> list[Any]:
        return [inputs[:, start:stop] for start, stop in self.stretches]
