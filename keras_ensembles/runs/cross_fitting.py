"""What the folds say about an ensemble. No member is asked about what it trained on.

Only the few members that skipped an example may answer it, and the whole ensemble is better and
less sure of itself than they are. Averaging shrinks the members' noise as 1 / members, so figures
for one member and for those few are extended along that line to all of them.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from keras_ensembles.models.heads import Head
from keras_ensembles.runs.held_out import Answers, HeldOut
from keras_ensembles.runs.weighting import cross_weighted, fit_weights
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.calibration import Calibration, fit_head_temperature
from keras_ensembles.uncertainty.metrics import accuracy

_CALIBRATION_PARTS = 10
_MOST_SHARPENING = 0.25  # Of the log temperature. More would be noise from a few examples.


@dataclasses.dataclass(frozen=True, eq=False)
class CrossFitted:
    held_out: HeldOut
    calibration: Calibration  # For the whole ensemble.
    extrapolated_accuracy: float | None  # None unless two members answer every example.
    weights: dict[str, float]  # Of each kind of member.
    kind_accuracies: dict[str, float]
    sharpening: float = 0.0  # What all the members together add to the log temperature.


def cross_fit(data: Prepared, tasks: Sequence[Task], store: MemberStore, head: Head) -> CrossFitted:
    """`held_out` has the accuracy of each shipped member: for one in closed form, its kind's."""
    kinds = {
        kind: _of_one_kind(
            data, [t for t in tasks if t.kind == kind and t.fold is not None], store, head
        )
        for kind in dict.fromkeys(task.kind for task in tasks)
    }
    if list(kinds) == [NETWORKS]:
        return kinds[NETWORKS]
    parts = {kind: found.held_out for kind, found in kinds.items()}
    rows = functools.reduce(np.intersect1d, (part.rows for part in parts.values()))
    scores = np.stack([part.scores[np.isin(part.rows, rows)] for part in parts.values()])
    labels = data.train.labels[rows]
    mixed = cross_weighted(scores, labels, data.folds.fold_of[rows])
    accuracies = {kind: accuracy(each, labels) for kind, each in zip(kinds, scores, strict=True)}
    networks = parts.get(NETWORKS)
    members = [accuracies[kind] for kind in kinds if kind != NETWORKS]
    held_out = HeldOut(
        data.source.train[rows],
        rows,
        mixed,
        networks.member_accuracies + members if networks else members,
        networks.accuracy_by_size if networks else [],
        data.folds.groups[rows],
    )
    weights = dict(zip(kinds, fit_weights(scores, labels).tolist(), strict=True))
    # Only the networks are shipped in greater number than answer an example.
    temperature, extrapolated = fit_head_temperature(mixed, labels, head), None
    if networks and (all_networks := kinds[NETWORKS].extrapolated_accuracy) is not None:
        temperature *= math.exp(weights[NETWORKS] * kinds[NETWORKS].sharpening)
        gain = weights[NETWORKS] * max(all_networks - accuracies[NETWORKS], 0)
        extrapolated = min(accuracy(mixed, labels) + gain, 1.0)
    return CrossFitted(
        held_out,
        Calibration.fit(mixed, labels, head, temperature, held_out.groups),
        extrapolated,
        weights,
        accuracies,
    )


def _of_one_kind(
    data: Prepared, tasks: Sequence[Task], store: MemberStore, head: Head
) -> CrossFitted:
    singles = [head.scores(store.logits(task.job, task.unseen[0])) for task in tasks]
    held_out, voters = _on_folds(data, tasks, singles)
    labels = held_out.examples.labels
    temperature, extrapolated = fit_head_temperature(held_out.scores, labels, head), None
    sharpening = 0.0
    if voters.min() > 1:
        noise = float(np.mean(1 / voters))
        reach = (noise - 1 / len(tasks)) / (1 - noise)
        alone = np.vstack(singles), np.concatenate([task.unseen[0].labels for task in tasks])
        change = reach * math.log(temperature / fit_head_temperature(*alone, head))
        sharpening = float(np.clip(change, -_MOST_SHARPENING, 0))
        temperature *= math.exp(sharpening)
        together = accuracy(held_out.scores, labels)
        extrapolated = min(together + reach * max(together - accuracy(*alone), 0), 1.0)
    calibration = Calibration.fit(held_out.scores, labels, head, temperature, held_out.groups)
    kind = tasks[0].kind
    accuracies = {kind: accuracy(held_out.scores, labels)}
    return CrossFitted(held_out, calibration, extrapolated, {kind: 1.0}, accuracies, sharpening)


def held_out_answers(held_out: HeldOut, head: Head) -> Answers:
    """Each example is calibrated on others, so that its own label cannot flatter the figures."""
    scores, labels = held_out.scores, held_out.examples.labels
    probabilities, sets = np.empty(scores.shape), np.empty(scores.shape, bool)
    groups = np.unique(np.asarray(held_out.groups), return_inverse=True)[1]
    for part in np.unique(groups % _CALIBRATION_PARTS):
        own = groups % _CALIBRATION_PARTS == part
        others = own if own.all() else ~own
        calibration = Calibration.fit(scores[others], labels[others], head, groups=groups[others])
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
        fold = data.folds.held_out(task.fold)
        total[fold] += scores
        voters[fold] += 1
        members.append(accuracy(scores, labels[fold]))
        correct = correct_by_size.setdefault(voters[fold][0], np.zeros(len(labels), bool))
        correct[fold] = total[fold].argmax(axis=-1) == labels[fold]
    rows = np.flatnonzero(voters)
    sizes = range(1, voters[rows].min() + 1)
    held_out = HeldOut(
        data.source.train[rows],
        rows,
        total[rows] / voters[rows, None],
        members,
        [float(correct_by_size[size][rows].mean()) for size in sizes],
        data.folds.groups[rows],
    )
    return held_out, voters[rows]
