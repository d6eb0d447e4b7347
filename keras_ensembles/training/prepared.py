"""From an open data set to what a run needs: the subset, its folds and the test examples."""

import dataclasses
import functools
import logging
from typing import Any

from keras_ensembles.config import machine
from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.encoders.kinds import ENCODERS, Encoder
from keras_ensembles.errors import InputError
from keras_ensembles.recipes.resolve import named_recipe, resolve_name, weighs_by_folds
from keras_ensembles.sources.folds import Folds, deal, find_groups
from keras_ensembles.sources.labelled import Dataset, Examples, Split, row_digests
from keras_ensembles.sources.labels import check_classes
from keras_ensembles.sources.opening import Source, open_dataset
from keras_ensembles.sources.sampling import balanced_rows
from keras_ensembles.sources.symmetries import find_symmetries
from keras_ensembles.sources.understood import understood

_log = logging.getLogger(__name__)

_DIGITS_PER_CLASS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Prepared:
    source: Dataset  # With only the examples that are used.
    encoder: Encoder
    train: Examples
    test: Examples | None
    folds: Folds
    understood: dict[str, str]

    @functools.cached_property
    def summary(self) -> DataSummary:
        name, classes = self.source.name, len(self.source.class_names)
        return DataSummary(
            name,
            classes,
            len(self.train),
            self.train.shape,
            self.folds.count,
            self.encoder.parts,
            find_symmetries(self.train),
        )


def open_for(source: Source, settings: Settings) -> Dataset:
    """Opens `source` with image files at the size that the recipe's encoder takes."""
    if settings.backbone or settings.recipe == "pretrained":  # Mistakes come before a download.
        resolve_name(settings, is_table=False)
    kind, options = named_recipe(settings).encoder(is_table=False)
    return open_dataset(source, settings, side=ENCODERS[kind].image_side(settings, **options))


def open_prepared(
    source: Source, settings: Settings, progress: ProgressCallback | None = None
) -> tuple[Prepared, Settings]:
    """Also returns the settings, with the recipe decided."""
    machine.share_gpus()
    dataset = open_for(source, settings)
    settings = resolve_name(settings, dataset.is_table)
    data = prepare(dataset, settings, progress)
    return data, dataclasses.replace(settings, **dataset.settled)


def prepare(
    dataset: Dataset, settings: Settings, progress: ProgressCallback | None = None
) -> Prepared:
    """With `progress` there is a user to tell, who first gets what was understood."""
    kind, options = named_recipe(settings).encoder(dataset.is_table)
    dataset = with_subset(dataset, settings)
    if (most := ENCODERS[kind].most_examples) and len(dataset.train.labels) > most:
        raise InputError(
            f"--recipe={settings.recipe} takes up to {most:,} examples, and {dataset.name} has "
            f"{len(dataset.train.labels):,}. Draw fewer with --samples_per_class."
        )
    raws = [split.read_all() for split in (dataset.train, dataset.test) if split]
    encoder: Encoder = ENCODERS[kind].fit(raws[0], settings, **options)
    pictures: list[Any] = [encoder.pictures(raw) for raw in raws]
    groups, fresh, findings = find_groups(dataset, raws, pictures, settings)
    used = dataclasses.replace(
        dataset, test=dataset.test[fresh] if dataset.test and len(fresh) else None
    )
    folds = deal(used, groups, settings, weighs_by_folds(settings, dataset.is_table))
    lines = understood(used, encoder.layout, getattr(raws[0], "columns", ()), findings)
    if progress:
        _log.info("\n".join(f"{heading + ':':<14}{text}" for heading, text in lines.items()))

    def examples(part: int, split: Split) -> Examples:
        origins = None if encoder.is_exact else row_digests(pictures[part])
        inputs = encoder.encode(raws[part], progress or silent)
        return Examples(inputs, split.labels, origins, weights=split.weights)

    train = dataclasses.replace(examples(0, dataset.train), groups=groups)
    test = examples(1, dataset.test)[fresh] if dataset.test and used.test else None
    return Prepared(used, encoder, train, test, folds, lines)


def with_subset(dataset: Dataset, settings: Settings) -> Dataset:
    per_class = settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DIGITS_PER_CLASS
    check_classes(dataset, settings.reading_version)
    rows = balanced_rows(dataset, per_class, settings.seed)
    return dataclasses.replace(dataset, train=dataset.train[rows])


def silent(share: float, text: str) -> None:
    pass


def summarize(source: str, settings: Settings) -> DataSummary:
    """Sizes only. The papers' image sets are answered without reading or downloading them."""
    if source not in KNOWN_DATASETS:
        return prepare(open_dataset(source, settings), settings).summary
    (height, width, channels), classes = KNOWN_DATASETS[source]
    shape = (settings.image_size or height, settings.image_size or width, channels)
    return DataSummary(source, classes, classes * (settings.samples_per_class or 1), shape)
