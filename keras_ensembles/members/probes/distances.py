"""How near two rows are: the kernels' shapes, and three ways to weigh the columns."""

import numpy as np
from scipy import linalg
from sklearn.ensemble import ExtraTreesRegressor

from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.least_squares import dual_solution

_FOREST_ROWS, _LEARNING_ROWS, _LEARNING_ROUNDS = 3000, 1200, 2
_MOST_MIXED_COLUMNS = 400  # More are only scaled, each by itself.


def moved(rows: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """`transform` is a matrix, or a factor for each column."""
    rows = rows.astype(np.float64)
    return np.asarray(rows * transform if len(transform.shape) == 1 else rows @ transform)


def similarities(shape: str, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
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


def _plain(examples: Examples, seed: int) -> np.ndarray:
    return _normalised(examples, seed, np.ones(examples.inputs.shape[1]))


def _by_forest(examples: Examples, seed: int) -> np.ndarray:
    sample = examples.sample(_FOREST_ROWS, seed)
    forest = ExtraTreesRegressor(30, min_samples_leaf=2, max_features="sqrt", random_state=seed)
    importances = forest.fit(
        sample.inputs, sample.labels.squeeze(), sample.weights
    ).feature_importances_
    return _normalised(
        examples, seed, np.sqrt(np.maximum(importances, 0)) / (sample.inputs.std(axis=0) + 1e-3)
    )


def _learned(examples: Examples, seed: int) -> np.ndarray:
    """Stretches the directions along which a fit changes (Radhakrishnan et al., 2024)."""
    sample, transform = examples.sample(_LEARNING_ROWS, seed), _plain(examples, seed)
    if len(transform) <= _MOST_MIXED_COLUMNS:
        transform = np.diag(transform)
    for _ in range(_LEARNING_ROUNDS):
        points = moved(sample.inputs, transform)
        distances = np.sqrt(_squared_distances(points, points) + 1e-6)
        kernel = np.exp(-distances / 2)
        slopes = np.where(distances > 0.01, kernel / distances, 0)
        gradients = (
            slopes @ (dual[:, None] * points) - (slopes @ dual)[:, None] * points
            for dual in dual_solution(kernel, sample, 0.1).T
        )
        if len(transform.shape) == 1:
            transform = transform * np.sqrt(sum((each**2).sum(axis=0) for each in gradients))
        else:
            outer = transform @ sum(each.T @ each for each in gradients) @ transform.T
            values, vectors = linalg.eigh(outer)
            transform = vectors * np.sqrt(np.maximum(values, 0))
        transform = _normalised(examples, seed, transform)
    return transform


def _normalised(examples: Examples, seed: int, transform: np.ndarray) -> np.ndarray:
    """Two rows then lie about 1 apart."""
    spread = moved(examples.sample(_FOREST_ROWS, seed).inputs, transform).var(axis=0).sum()
    return np.asarray(transform / np.sqrt(2 * spread) if spread > 1e-20 else 0 * transform)


METRICS = {"plain": _plain, "forest": _by_forest, "learned": _learned}
