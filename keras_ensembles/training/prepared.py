"""From an open data set to what a run needs: the subset, its folds and the test examples."""

import dataclasses
import logging
from typing import Any

import numpy as np

from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.encoders.kinds import ENCODERS, Encoder
from keras_ensembles.errors import InputError
from keras_ensembles.recipes.resolve import has_solved, named_recipe, resolve_name
from keras_ensembles.sources.folds import Folds, deal
from keras_ensembles.sources.labelled import Dataset, Examples, Split, row_digests
from keras_ensembles.sources.opening import Source, open_dataset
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
        return DataSummary(
            name, classes, len(self.train), self.train.shape, self.folds.count, self.encoder.parts
        )


def open_for(source: Source, settings: Settings) -> Dataset:
    """Opens `source` with image files at the size that the recipe's encoder takes."""
    kind, options = named_recipe(resolve_name(settings, is_table=False)).encoder(is_table=False)
    return open_dataset(source, settings, side=ENCODERS[kind].image_side(settings, **options))


def open_prepared(
    source: Source, settings: Settings, progress: ProgressCallback | None = None
) -> tuple[Prepared, Settings]:
    """Also returns the settings, with the recipe decided."""
    dataset = open_for(source, settings)
    settings = resolve_name(settings, dataset.is_table)
    return prepare(dataset, settings, progress), settings


def prepare(
    dataset: Dataset, settings: Settings, progress: ProgressCallback | None = None
) -> Prepared:
    kind, options = named_recipe(settings).encoder(dataset.is_table)
    subset = training_subset(dataset, settings)
    if (most := ENCODERS[kind].most_examples) and len(subset.labels) > most:
        raise InputError(
            f"--recipe={settings.recipe} takes up to {most:,} examples, and {dataset.name} has "
            f"{len(subset.labels):,}. Draw fewer with --samples_per_class."
        )
    raws = [split.read_all() for split in (subset, dataset.test) if split]
    encoder: Encoder = ENCODERS[kind].fit(raws[0], settings, **options)
    pictures: list[Any] = [encoder.pictures(raw) for raw in raws]
    folds, fresh = deal(dataset, subset, raws, pictures, settings, needed=has_solved(settings))

    def examples(part: int, split: Split) -> Examples:
        origins = None if encoder.is_exact else row_digests(pictures[part])
        return Examples(encoder.encode(raws[part], progress or _silent), split.labels, origins)

    train = dataclasses.replace(examples(0, subset), groups=folds.groups)
    if dataset.test is None or not len(fresh):
        return Prepared(
            dataclasses.replace(dataset, train=subset, test=None), encoder, train, None, folds
        )
    used = dataclasses.replace(dataset, train=subset, test=dataset.test[fresh])
    return Prepared(used, encoder, train, examples(1, dataset.test)[fresh], folds)


def training_subset(dataset: Dataset, settings: Settings) -> Split:
    per_class = settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DIGITS_PER_CLASS
    _check_classes(dataset)
    return dataset.train[balanced_rows(dataset, per_class, settings.seed)]


def _silent(share: float, text: str) -> None:
    pass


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
