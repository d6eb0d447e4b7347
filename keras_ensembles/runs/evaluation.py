"""Scores a saved ensemble on labelled data."""

import logging
from typing import Any

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs.held_out import Answers, answer_metrics
from keras_ensembles.sources.folds import find_groups
from keras_ensembles.sources.labelled import Dataset, Split
from keras_ensembles.sources.labels import label_key
from keras_ensembles.sources.opening import Source, open_dataset
from keras_ensembles.training.prepared import with_subset
from keras_ensembles.uncertainty.metrics import accuracy, roc_auc

_log = logging.getLogger(__name__)


def evaluate(
    predictor: Predictor, source: Source, settings: Settings, own_data: bool
) -> dict[str, Any]:
    dataset = open_dataset(source, settings, predictor.encoder.layout)
    split = dataset.test or dataset.train
    if own_data and dataset.test and not dataset.published:
        split = _without_leaks(with_subset(dataset, settings), predictor, settings)
    labels = as_run_labels(split.labels, dataset, predictor.class_names)
    encoded = predictor.encoder.encode(raw := split.read_all())
    member_scores = predictor.member_scores(encoded)
    answers = Answers.of(predictor.averaged(member_scores), predictor.head, predictor.calibration)
    new = ~predictor.were_trained_on(raw, encoded)
    if not new.all():
        message = "%d of these %d examples were in the training data, which flatters the figures."
        _log.warning(message, sum(~new), len(new))
    return {
        "method": "test_split" if dataset.test else "other_data",
        **answer_metrics(answers, labels, predictor.class_names, split.groups),
        "member_accuracies": [accuracy(scores, labels) for scores in member_scores],
        "roc_auc": roc_auc(answers.scores, labels),
        "examples_in_training": int(sum(~new)),
        "accuracy_on_new": accuracy(answers.scores[new], labels[new]) if new.any() else None,
    }


def _without_leaks(dataset: Dataset, predictor: Predictor, settings: Settings) -> Split:
    """The run's own test split, which loses its copies of training examples again."""
    assert dataset.test
    raws = [dataset.train.read_all(), dataset.test.read_all()]
    fresh = find_groups(dataset, raws, list(map(predictor.encoder.pictures, raws)), settings).fresh
    return dataset.test[fresh] if len(fresh) else dataset.test


def as_run_labels(labels: np.ndarray, dataset: Dataset, known: tuple[str, ...]) -> np.ndarray:
    """Classes are matched by name, since the data may hold fewer or order them otherwise."""
    index = {key(name): at for key in (label_key, str) for at, name in enumerate(known)}
    names = [name if name in index else label_key(name) for name in dataset.class_names]
    if unknown := [names[label] for label in np.unique(labels) if names[label] not in index]:
        raise InputError(
            f"{dataset.name} has classes that this run does not know: {unknown[:10]}. "
            f"Use the run's class names: {list(known[:10])}."
        )
    return np.array([index.get(name, -1) for name in names])[labels]
