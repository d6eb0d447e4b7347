"""How unlike the training data an input is.

A network trained on a few hundred images is often sure of itself on anything at all. So the
score looks at the input itself: how far its colour and texture statistics, or its encoded row,
lie from those of the nearest training examples.
"""

import dataclasses
import itertools

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

_FLAGGED_SHARE = 0.01  # Of inputs that are like the training data.
_SHRINKAGE = 1.0  # Added to every variance of the standardised descriptors.
_NEIGHBOURS = 5
_SAMPLED_PIXELS = 512
_DIRECTIONS = 128
_FIT_ROWS = 2000
_FOLDS = 5
_SCALES = 4
_OPPONENT_COLOURS = (np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]).T / [3, 2, 4]).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Novelty:
    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    reference: np.ndarray  # The training examples, along the directions.
    limit: float = 1.0

    @classmethod
    def fit(cls, inputs: np.ndarray) -> "Novelty":
        """The limit comes from inputs that were left out of the fit, as new ones will be."""
        rows = np.random.RandomState(0).permutation(len(inputs))[:_FIT_ROWS]
        described = _describe(inputs[rows])
        fold_of = np.arange(len(rows)) % _FOLDS
        held_out = [
            cls._of(described[fold_of != fold])._distances(described[fold_of == fold])
            for fold in np.unique(fold_of)
        ]
        limit = np.quantile(np.concatenate(held_out), 1 - _FLAGGED_SHARE, method="higher")
        return dataclasses.replace(cls._of(described), limit=max(float(limit), 1e-6))

    def unfamiliarity(self, inputs: np.ndarray) -> np.ndarray:
        """Above 1, an input is further out than 99% of those like the training data."""
        return self._distances(_describe(inputs)) / self.limit

    @classmethod
    def _of(cls, described: np.ndarray) -> "Novelty":
        centre, scale = described.mean(axis=0), np.maximum(described.std(axis=0), 0.05)
        standard = (described - centre) / scale
        directions = np.linalg.svd(standard, full_matrices=False)[2][:_DIRECTIONS]
        along = standard @ directions.T
        return cls(centre, scale, directions, along.var(axis=0), along.astype(np.float32))

    def _distances(self, described: np.ndarray) -> np.ndarray:
        standard = (described - self.centre) / self.scale
        along = standard @ self.directions.T
        across = ((standard - along @ self.directions) ** 2).sum(axis=1)
        spread = np.sqrt(self.variances + _SHRINKAGE)
        squares = euclidean_distances(along / spread, self.reference / spread, squared=True)
        nearest = np.sort(squares, axis=1)[:, :_NEIGHBOURS]
        return np.asarray(np.sqrt(nearest + across[:, None] / spread[-1] ** 2).mean(axis=1))


def _describe(inputs: np.ndarray) -> np.ndarray:
    if inputs.ndim == 2:
        return inputs.astype(np.float64)
    parts = np.array_split(inputs, 1 + inputs.nbytes // 2**23)
    return np.concatenate([_image_statistics(part) for part in parts]).astype(np.float64)


def _image_statistics(images: np.ndarray) -> np.ndarray:
    """Mean and extreme colours, contrast, and edge strength by scale, direction and channel."""
    pixels = images.astype(np.float32)
    planes = np.moveaxis(pixels @ _OPPONENT_COLOURS if pixels.shape[-1] == 3 else pixels, -1, 1)
    planes = np.ascontiguousarray(planes)
    statistics = [planes.mean(axis=(2, 3)) / 64, np.log(planes.std(axis=(2, 3)) + 0.1)]
    flat = pixels.reshape(len(pixels), -1, pixels.shape[-1])
    sample = flat[:, :: flat.shape[1] // _SAMPLED_PIXELS | 1]  # Odd, to reach every column.
    statistics.extend(np.quantile(sample, [0.01, 0.99], axis=1) / 64)
    for _ in range(_SCALES):
        height, width = (side // 2 * 2 for side in planes.shape[2:])
        if not height or not width:
            break
        corners = itertools.product((0, 1), repeat=2)
        a, b, c, d = (planes[..., y:height:2, x:width:2] for y, x in corners)
        for detail in (a - b + c - d, a + b - c - d, a - b - c + d):
            statistics.append(np.log(np.abs(detail).mean(axis=(2, 3)) + 0.1))
        planes = (a + b + c + d) / 4
    return np.hstack(statistics)
