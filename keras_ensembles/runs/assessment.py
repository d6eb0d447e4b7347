"""Scores a run from the logits in the store."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_ensembles.data.labelled import Examples
from keras_ensembles.data.prepared import Prepared
from keras_ensembles.inference.calibration import DEFAULT_COVERAGE, Calibration
from keras_ensembles.inference.metrics import classification_metrics
from keras_ensembles.inference.scores import accuracy, apply_head
from keras_ensembles.training.scheduler import Task
from keras_ensembles.training.store import MemberStore


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """The ensemble's answers on examples that the answering members never saw."""

    examples: Examples
    names: list[str]
    scores: np.ndarray
    member_accuracies: list[float]
    accuracy_by_size: list[float]  # With 1, 2, ... members answering each example.


def score_test(data: Prepared, tasks: Sequence[Task], store: MemberStore, head: str) -> Scored:
    test = data.test
    assert test is not None
    total, members, by_size = np.zeros((len(test), len(data.class_names))), [], []
    for task in tasks:
        scores = apply_head(store.logits(task.job, test), head)
        total += scores
        members.append(accuracy(scores, test.labels))
        by_size.append(accuracy(total, test.labels))
    return Scored(test, data.test_names, total / len(tasks), members, by_size)


class Answers(NamedTuple):
    scores: np.ndarray
    sets: np.ndarray | None  # A mask over classes, at the default coverage.
    are_probabilities: bool

    @classmethod
    def of(cls, scores: np.ndarray, head: str, calibration: Calibration | None) -> "Answers":
        if calibration is None:
            return cls(scores, None, head == "softmax")
        probabilities = calibration.probabilities(scores)
        sets = calibration.prediction_sets(probabilities, DEFAULT_COVERAGE)
        return cls(probabilities, sets, are_probabilities=True)


def scored_metrics(
    answers: Answers, labels: np.ndarray, class_names: Sequence[str]
) -> dict[str, Any]:
    scores, sets, are_probabilities = answers
    return {
        **classification_metrics(scores, labels, class_names, are_probabilities),
        "set_coverage": None if sets is None else float(sets[range(len(labels)), labels].mean()),
        "mean_set_size": None if sets is None else float(sets.sum(axis=1).mean()),
    }
