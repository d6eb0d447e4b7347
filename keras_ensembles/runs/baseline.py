"""The random forest's accuracy, worked out while the members train."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from keras_ensembles.config import machine
from keras_ensembles.sources.labelled import Examples
from keras_ensembles.training.prepared import Prepared


def fit_forest(examples: Examples, seed: int) -> RandomForestClassifier:
    """The forest of the second paper."""
    # Threads cost more than they save on a small table.
    threads = machine.core_count() if len(examples) > 2000 else 1
    forest = RandomForestClassifier(500, max_features="sqrt", random_state=seed, n_jobs=threads)
    return forest.fit(examples.inputs, examples.labels)


@contextlib.contextmanager
def forest_baseline(data: Prepared, seed: int) -> Iterator[Callable[[Sequence[int]], float | None]]:
    """Yields the accuracy on the test split or, without one, on the given folds."""
    rows = data.encoder.baseline_inputs(data.train.inputs)
    if rows is None:
        yield lambda members: None
        return

    def hits(fold: int) -> np.ndarray:
        mask = data.folds.held_out(fold) & (not data.test)
        forest = fit_forest(Examples(rows, data.train.labels)[~mask], seed)
        unseen = data.test or data.train[mask]
        answers = forest.predict(data.encoder.baseline_inputs(unseen.inputs))
        return np.asarray(answers == unseen.labels)

    def accuracy(folds: Sequence[int]) -> float:
        answered = [0] if data.test else folds
        return float(np.concatenate([parts[part].result() for part in answered]).mean())

    pool = ThreadPoolExecutor(1)
    try:
        parts = [pool.submit(hits, fold) for fold in range(1 if data.test else data.folds.count)]
        yield accuracy
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
