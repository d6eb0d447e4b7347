"""The learning curve: how the cross-validated metric grows with the number of labels."""

import dataclasses

import numpy as np

from keras_ensembles.data.splitting import shuffled_classes
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.cross_validation import CrossValidation
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.members.member import LogitsRequest, MemberState, TrainRequest
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.metric_types import numbers
from keras_ensembles.targets.outputs import MemberOutputs
from keras_ensembles.targets.target import Target

_FRACTIONS = (1 / 8, 1 / 4, 1 / 2, 1)
_MIN_EXAMPLES_PER_STRATUM = 2


def learning_curve(fitted: FittedEnsemble, validation: CrossValidation) -> dict[str, np.ndarray]:
    """Refits the probe with the most weight on fractions of each fold's training examples.

    Returns:
        The report's data: the probe's name, and a row for each fraction with the number of
        examples, the out-of-fold metric and its interval. Also the share of the error that the
        last doubling removed. A run without probes has none.
    """
    kinds = [kind for kind in validation.weights if kind != NETWORKS]
    if not (kinds and validation.target.learns_from_labels):
        return {}
    kind, target = max(kinds, key=validation.weights.__getitem__), validation.target
    tasks = [task for task in fitted.healthy if task.kind == kind and task.fold is not None]
    labels = np.concatenate([task.held_out[0].labels for task in tasks])
    groups = np.hstack([np.asarray(task.held_out[0].groups) for task in tasks])
    min_examples = _MIN_EXAMPLES_PER_STRATUM * len(set(target.strata(labels)))
    curve, errors = [], []
    for fraction in _FRACTIONS:
        if fraction < 1 and fraction * len(tasks[0].job.examples) < min_examples:
            continue
        refits = [_refit(task, fraction, target, fitted.store) for task in tasks]
        scores = target.head.scores(np.vstack([logits for _, logits in refits]))
        outputs = target.predict(MemberOutputs.of(scores))
        metrics = target.metrics(outputs, labels, groups)
        errors.append(inspector(target).errors(outputs, labels).astype(float))
        size = np.mean([size for size, _ in refits])
        curve.append((size, metrics[target.metric], *numbers(metrics, f"{target.metric}_interval")))
    data = {"accuracy_by_examples": np.array(curve), "refitted_kind": np.array(kind)}
    if len(curve) > 1:
        gains = (errors[-2] - errors[-1]) / max(errors[-2].mean(), 1e-12)
        data["gain_from_doubling"] = np.array(PairedDifference.of(gains, groups))
    return data


def _refit(
    task: Task, fraction: float, target: Target, store: MemberStore
) -> tuple[int, np.ndarray]:
    """Returns the number of examples that were used, and the logits on the held-out fold."""
    job, held_out = task.job, task.held_out[0]
    if fraction == 1:
        return len(job.examples), store.logits(job, held_out)
    # Whole groups are drawn from each class, since new labels would be of new subjects.
    groups = np.asarray(job.examples.groups)
    first_rows = np.unique(groups, return_index=True)[1]
    classes = shuffled_classes(target.strata(job.examples.labels)[first_rows], job.seed)
    drawn = np.hstack([first_rows[x[: max(round(fraction * len(x)), 1)]] for x in classes])
    job = dataclasses.replace(job, examples=job.examples[np.isin(groups, groups[drawn])])
    (state,) = job.member.fit(TrainRequest(job))
    assert isinstance(state, MemberState)
    return len(job.examples), job.member.logits(LogitsRequest.of(job, state, held_out.inputs))
