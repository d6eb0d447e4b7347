"""Tests whether flipping or rotating an image leaves its class unchanged.

The test uses histograms of gradient directions. If the class is invariant to a transformation,
the change that it makes to a histogram is as likely as the opposite change, so the changes to two
images of one class are uncorrelated. In photos, a rotation always moves the horizon in the same
way, and a flip does the same to every digit 7.
"""

import numpy as np

from keras_ensembles.config.recipe import Symmetries
from keras_ensembles.data.splitting import shuffled_classes

_MAX_IMAGES = 1000
_IMAGE_SIZE = 24
_GRID_SIZE = 3
_DIRECTIONS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 4], np.float32)
# The largest within-class correlations at which the images count as invariant.
_MAX_ROTATION_CORRELATION = 0.025
_MAX_FLIP_CORRELATION = 0.1


def find_symmetries(
    images: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None
) -> Symmetries:
    """Returns the safe transformations. Without clear evidence, only flips count as safe."""
    classes = shuffled_classes(labels, seed=0)
    rows = np.hstack([rows[: max(_MAX_IMAGES // len(classes), 2)] for rows in classes])
    if groups is not None:  # Near-duplicates would correlate whatever their class.
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
    rows = rows[:_MAX_IMAGES]
    ys, xs = (
        ((np.arange(_IMAGE_SIZE) + 0.5) * size / _IMAGE_SIZE).astype(int)
        for size in images.shape[1:3]
    )
    grey = images[np.ix_(rows, ys, xs)].mean(axis=-1, dtype=np.float32)
    labels, upright = labels[rows], _gradient_histograms(grey)

    flip_changes = upright - _gradient_histograms(grey[:, :, ::-1])
    # An asymmetry that all classes share says nothing about any of them.
    correlation, error = _within_class_correlation(flip_changes - flip_changes.mean(axis=0), labels)
    can_flip = not correlation - 2 * error > _MAX_FLIP_CORRELATION

    rotations = [_gradient_histograms(np.rot90(grey, turns, (1, 2))) for turns in range(4)]
    correlation, error = _within_class_correlation(upright - np.mean(rotations, axis=0), labels)
    return Symmetries(can_flip, correlation + 2 * error < _MAX_ROTATION_CORRELATION)


def _gradient_histograms(grey: np.ndarray) -> np.ndarray:
    """Returns how strongly the brightness rises in each direction, in each cell of a grid."""
    gradients = np.maximum(np.stack(np.gradient(grey, axis=(1, 2)), -1) @ _DIRECTIONS.T, 0)
    cell_size = _IMAGE_SIZE // _GRID_SIZE
    cells = gradients.reshape(len(grey), _GRID_SIZE, cell_size, _GRID_SIZE, cell_size, -1)
    return np.asarray(np.sqrt(cells.mean(axis=(2, 4))).reshape(len(grey), -1))


def _within_class_correlation(changes: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Returns the mean cosine between two changes in one class, and its standard error."""
    directions = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-4)
    cosines = (directions @ directions.T)[np.triu(labels[:, None] == labels, 1)]
    if len(cosines) < 10:
        return 0.0, 1.0
    return float(cosines.mean()), float(cosines.std() / np.sqrt(len(cosines)))
