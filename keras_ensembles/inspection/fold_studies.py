"""What else the folds can tell at little cost: which columns matter, and what more labels gain."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from keras_ensembles.data.folds import shuffled_classes
from keras_ensembles.ensemble.cross_validation import CrossValidation
from keras_ensembles.ensemble.fitted_ensemble import FittedEnsemble
from keras_ensembles.execution.pools import InlineWorker
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.inspection.importance import column_importance
from keras_ensembles.members.member import LogitsRequest, MemberJob, MemberState, TrainRequest
from keras_ensembles.targets.target import MemberOutputs, Outputs, Target

MAX_IMPORTANCE_COLUMNS = 300
_SHUFFLED_ROWS = 10_000  # In all, over the columns.
_LEAST_WEIGHT = 0.03  # Kinds that count for less are not asked.
_SHARES = (1 / 8, 1 / 4, 1 / 2)


def out_of_fold_importance(fitted: FittedEnsemble, folds: CrossValidation) -> pd.DataFrame | None:
    """Each fold's rows are answered by the members that skipped it. None without columns."""
    data, columns = fitted.data, fitted.data.source.schema.names()
    if not 0 < len(columns) <= MAX_IMPORTANCE_COLUMNS:
        return None

    def answer(voters: list[Task], rows: pd.DataFrame) -> Outputs:
        encoded, kinds = data.encoder.encode(rows), [task.kind for task in voters]
        each = [_scores(data.target, t.job, fitted.store.member(t.job), encoded) for t in voters]
        shares = np.array([[folds.weights[kind] / kinds.count(kind) for kind in kinds]])
        return folds.target.predict(MemberOutputs(np.stack(each, axis=1), shares / shares.sum()))

    parts, most = [], max(min(_SHUFFLED_ROWS // len(columns), 1000) // data.folds.count, 10)
    heavy = [task for task in fitted.healthy if folds.weights[task.kind] >= _LEAST_WEIGHT]
    for fold in range(data.folds.count):
        if voters := [task for task in heavy if task.fold == fold]:
            own = np.flatnonzero(data.folds.held_out(fold))
            split = data.source.train[np.sort(np.random.RandomState(0).permutation(own)[:most])]
            parts.append((split.read_all(), split.labels, functools.partial(answer, voters)))
    return column_importance(parts, columns, folds.target) if parts else None


def learning_curve(fitted: FittedEnsemble, folds: CrossValidation) -> dict[str, np.ndarray]:
    """The heaviest kind in closed form, solved again on parts of each fold's training examples.

    A row of the curve holds the examples, the held-out figure, and its interval.
    """
    if not (kinds := [kind for kind in folds.weights if kind != NETWORKS]):
        return {}
    kind, target, curve = max(kinds, key=folds.weights.__getitem__), folds.target, []
    tasks = [task for task in fitted.healthy if task.kind == kind and task.fold is not None]
    labels = np.concatenate([task.unseen[0].labels for task in tasks])
    groups = np.hstack([np.asarray(task.unseen[0].groups) for task in tasks])
    for share in (*_SHARES, 1):
        if share < 1 and share * len(tasks[0].job.examples) < 2 * len(set(target.strata(labels))):
            continue
        sizes, scores = zip(
            *(_on_share(t, share, target, fitted.store) for t in tasks), strict=True
        )
        metrics = target.metrics(
            target.predict(MemberOutputs.of(np.vstack(scores))), labels, groups
        )
        curve.append(
            (np.mean(sizes), metrics[target.metric], *metrics[f"{target.metric}_interval"])
        )
    return {"accuracy_by_examples": np.array(curve), "refitted_kind": np.array(kind)}


def _on_share(
    task: Task, share: float, target: Target, store: MemberStore
) -> tuple[int, np.ndarray]:
    job, unseen = task.job, task.unseen[0]
    if share == 1:
        return len(job.examples), target.head.scores(store.logits(job, unseen))
    # Whole groups, as many of each class, since new labels would be of new subjects.
    groups = np.asarray(job.examples.groups)
    firsts = np.unique(groups, return_index=True)[1]
    classes = shuffled_classes(target.strata(job.examples.labels)[firsts], job.seed)
    drawn = np.hstack([firsts[rows[: max(round(share * len(rows)), 1)]] for rows in classes])
    job = dataclasses.replace(job, examples=job.examples[np.isin(groups, groups[drawn])])
    (state,) = TrainRequest(job).replies()
    assert isinstance(state, MemberState)
    return len(job.examples), _scores(target, job, state, unseen.inputs)


def _scores(target: Target, job: MemberJob, state: MemberState, inputs: np.ndarray) -> np.ndarray:
    return target.head.scores(
        np.vstack(list(InlineWorker().ask(LogitsRequest.of(job, state, inputs))))
    )
