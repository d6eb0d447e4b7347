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
class Scales:
    moments: Sequence[Sequence[float]]  # The mean and the deviation, on each scale.
    bend: Sequence[float] | None  # Where the logarithmic scale starts, and turns from linear.

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        bend = _bend(values)
        return cls([[float(x.mean()), float(x.std())] for x in _on_each(values, bend).T], bend)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """A column for each scale."""
        means, deviations = np.array(self.moments).T
        return np.asarray((_on_each(values, self.bend) - means) / deviations)

    def values(self, labels: np.ndarray) -> np.ndarray:
        mean, deviation = self.moments[0]
        return np.asarray(labels[:, 0].astype(float) * deviation + mean)

    def to_last(self, plain: Any) -> Any:
        """From the first scale, in operations that every export has."""
        if not self.bend:
            return plain
        (mean, deviation), (bent_mean, bent_deviation) = self.moments
        x = (plain * deviation + (mean - self.bend[0])) / self.bend[1]
        return (
            tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1)) - bent_mean
        ) / bent_deviation

    def to_first(self, last: Any) -> Any:
        if not self.bend:
            return last
        (mean, deviation), (bent_mean, bent_deviation) = self.moments
        grown = tf.exp(tf.clip_by_value(last * bent_deviation + bent_mean, -40, 40))
        return ((grown - 1 / grown) * (self.bend[1] / 2) + (self.bend[0] - mean)) / deviation


def _on_each(values: np.ndarray, bend: Sequence[float] | None) -> np.ndarray:
    bent = [np.arcsinh((values - bend[0]) / bend[1])] if bend else []
    return np.column_stack([values, *bent])


def _bend(values: np.ndarray) -> list[float] | None:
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
