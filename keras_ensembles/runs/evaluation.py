"""Scores a saved ensemble on labelled data."""

from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.labelled import Dataset, Examples
from keras_ensembles.data.prepared import prepare
from keras_ensembles.data.preprocessing import TablePreprocessing
from keras_ensembles.data.sources import Source, open_dataset
from keras_ensembles.errors import InputError
from keras_ensembles.inference.predictor import Predictor
from keras_ensembles.inference.scores import accuracy
from keras_ensembles.runs.assessment import Answers, scored_metrics


def evaluate(
    predictor: Predictor, source: Source, settings: Settings, own_data: bool
) -> dict[str, Any]:
    dataset = open_dataset(source, settings, predictor.preprocessing)
    # The run's own test split loses its copies of training images again.
    examples = prepare(dataset, settings).test if own_data and not dataset.published else None
    examples = examples or _scored_examples(dataset, predictor)
    labels = _as_run_labels(examples.labels, dataset, predictor.class_names)
    member_scores = predictor.member_scores(examples.inputs)
    answers = Answers.of(member_scores.mean(axis=0), predictor.head, predictor.calibration)
    return {
        "method": "test_split" if dataset.test else "other_data",
        **scored_metrics(answers, labels, predictor.class_names),
        "member_accuracies": [accuracy(scores, labels) for scores in member_scores],
    }


def _scored_examples(dataset: Dataset, predictor: Predictor) -> Examples:
    split = dataset.test or dataset.train
    raw = split.read(np.arange(len(split.labels)))
    needs_table = isinstance(predictor.preprocessing, TablePreprocessing)
    if isinstance(raw, pd.DataFrame) != needs_table:
        kind = "a table" if needs_table else "images"
        raise InputError(f"This run was trained on {kind}. Pass {kind} as --dataset.")
    return Examples(predictor.preprocessing.encode(raw), split.labels)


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
