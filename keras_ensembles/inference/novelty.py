"""How unlike the training data an input is.

A network trained on a few hundred images is often sure of itself on anything at all. So the
score looks at the input itself: the Mahalanobis distance of its colour and texture statistics,
or of an encoded row, from those of the training set.
"""

import dataclasses
import itertools

import numpy as np

_FLAGGED_SHARE = 0.01  # Of inputs that are like the training data.
_SHRINKAGE = 0.01  # Added to every variance of the standardised descriptors.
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
        _, values, directions = np.linalg.svd((described - centre) / scale, full_matrices=False)
        variances = values[:_DIRECTIONS] ** 2 / len(described)
        return cls(centre, scale, directions[:_DIRECTIONS], variances)

    def _distances(self, described: np.ndarray) -> np.ndarray:
        standard = (described - self.centre) / self.scale
        along = standard @ self.directions.T
        across = ((standard - along @ self.directions) ** 2).sum(axis=1)
        squares = (along**2 / (self.variances + _SHRINKAGE)).sum(axis=1)
        return np.asarray(np.sqrt(squares + across / (self.variances[-1] + _SHRINKAGE)))


def _describe(inputs: np.ndarray) -> np.ndarray:
    if inputs.ndim == 2:
        return inputs.astype(np.float64)
    parts = np.array_split(inputs, 1 + inputs.nbytes // 2**23)
    return np.concatenate([_image_statistics(part) for part in parts]).astype(np.float64)


def _image_statistics(images: np.ndarray) -> np.ndarray:
    """Mean colour, contrast, and the strength of edges at each scale, direction and channel."""
    pixels = images.astype(np.float32)
    planes = np.moveaxis(pixels @ _OPPONENT_COLOURS if pixels.shape[-1] == 3 else pixels, -1, 1)
    planes = np.ascontiguousarray(planes)
    statistics = [planes.mean(axis=(2, 3)) / 64, np.log(planes.std(axis=(2, 3)) + 0.1)]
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
