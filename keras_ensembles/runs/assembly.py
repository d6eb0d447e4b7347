"""From the members in the store to a predictor, its metrics and the report's evidence."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_ensembles.batches.views import member_views
from keras_ensembles.models.ensemble import ENCODED, join
from keras_ensembles.models.heads import HEAD_OF_LOSS
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs.cross_fitting import cross_fit, held_out_answers
from keras_ensembles.runs.evidence import collect_evidence, doubted_examples, example_heat_maps
from keras_ensembles.runs.fold_studies import accuracy_by_examples, held_out_importance
from keras_ensembles.runs.held_out import Answers, HeldOut, answer_metrics, on_test_split
from keras_ensembles.runs.members import healthy_members
from keras_ensembles.solvers.kinds import finished_member
from keras_ensembles.sources.labelled import row_digests
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.acceptance import Acceptance
from keras_ensembles.uncertainty.metrics import accuracy, effective_count, roc_auc
from keras_ensembles.uncertainty.unfamiliarity import Unfamiliarity


class Assembly:
    """Each part is worked out only for a caller that asks for it."""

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
        seen = functools.cache(
            functools.partial(member_views, encoded, job.network.input_shape, job.mean)
        )
        views = [seen(task.job.recipe.views) for task in self._shipped]
        origins = data.train.origins
        return Predictor(
            join(inputs, views, members, self._head, self._weights),
            data.source.class_names,
            self._head,
            data.encoder,
            self._folds.calibration if self._folds else None,
            Unfamiliarity.fit(data.train.inputs, data.encoder.statistics, data.folds.groups),
            np.unique(row_digests(data.train.inputs) if origins is None else origins),
            self._acceptance(),
        )

    @functools.cached_property
    def scored(self) -> tuple[HeldOut, Answers]:
        """The answers that the figures are of: on the test split or, without one, on the folds."""
        if not self.data.test:
            assert self._folds
            return self._folds.held_out, self._cross_fitted
        held_out = on_test_split(self.data, self._shipped, self._store, self._head, self._weights)
        calibration = self._folds.calibration if self._folds else None
        return held_out, Answers.of(held_out.scores, self._head, calibration)

    def metrics(self) -> dict[str, Any]:
        data, folds, (held_out, answers) = self.data, self._folds, self.scored
        states = (self._store.member(task.job) for task in self.healthy)
        return {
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
            "training_seconds": round(sum(state.seconds for state in states), 1),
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

    def evidence(self, predictor: Predictor) -> dict[str, Any]:
        data, folds, (held_out, answers) = self.data, self._folds, self.scored
        networks = (task.job for task in self.healthy if task.kind == NETWORKS)
        histories = {job: self._store.member(job).history for job in networks}
        evidence = collect_evidence(held_out, answers.scores, histories)
        evidence |= example_heat_maps(held_out.examples, predictor)
        if folds is None:
            return evidence | doubted_examples(held_out.examples, answers.scores, data.encoder)
        evidence |= doubted_examples(
            folds.held_out.examples, self._cross_fitted.scores, data.encoder
        )
        members = data, self.healthy, self._store, folds.weights
        if (importance := held_out_importance(*members, folds.calibration)) is not None:
            evidence |= {
                f"importance_{key}": np.array(importance[key].tolist()) for key in importance
            }
        return evidence | accuracy_by_examples(*members)

    def held_out_table(self) -> pd.DataFrame | None:
        """The content of `held_out.csv`: the least probable label first."""
        if self._folds is None:
            return None
        examples, scores = self._folds.held_out.examples, self._cross_fitted.scores
        names = np.array(self.data.source.class_names, object)
        table = pd.DataFrame({
            "input": examples.names,
            "label": names[examples.labels],
            "label_probability": scores[np.arange(len(scores)), examples.labels],
            "predicted": names[scores.argmax(axis=1)],
            "confidence": scores.max(axis=1),
        })  # fmt: skip
        return table.sort_values("label_probability", kind="stable")

    @functools.cached_property
    def _cross_fitted(self) -> Answers:
        assert self._folds
        return held_out_answers(self._folds.held_out, self._head)

    def _acceptance(self) -> Acceptance | None:
        if self._folds is None:
            return None
        held_out = self._folds.held_out
        probabilities = self._folds.calibration.probabilities(held_out.scores)
        correct = probabilities.argmax(axis=1) == held_out.examples.labels
        worth = effective_count(correct, held_out.groups) / len(correct)
        return Acceptance(probabilities.max(axis=1), correct, worth)
