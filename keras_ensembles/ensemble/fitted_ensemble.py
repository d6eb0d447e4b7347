"""From the members in the store to a predictor and its metrics."""

import collections
import functools
import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_ensembles.ensemble.averaging import ENCODED, join
from keras_ensembles.ensemble.cross_validation import (
    HeldOutPredictions,
    cross_validate,
    on_test_split,
)
from keras_ensembles.ensemble.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.ensemble.training_reference import TrainingReference, sampled_rows
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.targets.target import Outputs

_log = logging.getLogger(__name__)


class FittedEnsemble:
    """Each part is worked out only for a caller that asks for it."""

    def __init__(self, data: TrainingData, tasks: Sequence[Task], store: MemberStore) -> None:
        self.data, self.store, self.healthy = data, store, healthy_members(tasks, store)
        self._diverged = [t.job.index for t in tasks if t.shipped and t not in self.healthy]
        self._shipped = [task for task in self.healthy if task.shipped]
        self.folds = cross_validate(data, self.healthy, store) if data.folds.count else None
        self.target = self.folds.target if self.folds else data.target
        self._counts = collections.Counter(task.kind for task in self._shipped)
        equal = dict.fromkeys(self._counts, 1 / len(self._counts))
        self._kind_weights = self.folds.weights if self.folds else equal
        self._weights = [self._kind_weights[t.kind] / self._counts[t.kind] for t in self._shipped]

    @property
    def answered_folds(self) -> list[int]:
        rows = self.folds.held_out.rows if self.folds else np.empty(0, int)
        return np.unique(self.data.folds.fold_of[rows]).tolist()

    def predictor(self) -> Predictor:
        data, job = self.data, self._shipped[0].job
        members = [task.job.model(self.store.member(task.job)) for task in self._shipped]
        inputs, encoded = data.encoder.layers()
        encoded = keras.layers.Identity(name=ENCODED)(encoded)
        seen = functools.cache(
            functools.partial(member_views, encoded, job.network.input_shape, job.mean)
        )
        views = [seen(task.job.recipe.views) for task in self._shipped]
        weights, rows = (
            self._weights if len(self._counts) > 1 else None,
            sampled_rows(len(data.train)),
        )
        statistics = np.asarray(data.encoder.statistics(data.train.inputs[rows]))
        return Predictor(
            join(inputs, views, members, self.target.head, weights),
            data.source.schema,
            data.encoder,
            self.target,
            [
                OutOfDistributionDetector.fit(statistics, data.folds.groups[rows], focus)
                for focus in data.encoder.lenses
            ],
            TrainingReference.fit(data, rows, statistics),
        )

    @functools.cached_property
    def scored(self) -> tuple[HeldOutPredictions, Outputs]:
        """The answers that the figures are of: on the test split or, without one, on the folds."""
        if not self.data.test:
            assert self.folds
            return self.folds.held_out, self.folds.outputs
        held_out = on_test_split(self.data, self._shipped, self.store, self._weights)
        return held_out, self.target.predict(held_out.member_outputs)

    def metrics(self) -> dict[str, Any]:
        data, folds, target, (held_out, outputs) = self.data, self.folds, self.target, self.scored
        estimate = (
            folds
            and target.metrics(folds.outputs, folds.held_out.examples.labels, None)[target.metric]
        )
        return {
            "target": target.kind,
            "method": "test_split" if data.test else "cross_fitting",
            **target.metrics(outputs, held_out.examples.labels, held_out.groups),
            f"member_{target.metric_plural}": held_out.member_figures,
            "shortcuts": data.shortcuts,
            "diverged_members": self._diverged,
            f"cross_fitted_{target.metric}": estimate,
            f"extrapolated_{target.metric}": None if data.test else folds and folds.extrapolated,
            f"forest_{target.metric}": None,
            "forest_trees": None,
            "training_seconds": round(
                sum(self.store.member(t.job).seconds for t in self.healthy), 1
            ),
            "member_kinds": [
                {
                    "kind": kind,
                    "members": count,
                    "weight": self._kind_weights[kind],
                    f"cross_fitted_{target.metric}": folds and folds.kind_figures[kind],
                }
                for kind, count in self._counts.items()
            ],
        }

    def held_out_table(self) -> pd.DataFrame | None:
        """The content of `held_out.csv`: the worst fit first."""
        if self.folds is None:
            return None
        examples, outputs = self.folds.held_out.examples, self.folds.outputs
        table = self.target.out_of_fold_table(outputs, examples.labels)
        table.insert(0, "input", examples.names)
        if examples.lines is not None:
            table["line"] = examples.lines
        return table.iloc[
            np.argsort(-self.target.per_example_loss(outputs, examples.labels), kind="stable")
        ]


def healthy_members(tasks: Sequence[Task], store: MemberStore) -> list[Task]:
    """Reports and drops members that diverged. Their stored logits are not finite."""
    healthy = []
    for task in tasks:
        if all(np.isfinite(store.logits(task.job, part)).all() for part in task.unseen):
            healthy.append(task)
        else:
            _log.warning("Member %d diverged (NaN) and is left out.", task.job.index)
    if not healthy:
        raise TrainingError(
            "Every member's loss turned NaN. Lower --learning_rate, in another --run_dir."
        )
    return healthy
