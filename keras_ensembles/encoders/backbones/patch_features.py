"""Features of an image's most unusual patches, in which a small defect is not averaged away.

The method follows PatchCore (Roth et al., 2022) and AnomalyDINO (Damm et al., 2025). Each of
DINOv2's patch tokens is compared with k-means centres of the patches of good images. The tokens
at three quarters of the depth are compared, since they locate defects best, and the last ones
describe what is found there.
"""

import hashlib
import math
from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops
from scipy import sparse, special
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from keras_ensembles.encoders.backbones.feature_maps import FeatureMap, find_poolings
from keras_ensembles.encoders.backbones.frozen_backbone import DISTANCE_MAP, PATCHES, FrozenBackbone
from keras_ensembles.errors import InputError
from keras_ensembles.layers import dense

PATCH_BACKBONE = "dinov2-small"
PATCH_IMAGE_SIZE = 336
MIN_IMAGES_PER_CENTRE = 3

_TOP_SHARE = 0.01  # An image's score is the mean distance of this share of its patches.
_TEMPERATURE = 0.03  # A patch that is this much further from the centres weighs e times as much.
_MAX_IMAGE_SHARE = 0.5  # No image may supply more than this share of a centre's patches.
_MIN_PATCHES_PER_CENTRE = 10
_ITERATIONS = 5


class PatchTokens(NamedTuple):
    """Tokens of unit length at two depths, each as `[image, patch, feature]`."""

    compared: np.ndarray
    described: np.ndarray

    @classmethod
    def from_maps(cls, maps: list[FeatureMap]) -> "PatchTokens":
        """Takes a backbone's feature maps, and keeps them in half the memory."""
        compared, described = (
            x.values / np.linalg.norm(x.values, axis=-1, keepdims=True) for x in maps[-2:]
        )
        return cls(compared.astype(np.float16), described.astype(np.float16))

    def take(self, rows: np.ndarray) -> "PatchTokens":
        return PatchTokens(self.compared[rows], self.described[rows])


def fit_centres(
    tokens: np.ndarray, groups: np.ndarray, seed: int, count: int = 512, sample_size: int = 40_000
) -> np.ndarray:
    """Returns up to `count` centres of unit length, as `[centre, feature]`.

    Exports hold the centres, so one that would show a single image or group is left out. That
    also keeps a stray defect among the good images from becoming normal.

    Args:
        tokens: The good images' tokens, as `[image, patch, feature]`.
        groups: The group of each image.
        seed: The seed of the sample and of the first centres.
        count: The number of clusters.
        sample_size: The number of patches to cluster.
    """
    sample = np.random.RandomState(seed).permutation(math.prod(tokens.shape[:2]))[:sample_size]
    images, patches = np.divmod(sample, tokens.shape[1])
    count = int(np.clip(len(sample) // _MIN_PATCHES_PER_CENTRE, 1, count))
    clusters = KMeans(count, init="random", n_init=1, max_iter=_ITERATIONS, random_state=seed)
    clusters.fit(points := tokens[images, patches].astype(np.float32))

    group_of = np.unique(groups, return_inverse=True)[1][images]
    counts = sparse.coo_array((np.ones(len(sample)), (clusters.labels_, group_of))).toarray()
    is_shared = np.count_nonzero(counts, axis=1) >= MIN_IMAGES_PER_CENTRE
    is_shared &= counts.max(axis=1) <= _MAX_IMAGE_SHARE * counts.sum(axis=1)
    if not is_shared.any():
        raise InputError("The good images have no patches in common. Add more, of one product.")
    sums = [
        points[clusters.labels_ == cluster].sum(axis=0) for cluster in np.flatnonzero(is_shared)
    ]
    return np.asarray(normalize(sums), np.float32)


def patch_distances(tokens: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Returns each patch's cosine distance to the nearest centre, as `[image, patch]`."""
    return np.array([1 - (image.astype(np.float32) @ centres.T).max(axis=1) for image in tokens])


def highest_distances(distances: np.ndarray) -> np.ndarray:
    return np.sort(distances, axis=1)[:, -_top_count(distances.shape[1]) :]


def patch_features(tokens: PatchTokens, centres: np.ndarray) -> np.ndarray:
    """Returns the two `PATCH_BLOCKS` side by side, as `with_patch_layers` computes them.

    The first is the mean token of the unusual patches. The second holds the median distance, and
    then the highest distances.
    """
    distances = patch_distances(tokens.compared, centres)
    weights = special.softmax(distances / _TEMPERATURE, axis=1)
    pooled = [w @ x.astype(np.float32) for w, x in zip(weights, tokens.described, strict=True)]
    medians = np.sort(distances, axis=1)[:, [distances.shape[1] // 2]]
    return np.hstack([pooled, medians, highest_distances(distances)]).astype(np.float32)


def with_patch_layers(
    backbone: FrozenBackbone, centres: np.ndarray, normal_score: float
) -> FrozenBackbone:
    """Returns the backbone with the `PATCH_BLOCKS` as two more outputs.

    `normal_score` is a score that few good images exceed. It sets the scale of the heat maps.
    """
    model = backbone.model
    compared, described = (layers.UnitNormalization()(x.values) for x in find_poolings(model)[-2:])
    similarities = dense(compared, centres.T, np.zeros(len(centres), np.float32))
    distances = layers.Rescaling(-1.0, 1.0, name=DISTANCE_MAP)(ops.max(similarities, axis=-1))
    patches = distances.shape[1]
    weights = layers.Softmax()(layers.Rescaling(1 / _TEMPERATURE)(distances))
    pooled = layers.Flatten()(ops.matmul(layers.Reshape((1, patches))(weights), described))
    ordered = ops.sort(distances)
    median, highest = (
        ordered[:, patches // 2 : patches // 2 + 1],
        ordered[:, -_top_count(patches) :],
    )
    outputs = [*model.outputs, pooled, layers.Concatenate()([median, highest])]
    digest = hashlib.sha256(centres.tobytes()).hexdigest()[:12]
    record = backbone.record.copy()
    record["widths"] = [output.shape[-1] for output in outputs]
    record[PATCHES] = {"centres": digest, "normal_score": normal_score}
    return FrozenBackbone.of(record, keras.Model(model.input, outputs, name=model.name))


def _top_count(patches: int) -> int:
    return math.ceil(_TOP_SHARE * patches)
