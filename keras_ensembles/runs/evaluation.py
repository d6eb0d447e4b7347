"""Scores a saved ensemble on labelled data."""

from typing import Any

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs.held_out import Answers, answer_metrics
from keras_ensembles.sources.labelled import Dataset
from keras_ensembles.sources.opening import Source, open_dataset
from keras_ensembles.training.prepared import prepare
from keras_ensembles.uncertainty.metrics import accuracy


def evaluate(
    predictor: Predictor, source: Source, settings: Settings, own_data: bool
) -> dict[str, Any]:
    dataset = open_dataset(source, settings, predictor.encoder.layout)
    split = dataset.test or dataset.train
    if own_data and not dataset.published:  # It loses its copies of training images again.
        split = prepare(dataset, settings).source.test or split
    labels = _as_run_labels(split.labels, dataset, predictor.class_names)
    member_scores = predictor.member_scores(predictor.encoder.encode(split.read_all()))
    answers = Answers.of(predictor.averaged(member_scores), predictor.head, predictor.calibration)
    return {
        "method": "test_split" if dataset.test else "other_data",
        **answer_metrics(answers, labels, predictor.class_names),
        "member_accuracies": [accuracy(scores, labels) for scores in member_scores],
    }


def _as_run_labels(labels: np.ndarray, dataset: Dataset, known: tuple[str, ...]) -> np.ndarray:
    """Classes are matched by name, since the data may hold fewer or order them otherwise."""
    index = {name: position for position, name in enumerate(known)}
    names = dataset.class_names
    if unknown := [names[label] for label in np.unique(labels) if names[label] not in index]:
        raise InputError(
            f"{dataset.name} has classes that this run does not know: {unknown[:10]}. "
            f"Use the run's class names: {list(known[:10])}."
        )
    return np.array([index.get(name, -1) for name in names])[labels]
