"""Defines the kernels of kernel ridge members, and three distance metrics to use them with."""

import numpy as np
from scipy import linalg
from sklearn.ensemble import ExtraTreesRegressor

from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.least_squares import dual_solution

# The forest is fitted, and the variance estimated, on a sample of at most this many rows.
_MAX_FOREST_ROWS = 3000
# The learned metric is fitted on at most this many rows, in this many iterations.
_MAX_METRIC_ROWS = 1200
_METRIC_ITERATIONS = 2
# With more columns than this, the learned metric is diagonal, so it only scales each column.
_MAX_FULL_METRIC_COLUMNS = 400


def apply_metric(rows: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Applies a metric's `transform`, which is a matrix or a factor for each column."""
    rows = rows.astype(np.float64)
    return np.asarray(rows * transform if len(transform.shape) == 1 else rows @ transform)


def kernel_matrix(shape: str, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the kernel between `rows` and `points`.

    It is Laplacian if `shape` is "laplace", and otherwise Gaussian.
    """
    squares = _squared_distances(rows, points)
    if shape == "laplace":
        np.sqrt(squares, out=squares)
    squares *= -1 if shape == "laplace" else -0.5
    return np.exp(squares, out=squares)


def _squared_distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    points = points.astype(np.float64)
    squares = rows @ (-2 * points.T)
    squares += (rows**2).sum(axis=1)[:, None]
    squares += (points**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def _euclidean_metric(examples: Examples, seed: int) -> np.ndarray:
    """Returns the transform of the Euclidean metric, which weights all columns equally."""
    return _normalised(examples, seed, np.ones(examples.inputs.shape[1]))


def _forest_metric(examples: Examples, seed: int) -> np.ndarray:
    """Returns a transform that weights each column by its importance in a forest."""
    sample = examples.sample(_MAX_FOREST_ROWS, seed)
    forest = ExtraTreesRegressor(30, min_samples_leaf=2, max_features="sqrt", random_state=seed)
    forest.fit(sample.inputs, sample.labels.squeeze(), sample.weights)
    importances = np.maximum(forest.feature_importances_, 0)
    return _normalised(examples, seed, np.sqrt(importances) / (sample.inputs.std(axis=0) + 1e-3))


def _learned_metric(examples: Examples, seed: int) -> np.ndarray:
    """Returns a transform that stretches the directions along which a fitted model changes.

    This is the recursive feature machine of Radhakrishnan et al. (2024).
    """
    sample = examples.sample(_MAX_METRIC_ROWS, seed)
    transform = _euclidean_metric(examples, seed)
    if len(transform) <= _MAX_FULL_METRIC_COLUMNS:
        transform = np.diag(transform)
    for _ in range(_METRIC_ITERATIONS):
        points = apply_metric(sample.inputs, transform)
        distances = np.sqrt(_squared_distances(points, points) + 1e-6)
        kernel = np.exp(-distances / 2)
        slopes = np.where(distances > 0.01, kernel / distances, 0)
        gradients = (
            slopes @ (dual[:, None] * points) - (slopes @ dual)[:, None] * points
            for dual in dual_solution(kernel, sample, 0.1).T
        )
        if len(transform.shape) == 1:
            transform = transform * np.sqrt(
                sum((gradient**2).sum(axis=0) for gradient in gradients)
            )
        else:
            outer = transform @ sum(gradient.T @ gradient for gradient in gradients) @ transform.T
            eigenvalues, eigenvectors = linalg.eigh(outer)
            transform = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
        transform = _normalised(examples, seed, transform)
    return transform


def _normalised(examples: Examples, seed: int, transform: np.ndarray) -> np.ndarray:
    """Scales the transform so that two rows typically lie a distance of 1 apart."""
    variance = (
        apply_metric(examples.sample(_MAX_FOREST_ROWS, seed).inputs, transform).var(axis=0).sum()
    )
    return np.asarray(transform / np.sqrt(2 * variance) if variance > 1e-20 else 0 * transform)


METRICS = {"plain": _euclidean_metric, "forest": _forest_metric, "learned": _learned_metric}
