"""What the run folder keeps of the training examples, to compare new inputs with."""

import dataclasses
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils.extmath import randomized_svd

from keras_ensembles.data.examples import Features, content_hashes
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.planning.training_data import TrainingData

_MAX_PROJECTED_ROWS = 2000
_MAX_DRIFT_ROWS = 600
_COMPONENTS = 128


def _empty() -> np.ndarray:
    return dataclasses.field(default_factory=lambda: np.empty(0))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingReference:
    """Hashes and embeddings of training examples. No export holds these.

    Attributes:
        mean: The mean of the embeddings.
        scale: Their standard deviations.
        components: The principal components of the standardised embeddings.
        projections: Up to 2,000 examples in the coordinates of the components.
        hashes: The content hash of every example. Without any, the projections identify them.
        are_distinct: Whether equal inputs are the same example. Rows of a few categories repeat
            by chance.
        drift_embeddings: The standardised embeddings of up to 600 examples.
        drift_strata: The strata of those examples.
        drift_statistics: The statistics of their inputs.
    """

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    projections: np.ndarray
    hashes: np.ndarray = _empty()
    are_distinct: bool = True
    drift_embeddings: np.ndarray = _empty()
    drift_strata: np.ndarray = _empty()
    drift_statistics: np.ndarray = _empty()

    @classmethod
    def fit(cls, data: TrainingData, rows: np.ndarray, embedding: np.ndarray) -> Self:
        """`embedding` is that of the sampled `rows`."""
        mean, scale = embedding.mean(axis=0), np.maximum(embedding.std(axis=0), 0.05)
        standardised, train = (embedding - mean) / scale, data.train
        components = randomized_svd(standardised, _COMPONENTS, random_state=0)[2]
        hashes = (
            content_hashes(train.inputs) if train.content_hashes is None else train.content_hashes
        )
        hashes = np.unique(hashes)
        # Drift is tested on one example per group, since duplicates would pass for evidence.
        sample = np.sort(np.unique(data.folds.groups[rows], return_index=True)[1])[:_MAX_DRIFT_ROWS]
        sample = sample[np.argsort(rows[sample])]
        inputs = data.source.train.read(rows[sample])
        return cls(
            mean,
            scale,
            components,
            projections=standardised @ components.T,
            hashes=hashes,
            are_distinct=len(hashes) >= 0.9 * len(np.unique(data.folds.groups)),
            drift_embeddings=standardised[sample].astype(np.float16),
            drift_strata=data.target.strata(train.labels)[rows[sample]],
            drift_statistics=drift_statistics(inputs, data.source.schema, data.preprocessor),
        )

    def standardise(self, embedding: np.ndarray) -> np.ndarray:
        return np.asarray((embedding - self.mean) / self.scale, np.float32)

    def project(self, embedding: np.ndarray) -> np.ndarray:
        return np.asarray(self.standardise(embedding) @ self.components.T, np.float32)

    def contains(
        self, rows: pd.DataFrame, features: Features, preprocessor: Preprocessor, schema: Schema
    ) -> np.ndarray:
        """Returns whether each of these examples was in the training data."""
        if len(self.hashes):
            return np.isin(preprocessor.content_hashes(rows, features, schema), self.hashes)
        projections = self.project(preprocessor.embedding(features)).astype(np.float64)
        return np.asarray(pairwise_distances_argmin_min(projections, self.projections)[1] < 1e-3)


def sampled_rows(count: int) -> np.ndarray:
    """Returns the training rows that the reference and the detectors are fitted on."""
    return np.random.RandomState(0).permutation(count)[:_MAX_PROJECTED_ROWS]


def drift_statistics(rows: pd.DataFrame, schema: Schema, preprocessor: Preprocessor) -> np.ndarray:
    """Returns an array `[example, statistic]`, with the statistics of each input in turn."""
    rows = preprocessor.canonical_inputs(rows)
    return np.hstack(
        [INPUT_KINDS[c.kind].drift_statistics(rows[c.name], c) for c in schema.columns]
    )
