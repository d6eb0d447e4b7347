"""What else the folds can tell at little cost: which columns matter, and what more labels gain."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from keras_ensembles.analysis.importance import column_importance
from keras_ensembles.sources.sampling import shuffled_classes
from keras_ensembles.training import worker
from keras_ensembles.training.jobs import LogitsRequest, MemberJob, MemberState, TrainRequest
from keras_ensembles.training.pools import InlineWorker
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.calibration import Calibration
from keras_ensembles.uncertainty.metrics import accuracy_interval

MOST_COLUMNS = 300
_SHUFFLED_ROWS = 10_000  # In all, over the columns.
_LEAST_WEIGHT = 0.03  # Kinds that count for less are not asked.
_SHARES = (1 / 8, 1 / 4, 1 / 2)


def held_out_importance(
    data: Prepared,
    tasks: Sequence[Task],
    store: MemberStore,
    weights: Mapping[str, float],
    calibration: Calibration,
) -> pd.DataFrame | None:
    """Each fold's rows are answered by the members that skipped it. None without columns."""
    columns = data.encoder.layout.columns
    if not 0 < len(columns) <= MOST_COLUMNS:
        return None

    def answer(voters: list[Task], rows: pd.DataFrame) -> np.ndarray:
        encoded, head = data.encoder.encode(rows), calibration.head
        scores = [head.scores(_logits(t.job, store.member(t.job), encoded)) for t in voters]
        kinds = [task.kind for task in voters]
        shares = [weights[kind] / kinds.count(kind) for kind in kinds]
        return calibration.probabilities(np.average(scores, axis=0, weights=shares))

    parts, most = [], max(min(_SHUFFLED_ROWS // len(columns), 1000) // data.folds.count, 10)
    for fold in range(data.folds.count):
        if voters := [t for t in tasks if t.fold == fold and weights[t.kind] >= _LEAST_WEIGHT]:
            own = np.flatnonzero(data.folds.held_out(fold))
            split = data.source.train[np.sort(np.random.RandomState(0).permutation(own)[:most])]
            parts.append((split.read_all(), split.labels, functools.partial(answer, voters)))
    return column_importance(parts, columns) if parts else None


def accuracy_by_examples(
    data: Prepared, tasks: Sequence[Task], store: MemberStore, weights: Mapping[str, float]
) -> dict[str, np.ndarray]:
    """The heaviest kind in closed form, solved again on parts of each fold's training examples.

    A row of the curve holds the examples, the held-out accuracy, and its interval.
    """
    kinds = [kind for kind in weights if kind != NETWORKS]
    if not kinds:
        return {}
    kind = max(kinds, key=weights.__getitem__)
    folds = [task for task in tasks if task.kind == kind and task.fold is not None]
    groups = np.hstack([np.asarray(task.unseen[0].groups) for task in folds])
    curve = []
    for share in (*_SHARES, 1):
        if share < 1 and share * len(folds[0].job.examples) < 2 * data.summary.classes:
            continue
        sizes, hits = zip(*(_on_share(task, share, store) for task in folds), strict=True)
        correct = np.hstack(hits)
        curve.append((np.mean(sizes), correct.mean(), *accuracy_interval(correct, groups)))
    return {"accuracy_by_examples": np.array(curve), "refitted_kind": np.array(kind)}


def _on_share(task: Task, share: float, store: MemberStore) -> tuple[int, np.ndarray]:
    job, unseen = task.job, task.unseen[0]
    if share == 1:
        return len(job.examples), store.logits(job, unseen).argmax(axis=1) == unseen.labels
    # Whole groups, as many of each class, since new labels would be of new subjects.
    groups = np.asarray(job.examples.groups)
    firsts = np.unique(groups, return_index=True)[1]
    classes = shuffled_classes(job.examples.labels[firsts], job.seed)
    drawn = np.hstack([firsts[rows[: max(round(share * len(rows)), 1)]] for rows in classes])
    job = dataclasses.replace(job, examples=job.examples[np.isin(groups, groups[drawn])])
    (state,) = worker.answer(TrainRequest(job))
    assert isinstance(state, MemberState)
    return len(job.examples), _logits(job, state, unseen.inputs).argmax(axis=1) == unseen.labels


def _logits(job: MemberJob, member: MemberState, inputs: np.ndarray) -> np.ndarray:
    request = LogitsRequest(job.network, job.mean, job.recipe.views, member.arrays, inputs)
    return np.vstack([np.asarray(reply) for reply in InlineWorker().ask(request)])
