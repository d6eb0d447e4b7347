"""What the run folder keeps of the training examples, to compare new inputs with."""

import dataclasses

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Features
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.training_rows import are_training_rows
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.engine.libraries import sklearn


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
        hashes: The content hash of every example, in order. Without any, the projections identify
            the examples.
        repeat_rate: The share of new examples that are expected to equal one of these by chance.
        last_time: In a run with a time column, the latest standardised time.
        drift_embeddings: The standardised embeddings of up to 600 examples.
        drift_strata: The strata of those examples.
        drift_statistics: The statistics of their inputs.
    """

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    projections: np.ndarray
    hashes: np.ndarray = _empty()
    repeat_rate: float = 0.0
    last_time: float = 0.0
    drift_embeddings: np.ndarray = _empty()
    drift_strata: np.ndarray = _empty()
    drift_statistics: np.ndarray = _empty()

    def standardise(self, embedding: np.ndarray) -> np.ndarray:
        return np.asarray((embedding - self.mean) / self.scale, np.float32)

    def project(self, embedding: np.ndarray) -> np.ndarray:
        return np.asarray(self.standardise(embedding) @ self.components.T, np.float32)

    def contains(
        self,
        rows: pd.DataFrame,
        features: Features,
        preprocessor: Preprocessor,
        schema: Schema,
        counts_chance_repeats: bool,
    ) -> np.ndarray:
        """Returns whether each of these examples was in the training data."""
        if len(self.hashes):
            hashes = preprocessor.content_hashes(rows, features, schema)
            rate = 0.0 if counts_chance_repeats else float(self.repeat_rate)
            return are_training_rows(hashes, self.hashes, rate)
        projections = self.project(preprocessor.embedding(features)).astype(np.float64)
        return np.asarray(
            sklearn.metrics.pairwise_distances_argmin_min(projections, self.projections)[1] < 1e-3
        )


def drift_statistics(rows: pd.DataFrame, schema: Schema, preprocessor: Preprocessor) -> np.ndarray:
    """Returns an array `[example, statistic]`, with the statistics of each input in turn."""
    rows = preprocessor.canonical_inputs(rows)
    return np.hstack(
        [INPUT_KINDS[c.kind].drift_statistics(rows[c.name], c) for c in schema.columns]
    )
