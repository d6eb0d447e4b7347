"""The image sets of the experiments on pre-trained members, each with a pool and a test split."""

import dataclasses
import functools

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.sources.labelled import Dataset, Split
from keras_ensembles.training.prepared import open_for


@functools.lru_cache(maxsize=1)
def with_test_split(source: str, settings: Settings, most: int | None) -> Dataset:
    """A set that has no test split gives the later half of each class for one.

    Of a larger test split than `most`, evenly spaced examples are kept.
    """
    dataset = open_for(source, settings)
    pool, test = dataset.train, dataset.test
    if test is None:
        classes = (np.flatnonzero(pool.labels == label) for label in np.unique(pool.labels))
        halves = zip(*(np.array_split(rows, 2) for rows in classes), strict=True)
        pool, test = (dataset.train[np.sort(np.concatenate(half))] for half in halves)
    count = len(test.labels)
    test = test[np.linspace(0, count, min(most or count, count), endpoint=False).astype(int)]
    test = Split(test.labels, test.read_all().__getitem__)
    return dataclasses.replace(dataset, train=pool, test=test, published=True)
