"""Numbers, dates and categories as the inputs of an export, with a vector for each column."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import Column
from keras_ensembles.data.tables.categories import category_pattern
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.data.tables.number_parsing import MAX_VALUE
from keras_ensembles.encoders.export_adapter import (
    DEFAULT_SIGNATURE,
    EncodedTensors,
    ExportAdapter,
    InputSignature,
)
from keras_ensembles.engine.libraries import keras, tf
from keras_ensembles.layers import call_frozen


@dataclasses.dataclass(frozen=True)
class TabularAdapter(ExportAdapter):
    """The export's counterpart of parsing and encoding a table.

    Attributes:
        model: The encoder's layers, which take each category as an index.
        numbers: The numerical and date columns.
        vocabularies: Each categorical column with its vocabulary.
        offsets: The constants that are subtracted from some columns in float64.
        names: The name of each column in the signature.
        portable: Whether the signature takes indices, which the export format computes.
    """

    model: keras.Model
    numbers: Sequence[Column]
    vocabularies: Sequence[tuple[Column, list[str]]]
    offsets: Mapping[str, float]
    names: Mapping[str, str]
    portable: bool

    def signatures(self) -> dict[str, InputSignature]:
        category_dtype = tf.int64 if self.portable else tf.string
        specs = [tf.TensorSpec([None], self._dtype(c), self.names[c.name]) for c in self.numbers]
        specs += [tf.TensorSpec([None], category_dtype, name) for name in self.string_patterns()]
        return {DEFAULT_SIGNATURE: InputSignature(specs, self._encode)}

    def feed(self, rows: pd.DataFrame, signature: str) -> dict[str, np.ndarray]:
        arguments = {}
        for column in self.numbers:
            values = rows[column.name]
            values = as_days(values) if values.dtype.kind == "M" else values
            arguments[self.names[column.name]] = values.to_numpy(self._dtype(column))
        for column, _ in self.vocabularies:
            arguments[self.names[column.name]] = rows[column.name].to_numpy(object)
        return arguments

    def string_patterns(self) -> dict[str, dict[int, str]]:
        """Returns a regular expression for each bit of a category's index, counted from 1.

        TensorFlow and ONNX both have RE2, whereas they convert text to lower case differently.
        """
        return {
            self.names[column.name]: {
                bit: category_pattern(column, {x for i, x in enumerate(vocabulary, 1) if i & bit})
                for bit in (2**power for power in range(len(vocabulary).bit_length()))
            }
            for column, vocabulary in self.vocabularies
        }

    def _dtype(self, column: Column) -> type:
        return np.float64 if column.name in self.offsets else np.float32

    def _encode(self, *tensors: tf.Tensor) -> EncodedTensors:
        numbers, categories = tensors[: len(self.numbers)], tensors[len(self.numbers) :]
        inputs, out_of_range = {}, []
        patterns = list(self.string_patterns().values())
        for position, (column, _) in enumerate(self.vocabularies):
            index = categories[position]
            index = index if self.portable else _vocabulary_index(index, patterns[position])
            inputs[f"category_{position}"] = index[:, None]
            if column.is_closed:
                out_of_range.append(index == 0)
        if numbers:
            inputs["numbers"] = tf.stack(list(map(self._as_float32, numbers, self.numbers)), axis=1)
            out_of_range.append(self._any_out_of_range(inputs["numbers"]))
        return EncodedTensors(call_frozen(self.model, inputs), out_of_range)

    def _as_float32(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        """Turns sentinels into NaN and subtracts any offset, as `predict` does."""
        if column.sentinels:
            matches = tf.equal(values[:, None], tf.constant(column.sentinels, values.dtype))
            missing = tf.constant(np.nan, values.dtype)
            values = tf.where(tf.reduce_any(matches, axis=1), missing, values)
        offset = self.offsets.get(column.name)
        return tf.cast(values - offset, tf.float32) if offset else values

    def _any_out_of_range(self, numbers: tf.Tensor) -> tf.Tensor:
        """Marks the rows with a number that is far out of range, or blank for the first time."""
        offsets = [self.offsets.get(column.name, 0.0) for column in self.numbers]
        bounds = np.array([column.bounds for column in self.numbers]).T - offsets
        low, high = bounds.clip(-MAX_VALUE, MAX_VALUE).astype(np.float32)
        newly_blank = tf.math.is_nan(numbers) & [not column.has_blanks for column in self.numbers]
        return tf.reduce_any((numbers < low) | (numbers > high) | newly_blank, axis=1)


def _vocabulary_index(texts: tf.Tensor, patterns: dict[int, str]) -> tf.Tensor:
    bits = [
        bit * tf.cast(tf.strings.regex_full_match(texts, pattern), tf.int64)
        for bit, pattern in patterns.items()
    ]
    return tf.add_n(bits)
