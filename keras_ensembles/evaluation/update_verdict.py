"""Compares an updated run with its parent."""

import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.evaluation import held_out
from keras_ensembles.evaluation.held_out import Scored
from keras_ensembles.evaluation.run_comparison import megabytes, milliseconds
from keras_ensembles.evaluation.verdict import MIN_GROUPS, changes
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.label_sets import translated

_TIMED_ROUNDS = 3


def update_verdict(old: Run, new: Run, before: Scored, dataset: Dataset) -> JsonObject:
    """Returns the content of the key `update` in the new run's metrics.

    Args:
        old: The parent.
        new: The updated run.
        before: The parent's predictions for the training split of `dataset`.
        dataset: All of the updated run's data.
    """
    pair = held_out.comparable([before, held_out.on_training_data(new, dataset)])
    method = "cross_fitting"
    if dataset.test and len(np.unique(pair[0].groups)) < MIN_GROUPS:  # A run may have no folds.
        pair = held_out.comparable([held_out.on_new_examples(x, dataset) for x in (old, new)])
        method = "test_split"
    has_enough = len(np.unique(pair[0].groups)) >= MIN_GROUPS
    first = dataset.train.read(np.arange(1))
    times = np.median(milliseconds([old, new], [first, first], _TIMED_ROUNDS), axis=1)
    return {
        **(changes(*pair) if has_enough else {"verdict": "level", "examples": 0}),
        "method": method,
        "version": new.config.version,
        "parent": old.config.version,
        "added_examples": int(np.sum(before.training_rows < 0)),
        "removed_examples": removed_examples(old, before),
        "corrected_labels": _corrected_labels(old, before),
        "new_classes": list(before.target.names[len(old.predictor.target.names) :]),
        "megabytes": {"before": megabytes(old), "after": megabytes(new)},
        "milliseconds": {"before": float(times[0]), "after": float(times[1])},
    }


def removed_examples(old: Run, before: Scored) -> int:
    """Returns how many of the run's training examples are not among those that were scored."""
    return len(old.predictor.reference.hashes) - int(np.sum(before.training_rows >= 0))


def _corrected_labels(old: Run, before: Scored) -> int | None:
    """Counts the old examples whose label has changed. Not every run has a record of its own."""
    if (stored := old.report_data().get("example_labels")) is None:
        return None
    shared, source = before[before.training_rows >= 0], old.predictor.target
    earlier = translated(stored[shared.training_rows], source, shared.target)
    is_same = np.isclose(earlier, shared.labels, atol=1e-4).reshape(len(earlier), -1)
    return int(np.sum(~is_same.all(axis=1)))
