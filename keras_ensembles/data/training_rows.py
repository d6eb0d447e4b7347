"""Tells a run's training rows from new rows that equal one by chance.

Where rows seldom repeat, every match is a training row. But a table of a few categories repeats
its rows naturally, and leaving those out would score a run only on its rarest inputs.
"""

import numpy as np
import pandas as pd
import scipy
from numpy.lib.stride_tricks import sliding_window_view

_NEGLIGIBLE_REPEAT_RATE = 0.02
_WINDOW = 20  # This many varied rows in the training order are no coincidence.
_SIGNIFICANCE = 0.001
_MIN_EXCESS = 0.05  # This is a share of the rows.


def repeat_rate(keys: np.ndarray, groups: np.ndarray) -> float:
    """Estimates how often a new row equals a training row, by leaving out one group at a time."""
    return float(np.mean(pd.Series(groups).groupby(keys).transform("nunique") > 1))


def are_training_rows(keys: np.ndarray, training_keys: np.ndarray, rate: float) -> np.ndarray:
    """Marks the copies of training rows, by hashes that repeat by chance at this `rate`."""
    matches = np.isin(keys, training_keys)
    if rate < _NEGLIGIBLE_REPEAT_RATE:
        return matches
    is_copy = _in_training_order(keys, training_keys)
    rest = ~is_copy
    if not rest.any() or not _match_too_well(keys[rest], training_keys, rate):
        return is_copy
    # Each training row accounts for one equal row, and any further ones are new.
    earlier = pd.Series(keys).groupby(keys).cumcount().to_numpy()
    counts = pd.Series(training_keys).value_counts().reindex(keys, fill_value=0).to_numpy()
    return np.asarray(is_copy | (earlier < counts) | (matches & (counts.max() == 1)))


def _in_training_order(keys: np.ndarray, training_keys: np.ndarray) -> np.ndarray:
    """Marks the stretches of rows that the training data has too, such as those of its own file."""
    if min(len(keys), len(training_keys)) < _WINDOW:
        return np.zeros(len(keys), bool)
    factors = np.random.RandomState(0).randint(2**63, size=_WINDOW, dtype=np.uint64) | np.uint64(1)
    windows, training_windows = (sliding_window_view(x, _WINDOW) for x in (keys, training_keys))
    is_varied = np.sum(windows[:, 1:] != windows[:, :-1], axis=1) >= _WINDOW // 2
    known = training_windows @ factors
    # In a designed experiment every subject has the same rows, and a new one will have them too.
    is_design = pd.Series(known).duplicated(keep=False).mean() > 0.5
    starts = is_varied & np.isin(windows @ factors, known) & ~is_design
    return np.convolve(starts, np.ones(_WINDOW)) > 0


def _match_too_well(keys: np.ndarray, training_keys: np.ndarray, rate: float) -> bool:
    """Returns whether these are the training rows in another order, or hold too many of them."""
    if np.array_equal(np.sort(keys), np.sort(training_keys)):
        return True
    count, matched = len(training_keys), np.isin(keys, training_keys).sum()
    # The rate is itself an estimate, and equal training rows come at least in pairs.
    chance = scipy.stats.betabinom(len(keys), rate * count / 2 + 1, (1 - rate) * count / 2 + 1)
    return bool(matched / len(keys) > rate + _MIN_EXCESS and chance.sf(matched - 1) < _SIGNIFICANCE)


def paired_rows(keys: np.ndarray, earlier_keys: np.ndarray) -> np.ndarray:
    """Returns the row in `earlier_keys` of each key, or -1. Equal keys are paired in order."""

    def numbered(values: np.ndarray) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([values, pd.Series(values).groupby(values).cumcount()])

    return np.asarray(numbered(earlier_keys).get_indexer(numbered(keys)))
