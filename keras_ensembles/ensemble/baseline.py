"""A random forest's figure on the same folds, worked out while the members train."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from keras_ensembles.ensemble.forest import ForestRequest
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.local_workers import LocalWorker
from keras_ensembles.execution.scheduler import WorkerLostError

_log = logging.getLogger(__name__)

# On a larger table the baseline would take longer than the members, and on images it would take
# much of a short time limit.
_TREES, _FULL_FOREST_ROWS, _FULL_FOREST_CELLS, _FEWER_TREES = 500, 2000, 250_000, 100
_QUIET_SECONDS = 3


@contextlib.contextmanager
def forest_baseline(
    data: TrainingData, seed: int
) -> Iterator[Callable[[Sequence[int]], dict[str, Any]]]:
    """Yields the metrics on the test split or, without one, on the given folds."""
    rows = data.encoder.baseline_inputs(data.train.inputs)
    if rows is None:
        yield lambda folds: {}
        return
    full = (
        len(rows) <= _FULL_FOREST_ROWS and rows.size <= _FULL_FOREST_CELLS and not data.encoder.mean
    )
    trees, labels = _TREES if full else _FEWER_TREES, data.train.labels
    masks = [data.folds.held_out(fold) for fold in range(data.folds.count)]
    if data.test:
        rows = np.vstack([rows, np.asarray(data.encoder.baseline_inputs(data.test.inputs))])
        masks = [np.arange(len(rows)) >= len(labels)]
        labels = np.concatenate([labels, data.test.labels])
    labels = labels[:, : len(data.target.names)] if labels.ndim > 1 else labels
    request, worker = ForestRequest(rows, labels, masks, trees, seed), LocalWorker(1, gpu="")
    # A process of its own shares no interpreter lock with training, and can be stopped at once.
    with ThreadPoolExecutor(1) as waiting, contextlib.closing(worker):
        result = waiting.submit(lambda: list(worker.ask(request)))

        def metrics(folds: Sequence[int]) -> dict[str, Any]:
            if wait([result], _QUIET_SECONDS).not_done:
                _log.info("Waiting for the random forest that the result is compared with.")
            try:
                scores, parts = result.result(), [0] if data.test else folds
            except WorkerLostError as error:
                raise TrainingError(
                    "The baseline's process died. The same command resumes."
                ) from error
            figure = data.target.score(
                np.vstack([scores[part] for part in parts]),
                np.concatenate([labels[masks[part]] for part in parts]),
            )
            return {f"forest_{data.target.metric}": figure, "forest_trees": trees}

        yield metrics
