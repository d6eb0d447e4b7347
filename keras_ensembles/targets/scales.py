"""The scales that members give a number on.

The first is in standard deviations. A skewed number, such as a price, has a logarithmic one too.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf
from scipy import stats

_SKEWED_FROM = 0.6


@dataclasses.dataclass(frozen=True)
class TargetScales:
    moments: Sequence[Sequence[float]]  # The mean and the deviation, on each scale.
    asinh: Sequence[float] | None  # Where the logarithmic scale starts, and turns from linear.

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        asinh = _fit_asinh(values)
        return cls([[float(x.mean()), float(x.std())] for x in _on_each(values, asinh).T], asinh)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """A column for each scale."""
        means, deviations = np.array(self.moments).T
        return np.asarray((_on_each(values, self.asinh) - means) / deviations)

    def values(self, labels: np.ndarray) -> np.ndarray:
        mean, deviation = self.moments[0]
        return np.asarray(labels[:, 0].astype(float) * deviation + mean)

    def to_last(self, plain: Any) -> Any:
        """From the first scale, in operations that every export has."""
        if not self.asinh:
            return plain
        (mean, deviation), (bent_mean, bent_deviation) = self.moments
        x = (plain * deviation + (mean - self.asinh[0])) / self.asinh[1]
        return (
            tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1)) - bent_mean
        ) / bent_deviation

    def to_first(self, last: Any) -> Any:
        if not self.asinh:
            return last
        (mean, deviation), (bent_mean, bent_deviation) = self.moments
        grown = tf.exp(tf.clip_by_value(last * bent_deviation + bent_mean, -40, 40))
        return ((grown - 1 / grown) * (self.asinh[1] / 2) + (self.asinh[0] - mean)) / deviation


def _on_each(values: np.ndarray, asinh: Sequence[float] | None) -> np.ndarray:
    bent = [np.arcsinh((values - asinh[0]) / asinh[1])] if asinh else []
    return np.column_stack([values, *bent])


def _fit_asinh(values: np.ndarray) -> list[float] | None:
    """Among logarithmic scales, the one that leaves the least skew. None if there is little."""
    if stats.skew(values) < _SKEWED_FROM:
        return None
    start = min(values.min(), 0.0) if values.min() < 3 * values.std() else values.min()
    knees = values.std() * np.geomspace(0.01, 1, 9)
    skews = [
        abs(stats.skew(np.arcsinh((values - start) / knee))) + 0.02 * at
        for at, knee in enumerate(knees[::-1])
    ]
    return [float(start), float(knees[::-1][np.argmin(skews)])]
