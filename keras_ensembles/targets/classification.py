"""Defines the classification target, where each example has exactly one class."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.formatting import listed
from keras_ensembles.engine.libraries import Tensor, tf
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.targets.calibration import Calibration
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import (
    classification_metrics,
    rate_metrics,
    roc_auc,
    step_metrics,
)
from keras_ensembles.targets.outputs import Columns, EnsembleGrowth, MemberOutputs, Outputs
from keras_ensembles.targets.rare_class import rare_class, rare_class_metrics
from keras_ensembles.targets.recall_threshold import recall_threshold
from keras_ensembles.targets.reports.classification import ClassificationReport
from keras_ensembles.targets.spellings import canonical_spellings, label_indices
from keras_ensembles.targets.target import Target

_log = get_logger(__name__)

# Above this many classes, labels that mostly occur once are taken for measurements or names.
_MANY_CLASSES = 20
# Every member is credited with this many examples, so that a few cannot give one a zero weight.
_PRIOR_EXAMPLES = 0.5
_EM_ITERATIONS = 200


@dataclasses.dataclass(frozen=True, eq=False)
class Classification(Target):
    """Predicts one class, with calibrated probabilities and a conformal prediction set.

    Attributes:
        order: The rank of each class, if they are ordered. The label is then the median class,
            which has the least expected error in steps, and otherwise the likeliest.
    """

    order: Sequence[int] = ()

    kind = "class"
    metric = "accuracy"
    metric_plural = "accuracies"
    calibration_type = Calibration
    report = ClassificationReport()
    description = "one of these classes"

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        return True

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        names = dataset.label_texts
        loss = settings.loss or "cross_entropy"
        if dataset.label_column:  # Labels in a table are typed by hand, so their spellings vary.
            counts = np.bincount(dataset.train.labels, minlength=len(names))
            names = canonical_spellings(dict(zip(names, counts, strict=True)))
        target = cls(names, loss)
        labels = target.read(dataset, dataset.train)
        target._check(dataset, np.bincount(labels, minlength=len(names)))
        return target

    def _check(self, dataset: Dataset, counts: np.ndarray) -> None:
        """Raises an error for unusable class counts, and warns of doubtful ones."""
        if np.count_nonzero(counts) < 2:
            raise InputError(
                f"{dataset.name} has only one class, {self.names[counts.argmax()]!r}, and needs "
                "two or more. For images, pass the folder that directly holds the class folders. "
                "To find defects from good images alone, pass --target=anomaly."
            )
        if dataset.published:
            return
        if not counts.all():
            raise InputError(
                f"Class {self.names[counts.argmin()]!r} has no training example. Add some, or "
                "check how the splits spell it."
            )
        if len(counts) > _MANY_CLASSES and np.mean(counts == 1) > 0.5:
            raise InputError(
                f"The {len(counts)} different labels seem to be measurements or names, not "
                "classes. Pass --target=number, or choose another --label_column."
            )
        if len({name.casefold() for name in self.names}) < len(counts):
            _log.warning("Some labels differ only in letter case. They count as separate classes.")
        if single := [self.names[label] for label in np.flatnonzero(counts == 1)]:
            _log.warning("These classes have one example, too few to learn and check: %s.", single)

    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        """Returns class indices, matched by name since other data may omit or reorder classes."""
        indices = label_indices(self.names, dataset.label_texts)
        if unknown := [
            dataset.label_texts[label] for label in np.unique(split.labels) if indices[label] < 0
        ]:
            raise InputError(
                f"{dataset.name} has classes that this run does not know: {unknown[:10]}. "
                f"Use the run's class names: {list(self.names[:10])}."
            )
        return np.asarray(indices[split.labels])

    def with_ranks(self, ranks: Sequence[int]) -> Self:
        return dataclasses.replace(self, order=tuple(ranks))

    @property
    def ranks(self) -> Sequence[int]:
        return self.order

    def choose(self, scores: Tensor) -> Tensor:
        """Returns the index of the label for each row of probabilities, as an array or a tensor."""
        if self.order:
            steps = np.abs(np.subtract.outer(self.order, self.order)).astype(np.float32)
            scores = -(scores @ steps)
        return (
            scores.argmax(-1) if isinstance(scores, np.ndarray) else tf.argmax(scores, -1, tf.int32)
        )

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        counts = np.bincount(labels, minlength=len(self.names))
        return {"Classes": listed(f"{n} ({c:,})" for n, c in zip(self.names, counts, strict=True))}

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(self.choose(scores) == labels))

    def member_weights(self, member_scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return maximum_likelihood_weights(member_scores[np.arange(len(labels)), :, labels])

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        calibration = Calibration.fit(
            member_outputs.scores, labels, self.head, groups, growth, self.choose
        )
        return dataclasses.replace(self, calibration=calibration)

    def thresholds(self, coverage: float) -> np.ndarray:
        """Returns the probability that each class needs to enter a prediction set."""
        if not self.calibration:
            return np.zeros(len(self.names))
        labels = range(len(self.names))
        return np.array([self.calibration.threshold(coverage, label) for label in labels])

    def graph(self, member_outputs: MemberOutputs, thresholds: Tensor) -> Outputs:
        scores = tf.reduce_sum(
            member_outputs.member_scores * member_outputs.weights[..., None], axis=1
        )
        predicted, outputs = self.choose(scores), {}
        if self.calibration:
            logits = self.head.calibration_logits(scores)
            scores = tf.nn.softmax(logits / float(self.calibration.temperature))
            predicted = self.choose(scores) if self.order else predicted
        is_label = tf.range(len(self.names)) == predicted[:, None]
        confidence = tf.reduce_sum(tf.where(is_label, scores, 0.0), axis=1)
        if self.calibration:  # The label is always included, so that no prediction set is empty.
            outputs["prediction_set"] = scores >= tf.minimum(confidence[:, None], thresholds)
        disagrees = self.choose(member_outputs.member_scores) != predicted[:, None]
        return outputs | {
            "label_index": predicted,
            "disagreement": tf.reduce_sum(
                tf.cast(disagrees, tf.float32) * member_outputs.weights, 1
            ),
            "scores": scores,
            "confidence": confidence,
        }

    def columns(self, outputs: Outputs) -> Columns:
        names = np.array(self.names, object)
        columns = {"label": names[outputs["label_index"]]}
        columns |= {name: outputs[name] for name in ("confidence", "disagreement")}
        if self.calibration:
            columns["prediction_set"] = names_by_score(
                names, outputs["scores"], outputs["prediction_set"]
            )
        return columns

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(outputs["scores"][np.arange(len(labels)), labels], 1e-30))

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["label_index"])

    def is_imbalanced(self, labels: np.ndarray) -> bool:
        return rare_class(labels, len(self.names)) is not None

    def confidence_threshold(self, accuracy: float) -> float:
        if self.calibration is None:
            raise InputError("--min_accuracy needs a calibrated run. Train with --folds=5.")
        return float(self.calibration.confidence_threshold(accuracy))

    def held_out_probabilities(self, flag: str) -> tuple[np.ndarray, np.ndarray]:
        if self.calibration is None or not len(self.calibration.probabilities):
            raise InputError(
                f"{flag} needs held-out predictions that this run lacks. Train it again, with "
                "--folds=5 --overwrite."
            )
        return self.calibration.probabilities, self.calibration.positives

    def recall_threshold(self, name: str, recall: float) -> tuple[int, float]:
        return recall_threshold(self, name, recall)

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None) -> Metrics:
        scores = outputs["scores"]
        sets = outputs.get("prediction_set")
        are_probabilities = sets is not None or self.head.gives_probabilities
        predicted = outputs["label_index"]
        metrics = classification_metrics(
            scores, predicted, labels, self.names, are_probabilities, groups
        )
        if sets is not None:
            for index, class_metrics in enumerate(metrics["per_class"].values()):
                class_metrics |= rate_metrics("coverage", sets[:, index], labels == index, groups)
        return metrics | {
            "roc_auc": roc_auc(scores, labels),
            **(step_metrics(predicted, labels, self.order, groups) if self.order else {}),
            **rare_class_metrics(scores, labels, self.names, groups),
            "set_coverage": None if sets is None else float(sets[range(len(sets)), labels].mean()),
            "mean_set_size": None if sets is None else float(sets.sum(axis=1).mean()),
        }


def maximum_likelihood_weights(likelihoods: np.ndarray) -> np.ndarray:
    """Fits the members' mixture weights by expectation maximisation.

    `likelihoods[example, member]` is the probability that the member gave the true label.
    """
    by_member = np.maximum(likelihoods.T.astype(np.float64), 1e-12)
    weights = np.full(len(by_member), 1 / len(by_member))
    for _ in range(_EM_ITERATIONS):
        responsibilities = weights * (by_member @ (1 / (weights @ by_member))) + _PRIOR_EXAMPLES
        weights = responsibilities / responsibilities.sum()
    return weights


def names_by_score(names: np.ndarray, scores: np.ndarray, masks: np.ndarray) -> list[list[str]]:
    """Returns the names that each row of `masks` selects, from the highest score to the lowest."""
    orders = np.argsort(-scores, kind="stable")
    return [list(names[order[mask[order]]]) for order, mask in zip(orders, masks, strict=True)]
