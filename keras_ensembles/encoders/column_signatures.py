"""A table's columns as the inputs of an export."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from keras_ensembles.data.schema import Column
from keras_ensembles.data.tables.categories import category_pattern
from keras_ensembles.data.tables.number_parsing import LARGEST


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """Each column's name in a signature, where only lower-case ASCII identifiers are safe."""
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"[^a-z0-9]+", "_", column.lower()).strip("_")
        name = name if name[:1].isalpha() and name != "self" else f"column_{name}".strip("_")
        while name in names.values():
            name += "_"
        names[column] = name
    return names


def place_patterns(column: Column, known: list[str]) -> dict[int, str]:
    """A regular expression for each binary digit of a text's place among the `known`, from 1.

    TensorFlow and ONNX both have RE2, while their ways to lower a text's case differ.
    """
    bits = (2**power for power in range(len(known).bit_length()))
    return {
        bit: category_pattern(column, {x for at, x in enumerate(known, 1) if at & bit})
        for bit in bits
    }


def as_place(texts: tf.Tensor, patterns: dict[int, str]) -> tf.Tensor:
    digits = (
        bit * tf.cast(tf.strings.regex_full_match(texts, x), tf.int64)
        for bit, x in patterns.items()
    )
    return tf.add_n(list(digits))


def as_number(values: tf.Tensor, column: Column, offset: float) -> tf.Tensor:
    """As `predict` has it: a placeholder is a blank, and a large offset is taken off first."""
    if column.sentinels:
        blank = tf.equal(values[:, None], tf.constant(column.sentinels, values.dtype))
        values = tf.where(tf.reduce_any(blank, axis=1), tf.constant(np.nan, values.dtype), values)
    return tf.cast(values - offset, tf.float32) if offset else values


def any_odd(numbers: tf.Tensor, columns: Sequence[Column], offsets: Sequence[float]) -> tf.Tensor:
    """As `row_notes` has it: a number is far out of range, or blank for the first time."""
    bounds = np.array([column.bounds for column in columns]).T - offsets
    low, high = bounds.clip(-LARGEST, LARGEST).astype(np.float32)
    first_blank = tf.math.is_nan(numbers) & [not column.has_blanks for column in columns]
    return tf.reduce_any((numbers < low) | (numbers > high) | first_blank, axis=1)
