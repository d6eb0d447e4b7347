"""Reads from a regression target's training labels which values are plausible."""

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Split
from keras_ensembles.data.formatting import format_number, listed
from keras_ensembles.errors import InputError

# Labels pile up at a limit if at least this many of them, and this share, lie exactly on it.
_MIN_LABELS_AT_LIMIT = 5
_MIN_SHARE_AT_LIMIT = 0.02

_MAX_OUTLIER_SHARE = 0.02
_TAIL_SIZE = 20  # This many labels show how heavy the tail is.
_MIN_TAIL_SIZE = 8
# An outlier lies at least this many times as far from the median as any ordinary label.
_MIN_OUTLIER_FACTOR = 8.0
# On a logarithmic scale, its gap is also this many times what the tail would explain. The largest
# of a Pareto sample passes that about once in a thousand samples.
_MIN_GAP_IN_TAIL_INDICES = 8.0


def piles_up_at_minimum(values: np.ndarray) -> bool:
    """Returns whether the lowest value is a limit, such as 0 for an amount, rather than a tail."""
    counts = np.unique(values, return_counts=True)[1]
    least = max(_MIN_LABELS_AT_LIMIT, _MIN_SHARE_AT_LIMIT * len(values), *counts[1:2])
    return bool(counts[0] >= least)


def limits(values: np.ndarray) -> tuple[float | None, float | None]:
    """Returns the lowest and the highest value to predict, with None for no limit."""
    minimum, maximum = float(values.min()), float(values.max())
    floor = minimum / 100 if minimum >= 0 else None
    return (
        minimum if piles_up_at_minimum(values) else floor,
        maximum if piles_up_at_minimum(-values) else None,
    )


def check_no_gross_outliers(values: np.ndarray, cells: pd.Series, split: Split) -> None:
    """Raises an InputError that quotes such labels from `cells`, and says where they are."""
    if not (is_outlier := gross_outliers(values)).any():
        return
    rows = np.flatnonzero(is_outlier).tolist()
    found = (f"{cells.iloc[row]} on {split.location(row)}" for row in rows)
    others = values[~is_outlier]
    raise InputError(
        f"These labels would decide every prediction: {listed(found)}. All others lie from "
        f"{format_number(others.min(), 6)} to {format_number(others.max(), 6)}. Correct or empty "
        "them or, if they are right, train on the labels' logarithm."
    )


def gross_outliers(values: np.ndarray) -> np.ndarray:
    """Returns a mask of the few labels that are too far out even for a heavy tail.

    The tail's weight is Hill's estimate from the labels that come next, so incomes or insurance
    claims pass, and a slipped decimal point among ordinary measurements does not.
    """
    distances = np.abs(values - np.median(values))
    logs = np.log(np.unique(distances[distances > 0]))[::-1]
    max_count = max(int(_MAX_OUTLIER_SHARE * len(values)), 1)
    for count in range(min(max_count, len(logs) - _MIN_TAIL_SIZE), 0, -1):
        gap = logs[count - 1] - logs[count]
        tail = logs[count : count + min(_TAIL_SIZE, (len(logs) - count) // 2) + 1]
        tail_index = np.mean(tail[:-1] - tail[-1])
        if gap > max(np.log(_MIN_OUTLIER_FACTOR), _MIN_GAP_IN_TAIL_INDICES * tail_index / count):
            is_outlier = distances > np.exp(logs[count] + gap / 2)
            if is_outlier.sum() <= max_count:
                return np.asarray(is_outlier)
    return np.zeros(len(values), bool)
