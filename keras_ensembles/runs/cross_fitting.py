"""What the folds say about an ensemble. No member is asked about what it trained on.

Only the few members that skipped an example may answer it, and the whole ensemble is better and
less sure of itself than they are. Averaging shrinks the members' noise as 1 / members, so figures
for one member and for those few are extended along that line to all of them.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from keras_ensembles.models.heads import Head
from keras_ensembles.runs.held_out import Answers, HeldOut
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.calibration import Calibration, fit_temperature
from keras_ensembles.uncertainty.metrics import accuracy

_CALIBRATION_PARTS = 10
_MOST_SHARPENING = 0.25  # Of the log temperature. More would be noise from a few examples.


@dataclasses.dataclass(frozen=True, eq=False)
class CrossFitted:
    held_out: HeldOut
    calibration: Calibration  # For the whole ensemble.
    extrapolated_accuracy: float | None  # None unless two members answer every example.


def cross_fit(data: Prepared, tasks: Sequence[Task], store: MemberStore, head: Head) -> CrossFitted:
    singles = [head.scores(store.logits(task.job, task.unseen[0])) for task in tasks]
    held_out, voters = _on_folds(data, tasks, singles)
    labels = held_out.examples.labels
    temperature, extrapolated = fit_temperature(held_out.scores, labels, head), None
    if voters.min() > 1:
        noise = float(np.mean(1 / voters))
        reach = (noise - 1 / len(tasks)) / (1 - noise)
        alone = np.vstack(singles), np.concatenate([task.unseen[0].labels for task in tasks])
        change = reach * math.log(temperature / fit_temperature(*alone, head))
        temperature *= math.exp(np.clip(change, -_MOST_SHARPENING, 0))
        together = accuracy(held_out.scores, labels)
        extrapolated = min(together + reach * max(together - accuracy(*alone), 0), 1.0)
    calibration = Calibration.fit(held_out.scores, labels, head, temperature)
    return CrossFitted(held_out, calibration, extrapolated)


def held_out_answers(held_out: HeldOut, head: Head) -> Answers:
    """Each example is calibrated on others, so that its own label cannot flatter the figures."""
    scores, labels = held_out.scores, held_out.examples.labels
    probabilities, sets = np.empty(scores.shape), np.empty(scores.shape, bool)
    for part in range(min(_CALIBRATION_PARTS, len(labels))):
        own = np.arange(len(labels)) % _CALIBRATION_PARTS == part
        others = own if own.all() else ~own
        calibration = Calibration.fit(scores[others], labels[others], head)
        probabilities[own], sets[own], _ = Answers.of(scores[own], head, calibration)
    return Answers(probabilities, sets, are_probabilities=True)


def _on_folds(
    data: Prepared, tasks: Sequence[Task], singles: Sequence[np.ndarray]
) -> tuple[HeldOut, np.ndarray]:
    """With how many members answered each example. A fold that none skipped is left out."""
    labels = data.train.labels
    total, voters = (
        np.zeros((len(labels), len(data.source.class_names))),
        np.zeros(len(labels), int),
    )
    members = []
    correct_by_size: dict[int, np.ndarray] = {}
    for task, scores in zip(tasks, singles, strict=True):
        fold = data.folds.held_out(task.job.index)
        total[fold] += scores
        voters[fold] += 1
        members.append(accuracy(scores, labels[fold]))
        correct = correct_by_size.setdefault(voters[fold][0], np.zeros(len(labels), bool))
        correct[fold] = total[fold].argmax(axis=-1) == labels[fold]
    rows = np.flatnonzero(voters)
    sizes = range(1, voters[rows].min() + 1)
    held_out = HeldOut(
        data.source.train[rows],
        total[rows] / voters[rows, None],
        members,
        [float(correct_by_size[size][rows].mean()) for size in sizes],
    )
    return held_out, voters[rows]
