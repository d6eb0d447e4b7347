"""Finds the training examples that are most similar to an input."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.data.unlabelled import Chunk
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.label_sets import label_values
from keras_ensembles.targets.outputs import ReportData

_ROWS_PER_PART = 64


def nearest_examples(
    predictor: Predictor, stored: ReportData, chunks: Iterable[Chunk], count: int
) -> pd.DataFrame:
    """Returns `count` rows for each input that can be read, with that input's index.

    The distance is Euclidean, in the principal components of the standardised embedding.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"`count` is a whole number from 1. Received: {count!r}.")
    if "example_projections" not in stored:
        raise InputError(
            "This run is from an earlier release, and has no record of its examples. Run its "
            "`train` command again, which adds one."
        )
    known, tables, done = stored["example_projections"], [], 0
    labels = label_values(stored["example_labels"], predictor.target)
    for chunk in chunks:
        numbers = pd.RangeIndex(done, done := done + len(chunk.names))
        readable = np.flatnonzero(np.array(chunk.errors, object) == "")
        index = (numbers if chunk.index is None else chunk.index)[readable]
        names = np.array(chunk.names, object)[readable]
        for start in range(0, len(readable), _ROWS_PER_PART):
            part = slice(start, start + _ROWS_PER_PART)
            features = predictor.preprocessor.encode(chunk.rows.iloc[part])
            points = predictor.reference.project(predictor.preprocessor.embedding(features))
            distances = scipy.spatial.distance.cdist(points, known)
            order = np.argsort(distances, kind="stable")[:, :count]
            columns = {
                "input": names[part].repeat(order.shape[1]),
                "rank": np.tile(np.arange(order.shape[1]) + 1, len(order)),
                "example": stored["example_names"][order.ravel()].astype(object),
                "label": labels[order.ravel()],
                "distance": np.take_along_axis(distances, order, 1).ravel(),
            }
            tables.append(pd.DataFrame(columns, index[part].repeat(order.shape[1])))
    if not tables:
        raise InputError("There is no input that can be read. Pass at least one.")
    return pd.concat(tables)
