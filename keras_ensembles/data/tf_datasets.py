"""Reads a `tf.data.Dataset` into memory, as inputs and labels.

TensorFlow is imported only once a data set has been passed, so other inputs are read without it.
"""

from __future__ import annotations

import hashlib
import itertools
import logging
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keras_ensembles.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf

_log = logging.getLogger(__name__)

_COMPARED_EXAMPLES = 32  # Two passes are compared on this many, to see whether they agree.


def is_dataset(value: object) -> bool:
    """Returns whether the value is a `tf.data.Dataset`, without importing TensorFlow."""
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and isinstance(value, tensorflow.data.Dataset)


def labelled_examples(dataset: tf.data.Dataset, multi_label: bool) -> tuple[Any, Any]:
    """Returns the inputs, and the labels or None. Class indices become the `class_names`.

    A shuffled data set is sorted by its content, so that the same call resumes a run.
    """
    examples = _all_examples(dataset)
    if not _is_repeatable(dataset, examples):
        examples.sort(key=_content_hash)
    inputs = _as_inputs([example[0] for example in examples])
    if len(examples[0]) == 1:
        return inputs, None
    labels = np.array([example[1] for example in examples])
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    names = getattr(dataset, "class_names", None)
    if labels.ndim == 2 and multi_label:
        return inputs, pd.DataFrame(labels, columns=names)
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if names and labels.ndim == 1 and np.isin(labels, range(len(names))).all():
        labels = np.array(names)[labels.astype(int)]
    return inputs, labels


def unlabelled_examples(dataset: tf.data.Dataset) -> Any:
    """Returns the inputs in the data set's order, without any labels.

    A row number says nothing about a shuffled data set, so its files are named if it lists them.
    """
    first = list(itertools.islice(_examples(dataset), _COMPARED_EXAMPLES))
    if not _is_repeatable(dataset, first):
        if paths := getattr(dataset, "file_paths", None):
            return sorted(paths)
        _log.warning(
            "The data set differs from one pass to the next, so the rows of the result cannot be "
            "matched to its examples. Build it without shuffling or augmentation."
        )
    return _as_inputs([example[0] for example in _all_examples(dataset)])


def _all_examples(dataset: tf.data.Dataset) -> list[tuple[Any, ...]]:
    import tensorflow as tf

    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The data set has no end. Leave out its `repeat()`.")
    if not (examples := list(_examples(dataset))):
        raise InputError("The data set is empty. Pass one with examples.")
    return examples


def _examples(dataset: tf.data.Dataset) -> Iterator[tuple[Any, ...]]:
    """Yields each example's input and any label, as NumPy values."""
    import tensorflow as tf

    specs = _parts(dataset.element_spec)
    if len(specs) > 2 or not all(isinstance(x, tf.TensorSpec) for x in tf.nest.flatten(specs)):
        raise InputError(
            "A data set yields inputs or `(inputs, labels)`, as dense tensors and without sample "
            f"weights. Received: {dataset.element_spec}."
        )
    is_batched = _is_batched(specs)
    # `image_dataset_from_directory` gives floats from 0 to 255, which take four times the memory.
    has_8_bits = hasattr(dataset, "file_paths")

    def converted(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        is_8_bit_image = has_8_bits and value.ndim == 3
        return np.rint(value.clip(0, 255)).astype(np.uint8) if is_8_bit_image else value

    for element in map(_parts, dataset.as_numpy_iterator()):
        arrays = tf.nest.flatten(element)
        for values in zip(*arrays, strict=True) if is_batched else [arrays]:
            yield tf.nest.pack_sequence_as(element, list(map(converted, values)))


def _parts(element: Any) -> tuple[Any, ...]:
    return tuple(element) if isinstance(element, tuple) else (element,)


def _is_batched(specs: tuple[Any, ...]) -> bool:
    """Tells from the shapes whether an element holds several examples."""
    import tensorflow as tf

    tensors = tf.nest.flatten(specs)
    if any(x.shape.rank is None for x in tensors):
        raise InputError("The data set's shapes are unknown. Set them with `tf.ensure_shape`.")
    if any(x.shape.rank == 0 for x in tensors):
        return False
    shape = tensors[0].shape
    if isinstance(specs[0], dict) or tensors[0].dtype == tf.string:
        return True
    # Otherwise one example is a row of numbers, or an image with its channels.
    return not (shape.rank == 1 or (shape.rank == 3 and shape[-1] in (1, 3)))


def _is_repeatable(dataset: tf.data.Dataset, examples: list[tuple[Any, ...]]) -> bool:
    again = itertools.islice(_examples(dataset), _COMPARED_EXAMPLES)
    return all(_content_hash(a) == _content_hash(b) for a, b in zip(again, examples, strict=False))


def _content_hash(example: tuple[Any, ...]) -> bytes:
    import tensorflow as tf

    content = b"".join(np.asarray(value).tobytes() for value in tf.nest.flatten(example))
    return hashlib.sha256(content).digest()


def _as_inputs(values: list[Any]) -> Any:
    if isinstance(values[0], tuple):
        raise InputError("Name a data set's several inputs, as in `{'age': age, 'note': note}`.")
    if isinstance(values[0], dict):
        return pd.DataFrame(values)
    return np.stack(values) if np.ndim(values[0]) == 1 else values
