"""Scores a run from the logits in the store. No member is asked about what it trained on."""

import dataclasses
from collections.abc import Sequence
from typing import Any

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


def score_folds(data: Prepared, tasks: Sequence[Task], store: MemberStore, head: str) -> Scored:
    """Leaves out the examples of a fold that no member skipped."""
    labels = data.train.labels
    total, voters = np.zeros((len(labels), len(data.class_names))), np.zeros(len(labels), int)
    members = []
    correct_by_size: dict[int, np.ndarray] = {}
    for task in tasks:
        fold = data.held_out(task.job.index)
        scores = apply_head(store.logits(task.job, task.scored[0]), head)
        total[fold] += scores
        voters[fold] += 1
        members.append(accuracy(scores, labels[fold]))
        correct = correct_by_size.setdefault(voters[fold][0], np.zeros(len(labels), bool))
        correct[fold] = total[fold].argmax(axis=-1) == labels[fold]
    rows = np.flatnonzero(voters)
    sizes = range(1, voters[rows].min() + 1)
    return Scored(
        data.train[rows],
        [data.train_names[row] for row in rows],
        total[rows] / voters[rows, None],
        members,
        [float(correct_by_size[size][rows].mean()) for size in sizes],
    )


def scored_metrics(
    scores: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    head: str,
    calibration: Calibration | None,
) -> dict[str, Any]:
    """`scores` are the ensemble's own, before calibration."""
    coverage = size = None
    if calibration:
        scores = calibration.probabilities(scores)
        sets = calibration.prediction_sets(scores, DEFAULT_COVERAGE)
        coverage, size = (
            float(sets[np.arange(len(labels)), labels].mean()),
            float(sets.sum(1).mean()),
        )
    are_probabilities = head == "softmax" or calibration is not None
    metrics = classification_metrics(scores, labels, class_names, are_probabilities)
    return {**metrics, "set_coverage": coverage, "mean_set_size": size}
