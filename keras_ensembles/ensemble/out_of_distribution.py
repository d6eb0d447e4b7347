"""How unlike the training data an input is.

A network trained on a few hundred images is often sure of itself on anything at all. So the score
asks how far the encoder's statistics of an input lie from the nearest group of training examples.
Only the means of five or more are kept, since exports hold them.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.metrics.pairwise import euclidean_distances

from keras_ensembles.encoders.encoder import Focus

_FLAGGED_SHARE = 0.01  # Of inputs that are like the training data.
_STRAY_SHARE = 0.03  # The most of the training examples that may be passed over as odd.
_SHRINKAGE = 1.0  # Added to every variance of the standardised statistics.
_GROUP = 5
_DIRECTIONS = 128
_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class OutOfDistributionDetector:
    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    reference: np.ndarray  # The groups' means, along the directions.
    limit: float = 1.0
    neighbours: int = 1  # Of the reference, whose distances are averaged.
    stretches: Any = ()
    by_angle: bool = False

    @classmethod
    def fit(
        cls, statistics: np.ndarray, groups: np.ndarray, focus: Focus
    ) -> "OutOfDistributionDetector":
        """The limit comes from examples left out with their groups, as new ones will be."""
        seen = np.asarray(focused(statistics, focus.stretches, focus.by_angle), np.float64)
        usual = ~_strays(seen if focus.by_angle else seen / _spread(seen))
        seen, fold_of = seen[usual], pd.factorize(groups[usual])[0]
        fold_of = (fold_of if fold_of.any() else np.arange(len(seen))) % _FOLDS
        held_out = [
            cls._around(seen[fold_of != fold], focus.by_angle).graph(
                seen[fold_of == fold].astype("f")
            )
            for fold in np.unique(fold_of)
        ]
        limit = np.quantile(np.concatenate(held_out), 1 - _FLAGGED_SHARE, method="higher")
        return dataclasses.replace(
            cls._around(seen, focus.by_angle),
            limit=max(focus.slack * float(limit), 1e-6),
            stretches=np.array(focus.stretches, int),
            by_angle=focus.by_angle,
        )

    @classmethod
    def _around(cls, seen: np.ndarray, by_angle: bool) -> "OutOfDistributionDetector":
        centre, scale = seen.mean(axis=0), np.ones(seen.shape[1]) if by_angle else _spread(seen)
        standard = (seen - centre) / scale
        # More directions than groups would single out examples.
        spanned = group_means(standard) if by_angle else standard
        count = min(_DIRECTIONS, max(len(seen) // _GROUP, 1))
        directions = np.linalg.svd(spanned, full_matrices=False)[2][:count]
        along = standard @ directions.T
        spread = np.sqrt(along.var(axis=0) + _SHRINKAGE)
        means = spanned @ directions.T if by_angle else group_means(along / spread) * spread
        return cls(centre, scale, directions, along.var(axis=0), means.astype(np.float32))

    def graph(self, statistics: Any) -> tf.Tensor:
        """Above 1, an input is further out than 99% of those like the training data."""
        spread = np.sqrt(self.variances + _SHRINKAGE).astype(np.float32)
        reference, directions = self.reference / spread, self.directions.astype(np.float32)
        seen = focused(statistics, self.stretches, self.by_angle)
        standard = (seen - np.float32(self.centre)) * np.float32(1 / self.scale)
        along = tf.matmul(standard, directions.T)
        across = tf.reduce_sum(tf.square(standard - tf.matmul(along, directions)), 1, keepdims=True)
        along /= spread
        squares = tf.reduce_sum(tf.square(along), 1, keepdims=True) + (reference**2).sum(axis=1)
        closeness = 2 * tf.matmul(along, reference.T) - squares
        count = min(int(self.neighbours), len(reference))
        nearest = tf.nn.relu(-tf.math.top_k(closeness, count).values)
        return tf.reduce_mean(tf.sqrt(nearest + across / spread[-1] ** 2), 1) / float(self.limit)


def group_means(points: np.ndarray) -> np.ndarray:
    """Of five or more near, distinct points each. The loneliest choose their company first."""
    points = points[np.unique(points.round(4), axis=0, return_index=True)[1]]
    distances, free, means = euclidean_distances(points), np.ones(len(points), bool), []
    for row in np.argsort(-np.sort(distances, axis=1)[:, :_GROUP][:, -1], kind="stable"):
        if free[row]:
            near = np.flatnonzero(free)[np.argsort(distances[row, free], kind="stable")]
            near = near if len(near) < 2 * _GROUP else near[:_GROUP]
            free[near] = False
            means.append(points[near].mean(axis=0))
    return np.array(means)


def focused(statistics: Any, stretches: Any, by_angle: bool) -> Any:
    parts = [statistics[:, start:stop] for start, stop in np.asarray(stretches).tolist()]
    if by_angle:
        parts = [tf.math.l2_normalize(part, axis=1) for part in parts]
    return tf.concat(parts, axis=1) if parts else statistics


def _spread(seen: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(seen.std(axis=0), 0.05))


def _strays(points: np.ndarray) -> np.ndarray:
    """The few examples far from all but each other. They would make their like seem familiar."""
    company = min(max(int(_STRAY_SHARE * len(points)), 2), len(points) - 1)
    far = np.partition(euclidean_distances(points), company, axis=1)[:, company]
    middle, high, highest = np.quantile(far, [0.5, 0.9, 1 - _STRAY_SHARE], method="higher")
    return np.asarray(far > max(high + 0.7 * (high - middle), highest))
