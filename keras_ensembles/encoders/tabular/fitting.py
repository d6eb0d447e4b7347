"""Fits the tabular encoder to the training rows."""

import numpy as np
import pandas as pd

from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.encoders.tabular import column_statistics
from keras_ensembles.encoders.tabular.encoder import TabularEncoder

_HARD_LIMIT = 10.0  # In standard deviations. It applies where training met outliers.
# A column gets an offset if its median is this many times its spread. Below that, float32 still
# has a hundred steps across the spread.
_MAX_OFFSET_RATIO = 50_000
_MIN_CATEGORIES_FOR_FREQUENCY = 13
_TOLERATED_WIDENING = 1.5  # Robust scaling ignores outliers that widen the spread more than this.


def fit_tabular_encoder(
    rows: pd.DataFrame,
    *,
    check_outliers: bool,
    soft_limit: float | None = None,
    bins: int = 0,
    robust: bool = False,
) -> TabularEncoder:
    """Fits an encoder. A column's dtype decides whether it is a number, a date or a category.

    Args:
        rows: The training rows.
        check_outliers: Whether to keep outliers from setting a column's scale.
        soft_limit: A smooth limit on standardised values.
        bins: The number of quantile bins in each number's piecewise-linear encoding.
        robust: Whether to ignore milder outliers too, and to keep and count many categories.
    """
    days = {name: as_days(rows[name]) for name in rows.select_dtypes("datetime")}
    values = pd.concat([rows.select_dtypes("number"), pd.DataFrame(days, rows.index)], axis=1)
    medians = values.median()
    spreads = (values - medians).abs().replace(0, np.nan).median()
    needs_offset = (medians.abs() > _MAX_OFFSET_RATIO * spreads) & (spreads > 1e-12 * medians.abs())
    offsets = medians[needs_offset]
    values[offsets.index] -= offsets

    inliers = values
    if check_outliers and len(values.columns):
        tolerated = _TOLERATED_WIDENING if robust else None
        inliers = column_statistics.mask_outliers(values, tolerated=tolerated)
    means, stds = inliers.mean().fillna(0.0), inliers.std(ddof=0)
    stds = stds.where(stds > 1e-6 * means.abs(), 1.0)

    categories, frequencies = {}, {}
    for name in rows.columns.difference(values.columns, sort=False):
        categories[name] = column_statistics.fit_categories(rows[name], many=robust)
        if robust and len(categories[name]) >= _MIN_CATEGORIES_FOR_FREQUENCY:
            counts = rows[name].value_counts()[categories[name]].to_numpy()
            frequencies[name] = (2 * np.sqrt(counts / counts.max())).tolist()

    return TabularEncoder(
        numbers={name: (float(means[name]), float(stds[name])) for name in values},
        often_missing=np.flatnonzero(values.isna().any()).tolist(),
        categories=categories,
        soft_limit=soft_limit,
        bins=column_statistics.fit_bins((inliers - means) / stds, bins),
        hard_limit=None if soft_limit or inliers.equals(values) else _HARD_LIMIT,
        dates={name: column_statistics.periods(column) for name, column in days.items()},
        frequencies=frequencies,
        offsets=offsets.to_dict(),
    )
