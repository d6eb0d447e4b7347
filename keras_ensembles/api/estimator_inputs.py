"""Prepares the inputs and the sample weights that scikit-learn passes to an estimator."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image

from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.in_memory import plain_inputs
from keras_ensembles.errors import InputError

_MAX_REPEATED_ROWS = 10_000

Features: TypeAlias = ArrayLike | pd.DataFrame | Sequence[object]  # This is what `X` may be.


def as_objects(inputs: Any) -> np.ndarray | None:
    """Returns a list of texts, paths or images as a vector of objects, and None for the rest.

    scikit-learn's own checks take only arrays of numbers with one shape.
    """
    if not isinstance(inputs, list | tuple | pd.Series | np.ndarray) or not len(inputs):
        return None
    if getattr(inputs, "ndim", 1) > 1:
        return None
    first = next(iter(inputs))
    is_image = isinstance(first, Image.Image) or (isinstance(first, np.ndarray) and first.ndim > 1)
    if is_image or isinstance(first, str | os.PathLike):
        return array_cells(plain_inputs(inputs))
    return None


def checked_weights(sample_weight: ArrayLike | None, count: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    weights = weights if weights.shape else np.full(count, weights)
    if weights.shape != (count,) or not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError(
            f"sample_weight is {count} numbers of 0 or more. Received: {weights.shape}."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. Some examples must count.")
    return weights


def rows_and_weights(
    inputs: pd.DataFrame | np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the rows to train on, and their weights unless repeating the rows stands for them.

    An integer weight repeats its row, as scikit-learn expects, while the repeats are few. A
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
    if not (weights % 1).any() and weights.sum() <= max(_MAX_REPEATED_ROWS, len(rows)):
        return np.repeat(rows, weights[rows].astype(int)), None
    return rows, weights[rows]


def with_weights(dataset: Dataset, weights: np.ndarray | None) -> Dataset:
    return dataclasses.replace(dataset, train=dataclasses.replace(dataset.train, weights=weights))


def take_rows(inputs: pd.DataFrame | np.ndarray, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]
