"""The random forest's accuracy on a table, worked out while the members train."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from keras_ensembles.data.labelled import Examples
from keras_ensembles.data.prepared import Prepared
from keras_ensembles.data.preprocessing import TablePreprocessing
from keras_ensembles.inference.forest import fit_forest


@contextlib.contextmanager
def forest_baseline(data: Prepared, seed: int) -> Iterator[Callable[[Sequence[int]], float | None]]:
    """Yields the accuracy on the rows that the given members are scored on. None for images."""
    fitted = data.preprocessing
    if not isinstance(fitted, TablePreprocessing):
        yield lambda members: None
        return

    def hits(fold: int) -> np.ndarray:
        mask = data.held_out(fold)
        seen, unseen = (
            (data.train, data.test) if data.test else (data.train[~mask], data.train[mask])
        )
        forest = fit_forest(Examples(fitted.without_ramps(seen.inputs), seen.labels), seed)
        return np.asarray(forest.predict(fitted.without_ramps(unseen.inputs)) == unseen.labels)

    def accuracy(members: Sequence[int]) -> float:
        answered = {member % len(parts) for member in members}
        return float(np.concatenate([parts[part].result() for part in answered]).mean())

    pool = ThreadPoolExecutor(1)
    try:
        parts = [pool.submit(hits, fold) for fold in range(1 if data.test else data.folds)]
        yield accuracy
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
