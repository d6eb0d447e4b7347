"""Measures permutation importance on the training rows, out of fold."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import concatenate_blocks
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.explanation.importance import (
    MAX_IMPORTANCE_COLUMNS,
    HeldOutRows,
    has_importances,
    permutation_importance,
)
from keras_ensembles.fitting.cross_validation import CrossValidation
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.members.member import LogitsRequest
from keras_ensembles.targets.outputs import MemberOutputs, Outputs

_MAX_SHUFFLED_ROWS = 10_000  # This is the total over all inputs.
_MAX_ROWS = 1000
_MIN_MEMBER_WEIGHT = 0.03  # Kinds of member with less weight are not asked.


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
    features, kinds = preprocessor.encode(rows, use_cache=True), [task.kind for task in tasks]
    scores = []
    for job in (task.job for task in tasks):
        inputs = concatenate_blocks({x.name: features[x.name] for x in job.member.blocks})
        logits = job.member.logits(LogitsRequest.of(job, fitted.store.member(job), inputs))
        scores.append(validation.target.head.scores(logits))
    weights = np.array([[validation.weights[kind] / kinds.count(kind) for kind in kinds]])
    outputs = MemberOutputs(np.stack(scores, axis=1), weights / weights.sum())
    return validation.target.predict(outputs)
