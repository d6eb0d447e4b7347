"""A probe for ordered classes, which regresses their rank in place of each class by itself."""

import dataclasses
from typing import Self

import numpy as np
import scipy
from keras import KerasTensor

from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head, Link

_PRIOR_PRECISION = 0.05  # This keeps the slope finite, and a class without examples possible.


class OrdinalHead(Head):
    """The adjacent-category logit model, in which each logit is linear in one predicted rank."""

    def __init__(self, ranks: tuple[int, ...]) -> None:
        self._steps = np.array(ranks) / max(ranks) - 0.5

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        return np.asarray(self._steps[labels, None])

    def link(self, predictions: np.ndarray, regression_targets: np.ndarray) -> tuple[Link, Link]:
        positives = np.isclose(regression_targets, self._steps)
        mean, std = predictions.mean(), max(predictions.std(), 1e-9)
        products = (predictions - mean) / std * self._steps

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_probabilities = scipy.special.log_softmax(
                parameters[0] * products + parameters[1:], axis=1
            )
            errors, pull = np.exp(log_probabilities) - positives, _PRIOR_PRECISION * parameters
            loss = pull @ parameters / 2 - log_probabilities[positives].sum()
            return loss, np.append(np.sum(errors * products), errors.sum(axis=0)) + pull

        # Without any signal, leave-one-out predictions fall as the label rises.
        bounds = [(0, None)] + [(None, None)] * len(self._steps)
        start = np.zeros(len(bounds))
        fitted = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
        factors = fitted[0] * self._steps / std
        return factors, fitted[1:] - factors * mean


@dataclasses.dataclass(frozen=True)
class Ordinal(Probe):
    """Fits another probe to the ranks of the classes."""

    probe: Probe
    ranks: tuple[int, ...]

    @classmethod
    def of(cls, probe: Probe, ranks: tuple[int, ...], prior_examples: int = 0) -> Self:
        return cls(probe.blocks, probe, ranks, prior_examples=prior_examples)

    def __str__(self) -> str:
        return f"ordinal {self.ranks} {self.probe}"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        head = OrdinalHead(self.ranks)
        steps = head.regression_targets(examples.labels.argmax(axis=1), len(self.ranks))
        return self.probe.solve(dataclasses.replace(examples, labels=steps), head, seed)

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return self.probe.apply(arrays, inputs)

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        return self.probe.layers(arrays, inputs)
