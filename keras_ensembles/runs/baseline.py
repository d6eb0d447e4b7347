"""A random forest's accuracy on the same folds, worked out while the members train."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from keras_ensembles.config import machine
from keras_ensembles.sources.labelled import Examples
from keras_ensembles.training.prepared import Prepared

# On a larger table the baseline would take longer than the members.
_FULL_FOREST_ROWS, _FEWER_TREES, _MOST_ROWS_PER_TREE = 2000, 100, 20_000
_TREES, _TREES_AT_ONCE = 500, 10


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
    trees, stopping = _TREES if len(rows) <= _FULL_FOREST_ROWS else _FEWER_TREES, threading.Event()

    def hits(fold: int) -> np.ndarray:
        mask = data.folds.held_out(fold) & (not data.test)
        seen, unseen = Examples(rows, data.train.labels)[~mask], data.test or data.train[mask]
        drawn = _MOST_ROWS_PER_TREE if len(seen) > _MOST_ROWS_PER_TREE else None
        forest = RandomForestClassifier(random_state=seed, max_samples=drawn, warm_start=True)
        # A few trees at a time, so that Ctrl-C need not wait for the rest.
        for count in range(_TREES_AT_ONCE, trees + 1, _TREES_AT_ONCE):
            if stopping.is_set():
                return np.empty(0)
            forest.set_params(n_estimators=count).fit(seen.inputs, seen.labels)
        answers = forest.predict(data.encoder.baseline_inputs(unseen.inputs))
        return np.asarray(answers == unseen.labels)

    def metrics(folds: Sequence[int]) -> dict[str, Any]:
        answered = np.concatenate([parts[part].result() for part in ([0] if data.test else folds)])
        return {"forest_accuracy": float(answered.mean()), "forest_trees": trees}

    pool = ThreadPoolExecutor(1)
    try:
        parts = [pool.submit(hits, fold) for fold in range(1 if data.test else data.folds.count)]
        yield metrics
    finally:
        stopping.set()
        pool.shutdown(wait=False, cancel_futures=True)
