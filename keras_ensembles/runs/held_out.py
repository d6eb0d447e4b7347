"""Answers on examples that the answering members never saw, from the logits in the store."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_ensembles.models.heads import Head
from keras_ensembles.sources.labelled import Split
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.calibration import DEFAULT_COVERAGE, Calibration
from keras_ensembles.uncertainty.metrics import accuracy, classification_metrics


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOut:
    examples: Split
    rows: np.ndarray  # Their places in the training examples, or in the test split.
    scores: np.ndarray
    member_accuracies: list[float]
    accuracy_by_size: list[float]  # With 1, 2, ... members answering each example.
    groups: np.ndarray | None


def on_test_split(
    data: Prepared,
    tasks: Sequence[Task],
    store: MemberStore,
    head: Head,
    weights: Sequence[float] | None = None,
) -> HeldOut:
    test, split = data.test, data.source.test
    assert test and split
    weights = weights or [1.0] * len(tasks)
    total, members, by_size = np.zeros((len(test), data.summary.classes)), [], []
    for task, weight in zip(tasks, weights, strict=True):
        scores = head.scores(store.logits(task.job, test))
        total += weight * scores
        members.append(accuracy(scores, test.labels))
        by_size.append(accuracy(total, test.labels))
    return HeldOut(
        split, np.arange(len(test)), total / sum(weights), members, by_size, split.groups
    )


class Answers(NamedTuple):
    scores: np.ndarray
    sets: np.ndarray | None  # A mask over classes, at the default coverage.
    are_probabilities: bool

    @classmethod
    def of(cls, scores: np.ndarray, head: Head, calibration: Calibration | None) -> "Answers":
        if calibration is None:
            return cls(scores, None, head.gives_probabilities)
        probabilities = calibration.probabilities(scores)
        sets = calibration.prediction_sets(probabilities, DEFAULT_COVERAGE)
        return cls(probabilities, sets, are_probabilities=True)


def answer_metrics(
    answers: Answers, labels: np.ndarray, class_names: Sequence[str], groups: np.ndarray | None
) -> dict[str, Any]:
    scores, sets, are_probabilities = answers
    return {
        **classification_metrics(scores, labels, class_names, are_probabilities, groups),
        "set_coverage": None if sets is None else float(sets[range(len(labels)), labels].mean()),
        "mean_set_size": None if sets is None else float(sets.sum(axis=1).mean()),
    }
