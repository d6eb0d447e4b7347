"""Reads a `tf.data.Dataset` into memory, as inputs and labels.

TensorFlow is imported only once a data set has been passed, so other inputs are read without it.
"""

from __future__ import annotations

import hashlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keras_ensembles.data.images.image_files import IMAGE_SUFFIX
from keras_ensembles.data.images.image_formats import needs_viewer
from keras_ensembles.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf

_COMPARED_EXAMPLES = 32  # Two passes are compared on this many, to see whether they agree.
# These steps of a pipeline change neither its examples nor which of them it holds.
_NEUTRAL_STEPS = ("Batch", "Unbatch", "Rebatch", "Prefetch", "Cache", "Shuffle", "Options")

Example = tuple[Any, ...]  # This has the inputs, and then any label.


def is_dataset(value: object) -> bool:
    """Returns whether the value is a `tf.data.Dataset`, without importing TensorFlow."""
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and isinstance(value, tensorflow.data.Dataset)


def labelled_examples(dataset: tf.data.Dataset, multi_label: bool) -> tuple[Any, Any]:
    """Returns the inputs, and the labels or None. Class indices become the `class_names`.

    A shuffled data set is sorted, so that the same call resumes a run.
    """
    names = getattr(_origin(dataset), "class_names", None)
    if (examples := _file_examples(dataset)) is not None:
        examples.sort(key=lambda example: example[0])
    elif not _is_repeatable(dataset, examples := _all_examples(dataset)):
        examples.sort(key=_content_hash)
    inputs = _as_inputs([example[0] for example in examples])
    if len(examples[0]) == 1:
        return inputs, None
    labels = np.array([example[1] for example in examples])
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim == 2 and multi_label:
        return inputs, pd.DataFrame(labels, columns=names)
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if names and labels.ndim == 1 and np.isin(labels, range(len(names))).all():
        labels = np.array(names)[labels.astype(int)]
    return inputs, labels


def unlabelled_examples(dataset: tf.data.Dataset) -> Any:
    """Returns the inputs in the data set's order, without any labels.

    The files of a shuffled data set are sorted, since `predict` names the file of each row.
    """
    if (files := _file_examples(dataset)) is not None:
        paths = [example[0] for example in files]
        return sorted(paths) if _is_shuffled(dataset) else paths
    check_fixed_order(dataset)
    return _as_inputs([example[0] for example in _all_examples(dataset)])


def check_fixed_order(inputs: Any) -> None:
    """Raises an InputError for a data set whose examples cannot be matched by their position."""
    if not is_dataset(inputs):
        return
    first = list(itertools.islice(_examples(inputs), _COMPARED_EXAMPLES))
    if _is_shuffled(inputs) or not _is_repeatable(inputs, first):
        raise InputError(
            "The data set is shuffled, or differs from one pass to the next, so rows cannot be "
            "matched to its examples. Build it with shuffle=False, and without augmentation."
        )


def _steps(dataset: tf.data.Dataset) -> Iterator[tf.data.Dataset]:
    """Yields the data set, and then every data set that it was made from."""
    yield dataset
    for earlier in dataset._inputs():
        yield from _steps(earlier)


def _is_step(dataset: tf.data.Dataset, *kinds: str) -> bool:
    return type(dataset).__name__.lstrip("_").removeprefix("Parallel").startswith(kinds)


def _is_shuffled(dataset: tf.data.Dataset) -> bool:
    return any(_is_step(step, "Shuffle") for step in _steps(dataset))


def _origin(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the data set that Keras made from a folder, if only neutral steps have followed."""
    return next(
        step
        for step in _steps(dataset)
        if hasattr(step, "file_paths") or not _is_step(step, *_NEUTRAL_STEPS)
    )


def _file_examples(dataset: tf.data.Dataset) -> list[Example] | None:
    """Returns the paths and any labels of an `image_dataset_from_directory`, or else None.

    Raises:
        InputError: If another pipeline decodes image files, and gets other pixels than `predict`.
    """
    listing = next(filter(_lists_images, _steps(dataset)), None)
    if listing is None or getattr(_parts(dataset.element_spec)[0], "dtype", None) == "string":
        return None
    examples = _all_examples(listing)
    if hasattr(_origin(dataset), "file_paths"):
        return examples
    if path := next((x[0] for x in examples if needs_viewer(Path(x[0]))), None):
        raise InputError(
            f"TensorFlow decodes {path} without its EXIF rotation, colour profile or transparency, "
            "which `predict` applies to a file. Pass the folder, `(paths, labels)`, or the result "
            "of `image_dataset_from_directory` without a `map`."
        )
    return None


def _lists_images(dataset: tf.data.Dataset) -> bool:
    """Returns whether each element is one image file's path, with or without a label."""
    import tensorflow as tf

    if _parts(dataset.element_spec)[0] != tf.TensorSpec((), tf.string):
        return False
    first = (_parts(x)[0].decode(errors="replace") for x in dataset.take(1).as_numpy_iterator())
    return any(map(IMAGE_SUFFIX.search, first))


def _all_examples(dataset: tf.data.Dataset) -> list[Example]:
    import tensorflow as tf

    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The data set has no end. Leave out its `repeat()`.")
    if not (examples := list(_examples(dataset))):
        raise InputError("The data set is empty. Pass one with examples.")
    return examples


def _examples(dataset: tf.data.Dataset) -> Iterator[Example]:
    """Yields each example's input and any label, as NumPy values."""
    import tensorflow as tf

    specs = _parts(dataset.element_spec)
    if len(specs) > 2 or not all(isinstance(x, tf.TensorSpec) for x in tf.nest.flatten(specs)):
        raise InputError(
            "A data set yields inputs or `(inputs, labels)`, as dense tensors and without sample "
            f"weights. Received: {dataset.element_spec}."
        )
    is_batched = _is_batched(specs)

    def converted(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    for element in map(_parts, dataset.as_numpy_iterator()):
        arrays = tf.nest.flatten(element)
        for values in zip(*arrays, strict=True) if is_batched else [arrays]:
            yield tf.nest.pack_sequence_as(element, list(map(converted, values)))


def _parts(element: Any) -> Example:
    return tuple(element) if isinstance(element, tuple) else (element,)


def _is_batched(specs: Example) -> bool:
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


def _is_repeatable(dataset: tf.data.Dataset, examples: list[Example]) -> bool:
    again = itertools.islice(_examples(dataset), _COMPARED_EXAMPLES)
    return all(_content_hash(a) == _content_hash(b) for a, b in zip(again, examples, strict=False))


def _content_hash(example: Example) -> bytes:
    import tensorflow as tf

    content = b"".join(np.asarray(value).tobytes() for value in tf.nest.flatten(example))
    return hashlib.sha256(content).digest()


def _as_inputs(values: list[Any]) -> Any:
    if isinstance(values[0], tuple):
        raise InputError("Name a data set's several inputs, as in `{'age': age, 'note': note}`.")
    if isinstance(values[0], dict):
        return pd.DataFrame(values)
    return np.stack(values) if np.ndim(values[0]) == 1 else values
