"""Records each training example, for `nearest` and for comparisons with other runs."""

import os

import numpy as np

from keras_ensembles.data.example_keys import example_keys
from keras_ensembles.data.examples import take_rows
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.predictor import Predictor

_ROWS_PER_PART = 2048


def example_record(data: TrainingData, predictor: Predictor) -> dict[str, np.ndarray]:
    """Returns the arrays of `evidence.npz` that have an entry for every training example."""
    split, count = data.source.train, len(data.source.train.labels)
    parts = np.array_split(np.arange(count), count // _ROWS_PER_PART + 1)
    embeddings = (data.preprocessor.embedding(take_rows(data.train.features, x)) for x in parts)
    names = list(map(split.file_or_location, range(count)))
    paths = [os.path.abspath(name) for name in names if split.file_info is not None]
    return {
        "example_keys": example_keys(split, data.source.schema),
        "example_names": np.array(names, str),
        "example_paths": np.array(paths, str),
        "example_labels": split.labels,
        "example_groups": data.folds.groups,
        "example_projections": np.vstack(list(map(predictor.reference.project, embeddings))),
    }
