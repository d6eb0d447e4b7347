"""Scores a saved ensemble on labelled data."""

import dataclasses
import logging
from typing import Any

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.data.folds import find_groups
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import with_labels, with_subset

_log = logging.getLogger(__name__)


def evaluate(
    predictor: Predictor, source: Source, settings: Settings, own_data: bool
) -> dict[str, Any]:
    dataset, target = open_dataset(source, settings, predictor.schema), predictor.target
    if own_data and dataset.test and not dataset.published:
        split = _without_leaks(
            with_subset(with_labels(dataset, target), target, settings), predictor
        )
    else:
        split = dataclasses.replace(
            dataset.splits[-1], labels=target.read(dataset, dataset.splits[-1])
        )
    encoded, labels = predictor.encoder.encode(raw := split.read_all()), split.labels
    outputs, new = predictor.answer(encoded), ~predictor.were_trained_on(raw, encoded)
    if not new.all():
        message = "%d of these %d examples were in the training data, which flatters the figures."
        _log.warning(message, sum(~new), len(new))
    return {
        "target": target.kind,
        "method": "test_split" if dataset.test else "other_data",
        **target.metrics(outputs, labels, split.groups),
        f"member_{target.figures}": [
            target.score(x, labels) for x in outputs["votes"].swapaxes(0, 1)
        ],
        "examples_in_training": int(sum(~new)),
        "accuracy_on_new": target.score(outputs["scores"][new], labels[new]) if new.any() else None,
    }


def _without_leaks(dataset: Dataset, predictor: Predictor) -> Split:
    """The run's own test split, which loses its copies of training examples again."""
    assert dataset.test
    raws = [dataset.train.read_all(), dataset.test.read_all()]
    strata = np.hstack([predictor.target.strata(split.labels) for split in dataset.splits])
    fresh = find_groups(dataset, raws, list(map(predictor.encoder.pictures, raws)), strata).fresh
    return dataset.test[fresh] if len(fresh) else dataset.test
