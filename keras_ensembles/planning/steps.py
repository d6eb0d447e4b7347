"""Takes a data set from its source to encoded examples in folds."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import Examples, Features
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.grouping import find_groups
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.data.overview import overview
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.splitting import Splitter, balanced_rows, make_folds
from keras_ensembles.data.tables.duplicate_rows import content_order
from keras_ensembles.data.tables.schema_inference import declared_kinds
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.errors import InputError
from keras_ensembles.planning.leakage import find_leakage, recoded_labels
from keras_ensembles.planning.recipes import resolve
from keras_ensembles.planning.recipes.ensemble_recipe import EncodedSplit, EnsembleRecipe
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.selection.inputs import useless_inputs
from keras_ensembles.selection.time_validation import choose_folds, requested_time_column
from keras_ensembles.targets.kinds import fit_target
from keras_ensembles.targets.target import Target

_log = logging.getLogger(__name__)

_DEFAULT_DIGITS_PER_CLASS = 10
_MANY_IMAGES = 1000
_IMAGES_PER_PART = 100


def open_for_training(source: Source, settings: Settings) -> Dataset:
    """Opens `source`, with any image files at the size that the run's recipe takes."""
    choose_image_size = functools.partial(resolve.resolve_image_size, settings)
    if settings.backbone or settings.recipe == "pretrained":
        choose_image_size(1)  # This shows mistakes in flags and weights before any image is read.
    return open_dataset(source, settings, choose_image_size=choose_image_size)


def open_prepared(
    source: Source,
    settings: Settings,
    progress: ProgressCallback | None = None,
    earlier: dict[str, Any] | None = None,
) -> tuple[TrainingData, Settings]:
    """Returns the prepared data, and the settings with the recipe decided."""
    machine.share_gpus()
    dataset = open_for_training(source, settings)
    settings = resolve.resolve_settings(settings, dataset)
    return prepare(dataset, settings, progress, earlier), settings


def prepare(
    dataset: Dataset,
    settings: Settings,
    progress: ProgressCallback | None = None,
    earlier: dict[str, Any] | None = None,
) -> TrainingData:
    """Fits the target and the encoders, assigns the folds, and chooses the inputs.

    With `progress` there is a user watching, who is told what was read before the slow encoding.
    `earlier` is the config of the run that is being resumed, if there is one.
    """
    recipe = resolve.ensemble_recipe(settings, dataset.schema)
    recipe = recipe.resuming(earlier) if earlier else recipe
    target = fit_target(dataset, settings)
    dataset = with_subset(with_target_labels(dataset, target), target, settings)
    if (size := len(dataset.train.labels)) > recipe.max_examples:
        raise InputError(
            f"--recipe={settings.recipe} takes up to {recipe.max_examples:,} examples, and "
            f"{dataset.name} has {size:,}. Draw fewer with --samples_per_class, or pass "
            "--recipe=tuned."
        )
    dataset = dataset.without_inputs(recipe.unsupported_inputs(dataset.schema, settings))
    frames = [_read(split, progress or no_progress) for split in dataset.splits]
    requested_time_column(frames[0], settings)  # This shows a mistake before the slow encoding.
    recoded = recoded_labels(_optional_inputs(recipe, dataset, settings), frames[0], dataset)
    dataset = dataset.without_inputs(dict.fromkeys(recoded, "it is the label under another name"))
    frames = [frame.drop(columns=recoded) for frame in frames]

    preprocessor = recipe.fit_preprocessor(frames[0], dataset, settings)
    strata = [target.strata(split.labels) for split in dataset.splits]
    if progress and dataset.image_size and size >= _MANY_IMAGES:
        _log.info("Looking for near-duplicates among the images.")
    canonical_frames = list(map(preprocessor.canonical_inputs, frames))
    groups, test_rows, duplicates = find_groups(dataset, canonical_frames, np.hstack(strata))
    dataset = dataclasses.replace(
        dataset,
        test=dataset.test[test_rows] if dataset.test and len(test_rows) else None,
        schema=_fitted_schema(dataset.schema, preprocessor),
    )
    splitter = Splitter(resolve.resolve_folds(settings, bool(dataset.test)), settings.seed)
    order = content_order(frames[0], strata[0]) if recipe.folds_ignore_row_order else None
    folds = make_folds(splitter, strata[0], groups, order)

    def describe(dataset: Dataset) -> dict[str, str]:
        return target.overview(dataset.train.labels) | overview(dataset, duplicates)

    leakage = [] if dataset.published else find_leakage(dataset, frames[0], target, groups)
    for finding in leakage:
        _log.warning(finding)
    if progress:
        _log.info("\n".join(f"{key + ':':<14}{text}" for key, text in describe(dataset).items()))

    unencoded = EncodedSplit(dataset, frames[0], groups, {})
    preprocessor, (dataset, frames[0], _, features) = recipe.encode(
        preprocessor, unencoded, target, settings, progress or no_progress
    )
    dataset = dataclasses.replace(dataset, schema=_fitted_schema(dataset.schema, preprocessor))
    selected = preprocessor
    candidates = Examples(features, dataset.train.labels, None, groups, dataset.train.weights)
    if settings.time_column or (recipe.detects_drift and not dataset.published):
        targets = target.head.regression_targets(dataset.train.labels, target.output_size)
        folds = choose_folds(
            folds, frames[0], lambda: selected.embedding(features), targets, settings
        )
    if optional := _optional_inputs(recipe, dataset, settings):
        useless = useless_inputs(optional, selected, frames[0], candidates, target, settings.seed)
        dataset = dataset.without_inputs(dict.fromkeys(useless, "no gain in cross-validation"))
        selected = selected.select(dataset.schema.names())
        dropped = f" Cross-validation shows no gain from: {listed(useless)}." if useless else ""
        _log.info("Inputs used: %s.%s", listed(dataset.schema.names()), dropped)

    if folds.time_column and recipe.detects_drift:
        selected = selected.with_time_column(folds.time_column)

    def examples(split: Split, rows: pd.DataFrame, features: Features) -> Examples:
        hashes = None if selected.is_exact else selected.content_hashes(rows, features, schema)
        return Examples(features, split.labels, hashes, weights=split.weights)

    schema, test = dataset.schema, None
    features = selected.encode_reusing(frames[0], preprocessor, features)
    train = dataclasses.replace(examples(dataset.train, frames[0], features), groups=groups)
    if dataset.test:
        is_at_read_size = schema.shape == unencoded.dataset.schema.shape
        rows = frames[1].iloc[test_rows] if is_at_read_size else dataset.test.read_all()
        test = examples(dataset.test, rows, selected.encode(rows, progress or no_progress))
    return TrainingData(
        dataset, recipe, target, selected, train, test, folds, describe(dataset), leakage
    )


def with_target_labels(dataset: Dataset, target: Target) -> Dataset:
    """Returns the data set with the labels in the form that members train on."""
    converted = dataset.map_splits(lambda x: dataclasses.replace(x, labels=target.read(dataset, x)))
    return dataclasses.replace(converted, label_texts=target.names)


def with_subset(dataset: Dataset, target: Target, settings: Settings) -> Dataset:
    """Applies `--samples_per_class` to the training split."""
    per_class = settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DEFAULT_DIGITS_PER_CLASS
    if per_class is None:
        return dataset
    rows = balanced_rows(dataset.train.labels, target.names, per_class, settings.seed)
    return dataclasses.replace(dataset, train=dataset.train[rows])


def no_progress(share: float, text: str) -> None:
    """A progress callback that shows nothing. Passing it still turns the feature cache on."""


def summarize(source: str, settings: Settings) -> DataSummary:
    """Returns a data set's sizes. The papers' image sets are neither read nor downloaded."""
    if source not in KNOWN_DATASETS:
        return prepare(open_dataset(source, settings), settings).summary
    (height, width, channels), classes = KNOWN_DATASETS[source]
    shape = (settings.image_size or height, settings.image_size or width, channels)
    return DataSummary(source, classes, classes * (settings.samples_per_class or 1), shape)


def _read(split: Split, progress: ProgressCallback) -> pd.DataFrame:
    """Reads a split. Many image files take long enough to be read in parts, with progress."""
    count = len(split.labels)
    if split.file_info is None or count < _MANY_IMAGES:
        return split.read_all()
    parts = []
    for rows in np.array_split(np.arange(count), count // _IMAGES_PER_PART):
        progress(rows[0] / count, f"reading {rows[0]}/{count} images")
        parts.append(split.read(rows))
    return pd.concat(parts)


def _optional_inputs(recipe: EnsembleRecipe, dataset: Dataset, settings: Settings) -> list[str]:
    """A column that the user named in a flag such as `--number_columns` always stays."""
    declared = set(map(column_key, declared_kinds(settings)))
    return [x for x in recipe.optional_inputs(dataset.schema) if column_key(x) not in declared]


def _fitted_schema(schema: Schema, preprocessor: Preprocessor) -> Schema:
    """Returns the schema to store, by which later images are read at the encoders' size."""
    shape = next(filter(None, (encoder.image_shape for encoder in preprocessor.encoders)), None)
    return dataclasses.replace(schema.without_file_settings(), shape=shape)
