"""Gives a data set the labels and the examples that a run trains on."""

import dataclasses

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.splitting import balanced_rows
from keras_ensembles.targets.target import Target

_DEFAULT_DIGITS_PER_CLASS = 10


def as_trained_on(dataset: Dataset, target: Target, settings: Settings) -> Dataset:
    """Converts the labels to the form that members take, and applies `--samples_per_class`."""
    converted = dataset.map_splits(lambda x: dataclasses.replace(x, labels=target.read(dataset, x)))
    train, per_class = converted.train, settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DEFAULT_DIGITS_PER_CLASS
    if per_class is not None:
        train = train[balanced_rows(train.labels, target.names, per_class, settings.seed)]
    return dataclasses.replace(converted, train=train, label_texts=target.names)
