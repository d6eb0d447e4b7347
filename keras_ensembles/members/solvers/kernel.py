"""Kernel ridge regression: the distances to stored training rows, and a dense layer on them."""

import dataclasses

import keras
import numpy as np
from keras import KerasTensor, ops
from scipy import linalg

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.solvers.distances import METRICS, SMOOTHING, moved, similarities
from keras_ensembles.members.solvers.least_squares import best_trial, dual_solution
from keras_ensembles.members.solvers.solver import Solver
from keras_ensembles.targets.heads import Head

# Of the typical distance between two rows.
_WIDTHS = {"laplace": (0.5, 2.0), "gaussian": (0.35, 0.7, 1.5, 3.0)}
_TRIAL_ROWS = 600
_EXACT_ROWS = 4000  # Above this, only landmarks are stored, and the cost grows linearly.
_LANDMARKS = 1500
_CHUNK = 2048


@dataclasses.dataclass(frozen=True)
class Kernel(Solver):
    shape: str
    metric: str
    width: int  # It sees the features up to here.

    def __str__(self) -> str:
        return f"kernel {self.shape} {self.metric} 0:{self.width}"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """The centre, the metric, the stored rows, and the kernel and bias of the dense layer."""
        shape, rows = self.shape, examples.inputs[:, : self.width]
        centre = rows.mean(axis=0)
        examples = dataclasses.replace(examples, inputs=rows - centre)
        transform, sample = METRICS[self.metric](examples, seed), examples.sample(_TRIAL_ROWS, seed)
        points = moved(sample.inputs, transform)
        trials = {
            w: best_trial(similarities(shape, points / w, points / w), sample)
            for w in _WIDTHS[shape]
        }
        width = min(trials, key=lambda w: trials[w].error)
        transform, trial = transform / width, trials[width]
        if len(rows) <= _EXACT_ROWS:
            points = moved(examples.inputs, transform)
            dual = dual_solution(similarities(shape, points, points), examples, trial.penalty)
        else:
            points = moved(examples.sample(_LANDMARKS, seed).inputs, transform)
            dual = _landmark_solution(shape, points, transform, examples, trial.penalty)
        factor, offset = head.link(trial.answers, sample.labels)
        return [centre, transform, points, factor * dual, factor * dual.sum(axis=0) + offset]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        centre, transform, points, dual, bias = arrays
        chunks = np.array_split(inputs[:, : self.width], 1 + len(inputs) // _CHUNK)
        near = (similarities(self.shape, moved(x - centre, transform), points) for x in chunks)
        return np.vstack([each @ dual + bias for each in near])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        (centre, transform, points, dual, bias), x = arrays, inputs[:, : self.width]
        if len(transform.shape) == 1:
            x = keras.layers.Rescaling(transform.tolist(), (-centre * transform).tolist())(x)
        else:
            x = dense(x, transform, -centre @ transform)
        squares = ops.relu(
            dense(x, -2 * points.T, (points**2).sum(axis=1)) + ops.sum(x * x, 1, True)
        )
        exponent = ops.sqrt(squares + SMOOTHING) if self.shape == "laplace" else squares * 0.5
        return dense(ops.exp(-exponent), dual, bias)


def _landmark_solution(
    shape: str, landmarks: np.ndarray, transform: np.ndarray, examples: Examples, penalty: float
) -> np.ndarray:
    """Nyström's method: every row is fitted, by weights on the landmarks alone."""
    products = penalty * (similarities(shape, landmarks, landmarks) + 1)
    right, targets = np.zeros((len(landmarks), examples.labels.shape[1])), examples.labels
    for start in range(0, len(targets), _CHUNK):
        rows = slice(start, start + _CHUNK)
        roots = np.sqrt(examples.shares[rows])[:, None]
        design = roots * (
            similarities(shape, moved(examples.inputs[rows], transform), landmarks) + 1
        )
        products += design.T @ design
        right += design.T @ (roots * targets[rows])
    # Landmarks may coincide, and larger weights would not survive rounding to float32.
    products[np.diag_indices_from(products)] += 1e-9 * products.diagonal().mean()
    return np.asarray(linalg.cho_solve(linalg.cho_factor(products.T, overwrite_a=True), right))
