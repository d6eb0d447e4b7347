"""From the members in the store to a predictor, its metrics and the report's evidence."""

import collections
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ensembles.batches.views import member_views
from keras_ensembles.models.ensemble import ENCODED, join
from keras_ensembles.models.heads import HEAD_OF_LOSS
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs.cross_fitting import cross_fit, held_out_answers
from keras_ensembles.runs.evidence import collect_evidence
from keras_ensembles.runs.held_out import Answers, answer_metrics, on_test_split
from keras_ensembles.runs.members import healthy_members
from keras_ensembles.solvers.kinds import finished_member
from keras_ensembles.sources.labelled import row_digests
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.metrics import accuracy, roc_auc
from keras_ensembles.uncertainty.unfamiliarity import Unfamiliarity


class Assembly:
    """The figures are worked out only for a caller that asks for them."""

    def __init__(self, data: Prepared, tasks: Sequence[Task], store: MemberStore) -> None:
        self.data, self._store = data, store
        self._head = HEAD_OF_LOSS[tasks[0].job.recipe.loss]
        self.healthy = healthy_members(tasks, store)
        self._diverged = [t.job.index for t in tasks if t.shipped and t not in self.healthy]
        self._shipped = [task for task in self.healthy if task.shipped]
        self._folds = cross_fit(data, self.healthy, store, self._head) if data.folds.count else None
        self._counts = collections.Counter(task.kind for task in self._shipped)
        equal = dict.fromkeys(self._counts, 1 / len(self._counts))
        self._kind_weights = self._folds.weights if self._folds else equal
        self._weights = None
        if len(self._counts) > 1:
            self._weights = [
                self._kind_weights[t.kind] / self._counts[t.kind] for t in self._shipped
            ]

    @property
    def answered_folds(self) -> list[int]:
        rows = self._folds.held_out.rows if self._folds else np.empty(0, int)
        return np.unique(self.data.folds.fold_of[rows]).tolist()

    def predictor(self) -> Predictor:
        data, job = self.data, self._shipped[0].job
        members = [
            finished_member(task.job.network, self._store.member(task.job).arrays)
            for task in self._shipped
        ]
        inputs, encoded = data.encoder.layers()
        encoded = keras.layers.Identity(name=ENCODED)(encoded)
        views = member_views(encoded, job.network.input_shape, job.mean, job.recipe.mirrored_view)
        origins = data.train.origins
        return Predictor(
            join(inputs, views, members, self._head, self._weights),
            data.source.class_names,
            self._head,
            data.encoder,
            self._folds.calibration if self._folds else None,
            Unfamiliarity.fit(data.train.inputs, data.encoder.statistics, data.folds.groups),
            np.unique(row_digests(data.train.inputs) if origins is None else origins),
        )

    def figures(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metrics and the evidence."""
        data, folds, head = self.data, self._folds, self._head
        if data.test:
            held_out = on_test_split(data, self._shipped, self._store, head, self._weights)
            answers = Answers.of(held_out.scores, head, folds.calibration if folds else None)
        else:
            assert folds
            held_out, answers = folds.held_out, held_out_answers(folds.held_out, head)
        states = {task: self._store.member(task.job) for task in self.healthy}
        metrics = {
            "method": "test_split" if data.test else "cross_fitting",
            **answer_metrics(
                answers, held_out.examples.labels, data.source.class_names, held_out.groups
            ),
            "member_accuracies": held_out.member_accuracies,
            "diverged_members": self._diverged,
            "cross_fitted_accuracy": folds
            and accuracy(folds.held_out.scores, folds.held_out.examples.labels),
            "extrapolated_accuracy": folds.extrapolated_accuracy
            if folds and not data.test
            else None,
            "training_seconds": round(sum(state.seconds for state in states.values()), 1),
            "forest_accuracy": None,
            "member_kinds": [
                {
                    "kind": kind,
                    "members": count,
                    "weight": self._kind_weights[kind],
                    "cross_fitted_accuracy": folds and folds.kind_accuracies[kind],
                }
                for kind, count in self._counts.items()
            ],
            "roc_auc": roc_auc(answers.scores, held_out.examples.labels),
            "forest_trees": None,
        }
        networks = {
            task.job: states[task].history for task in self.healthy if task.kind == NETWORKS
        }
        return metrics, collect_evidence(held_out, answers.scores, networks, data.encoder)
