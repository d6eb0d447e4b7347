"""Scores how unlike the training data an input is. `predict` calls the score `unfamiliarity`.

A network trained on a few hundred images is often confident about anything at all. So the score
is a Mahalanobis distance, from an input's embedding to the nearest centroid of training examples.
Exports hold the centroids, so each is the mean of five or more distinct examples. All the examples
of a group count as one, and so do any that lie close together.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Features
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.encoders.encoder import Subspace
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.engine.libraries import Tensor, ops_for, sklearn, tf

_FALSE_ALARM_RATE = 0.01
_MAX_OUTLIER_SHARE = 0.03  # At most this share of the training examples is ignored as outliers.
_SHRINKAGE = 1.0  # This is added to each variance of the standardised embedding.
MIN_CLUSTER_SIZE = 5
# Examples are near-duplicates within a share of the usual distance between any two, or within a
# larger share of the usual distance to a far neighbour. The second suits many dimensions.
_SHARE_OF_ANY_DISTANCE, _SHARE_OF_NEIGHBOUR_DISTANCE = 0.15, 0.4
_FAR_NEIGHBOUR = 20
_MAX_COMPONENTS = 128
_SPLITTER = Splitter(count=5)


@dataclasses.dataclass(frozen=True, eq=False)
class OutOfDistributionDetector:
    """Measures distances in one subspace of the embedding.

    Attributes:
        mean: The mean of the subspace's features.
        scale: Their standard deviations.
        components: The principal components of the standardised features.
        variances: The variance along each component.
        centroids: The centroids, in the coordinates of the components.
        threshold: The distance that gives a score of 1.
        neighbours: The number of nearest centroids whose distances are averaged.
        spans: The start and stop in the embedding of each block of the subspace. With none, the
            subspace is the whole embedding.
        cosine: Whether each block is scaled to unit length first.
        cluster_size: The fewest distinct examples in a centroid. Up to format version 4, nothing
            kept a centroid from being one group's, which 0 stands for.
    """

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    variances: np.ndarray
    centroids: np.ndarray
    threshold: float = 1.0
    neighbours: int = 1
    spans: np.ndarray | Sequence[tuple[int, int]] = ()
    cosine: bool = False
    cluster_size: int = 0

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        groups: np.ndarray,
        subspace: Subspace,
        cluster_size: int = MIN_CLUSTER_SIZE,
    ) -> Self:
        """Fits a detector to the points of a subspace.

        The threshold comes from examples that are held out with their groups, as new ones are.
        """
        points, cosine = np.asarray(points, np.float64), subspace.cosine
        is_inlier = ~_outliers(points if cosine else points / _robust_std(points))
        points, groups = points[is_inlier], groups[is_inlier]

        def fitted_on(rows: np.ndarray) -> OutOfDistributionDetector:
            return cls._without_threshold(points[rows], groups[rows], cosine, cluster_size)

        held_out_distances = [
            fitted_on(train).score(points[test].astype(np.float32))
            for train, test in _SPLITTER.split(groups=groups)
        ]
        distances = np.concatenate(held_out_distances)
        threshold = subspace.margin * np.quantile(distances, 1 - _FALSE_ALARM_RATE, method="higher")
        detector = cls._without_threshold(points, groups, cosine, cluster_size)
        return dataclasses.replace(detector, threshold=max(float(threshold), 1e-6))

    @classmethod
    def _without_threshold(
        cls, points: np.ndarray, groups: np.ndarray, cosine: bool, cluster_size: int
    ) -> Self:
        mean = points.mean(axis=0)
        scale = np.ones(points.shape[1]) if cosine else _robust_std(points)
        standardised = (points - mean) / scale
        means = cluster_means(distinct_examples(standardised, groups), cluster_size)
        # The components of the examples themselves would single out the unusual ones.
        components = np.linalg.svd(means, full_matrices=False)[2][:_MAX_COMPONENTS]
        variances, centroids = (standardised @ components.T).var(axis=0), means @ components.T
        return cls(
            mean, scale, components, variances, centroids.astype("f"), cluster_size=cluster_size
        )

    def score(self, embedding: Tensor) -> tf.Tensor:
        """Above 1, an input is further out than 99% of those that are like the training data."""
        std = np.sqrt(self.variances + _SHRINKAGE).astype(np.float32)
        centroids, components = self.centroids / std, self.components.astype(np.float32)
        blocks = [embedding[:, start:stop] for start, stop in np.asarray(self.spans).tolist()]
        points = subspace_points(blocks, self.cosine) if blocks else embedding
        standardised = (points - np.float32(self.mean)) * np.float32(1 / self.scale)
        projected = tf.matmul(standardised, components.T)
        residuals = standardised - tf.matmul(projected, components)
        squared_residuals = tf.reduce_sum(tf.square(residuals), 1, keepdims=True)
        projected /= std
        norms = tf.reduce_sum(tf.square(projected), 1, keepdims=True) + (centroids**2).sum(axis=1)
        negative_squares = 2 * tf.matmul(projected, centroids.T) - norms
        count = min(int(self.neighbours), len(centroids))
        nearest = tf.nn.relu(-tf.math.top_k(negative_squares, count).values)
        distances = tf.sqrt(nearest + squared_residuals / std[-1] ** 2)
        return tf.reduce_mean(distances, 1) / float(self.threshold)


def fit_detectors(
    embedding: Mapping[str, np.ndarray], subspaces: Sequence[Subspace], groups: np.ndarray
) -> list[OutOfDistributionDetector]:
    """Returns a detector for each subspace, from the blocks of some training embeddings."""
    edges = np.cumsum([0, *(block.shape[1] for block in embedding.values())])
    span_of = {name: edges[index : index + 2] for index, name in enumerate(embedding)}
    detectors = []
    for subspace in subspaces:
        names, cosine = subspace.blocks, subspace.cosine
        points = subspace_points([embedding[name] for name in names], cosine)
        detector = OutOfDistributionDetector.fit(points, groups, subspace)
        spans = np.array([span_of[name] for name in names])
        detectors.append(dataclasses.replace(detector, spans=spans, cosine=cosine))
    return detectors


def semantic_embedding(preprocessor: Preprocessor, features: Features) -> np.ndarray:
    """Returns a point for each example, in the subspaces where neighbours share their labels."""
    blocks = preprocessor.embedding_blocks(features)
    return np.hstack([
        subspace_points([blocks[name] for name in subspace.blocks], subspace.cosine)
        for subspace in preprocessor.subspaces
        if subspace.is_semantic
    ])  # fmt: skip


def subspace_points(blocks: Sequence[Tensor], cosine: bool) -> Tensor:
    """Returns the blocks side by side. With `cosine`, each is scaled to unit length first."""
    ops = ops_for(blocks[0])
    if cosine:
        squares = (ops.maximum(ops.sum(x * x, axis=1, keepdims=True), 1e-12) for x in blocks)
        blocks = [x / ops.sqrt(square) for x, square in zip(blocks, squares, strict=True)]
    return ops.concatenate(blocks, axis=1)


def distinct_examples(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the mean of each group. Groups whose means lie close together count as one."""
    means = pd.DataFrame(points).groupby(groups).mean().to_numpy()
    distances = sklearn.metrics.pairwise.euclidean_distances(means)
    rank = min(_FAR_NEIGHBOUR, len(means) // 2)
    is_near = distances <= max(
        _SHARE_OF_ANY_DISTANCE * np.sqrt(np.mean(distances**2)),
        _SHARE_OF_NEIGHBOUR_DISTANCE * np.median(np.partition(distances, rank)[:, rank]),
    )
    leader = np.full(len(means), -1)
    for row in range(len(means)):
        if leader[row] < 0:
            leader[is_near[row] & (leader < 0)] = row
    return np.asarray(pd.DataFrame(means).groupby(leader).mean())


def cluster_means(points: np.ndarray, size: int) -> np.ndarray:
    """Returns the means of clusters of at least `size` points. The most isolated choose first."""
    distances = sklearn.metrics.pairwise.euclidean_distances(points)
    is_free, means = np.ones(len(points), bool), []
    isolation = np.sort(distances, axis=1)[:, :size][:, -1]
    for row in np.argsort(-isolation, kind="stable"):
        if is_free[row]:
            nearest = np.flatnonzero(is_free)[np.argsort(distances[row, is_free], kind="stable")]
            cluster = nearest if len(nearest) < 2 * size else nearest[:size]
            is_free[cluster] = False
            means.append(points[cluster].mean(axis=0))
    return np.array(means)


def _robust_std(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(points.std(axis=0), 0.05))


def _outliers(points: np.ndarray) -> np.ndarray:
    """Marks the few points that are far from all but each other.

    If they stayed, other inputs like them would count as in distribution.
    """
    rank = min(max(int(_MAX_OUTLIER_SHARE * len(points)), 2), len(points) - 1)
    distances = np.partition(sklearn.metrics.pairwise.euclidean_distances(points), rank, axis=1)[
        :, rank
    ]
    quantiles = [0.5, 0.9, 1 - _MAX_OUTLIER_SHARE]
    median, high, highest = np.quantile(distances, quantiles, method="higher")
    return np.asarray(distances > max(high + 0.7 * (high - median), highest))
