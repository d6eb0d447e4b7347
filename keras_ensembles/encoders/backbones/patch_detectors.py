"""Detectors, which measure how far each patch of an image is from the patches of good images.

The distance to the nearest centre follows PatchCore (Roth et al., 2022) and AnomalyDINO (Damm et
al., 2025), and the Mahalanobis distance follows PaDiM (Defard et al., 2021). Tokens have unit
length, and the shape `[image, patch, feature]`. Each method takes arrays or Keras tensors.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from keras_ensembles.engine.libraries import Tensor, ops_for
from keras_ensembles.errors import InputError
from keras_ensembles.layers import dense

MIN_IMAGES_PER_CENTRE = 3

_SAMPLE_SIZE = 20_000
_MAX_IMAGE_SHARE = 0.5  # No image may supply more than this share of a centre's patches.
_MIN_PATCHES_PER_CENTRE = 10
_ITERATIONS = 5
_SHRINKAGE = 0.01  # This share of the mean variance is added to that of every direction.


class NearestCentre(NamedTuple):
    """The cosine distance to the nearest of some k-means centres, as `[centre, feature]`."""

    centres: np.ndarray

    @classmethod
    def fit(
        cls,
        tokens: np.ndarray,
        groups: np.ndarray,
        seed: int,
        count: int = 512,
        sample_size: int = _SAMPLE_SIZE,
    ) -> Self:
        """Clusters `sample_size` of the good images' patches into up to `count` centres.

        Exports hold the centres, so one that would show a single image or group is left out. That
        also keeps a stray defect among the good images from becoming normal.
        """
        images, points = _sample(tokens, sample_size, seed)
        count = int(np.clip(len(points) // _MIN_PATCHES_PER_CENTRE, 1, count))
        clusters = KMeans(count, init="random", n_init=1, max_iter=_ITERATIONS, random_state=seed)
        labels = clusters.fit(points).labels_

        group_of = np.unique(groups, return_inverse=True)[1][images]
        counts = sparse.coo_array((np.ones(len(points)), (labels, group_of))).toarray()
        is_shared = np.count_nonzero(counts, axis=1) >= MIN_IMAGES_PER_CENTRE
        is_shared &= counts.max(axis=1) <= _MAX_IMAGE_SHARE * counts.sum(axis=1)
        if not is_shared.any():
            raise InputError("The good images have no patches in common. Add more, of one product.")
        sums = [points[labels == cluster].sum(axis=0) for cluster in np.flatnonzero(is_shared)]
        return cls(np.asarray(normalize(sums), np.float32))

    def distances(self, tokens: Tensor) -> Tensor:
        distances = _affine(tokens, -self.centres.T, np.ones(len(self.centres), np.float32))
        return ops_for(tokens).min(distances, axis=-1)


class Mahalanobis(NamedTuple):
    """The length of a token after the affine map that whitens the good images' tokens."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, tokens: np.ndarray, groups: np.ndarray, seed: int) -> Self:
        _, points = _sample(tokens, _SAMPLE_SIZE, seed)
        points -= (mean := points.mean(axis=0))
        variances, directions = np.linalg.eigh(np.asarray(points.T @ points / len(points), float))
        kernel = directions / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-8)
        return cls(kernel.astype(np.float32), (-mean @ kernel).astype(np.float32))

    def distances(self, tokens: Tensor) -> Tensor:
        ops = ops_for(tokens)
        return ops.sqrt(ops.sum(ops.square(_affine(tokens, *self)), axis=-1))


Detector = NearestCentre | Mahalanobis


def _sample(tokens: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the image and the token of some random patches."""
    chosen = np.random.RandomState(seed).permutation(math.prod(tokens.shape[:2]))[:size]
    images, patches = np.divmod(chosen, tokens.shape[1])
    return images, tokens[images, patches].astype(np.float32)


def _affine(tokens: Tensor, kernel: np.ndarray, bias: np.ndarray) -> Tensor:
    if isinstance(tokens, np.ndarray):
        return tokens.astype(np.float32) @ kernel + bias
    return dense(tokens, kernel, bias)
