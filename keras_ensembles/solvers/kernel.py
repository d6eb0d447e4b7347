"""Kernel ridge regression, as in `kernel laplace plain 0:12`: a shape, a metric and the features.

A member is the distances to stored training rows, and a dense layer on them.
"""

import dataclasses

import keras
import numpy as np
from keras import ops
from scipy import linalg

from keras_ensembles.models.layers import loaded
from keras_ensembles.solvers.distances import METRICS, SMOOTHING, moved, similarities
from keras_ensembles.solvers.least_squares import Problem, best_trial, dual_solution

# Of the typical distance between two rows.
_WIDTHS = {"laplace": (0.5, 2.0), "gaussian": (0.35, 0.7, 1.5, 3.0)}
_TRIAL_ROWS = 600
_EXACT_ROWS = 4000  # Above this, only landmarks are stored, and the cost grows linearly.
_LANDMARKS = 1500
_CHUNK = 2048


def solve(options: list[str], problem: Problem) -> list[np.ndarray]:
    """The centre, the metric, the stored rows, and the kernel and the bias of the dense layer."""
    shape, metric, stretch = options
    rows = problem.inputs[:, _slice(stretch)]
    centre = rows.mean(axis=0)
    problem = dataclasses.replace(problem, inputs=rows - centre)
    transform = METRICS[metric](problem)
    sample = problem.sample(_TRIAL_ROWS)
    points = moved(sample.inputs, transform)
    trials = {
        w: best_trial(similarities(shape, points / w, points / w), sample) for w in _WIDTHS[shape]
    }
    width = min(trials, key=lambda w: trials[w].error)
    transform, trial = transform / width, trials[width]
    if len(rows) <= _EXACT_ROWS:
        points = moved(problem.inputs, transform)
        dual = dual_solution(similarities(shape, points, points), problem, trial.penalty)
    else:
        points = moved(problem.sample(_LANDMARKS).inputs, transform)
        dual = _landmark_solution(shape, points, transform, problem, trial.penalty)
    dual *= trial.logit_scale(sample)
    return [np.asarray(x, np.float32) for x in (centre, transform, points, dual, dual.sum(axis=0))]


def logits(options: list[str], arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    (shape, _, stretch), (centre, transform, points, dual, bias) = options, arrays
    chunks = np.array_split(inputs[:, _slice(stretch)], 1 + len(inputs) // _CHUNK)
    near = (similarities(shape, moved(rows - centre, transform), points) for rows in chunks)
    return np.vstack([each @ dual + bias for each in near])


def layers(
    options: list[str], arrays: list[np.ndarray], inputs: keras.KerasTensor
) -> keras.KerasTensor:
    (shape, _, stretch), (centre, transform, points, dual, bias) = options, arrays
    x = inputs[:, _slice(stretch)]
    if len(transform.shape) == 1:
        x = keras.layers.Rescaling(transform.tolist(), (-centre * transform).tolist())(x)
    else:
        x = _dense(x, transform, -centre @ transform)
    squares = _dense(x, -2 * points.T, (points**2).sum(axis=1)) + ops.sum(x * x, 1, keepdims=True)
    squares = ops.relu(squares)
    exponent = ops.sqrt(squares + SMOOTHING) if shape == "laplace" else squares * 0.5
    return _dense(ops.exp(-exponent), dual, bias)


def _dense(inputs: keras.KerasTensor, kernel: np.ndarray, bias: np.ndarray) -> keras.KerasTensor:
    return loaded(keras.layers.Dense(len(bias), kernel_initializer="zeros"), inputs, kernel, bias)


def _slice(stretch: str) -> slice:
    return slice(*map(int, stretch.split(":")))


def _landmark_solution(
    shape: str, landmarks: np.ndarray, transform: np.ndarray, problem: Problem, penalty: float
) -> np.ndarray:
    """Nyström's method: every row is fitted, by weights on the landmarks alone."""
    products = penalty * (similarities(shape, landmarks, landmarks) + 1)
    right, targets = np.zeros((len(landmarks), problem.classes)), problem.targets
    for start in range(0, len(targets), _CHUNK):
        rows = slice(start, start + _CHUNK)
        roots = np.sqrt(problem.weights[rows])[:, None]
        design = roots * (
            similarities(shape, moved(problem.inputs[rows], transform), landmarks) + 1
        )
        products += design.T @ design
        right += design.T @ (roots * targets[rows])
    # Landmarks may coincide, and larger weights would not survive rounding to float32.
    products[np.diag_indices_from(products)] += 1e-9 * products.diagonal().mean()
    return np.asarray(linalg.cho_solve(linalg.cho_factor(products.T, overwrite_a=True), right))
