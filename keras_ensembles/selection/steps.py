"""Encodes a planned run's examples, and makes the decisions that wait for their features."""

import dataclasses

import pandas as pd

from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Split
from keras_ensembles.data.examples import Examples, Features
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.sources import Source
from keras_ensembles.encoders.preprocessor import Preprocessor, encoder_configs
from keras_ensembles.encoders.tabular.encoder import TabularEncoder
from keras_ensembles.planning.draft import Draft
from keras_ensembles.planning.steps import describe, make_draft
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.selection.backbones import choose_backbones
from keras_ensembles.selection.inputs import choose_inputs
from keras_ensembles.selection.order import choose_order
from keras_ensembles.selection.time_validation import choose_validation


def prepare(source: Source, settings: Settings) -> TrainingData:
    """Plans and encodes a run that is not resumed."""
    return complete(make_draft(source, settings))


def complete(draft: Draft) -> TrainingData:
    """Makes the open decisions about the data, and returns the encoded examples."""
    steps = (
        choose_backbones,
        _with_other_encoders,
        choose_validation,
        choose_inputs,
        choose_order,
        _with_stored_statistics,
        _with_trend,
    )
    for step in steps:
        draft = step(draft)
    dataset, preprocessor = draft.dataset, draft.preprocessor

    def examples(split: Split, rows: pd.DataFrame, features: Features) -> Examples:
        hashes = None
        if not preprocessor.is_exact:
            hashes = preprocessor.content_hashes(rows, features, dataset.schema)
        ordered = {block.name: features[block.name] for block in preprocessor.blocks}
        return Examples(ordered, split.labels, hashes, weights=split.weights)

    train, test = examples(dataset.train, draft.rows, draft.features), None
    if dataset.test:
        rows = dataset.test.read_all()
        test = examples(dataset.test, rows, preprocessor.encode(rows, draft.progress, True))
    return TrainingData(
        draft.settings,
        dataclasses.replace(draft.plan, overview=describe(draft)),
        dataset,
        draft.recipe,
        draft.target,
        preprocessor,
        dataclasses.replace(train, groups=draft.folds.groups),
        test,
        draft.folds,
        draft.leakage,
    )


def summarize(source: str, settings: Settings) -> DataSummary:
    """Returns a data set's sizes. The papers' image sets are neither read nor downloaded."""
    if source not in KNOWN_DATASETS:
        return prepare(open_dataset(source, settings), settings).summary
    (height, width, channels), classes = KNOWN_DATASETS[source]
    shape = (settings.image_size or height, settings.image_size or width, channels)
    return DataSummary(source, classes, classes * (settings.samples_per_class or 1), shape)


def _with_other_encoders(draft: Draft) -> Draft:
    others = draft.recipe.other_encoders(draft.rows, draft.dataset, draft.settings)
    preprocessor, features = Preprocessor((*draft.preprocessor.encoders, *others)), draft.features
    for encoder in preprocessor.encoders:
        if encoder.blocks[0].name not in features:
            features = features | encoder.encode(draft.rows, draft.progress, use_cache=True)
    return dataclasses.replace(draft, preprocessor=preprocessor, features=features)


def _with_stored_statistics(draft: Draft) -> Draft:
    """Gives a resumed run the scaling of the columns that its members were trained with."""
    if not draft.earlier:
        return draft
    configs = encoder_configs(draft.earlier.encoders)
    stored = [
        TabularEncoder(**x["preprocessing"]) for x in configs if x["encoder"] == TabularEncoder.kind
    ]
    encoders = tuple(
        next((x for x in stored if list(x.inputs) == list(encoder.inputs)), encoder)
        for encoder in draft.preprocessor.encoders
    )
    return _with_preprocessor(draft, Preprocessor(encoders))


def _with_trend(draft: Draft) -> Draft:
    """Adds the blocks with which members follow a trend, if the folds go forward in time."""
    if not (draft.folds.time_column and draft.recipe.detects_drift):
        return draft
    return _with_preprocessor(draft, draft.preprocessor.with_time_column(draft.folds.time_column))


def _with_preprocessor(draft: Draft, preprocessor: Preprocessor) -> Draft:
    features = preprocessor.encode_reusing(draft.rows, draft.preprocessor, draft.features)
    return dataclasses.replace(draft, preprocessor=preprocessor, features=features)
