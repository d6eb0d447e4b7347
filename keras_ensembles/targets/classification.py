"""One class for each example."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.data.overview import listed
from keras_ensembles.errors import InputError
from keras_ensembles.targets import plots
from keras_ensembles.targets.calibration import Calibration
from keras_ensembles.targets.metrics import (
    classification_metrics,
    roc_auc,
    share_figures,
    worst_first,
)
from keras_ensembles.targets.recall_threshold import recall_threshold
from keras_ensembles.targets.spellings import canonical_spellings, label_indices
from keras_ensembles.targets.target import EnsembleGrowth, MemberOutputs, Outputs, Plot, Target

_log = logging.getLogger(__name__)

_MANY_CLASSES = 20
_PRIOR_EXAMPLES = 0.5  # Credited to every member, so that a few examples cannot silence one.
_ROUNDS = 200


class Classification(Target):
    kind, metric, metric_plural, calibration_type = "class", "accuracy", "accuracies", Calibration
    description = "one of these classes"

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        return True

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        names, loss = dataset.label_texts, settings.loss or "cross_entropy"
        if dataset.label_column:  # Typed by hand.
            counts = np.bincount(dataset.train.labels, minlength=len(names))
            names = canonical_spellings(dict(zip(names, counts, strict=True)))
        target = cls(names, loss)
        target._check(
            dataset, np.bincount(target.read(dataset, dataset.train), minlength=len(names))
        )
        return target

    def _check(self, dataset: Dataset, counts: np.ndarray) -> None:
        if np.count_nonzero(counts) < 2:
            raise InputError(
                f"{dataset.name} has only one class, {self.names[counts.argmax()]!r}, and needs "
                "two or more. For images, pass the folder that directly holds the class folders."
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
        """Classes are matched by name, since other data may hold fewer or order them otherwise."""
        places = label_indices(self.names, dataset.label_texts)
        if unknown := [dataset.label_texts[at] for at in np.unique(split.labels) if places[at] < 0]:
            raise InputError(
                f"{dataset.name} has classes that this run does not know: {unknown[:10]}. "
                f"Use the run's class names: {list(self.names[:10])}."
            )
        return np.asarray(places[split.labels])

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        counts = np.bincount(labels, minlength=len(self.names))
        return {"Classes": listed(f"{n} ({c:,})" for n, c in zip(self.names, counts, strict=True))}

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(scores.argmax(axis=-1) == labels))

    def member_weights(self, each: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return maximum_likelihood_weights(each[np.arange(len(labels)), :, labels])

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        fitted = Calibration.fit(member_outputs.scores, labels, self.head, groups, growth)
        return dataclasses.replace(self, calibration=fitted)

    def thresholds(self, coverage: float) -> np.ndarray:
        fitted, labels = self.calibration, range(len(self.names))
        return np.array([fitted.threshold(coverage, label) if fitted else 0.0 for label in labels])

    def graph(self, member_outputs: MemberOutputs, limits: Any) -> Outputs:
        scores = tf.reduce_sum(
            member_outputs.member_scores * member_outputs.weights[..., None], axis=1
        )
        best = tf.argmax(scores, -1, tf.int32)
        outvoted = tf.cast(
            tf.argmax(member_outputs.member_scores, -1, tf.int32) != best[:, None], tf.float32
        )
        outputs = {
            "label_index": best,
            "disagreement": tf.reduce_sum(outvoted * member_outputs.weights, 1),
        }
        if self.calibration:
            evidence = self.head.calibration_logits(scores, keras.ops)
            scores = tf.nn.softmax(evidence / float(self.calibration.temperature))
            # The top label is always in, so that no set is empty.
            top = tf.reduce_max(scores, axis=1, keepdims=True)
            outputs["prediction_set"] = scores >= tf.minimum(top, limits)
        return outputs | {"scores": scores, "confidence": tf.reduce_max(scores, axis=1)}

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        names = np.array(self.names, object)
        columns = {"label": names[outputs["label_index"]]}
        columns |= {name: outputs[name] for name in ("confidence", "disagreement")}
        if self.calibration:
            columns["prediction_set"] = likeliest_first(
                names, outputs["scores"], outputs["prediction_set"]
            )
        return columns

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(outputs["scores"][np.arange(len(labels)), labels], 1e-30))

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["label_index"])

    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """The label's lead over the next, in log odds."""
        logs, label = (
            self.head.calibration_logits(outputs["scores"].astype(float)),
            outputs["label_index"][0],
        )
        return np.asarray(logs[:, label] - np.delete(logs, label, axis=1).max(axis=1))

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(np.maximum(outputs["scores"], 0))

    def agrees(self, scores: np.ndarray, lessons: np.ndarray) -> np.ndarray:
        return np.asarray(scores.argmax(axis=1) == lessons.argmax(axis=1))

    def confidence_threshold(self, accuracy: float) -> float:
        if self.calibration is None:
            raise InputError("--min_accuracy needs a calibrated run. Train with --folds=5.")
        return float(self.calibration.confidence_threshold(accuracy))

    def recall_threshold(self, name: str, recall: float) -> tuple[int, float]:
        return recall_threshold(self, name, recall)

    def margin(self, outputs: Outputs) -> np.ndarray:
        """How far the likeliest class is ahead of the next."""
        top = np.partition(outputs["scores"], -2, axis=1)
        return np.asarray(top[:, -1] - top[:, -2])

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: Any) -> dict[str, Any]:
        scores, sets = outputs["scores"], outputs.get("prediction_set")
        are_probabilities = sets is not None or self.head.gives_probabilities
        found = classification_metrics(scores, labels, self.names, are_probabilities, groups)
        for at, figures in enumerate(found["per_class"].values() if sets is not None else ()):
            figures |= share_figures(
                "coverage", outputs["prediction_set"][:, at], labels == at, groups
            )
        return found | {
            "roc_auc": roc_auc(scores, labels),
            "set_coverage": None if sets is None else float(sets[range(len(sets)), labels].mean()),
            "mean_set_size": None if sets is None else float(sets.sum(axis=1).mean()),
        }

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        names = np.array(self.names, object)
        return pd.DataFrame({
            "label": names[labels],
            "label_probability": outputs["scores"][np.arange(len(labels)), labels],
            "predicted": names[outputs["label_index"]],
            "confidence": outputs["confidence"],
        })  # fmt: skip

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        predicted, confidence = outputs["label_index"], outputs["confidence"]
        return {"labels": labels, "predicted": predicted, "confidence": confidence}

    def plots(self) -> list[Plot]:
        confusion = functools.partial(plots.confusion, class_names=self.names)
        return [plots.RELIABILITY, plots.SHARE_ANSWERED, ("Confusion matrix", "", confusion)]

    @classmethod
    def verdict(cls, metrics: Mapping[str, Any]) -> str:
        (low, high), right = metrics["accuracy_interval"], metrics["accuracy"]
        guess = (
            max(each["examples"] for each in metrics["per_class"].values()) / metrics["examples"]
        )
        text = (
            f"It gets {right:.0%} right, and probably between {low:.0%} and {high:.0%}. Always "
            f"guessing the commonest class gets {guess:.0%}, so it is "
            f"{'clearly better' if low > guess else 'not clearly better'} than that."
        )
        if (covered := metrics["set_coverage"]) is not None:
            text += f" Its 90% sets held the true class {covered:.0%} of the time."
        return text

    @classmethod
    def details(cls, metrics: Mapping[str, Any]) -> list[dict[str, str]]:
        return worst_first("Class", metrics["per_class"], "recall", "precision", "coverage")

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> dict[str, str]:
        low, high = metrics["accuracy_interval"]
        rows = {
            "Accuracy": f"{metrics['accuracy']:.2%}  (95% interval {low:.1%} to {high:.1%})",
            "Balanced accuracy": f"{metrics['balanced_accuracy']:.2%}",
        }
        if metrics["roc_auc"] is not None:
            rows["ROC AUC"] = f"{metrics['roc_auc']:.3f}"
        if metrics["calibration_error"] is not None:
            uncalibrated = "  (uncalibrated)" if metrics["set_coverage"] is None else ""
            rows["Calibration error"] = f"{metrics['calibration_error']:.3f}{uncalibrated}"
        if (covered := metrics["set_coverage"]) is not None:
            rows["90% sets"] = f"cover {covered:.1%} with {metrics['mean_set_size']:.2f} labels"
        return rows


def maximum_likelihood_weights(likelihoods: np.ndarray) -> np.ndarray:
    """The weights that make the labels likeliest, from `[example, member]`, by EM."""
    truths = np.maximum(likelihoods.T.astype(np.float64), 1e-12)
    weights = np.full(len(truths), 1 / len(truths))
    for _ in range(_ROUNDS):
        credit = weights * (truths @ (1 / (weights @ truths))) + _PRIOR_EXAMPLES
        weights = credit / credit.sum()
    return weights


def likeliest_first(names: np.ndarray, scores: np.ndarray, masks: np.ndarray) -> list[list[str]]:
    orders = np.argsort(-scores, kind="stable")
    return [list(names[order[mask[order]]]) for order, mask in zip(orders, masks, strict=True)]
