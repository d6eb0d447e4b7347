"""A linear probe on features that are already on one scale, such as those of texts."""

import dataclasses
import warnings

import numpy as np
from keras import KerasTensor
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from keras_ensembles.data.examples import Examples
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.least_squares import best_penalty, gram_matrix, linear_solution
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import MAX_TUNING_ROWS
from keras_ensembles.targets.heads import Head

_INVERSE_REGULARISATION = 10.0  # This is `C` of the logistic regression.
_VALIDATION_FOLDS = 5  # One of this many folds is held out to fit the temperature.


@dataclasses.dataclass(frozen=True)
class Linear(Probe):
    """Ridge or logistic regression, without standardisation.

    Attributes:
        block_weights: A factor for each block's features.
        logistic: Whether to use logistic regression. Among many classes, least squares lets some
            classes mask others.
    """

    block_weights: tuple[float, ...]
    logistic: bool = False

    def __str__(self) -> str:
        parts = (f"{x.size}*{w}" for x, w in zip(self.blocks, self.block_weights, strict=True))
        return " ".join(["logistic" if self.logistic else "linear", *parts])

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """Returns the kernel and the bias of a dense layer."""
        scale = np.repeat(
            np.array(self.block_weights, np.float32), [block.size for block in self.blocks]
        )
        features = examples.inputs * scale
        features -= (mean := features.mean(axis=0))
        examples = examples.with_inputs(features)
        if self.logistic:
            splitter = Splitter(_VALIDATION_FOLDS, seed)
            train, test = next(splitter.split(examples.labels.argmax(axis=1), examples.groups))
            kernel, bias = _fit_logistic(examples[train] if train.any() else examples)
            held_out = examples[test]
            predictions = held_out.inputs @ kernel + bias
            kernel, bias = _fit_logistic(examples)
        else:
            held_out = examples.sample(MAX_TUNING_ROWS, seed)
            trial = best_penalty(gram_matrix(held_out.inputs), held_out, head)
            predictions = trial.predictions
            kernel, bias = linear_solution(examples, trial.penalty)
        factor, offset = head.link(predictions, held_out.labels)
        return [factor * kernel * scale[:, None], factor * (bias - mean @ kernel) + offset]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs @ arrays[0] + arrays[1])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        return dense(inputs, *arrays)


def _fit_logistic(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel and the bias. Few rows are solved in the space that they span."""
    rows, classes = examples.inputs, examples.labels.shape[1]
    is_wide = len(rows) < rows.shape[1]
    if is_wide:
        gram = gram_matrix(rows) + 1e-3 * np.eye(len(rows))
        rows = linalg.cholesky(gram, lower=True).astype(np.float32)
    # Every class gets an extra example of almost no weight, since a fold may lack one.
    inputs = np.vstack([rows, np.zeros((classes, rows.shape[1]), np.float32)])
    labels = np.append(examples.labels.argmax(axis=1), np.arange(classes))
    # scikit-learn warns about stopping early, and about having many classes.
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=60)
        model.fit(inputs, labels, np.append(examples.sample_weights, np.full(classes, 0.01)))
    kernel = model.coef_.T
    if is_wide:
        kernel = examples.inputs.T @ linalg.solve_triangular(rows.T, kernel)
    return kernel, model.intercept_
