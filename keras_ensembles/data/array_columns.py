"""Columns of a data frame in which each cell is an array or a path, such as an image's."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def array_cells(values: Iterable[object]) -> np.ndarray:
    """Returns an object array with one value in each element. No array is copied."""
    return np.fromiter(values, object)


def array_frame(values: Iterable[object], name: str) -> pd.DataFrame:
    """Returns a data frame whose only column holds the values."""
    return pd.DataFrame({name: array_cells(values)})
