"""A table's columns as the inputs of an export."""

import re
from collections.abc import Iterable

import tensorflow as tf

from keras_ensembles.data.tables.table_values import MISSING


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


def category_pattern(chosen: Iterable[str], known: list[str]) -> str:
    """For RE2: the cells that `predict` reads as one of the `chosen` among the `known` texts."""
    spellings = set(chosen)
    spellings |= MISSING - set(known) if "" in spellings else set()
    escaped = (
        "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in x) for x in sorted(spellings)
    )
    return rf"(?i)[\s\pZ]*(?:{'|'.join(escaped)})[\s\pZ]*"


def as_category(cells: tf.Tensor, known: list[str]) -> tf.Tensor:
    """As `predict` reads text: without outer spaces, in lower case, and "" for what is missing."""
    text = tf.strings.lower(tf.strings.strip(cells), "utf-8")
    markers = sorted(MISSING - set(known)) or [""]
    return tf.where(tf.reduce_any(text[:, None] == tf.constant(markers), axis=1), "", text)
