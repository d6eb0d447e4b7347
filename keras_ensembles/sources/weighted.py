"""The estimator's examples in one order, whatever order and weights they came in."""

import dataclasses

import numpy as np
import pandas as pd

from keras_ensembles.sources.labelled import Dataset

_MOST_REPEATS = 10_000


def as_counted(
    inputs: pd.DataFrame | np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows to train on, and their weights if any are left.

    A whole weight counts as that many copies, as scikit-learn expects, while those are few. A
    table's rows are sorted by their values, so that equal tables give equal members.
    """
    rows = np.flatnonzero(weights)
    if isinstance(inputs, pd.DataFrame):
        columns = (
            inputs[name] if inputs[name].dtype.kind in "biufM" else inputs[name].astype(str)
            for name in inputs
        )
        keys = [labels, *(pd.factorize(column, sort=True)[0] for column in columns)]
        rows = rows[np.lexsort([key[rows] for key in keys])]
    if not (weights % 1).any() and weights.sum() <= max(_MOST_REPEATS, len(rows)):
        return np.repeat(rows, weights[rows].astype(int)), None
    return rows, weights[rows]


def with_weights(dataset: Dataset, weights: np.ndarray | None) -> Dataset:
    return dataclasses.replace(dataset, train=dataclasses.replace(dataset.train, weights=weights))


def take(inputs: pd.DataFrame | np.ndarray, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]
