"""A linear model on features that are on one scale already, such as those of texts."""

import dataclasses
import warnings

import numpy as np
from keras import KerasTensor
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.least_squares import best_penalty, linear_solution, products
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head

_TRIAL_ROWS = 1000
_FREEDOM = 10.0  # The inverse of the logistic penalty.


@dataclasses.dataclass(frozen=True)
class Linear(Probe):
    """Among many classes, least squares lets some hide others, and `logistic` does not."""

    stretches: tuple[tuple[int, int, float], ...]  # Adjacent ones, each with its factor.
    logistic: bool = False

    def __str__(self) -> str:
        parts = (f"{start}:{stop}*{factor}" for start, stop, factor in self.stretches)
        return " ".join(["logistic" if self.logistic else "linear", *parts])

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        scale = np.hstack([np.full(stop - start, x, "f") for start, stop, x in self.stretches])
        features = examples.inputs[:, self._span] * scale
        features -= (centre := features.mean(axis=0))
        examples = dataclasses.replace(examples, inputs=features)
        if self.logistic:
            aside = np.unique(np.asarray(examples.groups), return_inverse=True)[1] % 5 == seed % 5
            aside &= not aside.all()
            kernel, bias = _logistic(examples[~aside])
            sample = examples[aside] if aside.any() else examples
            answers, (kernel, bias) = sample.inputs @ kernel + bias, _logistic(examples)
        else:
            sample = examples.sample(_TRIAL_ROWS, seed)
            trial = best_penalty(products(sample.inputs), sample, head)
            answers, (kernel, bias) = trial.answers, linear_solution(examples, trial.penalty)
        factor, offset = head.link(answers, sample.labels)
        return [factor * kernel * scale[:, None], factor * (bias - centre @ kernel) + offset]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs[:, self._span] @ arrays[0] + arrays[1])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        return dense(inputs[:, self._span], *arrays)

    @property
    def _span(self) -> slice:
        return slice(self.stretches[0][0], self.stretches[-1][1])


def _logistic(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """With fewer rows than features, it is solved in the space that the rows span."""
    rows, outputs = examples.inputs, examples.labels.shape[1]
    if is_wide := len(rows) < rows.shape[1]:
        rows = linalg.cholesky(products(rows) + 1e-3 * np.eye(len(rows)), lower=True).astype("f")
    # Every class gets an example of next to no weight, since a fold may lack one.
    inputs = np.vstack([rows, np.zeros((outputs, rows.shape[1]), "f")])
    labels = np.append(examples.labels.argmax(axis=1), np.arange(outputs))
    with warnings.catch_warnings(action="ignore"):  # Of stopping early, and of many classes.
        model = LogisticRegression(C=_FREEDOM, max_iter=60)
        model.fit(inputs, labels, np.append(examples.shares, np.full(outputs, 0.01)))
    kernel = model.coef_.T
    if is_wide:
        kernel = examples.inputs.T @ linalg.solve_triangular(rows.T, kernel)
    return kernel, model.intercept_
