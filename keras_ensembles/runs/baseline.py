"""A random forest's accuracy on the same folds, worked out while the members train."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from keras_ensembles.config import machine
from keras_ensembles.runs.forest_process import in_child
from keras_ensembles.sources.labelled import Examples
from keras_ensembles.training.prepared import Prepared

# On a larger table the baseline would take longer than the members, and on images it would take
# much of a short time limit.
_TREES, _FULL_FOREST_ROWS, _FEWER_TREES = 500, 2000, 100


def fit_forest(examples: Examples, seed: int) -> RandomForestClassifier:
    """The forest of the second paper."""
    # Threads cost more than they save on a small table.
    threads = machine.core_count() if len(examples) > 2000 else 1
    forest = RandomForestClassifier(500, max_features="sqrt", random_state=seed, n_jobs=threads)
    return forest.fit(examples.inputs, examples.labels)


@contextlib.contextmanager
def forest_baseline(
    data: Prepared, seed: int
) -> Iterator[Callable[[Sequence[int]], dict[str, Any]]]:
    """Yields the metrics on the test split or, without one, on the given folds."""
    rows = data.encoder.baseline_inputs(data.train.inputs)
    if rows is None:
        yield lambda folds: {}
        return
    full = len(rows) <= _FULL_FOREST_ROWS and not data.encoder.mean
    trees, labels = _TREES if full else _FEWER_TREES, data.train.labels
    masks = [data.folds.held_out(fold) for fold in range(data.folds.count)]
    if data.test:
        rows = np.vstack([rows, np.asarray(data.encoder.baseline_inputs(data.test.inputs))])
        labels, masks = np.append(labels, data.test.labels), [np.arange(len(rows)) >= len(labels)]
    with in_child(rows, labels, masks, trees, seed) as result:

        def metrics(folds: Sequence[int]) -> dict[str, Any]:
            hits = result()
            answered = np.concatenate([hits[part] for part in ([0] if data.test else folds)])
            return {"forest_accuracy": float(answered.mean()), "forest_trees": trees}

        yield metrics
