"""Permutation importance: the loss that shuffling one input adds."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import concatenate_blocks
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.fitting.cross_validation import CrossValidation
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.members.member import LogitsRequest
from keras_ensembles.planning.steps import no_progress
from keras_ensembles.targets.outputs import MemberOutputs, Outputs, concatenate_outputs
from keras_ensembles.targets.target import Target

MAX_IMPORTANCE_COLUMNS = 300
_MAX_LOSS = 10.0  # One row's loss is capped, so that no single row decides.
_CELLS_PER_BATCH = 2_000_000
_MAX_SHUFFLED_ROWS = 10_000  # This is the total over all inputs.
_MAX_ROWS = 1000
_MIN_MEMBER_WEIGHT = 0.03  # Kinds of member with less weight are not asked.


class HeldOutRows(NamedTuple):
    """Rows with their labels, and a function that predicts from members that never saw them."""

    rows: pd.DataFrame
    labels: np.ndarray
    predict: Callable[[pd.DataFrame], Outputs]


def has_importances(schema: Schema) -> bool:
    """A heat map explains an image, so importances are for runs with some other input."""
    return len(schema.columns) > len(schema.names(IMAGE))


def permutation_importance(
    parts: Iterable[HeldOutRows], names: Sequence[str], target: Target
) -> pd.DataFrame:
    """Returns a row per input, the most important first. Correlated inputs share importance."""
    added = np.hstack([_added_losses(part, names, target) for part in parts])
    table = pd.DataFrame({"column": list(names), "importance": added.mean(axis=1)})
    table["standard_error"] = added.std(axis=1) / np.sqrt(added.shape[1])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def out_of_fold_importance(
    fitted: FittedEnsemble, validation: CrossValidation
) -> pd.DataFrame | None:
    """Returns the importances on the training rows, each predicted by members that held it out."""
    data, schema = fitted.data, fitted.data.source.schema
    if not has_importances(schema) or len(schema.columns) > MAX_IMPORTANCE_COLUMNS:
        return None
    total_rows = min(_MAX_SHUFFLED_ROWS // len(schema.columns), _MAX_ROWS)
    rows_per_fold = max(total_rows // data.folds.count, 10)
    tasks = [x for x in fitted.healthy if validation.weights[x.kind] >= _MIN_MEMBER_WEIGHT]
    parts = []
    for fold in range(data.folds.count):
        if fold_tasks := [task for task in tasks if task.fold == fold]:
            rows = np.random.RandomState(0).permutation(np.flatnonzero(data.folds.held_out(fold)))
            split = data.source.train[np.sort(rows[:rows_per_fold])]
            predict = functools.partial(_predict, fitted, validation, data.preprocessor, fold_tasks)
            parts.append(HeldOutRows(split.read_all(), split.labels, predict))
    return permutation_importance(parts, schema.names(), validation.target) if parts else None


def _predict(
    fitted: FittedEnsemble,
    validation: CrossValidation,
    preprocessor: Preprocessor,
    tasks: Sequence[Task],
    rows: pd.DataFrame,
) -> Outputs:
    """Predicts with only the members of `tasks`."""
    features, kinds = preprocessor.encode(rows, no_progress), [task.kind for task in tasks]
    scores = []
    for job in (task.job for task in tasks):
        inputs = concatenate_blocks({x.name: features[x.name] for x in job.member.blocks})
        logits = job.member.logits(LogitsRequest.of(job, fitted.store.member(job), inputs))
        scores.append(validation.target.head.scores(logits))
    weights = np.array([[validation.weights[kind] / kinds.count(kind) for kind in kinds]])
    outputs = MemberOutputs(np.stack(scores, axis=1), weights / weights.sum())
    return validation.target.predict(outputs)


def _added_losses(part: HeldOutRows, names: Sequence[str], target: Target) -> np.ndarray:
    """Returns an array `[input, row]` of the loss that shuffling each input adds to each row."""
    rows, labels, predict = part
    # Each row takes its value from the one before it in a random cycle, and so never keeps its own.
    order, donors = np.random.RandomState(0).permutation(len(rows)), np.empty(len(rows), int)
    donors[order] = np.roll(order, 1)

    def shuffled(name: str | None) -> pd.DataFrame:
        copy = rows.copy()
        if name is not None:
            copy[name] = rows[name].array[donors]
        return copy

    variants, step = [None, *names], max(_CELLS_PER_BATCH // rows.size, 1)
    batches = (variants[start : start + step] for start in range(0, len(variants), step))
    outputs = concatenate_outputs([predict(pd.concat(map(shuffled, x))) for x in batches])
    losses = target.per_example_loss(outputs, np.concatenate([labels] * len(variants)))
    losses = np.minimum(losses, _MAX_LOSS).reshape(len(variants), len(rows))
    return np.asarray(losses[1:] - losses[0])
