"""What the columns encoder measures on the training rows."""

import itertools
import logging

import numpy as np
import pandas as pd

_log = logging.getLogger(__name__)

_FAR = 10  # Interquartile ranges beyond a quartile.
_RUINOUS = 20  # Times the deviation of the other values.
_MAX_RAMPED_COLUMNS = 500  # A wider table has inputs enough.
_CATEGORIES, _MANY_CATEGORIES, _CATEGORY_CELLS = 100, 1000, 4_000_000


def without_far_values(values: pd.DataFrame, tolerated: float | None) -> pd.DataFrame:
    """Blanks values so far out that they widen their column's deviation `tolerated` times."""
    low, high = values.quantile(0.25), values.quantile(0.75)
    reach = _FAR * (high - low).where(high > low, values.quantile(0.95) - values.quantile(0.05))
    near = values.where((values >= low - reach) & (values <= high + reach))
    widening = (values.std(ddof=0) / near.std(ddof=0)).where(reach > 0)
    for name in values.columns[widening > _RUINOUS][:10]:
        line = (values[name] - low[name]).abs().idxmax()
        message = "Column %r has far-out values, such as %g on line %s. They do not set its scale."
        _log.warning(message, name, values[name][line], line)
    mended = values.columns[widening > (tolerated or _RUINOUS)]
    return values.where(near.notna() | ~values.columns.isin(mended))


def fit_categories(column: pd.Series, many: bool) -> list[str]:
    """The commonest values. Rarer ones count as unseen."""
    counts = column.value_counts(sort=False)
    room = min(_MANY_CATEGORIES, _CATEGORY_CELLS // len(column), sum(counts > 1)) if many else 0
    return sorted(counts.nlargest(max(_CATEGORIES, room)).index)


def periods(days: pd.Series) -> list[float]:
    """The year, the week and, where there are times, the day."""
    return [365.2425, 7.0] + [1.0] * bool((days % 1).any())


def fit_ramps(standardised: pd.DataFrame, count: int) -> list[tuple[int, float, float, float]]:
    """Piecewise-linear encoding (Gorishniy et al., 2022). A column of two values needs none."""
    if not count or standardised.shape[1] > _MAX_RAMPED_COLUMNS:
        return []
    ramps = []
    for position, column in enumerate(standardised.fillna(0.0).to_numpy().T):
        edges = np.unique(np.quantile(column, np.linspace(0, 1, count + 1), method="nearest"))
        for low, high in itertools.pairwise(edges.tolist() if len(edges) > 2 else []):
            if high - low > 1e-4:  # A narrower one would only amplify rounding errors.
                level = float(np.clip((column - low) / (high - low), 0, 1).mean())
                ramps.append((position, low, high, level))
    return ramps
