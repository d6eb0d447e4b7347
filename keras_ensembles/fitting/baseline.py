"""Scores a random forest on the run's own folds, while the members train."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.local_workers import LocalWorker
from keras_ensembles.execution.scheduler import WorkerLostError
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.forest import ForestRequest
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.metric_types import Metrics, named
from keras_ensembles.targets.outputs import MemberOutputs

_log = logging.getLogger(__name__)

_TREES = 500
# On a table past these limits, the full forest would take longer than the members.
_FEWER_TREES = 100
_MAX_FULL_FOREST_ROWS = 2000
_MAX_FULL_FOREST_CELLS = 250_000
_SECONDS_BEFORE_MESSAGE = 3


@contextlib.contextmanager
def forest_baseline(data: TrainingData, seed: int) -> Iterator[Callable[[FittedEnsemble], Metrics]]:
    """Starts the forest, and yields a function that waits for its metrics."""
    features = data.recipe.baseline_features(data.train)
    if features is None:
        yield lambda fitted: {}
        return
    rows, labels = features.rows, data.train.labels
    is_small = len(rows) <= _MAX_FULL_FOREST_ROWS and rows.size <= _MAX_FULL_FOREST_CELLS
    trees = _TREES if is_small and features.allows_full_forest else _FEWER_TREES
    test_masks = [data.folds.held_out(fold) for fold in range(data.folds.count)]
    train_masks = [data.folds.training(fold) for fold in range(data.folds.count)]
    if data.test and (test_features := data.recipe.baseline_features(data.test)):
        rows = np.vstack([rows, test_features.rows])
        test_masks = [np.arange(len(rows)) >= len(labels)]
        train_masks = [~test_masks[0]]
        labels = np.concatenate([labels, data.test.labels])
    # A skewed regression target has a second, transformed column, which the forest does not need.
    labels = labels[:, : len(data.target.names)] if labels.ndim > 1 else labels
    request = ForestRequest(rows, labels, train_masks, test_masks, trees, seed)

    # A separate process shares no interpreter lock with training, and can be stopped at once.
    with ThreadPoolExecutor(1) as thread, contextlib.closing(LocalWorker(1, gpu="")) as worker:
        future = thread.submit(lambda: list(worker.ask(request)))

        def metrics(fitted: FittedEnsemble) -> Metrics:
            if wait([future], _SECONDS_BEFORE_MESSAGE).not_done:
                _log.info("Waiting for the random forest that the result is compared with.")
            try:
                scores = future.result()
            except WorkerLostError as error:
                raise TrainingError(
                    "The baseline's process died. The same command resumes."
                ) from error
            scored = [0] if data.test else fitted.predicted_folds
            rows = np.concatenate([np.flatnonzero(test_masks[index]) for index in scored])
            own_scores = np.vstack([scores[index] for index in scored])[np.argsort(rows)]
            return _compared(fitted, own_scores) | {"forest_trees": trees}

        yield metrics


def _compared(fitted: FittedEnsemble, forest_scores: np.ndarray) -> Metrics:
    """Scores the forest on the examples that the ensemble is scored on, and tests the two."""
    (held_out, outputs), target = fitted.scored, fitted.data.target
    labels, forest_outputs = (
        held_out.examples.labels,
        target.predict(MemberOutputs.of(forest_scores)),
    )
    own, forest = (
        inspector(target).errors(x, labels).astype(float) ** 2 for x in (outputs, forest_outputs)
    )
    return {
        **named({f"forest_{target.metric}": target.score(forest_scores, labels)}),
        "against_forest": PairedDifference.of(forest - own, held_out.groups).verdict,
    }
