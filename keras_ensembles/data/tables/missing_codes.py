"""Finds the numbers that stand for a missing value, such as -999, or 98 and 99 in a survey."""

import itertools
import re

import numpy as np
import pandas as pd

_NINES = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1)]
_DECIMAL_NINES = (-99.9, -999.9, -9999.9, 999.9, 9999.9, -99.99, -999.99)
# These are so often typed for a missing measurement that they need not repeat.
_PLACEHOLDERS = (*_NINES, *_DECIMAL_NINES, -9, -999.25, -32768)
_SURVEY_CODE = re.compile(r"-?(9+[6-9]|6{2,}|7{2,}|8{2,})|-[1-9]")
_MAX_CODES = 4  # Each end of a column has at most this many.
_MIN_REPEATS = 3
_MAX_SHARE = 0.3
_MIN_SHARE_OF_TOP_ANSWER = 0.1  # This is relative to the commonest answer.
# A value that does not look like a code must lie this many times the others' range from them.
_MIN_GAP_OF_ANY_VALUE = 5
_MIN_VALUES_OF_A_MEASUREMENT = 13


def missing_codes(values: pd.Series) -> list[float]:
    """Returns the values that lie apart from the rest of their column, and repeat exactly.

    Large placeholders are included even if they do not occur, since a later row may have one.
    """
    counts = values.value_counts().sort_index()
    distinct, repeats = counts.index.to_numpy(float), counts.to_numpy()
    is_code = np.isin(distinct, _PLACEHOLDERS)
    codes: list[float] = []
    if len(ordinary := distinct[~is_code]) > 2:
        low, high = ordinary[0] - np.ptp(ordinary), ordinary[-1] + np.ptp(ordinary)
        far = (x for x in _PLACEHOLDERS if not low <= x <= high)
        codes = [x for x in far if abs(x) >= 999 or x in distinct]
        codes += [x for x in distinct[is_code] if x <= -99 and ordinary[0] >= 0]
        if len(ordinary) >= _MIN_VALUES_OF_A_MEASUREMENT and ordinary[0] == -1 and ordinary[1] > 0:
            codes.append(-1)

    sizes = sorted(itertools.product(range(_MAX_CODES + 1), repeat=2), key=sum, reverse=True)
    for below, above in sizes:
        start, stop = below, len(distinct) - above
        if stop - start > 1 and all(
            _are_codes(distinct[end], repeats[end], distinct[start:stop], repeats[start:stop])
            for end in (slice(start), slice(stop, None))
        ):
            codes += [*distinct[:start], *distinct[stop:]]
            break
    return sorted(set(map(float, codes)))


def _are_codes(
    values: np.ndarray, repeats: np.ndarray, rest: np.ndarray, rest_repeats: np.ndarray
) -> bool:
    """Returns whether the values at one end of a column are codes. `rest` is in ascending order."""
    if not len(values):
        return True
    gap, span = max(values.min() - rest[-1], rest[0] - values.max()), rest[-1] - rest[0]
    if gap <= min(span, 1) or repeats.sum() > _MAX_SHARE * (repeats.sum() + rest_repeats.sum()):
        return False
    if np.isin(-rest, [0, *values]).all():  # A scale may run from -2 to 2 without a 0.
        return False
    is_scale = span == len(rest) - 1 and not (rest % 1).any()
    # A count thins out towards its largest values, and its next one may lie anywhere beyond.
    thins_out = rest_repeats[-1] < _MIN_SHARE_OF_TOP_ANSWER * rest_repeats.max()
    look_like_codes = all(x in _PLACEHOLDERS or _SURVEY_CODE.fullmatch(f"{x:.10g}") for x in values)
    is_digit = values.min() > 0 and values.max() <= 9
    if is_digit and thins_out and repeats.sum() <= 2 * rest_repeats[-1] + _MIN_REPEATS:
        return False
    if look_like_codes and gap > span and (is_scale or len(rest) > 2):
        return bool(repeats.sum() > 1 and (rest[0] >= 0 or np.abs(values).min() > 9))
    if repeats.max() < _MIN_REPEATS:
        return False
    if look_like_codes and values.max() < 0 <= rest[0]:
        return bool(gap > max(1.5 * np.diff(rest[:5]).max(), 1 if values.max() == -1 else 2))
    if is_scale and rest[0] in (0, 1) and values.max() == 9:
        return bool(values.min() >= 7 and gap >= 3)
    # Doses and incomes grow by factors, so the gap must be wider by as much as the rest is skewed.
    skew = max(1, span / (2 * (np.median(rest) - rest[0])))
    are_far = gap > _MIN_GAP_OF_ANY_VALUE * span * skew**2 and len(rest) >= 5
    return bool(are_far and repeats.min() >= _MIN_REPEATS and values.all())
