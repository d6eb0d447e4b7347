"""From a source to what a run needs: its target, the encoded examples and their folds."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ensembles.config import machine
from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import Dataset, Examples, Split
from keras_ensembles.data.folds import Folds, balanced_rows, deal, find_groups
from keras_ensembles.data.images.symmetries import find_symmetries
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.data.overview import overview
from keras_ensembles.data.schema import TEXT
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.leakage import find_leakage
from keras_ensembles.ensemble.recipes.resolve import (
    ensemble_recipe,
    network_flags,
    resolve_folds,
    resolve_name,
)
from keras_ensembles.errors import InputError
from keras_ensembles.targets.kinds import fit_target
from keras_ensembles.targets.target import Target

_log = logging.getLogger(__name__)

_DIGITS_PER_CLASS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingData:
    source: Dataset  # With only the examples that are used, and the target's labels.
    target: Target
    encoder: Encoder
    train: Examples
    test: Examples | None
    folds: Folds
    overview: dict[str, str]
    shortcuts: Sequence[str] = ()

    def get_config(self) -> dict[str, Any]:
        """The part of a run's config that says how to read inputs and give answers."""
        return {
            "head": self.target.head.name,
            "schema": self.source.schema.get_config(),
            "target": self.target.get_config(),
            "encoder": self.encoder.kind,
            "preprocessing": self.encoder.get_config(),
            "understood": self.overview,
        }

    @functools.cached_property
    def summary(self) -> DataSummary:
        strata = self.target.strata(self.train.labels)
        return DataSummary(
            self.source.name,
            self.target.output_size,
            len(self.train),
            self.train.shape,
            self.folds.count,
            self.encoder.parts,
            find_symmetries(dataclasses.replace(self.train, labels=strata)),
            self.target.kind,
            self.encoder.class_names,
        )


def open_for(source: Source, settings: Settings) -> Dataset:
    """Opens `source`, with image files at the size that their recipe takes."""

    def side_for(own: int) -> int | None:
        return ensemble_recipe(resolve_name(settings, own), False).image_side(settings)

    if settings.backbone or settings.recipe == "pretrained":
        side_for(1)  # Mistakes in flags and weights show before any image is read.
    return open_dataset(source, settings, side_for=side_for)


def open_prepared(
    source: Source, settings: Settings, progress: ProgressCallback | None = None
) -> tuple[TrainingData, Settings]:
    """Also returns the settings, with the recipe decided."""
    machine.share_gpus()
    dataset = open_for(source, settings)
    settings = resolve_name(settings, dataset.side)
    if dataset.schema.names(TEXT) and not network_flags(settings):
        settings = dataclasses.replace(settings, networks=False)  # Thousands of inputs slow them.
    return prepare(dataset, settings, progress), settings


def prepare(
    dataset: Dataset, settings: Settings, progress: ProgressCallback | None = None
) -> TrainingData:
    """With `progress` there is a user to tell, who first gets what was read."""
    named, target = ensemble_recipe(settings, not dataset.side), fit_target(dataset, settings)
    dataset = with_subset(with_labels(dataset, target), target, settings)
    if len(dataset.train.labels) > named.most_examples:
        raise InputError(
            f"--recipe={settings.recipe} takes up to {named.most_examples:,} examples, and "
            f"{dataset.name} has {len(dataset.train.labels):,}. Draw fewer with "
            "--samples_per_class, or pass --recipe=tuned."
        )
    raws = [split.read_all() for split in dataset.splits]
    encoder = named.encoder(raws[0], dataset, settings)
    pictures: list[Any] = [encoder.pictures(raw) for raw in raws]
    strata = [target.strata(split.labels) for split in dataset.splits]
    groups, fresh, findings = find_groups(dataset, raws, pictures, np.hstack(strata))
    used = dataclasses.replace(
        dataset,
        test=dataset.test[fresh] if dataset.test and len(fresh) else None,
        schema=dataclasses.replace(dataset.schema.without_flags(), shape=encoder.shape),
    )
    rows = raws[0] if named.solving and not dataset.side else None
    folds = deal(strata[0], groups, resolve_folds(settings, bool(used.test)), settings.seed, rows)
    lines = target.overview(dataset.train.labels) | overview(used, findings)
    shortcuts = [] if dataset.published else find_leakage(used, raws[0], target, groups)
    for shortcut in shortcuts:
        _log.warning(shortcut)
    if progress:
        _log.info("\n".join(f"{heading + ':':<14}{text}" for heading, text in lines.items()))

    def examples(part: int, split: Split) -> Examples:
        inputs = encoder.encode(raws[part], progress or no_progress)
        content_hashes = None if encoder.is_exact else encoder.digests(raws[part], inputs)
        return Examples(inputs, split.labels, content_hashes, weights=split.weights)

    train = dataclasses.replace(examples(0, dataset.train), groups=groups)
    encoder, train = named.trimmed(encoder, train, settings)
    test = examples(1, dataset.test)[fresh] if dataset.test and used.test else None
    return TrainingData(used, target, encoder, train, test, folds, lines, shortcuts)


def with_labels(dataset: Dataset, target: Target) -> Dataset:
    """Its splits then hold the labels that members take."""
    train, *test = (dataclasses.replace(x, labels=target.read(dataset, x)) for x in dataset.splits)
    return dataclasses.replace(
        dataset, label_texts=target.names, train=train, test=test[0] if test else None
    )


def with_subset(dataset: Dataset, target: Target, settings: Settings) -> Dataset:
    per_class = settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DIGITS_PER_CLASS
    if per_class is None:
        return dataset
    rows = balanced_rows(dataset.train.labels, target.names, per_class, settings.seed)
    return dataclasses.replace(dataset, train=dataset.train[rows])


def no_progress(share: float, text: str) -> None:
    pass


def summarize(source: str, settings: Settings) -> DataSummary:
    """Sizes only. The papers' image sets are answered without reading or downloading them."""
    if source not in KNOWN_DATASETS:
        return prepare(open_dataset(source, settings), settings).summary
    (height, width, channels), classes = KNOWN_DATASETS[source]
    shape = (settings.image_size or height, settings.image_size or width, channels)
    return DataSummary(source, classes, classes * (settings.samples_per_class or 1), shape)
