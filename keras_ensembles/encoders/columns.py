"""A table's columns as one vector. `layers` is the one definition of it."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import KerasTensor, layers, ops

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.encoders.plain import Plain
from keras_ensembles.encoders.signatures import Answer, Outputs, Probe, Signature
from keras_ensembles.errors import InputError
from keras_ensembles.models.ensemble import call_frozen
from keras_ensembles.sources.labelled import Layout

_MAX_CATEGORIES = 100  # Per column. Rarer values count as unseen.
_MAX_RAMPED_COLUMNS = 500  # A wider table has inputs enough.
_RAMP_HEIGHT = 0.5


@dataclasses.dataclass(frozen=True)
class Columns(Plain):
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
        cls,
        frame: pd.DataFrame,
        settings: Settings,
        soft_limit: float | None = None,
        ramps: int = 0,
    ) -> "Columns":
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
    def layout(self) -> Layout:
        return Layout(None, tuple(self.numbers), tuple(self.categories))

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

    def encode(self, frame: pd.DataFrame, progress: ProgressCallback | None = None) -> np.ndarray:
        return np.asarray(keras.Model(*self.layers())(self.feed(frame)))

    def statistics(self, encoded: np.ndarray) -> np.ndarray:
        return encoded

    def baseline_inputs(self, encoded: np.ndarray) -> np.ndarray:
        return encoded[:, : encoded.shape[1] - len(self.ramps)]

    def pictures(self, frame: pd.DataFrame) -> None:
        return None

    def signatures(
        self, front: keras.Model, answer: Answer, portable: bool
    ) -> dict[str, Signature]:
        if portable and self.categories:
            raise InputError("TFLite lacks the text operations of this table. Use saved_model.")

        def serve(*columns: tf.Tensor) -> Outputs:
            numbers, texts = columns[: len(self.numbers)], columns[len(self.numbers) :]
            fed = {
                f"category_{position}": tf.strings.lower(tf.strings.strip(text), "utf-8")[:, None]
                for position, text in enumerate(texts)
            }
            if numbers:
                fed["numbers"] = tf.stack(numbers, axis=1)
            return answer(call_frozen(front, fed))

        specs = [
            tf.TensorSpec([None], tf.float32 if column in self.numbers else tf.string, name)
            for column, name in input_names(self.layout.columns).items()
        ]
        return {"serving_default": (serve, specs)}

    def probes(self) -> Iterator[Probe]:
        """Random rows, of which the first is all missing or unseen."""
        random = np.random.default_rng(0)
        frame = pd.DataFrame(
            {name: [np.nan, *random.normal(*fit, 8)] for name, fit in self.numbers.items()}
            | {name: ["\0", *random.choice(known, 8)] for name, known in self.categories.items()}
        )
        columns = {
            name: frame[column].to_numpy(np.float32 if column in self.numbers else object)
            for column, name in input_names(self.layout.columns).items()
        }
        yield frame, {"serving_default": columns}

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


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """Each column's name in a signature, where only lower-case ASCII identifiers are safe."""
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"[^a-z0-9]+", "_", column.lower()).strip("_")
        name = name if name[:1].isalpha() else f"column_{name}".strip("_")
        while name in names.values():
            name += "_"
        names[column] = name
    return names
