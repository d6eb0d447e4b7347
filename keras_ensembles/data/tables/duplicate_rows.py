"""Tells a table's copied rows from rows that are equal by chance.

Copies must share a fold. Rows of a few categories repeat by themselves, and new ones will too, so
keeping those together would understate the accuracy.
"""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

_NEIGHBOURS, _NEAR, _MOST_ROWS = 20, 0.15, 20_000
_LIKELY = 0.05  # Equal rows to be expected beside a row, from its columns' own frequencies.


def duplicate_rows(frame: pd.DataFrame, labels: np.ndarray) -> tuple[np.ndarray, bool]:
    """For each row the first that equals it, and whether the repeats are copies."""
    codes = np.column_stack([frame[name].factorize(use_na_sentinel=False)[0] for name in frame])
    salted = codes + np.arange(codes.shape[1]) * len(codes)
    hashes = pd.util.hash_array(salted.ravel()).reshape(codes.shape)
    keys = hashes.sum(axis=1)
    _, firsts, row_of, counts = np.unique(keys, True, True, True)
    if counts.max() == 1:
        return firsts[row_of], False
    explained = _explained(codes[firsts], hashes[firsts])[counts > 1]
    multiples = np.unique(keys + labels.astype(np.uint64), return_counts=True)[1]
    return firsts[row_of], bool(explained.mean() < 0.5 or _too_regular(multiples))


def content_order(frame: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """The rows in an order that depends on neither their own nor the columns' order or names."""
    hashes = np.sum([pd.util.hash_array(frame[name].to_numpy()) for name in frame], axis=0)
    return np.lexsort((labels, hashes))


def _explained(codes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Whether chance could repeat each distinct row: it is a likely one, or has a near twin."""
    log_chance = sum(np.log(np.bincount(column)[column] / len(codes)) for column in codes.T)
    explained, keys = log_chance + np.log(len(codes)) > np.log(_LIKELY), hashes.sum(axis=1)
    for column, own in zip(codes.T, hashes.T, strict=True):
        if len(np.unique(column)) ** 2 <= len(codes):  # Measurements have no near twins.
            explained |= pd.Series(keys - own).duplicated(keep=False).to_numpy()
    return np.asarray(explained)


def _too_regular(multiples: np.ndarray) -> bool:
    """Whether more rows occur exactly k times than chance allows.

    Chance gives a mixture of Poisson counts, so k f(k)² ≤ (k + 1) f(k - 1) f(k + 1) by the
    Cauchy–Schwarz inequality. Each f gets two standard errors of grace.
    """
    f = np.append(np.bincount(multiples), 0)
    low, high, k = (
        np.maximum(f - 2 * np.sqrt(f), 0),
        f + 2 * np.sqrt(f) + 2,
        np.arange(2, len(f) - 1),
    )
    return bool((k * low[k] ** 2 > (k + 1) * high[k - 1] * high[k + 1]).any())


def near_duplicate_rows(frame: pd.DataFrame) -> np.ndarray:
    """Pairs of rows whose measurements all but agree, where that is so of most rows.

    Those are repeated measurements of one subject, in a table that does not name it.
    """
    places = standardised(frame)
    places = places.loc[:, places.nunique() > _NEIGHBOURS]
    if places.shape[1] < 3 or not 2 * _NEIGHBOURS < len(places) <= _MOST_ROWS:
        return np.empty((0, 2), int)
    distances, others = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(places).kneighbors()
    near = distances < _NEAR * distances[:, -1:]
    near &= near[:, 0].mean() > 0.5
    return np.column_stack([np.nonzero(near)[0], others[near]])


def standardised(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns of numbers."""
    values = frame.select_dtypes("number")
    return ((values - values.mean()) / values.std()).fillna(0.0)
