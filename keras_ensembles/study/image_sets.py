"""Image sets as experiments need them: with a pool to draw from, and a test split."""

import dataclasses
import functools

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.sources.labelled import Dataset, Split
from keras_ensembles.training.prepared import open_for


def with_test_halves(dataset: Dataset) -> Dataset:
    """A set that has no test split gives the later half of each class for one."""
    if dataset.test:
        return dataset
    labels = dataset.train.labels
    halves = zip(
        *(np.array_split(np.flatnonzero(labels == x), 2) for x in np.unique(labels)), strict=True
    )
    pool, test = (dataset.train[np.sort(np.concatenate(half))] for half in halves)
    return dataclasses.replace(dataset, train=pool, test=test)


@functools.lru_cache(maxsize=1)
def with_test_split(source: str, settings: Settings, most: int | None) -> Dataset:
    """Of a larger test split than `most`, evenly spaced examples are kept."""
    dataset = with_test_halves(open_for(source, settings))
    test = dataset.test
    assert test
    count = len(test.labels)
    test = test[np.linspace(0, count, min(most or count, count), endpoint=False).astype(int)]
    test = Split(test.labels, test.read_all().__getitem__)
    return dataclasses.replace(dataset, test=test, published=True)
