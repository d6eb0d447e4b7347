"""Measures how a forecast's error grows with its distance past the last training time.

The error in a period has two parts. Noise differs from row to row, and does not grow. Bias is
shared by the rows of one time, since the data have moved on, and grows with the horizon.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.engine.libraries import Tensor, ops_for

_PARTS = 3  # Each period is cut into this many parts, in each of which the bias is measured.
_SIGNIFICANCE = 0.1
_MIN_GROWTH = 0.5  # At least this share of the bias is taken to grow in proportion to the horizon.
# The bias is measured in only a few periods, and the next may well be worse by this factor.
MARGIN = 1.75


class ErrorGrowth(NamedTuple):
    """The size of the bias, as a multiple of the noise's standard deviation.

    Attributes:
        start: The bias just after the last training time.
        slope: What each unit of standardised time adds to it.
    """

    start: float = 0.0
    slope: float = 0.0

    @classmethod
    def fit(cls, errors: np.ndarray, horizons: np.ndarray, periods: np.ndarray) -> Self:
        """Fits the bias to signed out-of-fold errors. It is zero unless it is significant."""
        table = pd.DataFrame({"error": errors, "horizon": horizons, "period": periods})
        ranks = table.groupby("period")["horizon"].rank(pct=True)
        parts = table.groupby(["period", np.ceil(_PARTS * ranks)])
        sizes, means = parts.size().to_numpy(), parts.mean()
        if (degrees := len(table) - len(sizes)) < 2:
            return cls()
        noise = max(np.sum((errors - parts["error"].transform("mean")) ** 2) / degrees, 1e-12)
        squares = means["error"].to_numpy() ** 2 / noise
        if scipy.stats.f.sf(np.mean(sizes * squares), len(sizes), degrees) > _SIGNIFICANCE:
            return cls()
        horizon, biases = means["horizon"].to_numpy(), np.maximum(squares - 1 / sizes, 0)
        # A few periods say little about the slope, so a part of the bias always grows.
        relative = horizon / max(horizon.mean(), 1e-9)
        fitted = scipy.optimize.nnls(np.column_stack([relative**0, relative]), np.sqrt(biases))[0]
        share = max(fitted[1] / max(fitted.sum(), 1e-9), _MIN_GROWTH)
        size = np.sqrt(biases.mean() / np.mean((1 - share + share * relative) ** 2))
        return cls(size * (1 - share), size * share / max(horizon.mean(), 1e-9))

    def factors(self, horizons: Tensor, margin: float = MARGIN) -> Tensor:
        """Returns the size of the whole error at each horizon, as a multiple of the noise's."""
        ops = ops_for(horizons)
        bias = margin * (float(self.start) + float(self.slope) * ops.maximum(horizons, 0.0))
        return ops.sqrt(1 + bias * bias)
