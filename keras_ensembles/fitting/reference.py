"""Fits what a run keeps of its training examples."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.training_rows import repeat_rate
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.training_reference import TrainingReference, drift_statistics

_MAX_PROJECTED_ROWS = 2000
_MAX_DRIFT_ROWS = 600
_COMPONENTS = 128


def sampled_rows(count: int) -> np.ndarray:
    """Returns the training rows that the reference and the detectors are fitted on."""
    return np.random.RandomState(0).permutation(count)[:_MAX_PROJECTED_ROWS]


def fit_reference(data: TrainingData, rows: np.ndarray, embedding: np.ndarray) -> TrainingReference:
    """Returns the reference. `embedding` is that of the sampled `rows`."""
    mean, scale = embedding.mean(axis=0), np.maximum(embedding.std(axis=0), 0.05)
    standardised, train = (embedding - mean) / scale, data.train
    components = randomized_svd(standardised, _COMPONENTS, random_state=0)[2]
    hashes = content_hashes(train.inputs) if train.content_hashes is None else train.content_hashes
    # Drift is tested on one example per group, since duplicates would pass for evidence.
    sample = np.sort(np.unique(data.folds.groups[rows], return_index=True)[1])[:_MAX_DRIFT_ROWS]
    sample = sample[np.argsort(rows[sample])]
    inputs = data.source.train.read(rows[sample])
    return TrainingReference(
        mean,
        scale,
        components,
        projections=standardised @ components.T,
        hashes=hashes,
        repeat_rate=repeat_rate(hashes, data.folds.groups),
        last_time=data.last_time(),
        drift_embeddings=standardised[sample].astype(np.float16),
        drift_strata=data.target.strata(train.labels)[rows[sample]],
        drift_statistics=drift_statistics(inputs, data.source.schema, data.preprocessor),
    )
