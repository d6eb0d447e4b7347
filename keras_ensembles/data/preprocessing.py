"""What is learned from the training examples before any member sees them.

`layers` is the one definition of it: the front of `ensemble.keras`, and so of every export.
"""

import dataclasses
import itertools
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import KerasTensor, layers, ops

from keras_ensembles.data.resizing import conform

_MAX_CATEGORIES = 100  # Per column. Rarer values count as unseen.
_MAX_RAMPED_COLUMNS = 500  # A wider table has inputs enough.
_RAMP_HEIGHT = 0.5


@dataclasses.dataclass(frozen=True)
class ImagePreprocessing:
    shape: tuple[int, ...]
    mean: tuple[float, ...]  # Per channel, on the scale 0 to 1.

    @classmethod
    def fit(cls, images: np.ndarray) -> "ImagePreprocessing":
        # Summed in integers, so that every machine gets the same value.
        totals = images.sum(axis=(0, 1, 2), dtype=np.int64)
        return cls(images.shape[1:], tuple((totals / (255 * images[..., 0].size)).tolist()))

    def layers(self) -> tuple[Any, KerasTensor]:
        """From 0-255 images of any size to what `encode` gives."""
        images = keras.Input((None, None, self.shape[2]), name="images")
        return images, ops.round(layers.Resizing(*self.shape[:2], antialias=True)(images))

    def encode(self, images: np.ndarray) -> np.ndarray:
        return conform(images, self.shape)


@dataclasses.dataclass(frozen=True)
class TablePreprocessing:
    """Standardises numbers, with the mean for a missing one, and one-hot encodes categories."""

    numbers: dict[str, tuple[float, float]]  # Each column's mean and standard deviation.
    often_missing: list[int]  # Positions among the numbers that get an is-missing feature.
    categories: dict[str, list[str]]
    soft_limit: float | None  # Standardised values are squashed smoothly to within this.
    # A feature each, which rises from one quantile of a standardised number to the next:
    # the number's position, where the rise starts and ends, and the feature's mean.
    ramps: list[tuple[int, float, float, float]]
    mean = ()  # Members subtract nothing more.

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, soft_limit: float | None = None, ramps: int = 0
    ) -> "TablePreprocessing":
        values = frame.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
        means, deviations = values.mean().fillna(0.0), values.std(ddof=0)
        deviations = deviations.where(deviations > 1e-6 * means.abs(), 1.0)
        return cls(
            {name: (float(means[name]), float(deviations[name])) for name in values},
            np.flatnonzero(values.isna().any()).tolist(),
            {
                name: sorted(frame[name].value_counts(sort=False).nlargest(_MAX_CATEGORIES).index)
                for name in frame
                if name not in values
            },
            soft_limit,
            _fit_ramps((values - means) / deviations, ramps),
        )

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.categories]

    def layers(self) -> tuple[Any, KerasTensor]:
        """From the inputs that `feed` makes to what `encode` gives."""
        inputs = {}
        features: list[KerasTensor] = []
        ramps: list[KerasTensor] = []
        if self.numbers:
            inputs["numbers"] = keras.Input((len(self.numbers),), name="numbers")
            features, ramps = self._number_features(inputs["numbers"])
        for position, values in enumerate(self.categories.values()):
            name = f"category_{position}"
            inputs[name] = keras.Input((1,), dtype="string", name=name)
            index = layers.StringLookup(vocabulary=values)(inputs[name])
            # Index 0 is any unseen value. It becomes all zeros, so no untrained weight sees it.
            features.append(ops.one_hot(index[:, 0], len(values) + 1)[:, 1:])
        return inputs, layers.Concatenate()(features + ramps)

    def feed(self, frame: pd.DataFrame) -> dict[str, tf.Tensor]:
        fed = {
            f"category_{position}": tf.constant(frame[[name]].to_numpy(object), tf.string)
            for position, name in enumerate(self.categories)
        }
        if self.numbers:
            fed["numbers"] = tf.constant(frame[list(self.numbers)].to_numpy(np.float32))
        return fed

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(keras.Model(*self.layers())(self.feed(frame)))

    def without_ramps(self, encoded: np.ndarray) -> np.ndarray:
        return encoded[:, : encoded.shape[1] - len(self.ramps)]

    def _number_features(self, numbers: KerasTensor) -> tuple[list[KerasTensor], list[KerasTensor]]:
        means, deviations = np.array(list(self.numbers.values())).T
        centred = layers.Rescaling(1.0, offset=(-means).tolist())(numbers)
        scaled = layers.Rescaling((1 / deviations).tolist())(centred)
        known = ops.isfinite(scaled)
        scaled = ops.where(known, scaled, 0.0)
        features = [scaled]
        if self.soft_limit:
            # A parabola that levels off at the limit. Square roots and tanh round differently on
            # each processor, and the encoded rows decide a member's store key.
            near = ops.clip(scaled, -2 * self.soft_limit, 2 * self.soft_limit)
            features = [near - near * ops.abs(near) * (0.25 / self.soft_limit)]
        if self.often_missing:
            missing = ops.cast(ops.logical_not(known), "float32")
            features.append(ops.take(missing, self.often_missing, axis=1))
        return features, [self._ramp_features(scaled)] if self.ramps else []

    def _ramp_features(self, scaled: KerasTensor) -> KerasTensor:
        positions, low, high, levels = map(np.array, zip(*self.ramps, strict=True))
        stretch = layers.Rescaling((1 / (high - low)).tolist(), (low / (low - high)).tolist())
        risen = ops.clip(stretch(ops.take(scaled, positions.tolist(), axis=1)), 0.0, 1.0)
        return layers.Rescaling(_RAMP_HEIGHT, (-_RAMP_HEIGHT * levels).tolist())(risen)


def _fit_ramps(standardised: pd.DataFrame, count: int) -> list[tuple[int, float, float, float]]:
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


Preprocessing = ImagePreprocessing | TablePreprocessing


def restore_preprocessing(stored: dict[str, Any]) -> Preprocessing:
    if "shape" in stored:
        return ImagePreprocessing(tuple(stored["shape"]), tuple(stored["mean"]))
    return TablePreprocessing(**stored)
