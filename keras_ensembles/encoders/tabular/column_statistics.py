"""Fits the statistics of the table encoder on the training rows."""

import itertools
import logging

import numpy as np
import pandas as pd

from keras_ensembles.data.ranges import rounded_outward

_log = logging.getLogger(__name__)

# A value is an outlier if it lies this many interquartile ranges beyond a quartile.
_OUTLIER_IQRS = 10
# Outliers are reported if they inflate their column's standard deviation by this factor.
_MAX_STD_INFLATION = 20
# A table with more columns has enough inputs without the piecewise-linear encoding.
_MAX_RAMPED_COLUMNS = 500
_MAX_CODES = 10  # A column with more values than this is a measurement.
# A column keeps this many categories. With `many`, it may keep more, up to the two limits below.
_DEFAULT_CATEGORIES = 100
_MAX_CATEGORIES = 1000
_MAX_ONE_HOT_CELLS = 4_000_000


def mask_outliers(values: pd.DataFrame, tolerated: float | None) -> pd.DataFrame:
    """Replaces outliers with NaN, in columns whose std they inflate over `tolerated` times."""
    low, high = values.quantile(0.25), values.quantile(0.75)
    margin = _OUTLIER_IQRS * (high - low).where(
        high > low, values.quantile(0.95) - values.quantile(0.05)
    )
    inliers = values.where((values >= low - margin) & (values <= high + margin))
    inflation = (values.std(ddof=0) / inliers.std(ddof=0)).where(margin > 0)
    for name in values.columns[inflation > _MAX_STD_INFLATION][:10]:
        line = (values[name] - low[name]).abs().idxmax()
        message = "Column %r has outliers, such as %g on line %s. They do not set its scale."
        _log.warning(message, name, values[name][line], line)
    cleaned_columns = values.columns[inflation > (tolerated or _MAX_STD_INFLATION)]
    return values.where(inliers.notna() | ~values.columns.isin(cleaned_columns))


def fit_categories(column: pd.Series, many: bool) -> list[str]:
    """Returns the most frequent values, in sorted order. Rarer ones count as unseen."""
    counts = column.value_counts(sort=False)
    limit = min(_MAX_CATEGORIES, _MAX_ONE_HOT_CELLS // len(column), sum(counts > 1)) if many else 0
    return sorted(counts.nlargest(max(_DEFAULT_CATEGORIES, limit)).index)


def periods(days: pd.Series) -> list[float]:
    """Returns the periods to encode in days: the year, the week and, given times, the day."""
    has_times = (days % 1).any()
    return [365.2425, 7.0, 1.0] if has_times else [365.2425, 7.0]


def fit_bins(standardised: pd.DataFrame, count: int) -> list[tuple[int, float, float, float]]:
    """Fits a piecewise-linear encoding (Gorishniy et al., 2022) with `count` bins per column.

    Returns each bin's column index, lower edge, upper edge and mean activation. A column with only
    two values needs no bins.
    """
    if not count or standardised.shape[1] > _MAX_RAMPED_COLUMNS:
        return []
    ramps = []
    for position, column in enumerate(standardised.fillna(0.0).to_numpy().T):
        edges = np.unique(np.quantile(column, np.linspace(0, 1, count + 1), method="nearest"))
        if len(np.unique(column)) > _MAX_CODES:
            edges[[0, -1]] = rounded_outward(edges[0], edges[-1])
        for low, high in itertools.pairwise(edges.tolist() if len(edges) > 2 else []):
            if high - low > 1e-4:  # A narrower one would only amplify rounding errors.
                mean = float(np.clip((column - low) / (high - low), 0, 1).mean())
                ramps.append((position, low, high, mean))
    return ramps
