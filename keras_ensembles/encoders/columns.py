"""A table's columns as one vector. `layers` is the one definition of it."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import KerasTensor, layers, ops

from keras_ensembles.config.recipe import Part
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.encoders import column_fitting as fitting
from keras_ensembles.encoders.column_signatures import (
    any_odd,
    as_number,
    as_place,
    input_names,
    place_patterns,
)
from keras_ensembles.encoders.encoder import Answer, Encoder, ExportSample, Signature
from keras_ensembles.layers import call_frozen
from keras_ensembles.targets.target import Outputs

_RAMP_HEIGHT = 0.5
_HARD_LIMIT = 10.0
_MOST_OFFSET = 50_000  # Times a column's spread. Float32 then still has a hundred steps across it.
_COUNTED_FROM = 12  # With more categories than this, how common a row's is becomes a feature.


@dataclasses.dataclass(frozen=True)
class Columns(Encoder):
    """Standardises numbers, with the mean for a missing one, and one-hot encodes categories."""

    numbers: dict[str, tuple[float, float]]  # Each column's mean and standard deviation.
    often_missing: list[int]  # Positions among the numbers that get an is-missing feature.
    categories: dict[str, list[str]]
    soft_limit: float | None  # Standardised values are squashed smoothly to within this.
    # A feature each, which rises from one quantile of a standardised number to the next:
    # the number's position, where the rise starts and ends, and the feature's mean.
    ramps: list[tuple[int, float, float, float]]
    hard_limit: float | None = None  # Without a soft one, where far-out values were met.
    # The last of the numbers, as days since 1970, with the lengths of their cycles.
    dates: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    commonness: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # By category.
    # Taken off in float64, where float32 would lose the differences between large numbers.
    offsets: dict[str, float] = dataclasses.field(default_factory=dict)
    kind, shape, mean = "columns", None, ()

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        dataset: Dataset,
        settings: Settings,
        soft_limit: float | None = None,
        ramps: int = 0,
        rich: bool = False,
    ) -> "Columns":
        """`rich` adds many categories, and scales by the values that are not far out."""
        dated = frame.select_dtypes("datetime")
        days = {name: as_days(dated[name]) for name in dated}
        values = pd.concat([frame.select_dtypes("number"), pd.DataFrame(days, frame.index)], axis=1)
        typical, spread = (
            values.median(),
            (values - values.median()).abs().replace(0, np.nan).median(),
        )
        offsets = typical[
            (typical.abs() > _MOST_OFFSET * spread) & (spread > 1e-12 * typical.abs())
        ]
        values[offsets.index] -= offsets
        usual = values
        if not dataset.published and len(values.columns):
            usual = fitting.without_far_values(values, tolerated=1.5 if rich else None)
        means, deviations = usual.mean().fillna(0.0), usual.std(ddof=0)
        deviations = deviations.where(deviations > 1e-6 * means.abs(), 1.0)
        texts = [name for name in frame if name not in values]
        categories = {name: fitting.fit_categories(frame[name], many=rich) for name in texts}
        counts = {n: frame[n].value_counts()[known].to_numpy() for n, known in categories.items()}
        return cls(
            {name: (float(means[name]), float(deviations[name])) for name in values},
            np.flatnonzero(values.isna().any()).tolist(),
            categories,
            soft_limit,
            fitting.fit_ramps((usual - means) / deviations, ramps),
            None if soft_limit or usual.equals(values) else _HARD_LIMIT,
            {name: fitting.periods(column) for name, column in days.items()},
            {
                name: (2 * np.sqrt(count / count.max())).tolist()
                for name, count in counts.items()
                if rich and len(count) > _COUNTED_FROM
            },
            offsets.to_dict(),
        )

    @functools.cached_property
    def parts(self) -> tuple[Part, ...]:
        width = self._front.output_shape[-1]
        plain = width - len(self.ramps)
        return Part("columns", 1, 0, plain), Part("ramps", 2, plain, width)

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
        for position, (column, values) in enumerate(self.categories.items()):
            name = f"category_{position}"
            inputs[name] = keras.Input((1,), dtype="string", name=name)
            index = layers.StringLookup(vocabulary=values, name=f"index_{position}")(inputs[name])
            # Index 0 is any unseen value. It becomes all zeros, so no untrained weight sees it.
            features.append(ops.one_hot(index[:, 0], len(values) + 1)[:, 1:])
            if column in self.commonness:
                counted = layers.Rescaling(self.commonness[column])(features[-1])
                features.append(ops.sum(counted, axis=1, keepdims=True))
        return inputs, layers.Concatenate()(features + ramps)

    def feed(self, frame: pd.DataFrame) -> dict[str, tf.Tensor]:
        fed = {
            f"category_{position}": tf.constant(frame[name].to_numpy(object)[:, None], tf.string)
            for position, name in enumerate(self.categories)
        }
        if self.numbers:
            numbers = np.empty((len(frame), len(self.numbers)), np.float32)
            for at, name in enumerate(self.numbers):
                values = as_days(frame[name]) if name in self.dates else frame[name]
                numbers[:, at] = values.to_numpy(np.float64) - self.offsets.get(name, 0.0)
            fed["numbers"] = tf.constant(numbers)
        return fed

    def encode(self, frame: pd.DataFrame, progress: ProgressCallback | None = None) -> np.ndarray:
        starts = range(0, len(frame), 8192)
        return np.vstack([self._front(self.feed(frame.iloc[at : at + 8192])) for at in starts])

    def encode_few(self, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(self._traced(self.feed(frame)))

    @functools.cached_property
    def _traced(self) -> Callable[[dict[str, tf.Tensor]], tf.Tensor]:
        front = self._front
        specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in front.input.items()}
        return tf.function(lambda fed: front(fed), autograph=False).get_concrete_function(specs)

    @functools.cached_property
    def _front(self) -> keras.Model:
        return keras.Model(*self.layers())

    def __getstate__(self) -> dict[str, Any]:
        return self.get_config()

    def baseline_inputs(self, encoded: np.ndarray) -> np.ndarray:
        return encoded[:, : encoded.shape[1] - len(self.ramps)]

    def signatures(
        self, front: keras.Model, answer: Answer, schema: Schema, portable: bool
    ) -> dict[str, Signature]:
        lookups = (x for x in front.layers if isinstance(x, layers.StringLookup))
        indices = {lookup.input.name: lookup.output for lookup in lookups}
        with warnings.catch_warnings(action="ignore"):  # Of inputs under other names.
            front = keras.Model(front.input | indices, front.output)  # From after the lookups.
        columns, patterns = {c.name: c for c in schema.columns}, self.text_inputs(schema).values()

        def serve(*given: tf.Tensor) -> Outputs:
            texts = zip(given[len(self.numbers) :], patterns, strict=True)
            places = [text if portable else as_place(text, own) for text, own in texts]
            unseen = zip(places, self.categories, strict=True)
            odd = [at == 0 for at, name in unseen if columns[name].is_closed]
            fed = {f"category_{at}": place[:, None] for at, place in enumerate(places)}
            if numbers := [
                as_number(values, columns[name], self.offsets.get(name, 0.0))
                for name, values in zip(self.numbers, given, strict=False)
            ]:
                fed["numbers"] = tf.stack(numbers, axis=1)
                offsets = [self.offsets.get(name, 0.0) for name in self.numbers]
                odd.append(any_odd(fed["numbers"], [columns[n] for n in self.numbers], offsets))
            return answer(call_frozen(front, fed), tf.reduce_any(odd, axis=0) if odd else None)

        text_type = tf.int64 if portable else tf.string
        specs = [
            tf.TensorSpec([None], self._type(column) if column in self.numbers else text_type, name)
            for column, name in input_names(self.columns).items()
        ]
        return {"serving_default": (serve, specs)}

    def text_inputs(self, schema: Schema) -> dict[str, dict[int, str]]:
        names, columns = input_names(self.columns), {c.name: c for c in schema.columns}
        return {names[n]: place_patterns(columns[n], known) for n, known in self.categories.items()}

    def export_inputs(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {
            name: (as_days(frame[column]) if column in self.dates else frame[column]).to_numpy(
                self._type(column)
            )
            for column, name in input_names(self.columns).items()
        }

    def probes(self) -> Iterator[ExportSample]:
        """Random rows, of which the first is all missing or unseen."""
        random = np.random.default_rng(0)
        frame = pd.DataFrame(
            {
                name: np.append(np.nan, random.normal(*fit, 16) + self.offsets.get(name, 0))
                for name, fit in self.numbers.items()
            }
            | {
                name: [_unused(known), *random.choice(known, 16)]
                for name, known in self.categories.items()
            }
        )
        for name in self.dates:
            frame[name] = pd.to_datetime(frame[name].clip(-1e5, 1e5).round(), unit="D")
        yield frame, {"serving_default": self.export_inputs(frame)}

    def _type(self, column: str) -> type:
        return (
            np.float64
            if column in self.offsets
            else np.float32
            if column in self.numbers
            else object
        )

    def _number_features(self, numbers: KerasTensor) -> tuple[list[KerasTensor], list[KerasTensor]]:
        means, deviations = np.array(list(self.numbers.values())).T
        centred = layers.Rescaling(1.0, offset=(-means).tolist())(numbers)
        scaled = layers.Rescaling((1 / deviations).tolist())(centred)
        known = ops.isfinite(scaled)
        scaled = ops.where(known, scaled, 0.0)
        features = [
            ops.clip(scaled, -self.hard_limit, self.hard_limit) if self.hard_limit else scaled
        ]
        if self.soft_limit:
            # A parabola that levels off at the limit. Square roots and tanh round differently on
            # each processor, and the encoded rows decide a member's store key.
            near = ops.clip(scaled, -2 * self.soft_limit, 2 * self.soft_limit)
            features = [near - near * ops.abs(near) * (0.25 / self.soft_limit)]
        if self.often_missing:
            missing = ops.cast(ops.logical_not(known), "float32")
            features.append(ops.take(missing, self.often_missing, axis=1))
        if self.dates:
            features.append(self._cycle_features(ops.where(known, numbers, 0.0)))
        return features, [self._ramp_features(scaled)] if self.ramps else []

    def _cycle_features(self, numbers: KerasTensor) -> KerasTensor:
        """Two triangle waves, a quarter turn apart, for each cycle. Sines round unevenly."""
        waves = [
            (list(self.numbers).index(name), 1 / period, phase)
            for name, periods in self.dates.items()
            for period in periods
            for phase in (0.0, 0.25)
        ]
        positions, rates, phases = map(list, zip(*waves, strict=True))
        turns = layers.Rescaling(rates, phases)(ops.take(numbers, positions, axis=1))
        return ops.abs(turns - ops.floor(turns) - 0.5) * 4.0 - 1.0

    def _ramp_features(self, scaled: KerasTensor) -> KerasTensor:
        positions, low, high, levels = map(np.array, zip(*self.ramps, strict=True))
        stretch = layers.Rescaling((1 / (high - low)).tolist(), (low / (low - high)).tolist())
        risen = ops.clip(stretch(ops.take(scaled, positions.tolist(), axis=1)), 0.0, 1.0)
        return layers.Rescaling(_RAMP_HEIGHT, (-_RAMP_HEIGHT * levels).tolist())(risen)


def _unused(values: list[str]) -> str:
    return next(text for n in itertools.count() if (text := f"unseen {n}") not in values)
