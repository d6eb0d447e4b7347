"""Assembles the trained members in the store into a predictor, and measures it."""

import collections
import functools
from collections.abc import Sequence

import keras
import numpy as np
import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.recipe import Views
from keras_ensembles.data.examples import take_rows
from keras_ensembles.engine.definition import InMemory
from keras_ensembles.errors import TrainingError, get_logger
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.cross_validation import (
    HeldOutPredictions,
    cross_validate,
    predict_test_split,
)
from keras_ensembles.fitting.periods import short_periods, validation_metrics
from keras_ensembles.fitting.reference import fit_reference, sampled_rows
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.averaging import averaging_model, mark_blocks
from keras_ensembles.prediction.out_of_distribution import fit_detectors
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.metric_types import Metrics, named, numbers
from keras_ensembles.targets.outputs import Outputs

_log = get_logger(__name__)


class FittedEnsemble:
    """A run whose members are all trained. Each result is computed only when it is asked for.

    Attributes:
        data: The prepared data.
        store: The store that holds the members and their logits.
        healthy: The tasks of the members that did not diverge.
        cross_validation: The result of cross-validation, or None for a run without folds.
        target: The target, calibrated if the run has folds.
    """

    def __init__(self, data: TrainingData, tasks: Sequence[Task], store: MemberStore) -> None:
        self.data, self.store = data, store
        self.healthy = healthy_members(tasks, store)
        self._diverged = [t.job.index for t in tasks if t.is_saved and t not in self.healthy]
        self._saved = [task for task in self.healthy if task.is_saved]
        self._counts = collections.Counter(task.kind for task in self._saved)

        self.cross_validation, self.target = None, data.target
        self._kind_weights = dict.fromkeys(self._counts, 1 / len(self._counts))
        if data.folds.count:
            self.cross_validation = cross_validate(data, self.healthy, store)
            self.target = self.cross_validation.target
            self.target.check_calibration()
            self._kind_weights = self.cross_validation.weights
        self._weights = [self._kind_weights[t.kind] / self._counts[t.kind] for t in self._saved]

    @property
    def predicted_folds(self) -> list[int]:
        """The folds that have out-of-fold predictions."""
        if self.cross_validation is None:
            return []
        return np.unique(self.data.folds.fold_of[self.cross_validation.held_out.rows]).tolist()

    def predictor(self) -> Predictor:
        data, preprocessor = self.data, self.data.preprocessor
        rows = sampled_rows(len(data.train))
        features = take_rows(data.train.features, rows)
        embedding = {
            name: np.asarray(x) for name, x in preprocessor.embedding_blocks(features).items()
        }
        return Predictor(
            InMemory(self._model()),
            data.source.schema,
            preprocessor,
            self.target,
            fit_detectors(embedding, preprocessor.subspaces, data.folds.groups[rows]),
            fit_reference(data, rows, np.hstack(list(embedding.values()))),
        )

    @functools.cached_property
    def scored(self) -> tuple[HeldOutPredictions, Outputs]:
        """The predictions that are scored: the test split's, or else the out-of-fold ones."""
        if not self.data.test:
            assert self.cross_validation
            return self.cross_validation.held_out, self.cross_validation.outputs
        held_out = predict_test_split(self.data, self._saved, self.store, self._weights)
        return held_out, self.target.predict(held_out.member_outputs)

    def metrics(self) -> Metrics:
        """Returns the content of `metrics.json`, without the baseline's results."""
        data, target, validation = self.data, self.target, self.cross_validation
        held_out, outputs = self.scored
        groups = held_out.groups
        if data.folds.is_forward and not data.test:
            groups = short_periods(data.folds, held_out.rows)
        cross_validated, extrapolated, outliers = None, None, []
        if validation:
            labels = (examples := validation.held_out.examples).labels
            outliers = list(
                map(examples.location, inspector(target).outliers(validation.outputs, labels))
            )
            cross_validated = target.metrics(validation.outputs, labels, None)[target.metric]
            extrapolated = None if data.test else validation.extrapolated
        scores = target.metrics(outputs, held_out.examples.labels, groups)
        if validation and not data.test:
            key = f"{target.metric}_interval"
            scores |= named({key: validation.widened(numbers(scores, key))})
        seconds = sum(self.store.member(task.job).seconds for task in self.healthy)
        kinds = [
            named({f"cross_fitted_{target.metric}": validation and validation.kind_metrics[kind]})
            | {"kind": kind, "members": count, "weight": self._kind_weights[kind]}
            for kind, count in self._counts.items()
        ]
        by_metric = {
            f"member_{target.metric_plural}": held_out.member_metrics,
            f"cross_fitted_{target.metric}": cross_validated,
            f"extrapolated_{target.metric}": extrapolated,
            f"forest_{target.metric}": None,
        }
        return {
            "target": target.kind,
            "method": "test_split" if data.test else "cross_fitting",
            **scores,
            **validation_metrics(data, validation),
            **named(by_metric),
            "shortcuts": data.leakage,
            "outliers": outliers,
            "diverged_members": self._diverged,
            "forest_trees": None,
            "training_seconds": round(seconds, 1),
            "member_kinds": kinds,
        }

    def held_out_table(self) -> pd.DataFrame | None:
        """Returns the content of `held_out.csv`, with the highest loss first."""
        if self.cross_validation is None:
            return None
        examples, outputs = self.cross_validation.held_out.examples, self.cross_validation.outputs
        table = inspector(self.target).out_of_fold_table(outputs, examples.labels)
        table.insert(0, "input", examples.names)
        if examples.lines is not None:
            table["line"] = examples.lines
        losses = self.target.per_example_loss(outputs, examples.labels)
        return table.iloc[np.argsort(-losses, kind="stable")]

    def _model(self) -> keras.Model:
        """Builds `ensemble.keras`, which connects each member to the blocks that it names."""
        inputs, tensors = self.data.preprocessor.layers()
        tensors = mark_blocks(self.data.preprocessor.blocks, tensors)

        @functools.cache
        def views_of(
            blocks: tuple[FeatureBlock, ...], shape: tuple[int, ...], views: Views
        ) -> list[keras.KerasTensor]:
            parts = [tensors[block.name] for block in blocks]
            if len(parts) == 1:
                return member_views(parts[0], shape, blocks[0].mean, views)
            flat = [keras.layers.Flatten()(part) if part.ndim > 2 else part for part in parts]
            return [keras.layers.Concatenate()(flat)]

        jobs = [task.job for task in self._saved]
        return averaging_model(
            inputs,
            [
                views_of(job.member.blocks, job.network.input_shape, job.recipe.views)
                for job in jobs
            ],
            [job.model(self.store.member(job)) for job in jobs],
            self.target.head,
            self._weights if len(self._counts) > 1 else None,
        )


def healthy_members(tasks: Sequence[Task], store: MemberStore) -> list[Task]:
    """Returns the tasks whose stored logits are finite, and warns about the others."""
    healthy = []
    for task in tasks:
        if all(np.isfinite(store.logits(task.job, examples)).all() for examples in task.held_out):
            healthy.append(task)
        else:
            _log.warning("Member %d diverged (NaN) and is left out.", task.job.index)
    if not healthy:
        raise TrainingError(
            "Every member's loss turned NaN. Lower --learning_rate, in another --run_dir."
        )
    return healthy
