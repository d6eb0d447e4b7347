"""Scores a random forest and a linear model on the run's own folds, while the members train."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.local_workers import LocalWorker
from keras_ensembles.execution.scheduler import WorkerLostError
from keras_ensembles.fitting.baseline_models import BaselineRequest
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.metric_types import Metrics, named
from keras_ensembles.targets.outputs import MemberOutputs
from keras_ensembles.targets.rare_class import auc_terms, rare_class

_log = logging.getLogger(__name__)

_TREES = 500
# On a table past these limits, the full forest would take longer than the members.
_FEWER_TREES = 100
_MAX_FULL_FOREST_ROWS = 2000
_MAX_FULL_FOREST_CELLS = 250_000
_SECONDS_BEFORE_MESSAGE = 3


@contextlib.contextmanager
def baselines(data: TrainingData, seed: int) -> Iterator[Callable[[FittedEnsemble], Metrics]]:
    """Starts the baselines, and yields a function that waits for their metrics."""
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
    request = BaselineRequest(
        rows, labels, train_masks, test_masks, trees, seed, features.allows_full_forest
    )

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
            by_model = np.hstack([scores[index] for index in scored])[:, np.argsort(rows)]
            found = Metrics(forest_trees=trees)
            for name, own_scores in zip(("forest", "linear"), by_model, strict=False):
                found |= _compared(fitted, name, own_scores)
            return found

        yield metrics


def _compared(fitted: FittedEnsemble, name: str, scores: np.ndarray) -> Metrics:
    """Scores a baseline on the examples that the ensemble is scored on, and tests the two."""
    (held_out, outputs), target = fitted.scored, fitted.data.target
    labels, both = held_out.examples.labels, (outputs, target.predict(MemberOutputs.of(scores)))
    metrics = {f"{name}_{target.metric}": target.score(scores, labels)}
    own, baseline = (inspector(target).errors(x, labels).astype(float) ** 2 for x in both)
    if labels.ndim == 1 and (rare := rare_class(labels, target.output_size)) is not None:
        own, baseline = (-auc_terms(x["scores"][:, rare], labels == rare) for x in both)
        metrics[f"{name}_roc_auc"] = -float(baseline.mean())
    elif ranks := target.ranks:
        own, baseline = (
            np.abs(np.take(ranks, x["label_index"]) - np.take(ranks, labels)) for x in both
        )
        metrics[f"{name}_mean_step_error"] = float(baseline.mean())
    verdict = PairedDifference.of(baseline - own, held_out.groups).verdict
    return named(metrics | {f"against_{name}": verdict})
