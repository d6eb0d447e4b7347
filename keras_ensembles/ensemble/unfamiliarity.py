"""How unlike the training data an input is.

A network trained on a few hundred images is often sure of itself on anything at all. So the
score asks how far the encoder's statistics of an input lie from the nearest training examples'.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.metrics import pairwise_distances_argmin_min

_FLAGGED_SHARE = 0.01  # Of inputs that are like the training data.
_SHRINKAGE = 1.0  # Added to every variance of the standardised descriptors.
_NEIGHBOURS = 5
_DIRECTIONS = 128
_FIT_ROWS = 2000
_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Unfamiliarity:
    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    reference: np.ndarray  # The training examples, along the directions.
    limit: float = 1.0

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        statistics: Callable[[np.ndarray], Any],
        groups: np.ndarray | None = None,
    ) -> "Unfamiliarity":
        """The limit comes from inputs left out with their groups, as new ones will be."""
        rows = np.random.RandomState(0).permutation(len(inputs))[:_FIT_ROWS]
        described = statistics(inputs[rows]).astype(np.float64)
        fold_of = pd.factorize(rows if groups is None else groups[rows])[0]
        fold_of = (fold_of if fold_of.any() else np.arange(len(rows))) % _FOLDS
        held_out = [
            cls._around(described[fold_of != fold]).graph(np.float32(described[fold_of == fold]))
            for fold in np.unique(fold_of)
        ]
        limit = np.quantile(np.concatenate(held_out), 1 - _FLAGGED_SHARE, method="higher")
        return dataclasses.replace(cls._around(described), limit=max(float(limit), 1e-6))

    def places(self, statistics: np.ndarray) -> np.ndarray:
        """Coordinates like those of `reference`."""
        return np.asarray((statistics - self.centre) / self.scale @ self.directions.T, np.float32)

    def are_known(self, statistics: np.ndarray) -> np.ndarray:
        """Whether each input is one of the training examples that are kept here."""
        places = self.places(statistics).astype(np.float64)
        return np.asarray(pairwise_distances_argmin_min(places, self.reference)[1] < 1e-3)

    @classmethod
    def _around(cls, described: np.ndarray) -> "Unfamiliarity":
        centre, scale = described.mean(axis=0), np.maximum(described.std(axis=0), 0.05)
        standard = (described - centre) / scale
        directions = np.linalg.svd(standard, full_matrices=False)[2][:_DIRECTIONS]
        along = standard @ directions.T
        return cls(centre, scale, directions, along.var(axis=0), along.astype(np.float32))

    def graph(self, statistics: tf.Tensor) -> tf.Tensor:
        """Above 1, an input is further out than 99% of those like the training data."""
        spread = np.sqrt(self.variances + _SHRINKAGE).astype(np.float32)
        reference, directions = self.reference / spread, self.directions.astype(np.float32)
        standard = (statistics - np.float32(self.centre)) * np.float32(1 / self.scale)
        along = tf.matmul(standard, directions.T)
        across = tf.reduce_sum(tf.square(standard - tf.matmul(along, directions)), 1, keepdims=True)
        along /= spread
        squares = tf.reduce_sum(tf.square(along), 1, keepdims=True) + (reference**2).sum(axis=1)
        closeness = 2 * tf.matmul(along, reference.T) - squares
        nearest = tf.nn.relu(-tf.math.top_k(closeness, min(_NEIGHBOURS, len(reference))).values)
        return tf.reduce_mean(tf.sqrt(nearest + across / spread[-1] ** 2), 1) / float(self.limit)
