"""Transforms a regression target to the scales that members predict it on.

The first scale is linear and standardised. A skewed target, such as a price, also gets an asinh
scale, which is logarithmic for large values and is defined at zero and below.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy

from keras_ensembles.engine.libraries import tf

# A target with at least this skewness gets the asinh scale.
_MIN_SKEWNESS = 0.6


@dataclasses.dataclass(frozen=True)
class TargetScales:
    """The one or two scales of a regression target.

    Attributes:
        moments: The mean and the standard deviation on each scale.
        asinh: The offset and the width of `asinh((value - offset) / width)`, or None if there is
            only the linear scale. The transform turns from linear to logarithmic near the width.
    """

    moments: Sequence[Sequence[float]]
    asinh: Sequence[float] | None

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        asinh = _fit_asinh(values)
        columns = _transform(values, asinh).T
        return cls([[float(column.mean()), float(column.std())] for column in columns], asinh)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Returns the standardised training labels, with a column for each scale."""
        means, stds = np.array(self.moments).T
        return np.asarray((_transform(values, self.asinh) - means) / stds)

    def values(self, labels: np.ndarray) -> np.ndarray:
        """Inverts `labels`, and returns the values in the user's own units."""
        mean, std = self.moments[0]
        return np.asarray(labels[:, 0].astype(float) * std + mean)

    def to_asinh(self, linear: Any) -> Any:
        """Maps an array or a tensor from the linear scale to the asinh scale, if there is one.

        It spells out asinh in operations that every export format has.
        """
        if not self.asinh:
            return linear
        (mean, std), (asinh_mean, asinh_std) = self.moments
        offset, width = self.asinh
        x = (linear * std + (mean - offset)) / width
        return (tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1)) - asinh_mean) / asinh_std

    def from_asinh(self, transformed: Any) -> Any:
        """Inverts `to_asinh`."""
        if not self.asinh:
            return transformed
        (mean, std), (asinh_mean, asinh_std) = self.moments
        offset, width = self.asinh
        exponential = tf.exp(tf.clip_by_value(transformed * asinh_std + asinh_mean, -40, 40))
        return ((exponential - 1 / exponential) * (width / 2) + (offset - mean)) / std


def _transform(values: np.ndarray, asinh: Sequence[float] | None) -> np.ndarray:
    """Returns the values on each scale, as columns, before they are standardised."""
    columns = [values]
    if asinh:
        offset, width = asinh
        columns.append(np.arcsinh((values - offset) / width))
    return np.column_stack(columns)


def _fit_asinh(values: np.ndarray) -> list[float] | None:
    """Returns the offset and width that leave the least skew, or None if there is little skew."""
    if scipy.stats.skew(values) < _MIN_SKEWNESS:
        return None
    offset = min(values.min(), 0.0) if values.min() < 3 * values.std() else values.min()
    widths = (values.std() * np.geomspace(0.01, 1, 9))[::-1]
    # The small penalty prefers a larger width, which is a milder transform.
    costs = [
        abs(scipy.stats.skew(np.arcsinh((values - offset) / width))) + 0.02 * index
        for index, width in enumerate(widths)
    ]
    return [float(offset), float(widths[np.argmin(costs)])]
