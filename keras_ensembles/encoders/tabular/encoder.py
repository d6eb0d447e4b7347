"""Numbers, dates and categories as feature blocks. Its Keras layers are the one definition."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import ProgressCallback, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.encoders.encoder import Encoder, KerasTensors, Subspace, config_hash
from keras_ensembles.encoders.export_adapter import ExportAdapter
from keras_ensembles.encoders.tabular.exporting import TabularAdapter
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras, tf

# These are the names of the blocks, which are also their sources.
COLUMNS, BINS = "columns", "bins"
# With a time column there are three more: that time on a linear scale, its place in the year, and
# the features that do not tell one week from another.
TREND, SEASON, STATIONARY = "trend", "season", "stationary"

_BIN_HEIGHT = 0.5  # A piecewise-linear feature rises by this much across its bin.
_BATCH_SIZE = 8192
_SYNTHETIC_ROWS = 16


@dataclasses.dataclass(frozen=True)
class TabularEncoder(Encoder):
    """Standardises numbers, imputes missing ones with the mean, and one-hot encodes categories.

    Dates count as numbers, in days since 1970, and also get periodic features. `fitting.py`
    measures the attributes on the training rows.

    Attributes:
        numbers: The mean and the standard deviation of each numerical column. Dates come last.
        often_missing: The positions in `numbers` of the columns that get a missing indicator.
        categories: The vocabulary of each categorical column.
        soft_limit: Standardised values are squashed smoothly to within this, if it is set.
        bins: The piecewise-linear encoding, which forms a block of its own. Each bin is a
            position in `numbers`, the standardised values at its two edges, and its mean.
        hard_limit: Standardised values are clipped to this, if it is set.
        dates: The lengths of the periods of each date column, in days.
        frequencies: For a column of many categories, a feature for how common each one is.
        offsets: A constant that is subtracted in float64 from a column of large numbers, whose
            differences float32 would lose.
        time_column: The column by which the run is validated forward in time, if there is one.
    """

    numbers: dict[str, tuple[float, float]]
    often_missing: list[int]
    categories: dict[str, list[str]]
    soft_limit: float | None
    bins: list[tuple[int, float, float, float]]
    hard_limit: float | None = None
    dates: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    frequencies: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    offsets: dict[str, float] = dataclasses.field(default_factory=dict)
    time_column: str | None = None

    kind = "columns"

    @property
    def inputs(self) -> Sequence[str]:
        return [*self.numbers, *self.categories]

    @functools.cached_property
    def blocks(self) -> Sequence[FeatureBlock]:
        identity = config_hash(self.get_config())
        return [
            FeatureBlock(name, (width,), name, tuple(self.inputs), f"{name} {identity}")
            for name, width in self._widths().items()
            if width
        ]

    @property
    def functions(self) -> list[Function]:
        return [self._function]

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        starts = range(0, len(rows), _BATCH_SIZE)
        batches = [self._function(*self._arrays(rows.iloc[at : at + _BATCH_SIZE])) for at in starts]
        return {x.name: np.vstack([batch[x.name] for batch in batches]) for x in self.blocks}

    def layers(self, from_indices: bool = False) -> tuple[KerasTensors, KerasTensors]:
        """With `from_indices`, a category comes as its index in the vocabulary, counted from 1."""
        inputs: KerasTensors = {}
        blocks: KerasTensors = {}
        features: list[keras.KerasTensor] = []
        if self.numbers:
            inputs["numbers"] = keras.Input((len(self.numbers),), name="numbers")
            features, standardised = self._number_features(inputs["numbers"])
            if self.bins:
                blocks[BINS] = self._bin_features(standardised)
        for position, (column, vocabulary) in enumerate(self.categories.items()):
            name = f"category_{position}"
            index = inputs[name] = keras.Input(
                (1,), dtype="int64" if from_indices else "string", name=name
            )
            if not from_indices:
                index = keras.layers.StringLookup(vocabulary=vocabulary, name=f"index_{position}")(
                    index
                )
            # Index 0 is any unseen value. It becomes all zeros, so no untrained weight sees it.
            one_hot = keras.ops.one_hot(index[:, 0], len(vocabulary) + 1)[:, 1:]
            features.append(one_hot)
            if column in self.frequencies:
                frequency = keras.layers.Rescaling(self.frequencies[column])(one_hot)
                features.append(keras.ops.sum(frequency, axis=1, keepdims=True))
        blocks[COLUMNS] = keras.layers.Concatenate()(features)
        if self.time_column:
            blocks |= self._time_blocks(inputs["numbers"], standardised, blocks[COLUMNS])
        return inputs, blocks

    def embedding(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: features[name] for name in self.subspaces[0].blocks}

    @property
    def subspaces(self) -> list[Subspace]:
        """Later rows are what a run with a time column is for, so their time is not compared."""
        names = [block.name for block in self.blocks]
        compared = (STATIONARY,) if STATIONARY in names else (COLUMNS, BINS)
        return [Subspace([name for name in names if name in compared])]

    def with_time_column(self, name: str) -> Self:
        return dataclasses.replace(self, time_column=name) if name in self.numbers else self

    def export_adapter(
        self, schema: Schema, names: Mapping[str, str], portable: bool
    ) -> ExportAdapter:
        columns = {column.name: column for column in schema.columns}
        return TabularAdapter(
            model=keras.Model(*self.layers(from_indices=True)),
            numbers=[columns[name] for name in self.numbers],
            vocabularies=[(columns[name], known) for name, known in self.categories.items()],
            offsets=self.offsets,
            names=names,
            portable=portable,
        )

    def synthetic_inputs(self) -> list[pd.DataFrame]:
        """Returns random rows, in the first of which every value is missing or unseen."""
        random, rows = np.random.default_rng(0), dict[str, Any]()
        for name, (mean, std) in self.numbers.items():
            values = random.normal(mean, std, _SYNTHETIC_ROWS) + self.offsets.get(name, 0)
            rows[name] = np.append(np.nan, values)
        for name in self.dates:
            rows[name] = pd.to_datetime(rows[name].clip(-1e5, 1e5).round(), unit="D")
        for name, vocabulary in self.categories.items():
            unseen = next(x for n in itertools.count() if (x := f"unseen {n}") not in vocabulary)
            rows[name] = [unseen, *random.choice(vocabulary, _SYNTHETIC_ROWS)]
        return [pd.DataFrame(rows)]

    def select(self, names: Collection[str]) -> Self:
        def selected(by_column: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_column.items() if name in names}

        kept = [position for position, name in enumerate(self.numbers) if name in names]
        new_position = {old: new for new, old in enumerate(kept)}
        return dataclasses.replace(
            self,
            numbers=selected(self.numbers),
            often_missing=[new_position[old] for old in self.often_missing if old in new_position],
            categories=selected(self.categories),
            bins=[(new_position[x[0]], *x[1:]) for x in self.bins if x[0] in new_position],
            dates=selected(self.dates),
            frequencies=selected(self.frequencies),
            offsets=selected(self.offsets),
            time_column=self.time_column if self.time_column in names else None,
        )

    def get_config(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _widths(self) -> dict[str, int]:
        """Returns the number of features that `layers` gives each block, without building them."""
        columns = len(self.numbers) + len(self.often_missing) + len(self.frequencies)
        columns += 2 * sum(map(len, self.dates.values())) + sum(map(len, self.categories.values()))
        widths = {COLUMNS: columns, BINS: len(self.bins)}
        if self.time_column in self.dates:  # The weekdays take the place of the time and season.
            return widths | {TREND: 1, SEASON: 2, STATIONARY: columns - 3 + 7}
        return widths | ({TREND: 1, STATIONARY: columns - 1} if self.time_column else {})

    def _arrays(self, rows: pd.DataFrame) -> list[np.ndarray]:
        """Returns the rows as the inputs of `layers` take them, with indices for categories."""
        numbers = np.empty((len(rows), len(self.numbers)), np.float32)
        for position, name in enumerate(self.numbers):
            values = as_days(rows[name]) if name in self.dates else rows[name]
            with np.errstate(over="ignore"):
                numbers[:, position] = values.to_numpy(np.float64) - self.offsets.get(name, 0.0)
        indices = [
            np.array([[index_of.get(value, 0)] for value in rows[name].tolist()], np.int64)
            for name, index_of in self._indices.items()
        ]
        return [numbers, *indices] if self.numbers else indices

    @functools.cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        return {
            name: {value: index for index, value in enumerate(vocabulary, 1)}
            for name, vocabulary in self.categories.items()
        }

    @functools.cached_property
    def _function(self) -> Function:
        def define() -> Definition:
            inputs, blocks = self.layers(from_indices=True)
            model = keras.Model(list(inputs.values()), blocks)
            specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs.values()]
            return Definition(lambda *tensors: model(list(tensors)), specs, is_exact=True)

        return Function(define)

    def _number_features(
        self, numbers: keras.KerasTensor
    ) -> tuple[list[keras.KerasTensor], keras.KerasTensor]:
        """Returns the features of the numerical columns, and their plain standardised values."""
        means, stds = np.array(list(self.numbers.values())).T
        centred = keras.layers.Rescaling(1.0, offset=(-means).tolist())(numbers)
        standardised = keras.layers.Rescaling((1 / stds).tolist())(centred)
        is_present = keras.ops.isfinite(standardised)
        limited = standardised = keras.ops.where(is_present, standardised, 0.0)
        if self.soft_limit:
            # This is a parabola that levels off at the limit. Square roots and tanh would round
            # differently on each processor, and the encoded rows decide a member's store key.
            clipped = keras.ops.clip(standardised, -2 * self.soft_limit, 2 * self.soft_limit)
            limited = clipped - clipped * keras.ops.abs(clipped) * (0.25 / self.soft_limit)
        elif self.hard_limit:
            limited = keras.ops.clip(standardised, -self.hard_limit, self.hard_limit)
        features = [limited]
        if self.often_missing:
            is_missing = keras.ops.cast(keras.ops.logical_not(is_present), "float32")
            features.append(keras.ops.take(is_missing, self.often_missing, axis=1))
        if self.dates:
            features.append(self._periodic_features(keras.ops.where(is_present, numbers, 0.0)))
        return features, standardised

    def _periodic_features(self, numbers: keras.KerasTensor) -> keras.KerasTensor:
        """Returns two triangle waves, a quarter of a period apart, for each period of each date.

        They stand in for a sine and a cosine, which round differently on each processor.
        """
        waves = [
            (list(self.numbers).index(name), 1 / period, phase)
            for name, periods in self.dates.items()
            for period in periods
            for phase in (0.0, 0.25)
        ]
        positions, frequencies, phases = map(list, zip(*waves, strict=True))
        cycles = keras.layers.Rescaling(frequencies, phases)(
            keras.ops.take(numbers, positions, axis=1)
        )
        return keras.ops.abs(cycles - keras.ops.floor(cycles) - 0.5) * 4.0 - 1.0

    def _time_blocks(
        self,
        numbers: keras.KerasTensor,
        standardised: keras.KerasTensor,
        columns: keras.KerasTensor,
    ) -> KerasTensors:
        """Separates the time column's trend and season from the other features in `columns`."""
        name = str(self.time_column)
        position = list(self.numbers).index(name)
        blocks = {TREND: standardised[:, position : position + 1]}
        stationary, left_out = [], {position}
        if name in self.dates:
            # The periodic features follow the numbers and the missing indicators, year first.
            earlier = itertools.takewhile(lambda other: other != name, self.dates)
            start = len(self.numbers) + len(self.often_missing)
            start += 2 * sum(len(self.dates[other]) for other in earlier)
            blocks[SEASON] = columns[:, start : start + 2]
            left_out |= {start, start + 1}
            time = numbers[:, position]
            days = keras.ops.floor(keras.ops.where(keras.ops.isfinite(time), time, 0.0))
            weekday = days - 7.0 * keras.ops.floor((days + 0.5) / 7.0)
            stationary.append(keras.ops.one_hot(keras.ops.cast(weekday, "int32"), 7))
        if kept := [index for index in range(columns.shape[1]) if index not in left_out]:
            stationary.append(keras.ops.take(columns, kept, axis=1))
        return blocks | ({STATIONARY: keras.layers.Concatenate()(stationary)} if stationary else {})

    def _bin_features(self, standardised: keras.KerasTensor) -> keras.KerasTensor:
        """Returns a centred feature for each bin, which rises linearly from edge to edge."""
        positions, low, high, means = map(np.array, zip(*self.bins, strict=True))
        to_unit_range = keras.layers.Rescaling(
            (1 / (high - low)).tolist(), (low / (low - high)).tolist()
        )
        values = keras.ops.take(standardised, positions.tolist(), axis=1)
        ramps = keras.ops.clip(to_unit_range(values), 0.0, 1.0)
        return keras.layers.Rescaling(_BIN_HEIGHT, (-_BIN_HEIGHT * means).tolist())(ramps)
