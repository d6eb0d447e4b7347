"""Whether mirroring or turning an image leaves its class alone, from the directions of its edges.

If it does, the change that it makes to an image's edges is as likely as the opposite change. So
the changes to two images of one class are uncorrelated. In photos a turn always moves the horizon
in the same way, and a mirror does the same to every 7.
"""

import numpy as np

from keras_ensembles.config.recipe import Symmetries
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.folds import shuffled_classes

_MOST_IMAGES, _SIDE, _GRID = 1000, 24, 3
_DIRECTIONS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 4], np.float32)
_TURNS_BELOW, _MIRRORS_BELOW = 0.025, 0.1


def find_symmetries(examples: Examples) -> Symmetries:
    """In doubt, it mirrors and does not turn."""
    if len(examples.shape) != 3:
        return Symmetries()
    classes = shuffled_classes(examples.labels, seed=0)
    rows = np.hstack([own[: max(_MOST_IMAGES // len(classes), 2)] for own in classes])
    if examples.groups is not None:  # Copies would agree whatever their class.
        rows = rows[np.unique(examples.groups[rows], return_index=True)[1]]
    rows = rows[:_MOST_IMAGES]
    ys, xs = (((np.arange(_SIDE) + 0.5) * n / _SIDE).astype(int) for n in examples.shape[:2])
    grey = examples.inputs[np.ix_(rows, ys, xs)].mean(axis=-1, dtype=np.float32)
    labels, upright = examples.labels[rows], _edges(grey)
    mirrored = upright - _edges(grey[:, :, ::-1])
    # A lopsidedness that all classes share says nothing about any of them.
    agreement, error = _agreement(mirrored - mirrored.mean(axis=0), labels)
    mirror = not agreement - 2 * error > _MIRRORS_BELOW
    turned = upright - np.mean([_edges(np.rot90(grey, k, (1, 2))) for k in range(4)], axis=0)
    agreement, error = _agreement(turned, labels)
    return Symmetries(mirror, agreement + 2 * error < _TURNS_BELOW)


def _edges(grey: np.ndarray) -> np.ndarray:
    """How strongly the brightness rises in each direction, in each cell of a grid."""
    rises = np.maximum(np.stack(np.gradient(grey, axis=(1, 2)), -1) @ _DIRECTIONS.T, 0)
    cells = rises.reshape(len(grey), _GRID, _SIDE // _GRID, _GRID, _SIDE // _GRID, -1)
    return np.asarray(np.sqrt(cells.mean(axis=(2, 4))).reshape(len(grey), -1))


def _agreement(changes: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The mean cosine between two changes in one class, and its standard error by chance."""
    units = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-4)
    cosines = (units @ units.T)[np.triu(labels[:, None] == labels, 1)]
    if len(cosines) < 10:
        return 0.0, 1.0
    return float(cosines.mean()), float(cosines.std() / np.sqrt(len(cosines)))
