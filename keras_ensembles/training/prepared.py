"""From an open data set to what a run needs: the subset, its folds and the test examples."""

import dataclasses
import logging

import numpy as np

from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.kinds import ENCODERS, Encoder
from keras_ensembles.errors import InputError
from keras_ensembles.recipes.resolve import named_recipe
from keras_ensembles.sources.folds import Folds, deal
from keras_ensembles.sources.labelled import Dataset, Examples
from keras_ensembles.sources.opening import open_dataset
from keras_ensembles.sources.sampling import balanced_rows

_log = logging.getLogger(__name__)

_DIGITS_PER_CLASS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Prepared:
    source: Dataset  # With only the examples that are used.
    encoder: Encoder
    train: Examples
    test: Examples | None
    folds: Folds

    @property
    def summary(self) -> DataSummary:
        name, classes = self.source.name, len(self.source.class_names)
        return DataSummary(name, classes, len(self.train), self.train.shape, self.folds.count)


def prepare(dataset: Dataset, settings: Settings) -> Prepared:
    per_class = settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DIGITS_PER_CLASS
    _check_classes(dataset)
    subset = dataset.train[balanced_rows(dataset, per_class, settings.seed)]
    raw = subset.read_all()
    kind, options = named_recipe(settings).encoder(dataset.is_table)
    encoder = ENCODERS[kind].fit(raw, settings, **options)
    train, test = Examples(encoder.encode(raw), subset.labels), None
    if dataset.test:
        test = Examples(encoder.encode(dataset.test.read_all()), dataset.test.labels)
    folds, fresh = deal(dataset, subset, train, test, settings)
    tested = dataset.test[fresh] if dataset.test and len(fresh) else None
    used = dataclasses.replace(dataset, train=subset, test=tested)
    return Prepared(used, encoder, train, test[fresh] if test and tested else None, folds)


def summarize(source: str, settings: Settings) -> DataSummary:
    """Sizes only. The papers' image sets are answered without reading or downloading them."""
    if source not in KNOWN_DATASETS:
        return prepare(open_dataset(source, settings), settings).summary
    (height, width, channels), classes = KNOWN_DATASETS[source]
    shape = (settings.image_size or height, settings.image_size or width, channels)
    return DataSummary(source, classes, classes * (settings.samples_per_class or 1), shape)


def _check_classes(dataset: Dataset) -> None:
    counts = np.bincount(dataset.train.labels, minlength=len(dataset.class_names))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{dataset.name} has only one class, {dataset.class_names[counts.argmax()]!r}, and "
            "needs two or more. For images, pass the folder that directly holds the class folders."
        )
    if dataset.published:
        return
    if not counts.all():
        raise InputError(
            f"Class {dataset.class_names[counts.argmin()]!r} has no training example. Add some, or "
            "check how the splits spell it."
        )
    if len(counts) > 20 and np.mean(counts == 1) > 0.5:
        raise InputError(
            f"Most of the {len(counts)} labels occur once, so they seem to be measurements or "
            "names. Choose a column of classes with --label_column."
        )
    if single := [dataset.class_names[label] for label in np.flatnonzero(counts == 1)]:
        _log.warning("These classes have one example, too few to learn and to check: %s.", single)
