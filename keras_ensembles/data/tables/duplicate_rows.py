"""Tells a table's duplicated rows from rows that are equal by chance.

Duplicates must share a fold. But rows with only a few categorical columns repeat naturally, and new
rows will too, so keeping those together would understate the accuracy.
"""

import numpy as np
import pandas as pd

# Two rows are near-duplicates if their distance is below `_MAX_DISTANCE_RATIO` times the distance
# to the last of this many neighbours.
_NEIGHBOURS = 20
_MAX_DISTANCE_RATIO = 0.15
# Larger tables are not searched for near-duplicates.
_MAX_ROWS = 20_000
# A repeat counts as chance if the columns' frequencies predict more than this many equal rows.
_MIN_EXPECTED_REPEATS = 0.05


def duplicate_rows(frame: pd.DataFrame, labels: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns the first equal row for each row, and whether the repeats are true duplicates."""
    codes = np.column_stack([frame[name].factorize(use_na_sentinel=False)[0] for name in frame])
    salted = codes + np.arange(codes.shape[1]) * len(codes)
    hashes = pd.util.hash_array(salted.ravel()).reshape(codes.shape)
    keys = hashes.sum(axis=1)
    _, first_rows, inverse, counts = np.unique(keys, True, True, True)
    if counts.max() == 1:
        return first_rows[inverse], False
    by_chance = _repeats_by_chance(codes[first_rows], hashes[first_rows])[counts > 1]
    multiplicities = np.unique(keys + labels.astype(np.uint64), return_counts=True)[1]
    return first_rows[inverse], bool(by_chance.mean() < 0.5 or _too_regular(multiplicities))


def content_order(frame: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """Returns a row order that ignores the order of rows and columns, and the column names."""
    hashes = np.sum([pd.util.hash_array(frame[name].to_numpy()) for name in frame], axis=0)
    return np.lexsort((labels, hashes))


def _repeats_by_chance(codes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Returns whether chance could repeat each distinct row.

    It could if the row is a probable one, or if another row differs from it in just one column.
    """
    log_probability = sum(np.log(np.bincount(column)[column] / len(codes)) for column in codes.T)
    explained = log_probability + np.log(len(codes)) > np.log(_MIN_EXPECTED_REPEATS)
    keys = hashes.sum(axis=1)
    for column, column_hashes in zip(codes.T, hashes.T, strict=True):
        if len(np.unique(column)) ** 2 <= len(codes):  # Continuous columns are left out.
            explained |= pd.Series(keys - column_hashes).duplicated(keep=False).to_numpy()
    return np.asarray(explained)


def _too_regular(multiplicities: np.ndarray) -> bool:
    """Returns whether more rows occur exactly k times than chance allows, for some k.

    Let f(k) be the number of such rows. Chance gives a mixture of Poisson counts, so k f(k)² ≤ (k +
    1) f(k - 1) f(k + 1) by the Cauchy–Schwarz inequality. Each f gets a tolerance of two standard
    errors.
    """
    f = np.append(np.bincount(multiplicities), 0)
    low = np.maximum(f - 2 * np.sqrt(f), 0)
    high = f + 2 * np.sqrt(f) + 2
    k = np.arange(2, len(f) - 1)
    return bool((k * low[k] ** 2 > (k + 1) * high[k - 1] * high[k + 1]).any())


def near_duplicate_rows(frame: pd.DataFrame) -> np.ndarray:
    """Returns the pairs of rows whose measurements nearly agree, if most rows have such a pair.

    Those are repeated measurements of one subject, in a table that does not identify the subject.
    """
    from sklearn.neighbors import NearestNeighbors

    features = standardised(frame)
    features = features.loc[:, features.nunique() > _NEIGHBOURS]
    if features.shape[1] < 3 or not 2 * _NEIGHBOURS < len(features) <= _MAX_ROWS:
        return np.empty((0, 2), int)
    distances, neighbours = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(features).kneighbors()
    near = distances < _MAX_DISTANCE_RATIO * distances[:, -1:]
    near &= near[:, 0].mean() > 0.5
    return np.column_stack([np.nonzero(near)[0], neighbours[near]])


def standardised(frame: pd.DataFrame) -> pd.DataFrame:
    """Returns the numeric columns, standardised, with missing values as 0."""
    values = frame.select_dtypes("number")
    return ((values - values.mean()) / values.std()).fillna(0.0)
