"""The seeded, balanced subset."""

import numpy as np

from keras_ensembles.errors import InputError
from keras_ensembles.sources.labelled import Dataset


def balanced_rows(dataset: Dataset, samples_per_class: int | None, seed: int) -> np.ndarray:
    """Ascending training rows, as many from each class. A larger subset holds a smaller one."""
    labels = dataset.train.labels
    if samples_per_class is None:
        return np.arange(len(labels))
    counts = np.bincount(labels, minlength=len(dataset.class_names))
    if counts.min() < samples_per_class:
        raise InputError(
            f"Class {dataset.class_names[counts.argmin()]!r} of {dataset.name} has only "
            f"{counts.min()} training examples. Set --samples_per_class to {counts.min()} or "
            f"less. Received: {samples_per_class}."
        )
    classes = shuffled_classes(labels, seed)
    return np.sort(np.concatenate([rows[:samples_per_class] for rows in classes]))


def shuffled_classes(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    # RandomState is the one generator whose stream NumPy promises never to change.
    return [
        np.random.RandomState([seed, label]).permutation(np.flatnonzero(labels == label))
        for label in np.unique(labels)
    ]
