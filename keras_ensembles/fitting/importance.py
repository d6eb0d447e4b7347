"""Measures the importance and the effect of each column on the training rows, out of fold."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import concatenate_blocks
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.explanation.importance import (
    MAX_IMPORTANCE_COLUMNS,
    HeldOutRows,
    has_importances,
    permutation_importance,
)
from keras_ensembles.explanation.partial_dependence import Sample, effect_arrays
from keras_ensembles.fitting.cross_validation import CrossValidation
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.members.member import LogitsRequest
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.outputs import MemberOutputs, Outputs

_MAX_SHUFFLED_ROWS = 10_000  # This is the total over all inputs.
_MAX_ROWS = 1000
_EFFECT_ROWS = 1200  # This too, and each is predicted at several values.
_MAX_EFFECT_ROWS = 200
_MIN_MEMBER_WEIGHT = 0.03  # Kinds of member with less weight are not asked.


def column_arrays(fitted: FittedEnsemble, validation: CrossValidation) -> dict[str, np.ndarray]:
    """Returns the importances and the effects, for which rows are predicted out of fold."""
    schema, target, held_out = fitted.data.source.schema, validation.target, validation.held_out
    if not has_importances(schema) or (count := len(schema.columns)) > MAX_IMPORTANCE_COLUMNS:
        return {}
    parts = _parts(fitted, validation, min(_MAX_SHUFFLED_ROWS // count, _MAX_ROWS), 10)
    if not parts:
        return {}
    importance = permutation_importance(parts, schema.names(), target)
    arrays = {f"importance_{key}": np.array(importance[key].tolist()) for key in importance}
    if not inputs_for_encoder(schema, "tabular"):
        return arrays
    outcomes, groups = (
        inspector(target).outcomes(held_out.examples.labels),
        fitted.data.folds.groups,
    )
    sample = Sample(
        held_out.examples.read_all(), outcomes, validation.outputs["scores"], groups[held_out.rows]
    )
    parts = _parts(fitted, validation, min(_EFFECT_ROWS // count, _MAX_EFFECT_ROWS), 2)
    return arrays | effect_arrays(sample, parts, schema, target.has_probabilities)


def _parts(
    fitted: FittedEnsemble, validation: CrossValidation, total_rows: int, min_rows_per_fold: int
) -> list[HeldOutRows]:
    """Returns some random rows of each fold, with the members that held them out."""
    data, parts = fitted.data, []
    rows_per_fold = max(total_rows // data.folds.count, min_rows_per_fold)
    tasks = [x for x in fitted.healthy if validation.weights[x.kind] >= _MIN_MEMBER_WEIGHT]
    for fold in range(data.folds.count):
        if fold_tasks := [task for task in tasks if task.fold == fold]:
            rows = np.random.RandomState(0).permutation(np.flatnonzero(data.folds.held_out(fold)))
            split = data.source.train[np.sort(rows[:rows_per_fold])]
            predict = functools.partial(_predict, fitted, validation, data.preprocessor, fold_tasks)
            parts.append(HeldOutRows(split.read_all(), split.labels, predict))
    return parts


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
