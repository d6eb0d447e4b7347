"""What the folds say about an ensemble. No member is asked about what it trained on.

Only the few networks that skipped an example may answer it, and the whole ensemble is better and
less sure of itself than they are. Averaging shrinks the networks' noise as 1 / members, so figures
for one network and for those few are extended along that line to all of them.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ensembles.data.examples import Split
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.targets.target import (
    EnsembleGrowth,
    MemberOutputs,
    Outputs,
    Target,
    concatenate_outputs,
)

_CALIBRATION_PARTS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Answers on examples that the answering members never saw."""

    examples: Split
    rows: np.ndarray  # Their places in the training examples, or in the test split.
    member_outputs: MemberOutputs
    member_figures: list[float]
    figures_by_size: list[float]  # With 1, 2, ... networks answering each example.
    groups: Any


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    held_out: HeldOutPredictions  # A vote for each kind of member.
    target: Target  # Calibrated for the whole ensemble.
    extrapolated: float | None  # None unless two networks answer every example.
    weights: dict[str, float]  # Of each kind.
    kind_figures: dict[str, float]

    @functools.cached_property
    def outputs(self) -> Outputs:
        """Each example is calibrated on others, so that its label cannot flatter the figures."""
        member_outputs, labels = self.held_out.member_outputs, self.held_out.examples.labels
        groups = np.unique(self.held_out.groups, return_inverse=True)[1]
        part_of, found = groups % _CALIBRATION_PARTS, []
        for part in np.unique(part_of):
            own = part_of == part
            others = own if own.all() else ~own
            target = self.target.calibrated(
                member_outputs.take(others), labels[others], groups[others]
            )
            found.append(target.predict(member_outputs.take(own)))
        back = np.argsort(np.argsort(part_of, kind="stable"))
        return {name: values[back] for name, values in concatenate_outputs(found).items()}


def on_test_split(
    data: TrainingData, tasks: Sequence[Task], store: MemberStore, weights: Sequence[float] = ()
) -> HeldOutPredictions:
    test, split, target = data.test, data.source.test, data.target
    assert test and split
    shares = np.array(weights or [1 / len(tasks)] * len(tasks))
    each = np.stack([target.head.scores(store.logits(task.job, test)) for task in tasks], axis=1)
    growing = np.cumsum(each * shares[:, None], axis=1) / np.cumsum(shares)[:, None]
    members, by_size = (
        [target.score(scores, test.labels) for scores in x.swapaxes(0, 1)] for x in (each, growing)
    )
    member_outputs = MemberOutputs(
        each, np.tile(shares, (len(test), 1)), data.encoder.statistics(test.inputs)
    )
    return HeldOutPredictions(
        split, np.arange(len(test)), member_outputs, members, by_size, split.groups
    )


def cross_validate(
    data: TrainingData, tasks: Sequence[Task], store: MemberStore
) -> CrossValidation:
    """A fold that some kind has no answer for is left out."""
    target, fold_of = data.target, data.folds.fold_of
    answers: dict[str, dict[int, list[np.ndarray]]] = {}  # By kind and fold, for each member.
    members: list[float] = []
    for task in (task for task in tasks if task.fold is not None):
        scores = target.head.scores(store.logits(task.job, task.unseen[0]))
        answers.setdefault(task.kind, {}).setdefault(task.fold or 0, []).append(scores)
        members += [target.score(scores, task.unseen[0].labels)] * (task.kind == NETWORKS)
    folds = sorted(set.intersection(*map(set, answers.values())))
    rows = np.flatnonzero(np.isin(fold_of, folds))
    labels, back = data.train.labels[rows], np.argsort(np.argsort(fold_of[rows], kind="stable"))

    def mean_scores(kind: str, voters: slice = slice(None)) -> np.ndarray:
        return np.vstack([np.mean(answers[kind][fold][voters], axis=0) for fold in folds])[back]

    each = np.stack([mean_scores(kind) for kind in answers], axis=1)
    figures = {kind: target.score(each[:, at], labels) for at, kind in enumerate(answers)}
    weights = dict(zip(answers, target.member_weights(each, labels).tolist(), strict=True))
    member_outputs = MemberOutputs(
        each,
        _cross_weights(target, each, labels, fold_of[rows]),
        data.encoder.statistics(data.train.inputs[rows]),
    )
    counts = np.array([len(answers.get(NETWORKS, {}).get(fold, ())) for fold in folds])
    sizes = range(1, counts.min() + 1)
    by_size = [target.score(mean_scores(NETWORKS, slice(size)), labels) for size in sizes]
    growth, extrapolated = None, None
    if len(sizes) > 1:
        alone = np.vstack([mean_scores(NETWORKS, slice(size - 1, size)) for size in sizes])
        noise, repeated = float(np.mean(1 / counts)), np.concatenate([labels] * len(sizes))
        reach, share = (noise - 1 / counts.sum()) / (1 - noise), weights[NETWORKS]
        growth = EnsembleGrowth(alone, repeated, mean_scores(NETWORKS), labels, reach, share)
        gain = max(target.sign * (figures[NETWORKS] - target.score(alone, repeated)), 0)
        extrapolated = (
            target.score(member_outputs.scores, labels) + target.sign * share * reach * gain
        )
        extrapolated = min(extrapolated, 1.0) if target.sign > 0 else extrapolated
    members += [figure for kind, figure in figures.items() if kind != NETWORKS]
    held_out = HeldOutPredictions(
        data.source.train[rows], rows, member_outputs, members, by_size, data.folds.groups[rows]
    )
    calibrated = target.calibrated(member_outputs, labels, held_out.groups, growth)
    return CrossValidation(held_out, calibrated, extrapolated, weights, figures)


def _cross_weights(
    target: Target, each: np.ndarray, labels: np.ndarray, fold_of: np.ndarray
) -> np.ndarray:
    """Each fold's weights are those that the other folds chose."""
    weights = np.empty(each.shape[:2])
    for fold in np.unique(fold_of):
        others = fold_of != fold if len(set(fold_of)) > 1 else fold_of == fold
        weights[fold_of == fold] = target.member_weights(each[others], labels[others])
    return weights
