"""Defines the multi-label target, where each example has any number of tags."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.tables.multi_label_cells import split_tags
from keras_ensembles.engine.libraries import Tensor, sklearn, tf
from keras_ensembles.errors import InputError
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.targets.classification import maximum_likelihood_weights, names_by_score
from keras_ensembles.targets.heads import fit_sigmoids, log_odds
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import (
    calibration_error,
    effective_sample_size,
    label_metrics,
    weakest_class,
)
from keras_ensembles.targets.outputs import Columns, EnsembleGrowth, MemberOutputs, Outputs
from keras_ensembles.targets.recall_threshold import recall_threshold
from keras_ensembles.targets.reports.multi_label import MultiLabelReport
from keras_ensembles.targets.spellings import canonical_spellings, label_indices
from keras_ensembles.targets.target import Target

_MAX_TAGS = 1000
# The folds are stratified by the most common tags, with one more stratum for having none of them.
_STRATA = 8
# The interval of the mean average precision is estimated from this many bootstrap resamples.
_BOOTSTRAP_RESAMPLES = 30


@dataclasses.dataclass(frozen=True, eq=False)
class MultiLabelCalibration:
    """Platt scaling and a decision threshold for each tag.

    Attributes:
        slopes: The factor on each tag's logit.
        offsets: The offset of each tag's logit.
        thresholds: The probability from which each tag is predicted.
        probabilities: The calibrated out-of-fold probabilities, as `[example, tag]`.
        positives: The true tags, in the same shape.
        effective_share: The effective sample size divided by the number of examples. It is below
            1 where examples come in groups.
    """

    slopes: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray
    probabilities: np.ndarray
    positives: np.ndarray
    effective_share: float

    def __len__(self) -> int:
        return len(self.positives)


@dataclasses.dataclass(frozen=True, eq=False)
class MultiLabel(Target):
    """Predicts a probability for each tag, and the tags that pass their thresholds."""

    # These are the indices of the tags that define the strata, from the rarest to the most common.
    stratifying_labels: Sequence[int] = ()

    kind = "tags"
    metric = "mean_average_precision"
    metric_plural = "mean_average_precisions"
    description = "any of these tags"
    calibration_type = MultiLabelCalibration
    report = MultiLabelReport()

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        return dataset.schema.tag_separator is not None

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        tag_lists = _tag_lists(dataset)
        counts = collections.Counter(
            tag for label in dataset.train.labels for tag in tag_lists[label]
        )
        names = tuple(settings.label_columns) or canonical_spellings(counts)
        if not 0 < len(names) <= _MAX_TAGS:
            raise InputError(
                f"{dataset.name} has {len(names):,} tags, and needs 1 to {_MAX_TAGS:,}."
            )
        target = cls(names, "binary")
        totals = target.read(dataset, dataset.train).sum(axis=0)
        if not totals.all():
            raise InputError(f"No example has the tag {names[totals.argmin()]!r}. Leave it out.")
        most_common = np.argsort(-totals, kind="stable")[: _STRATA - 1]
        return dataclasses.replace(target, stratifying_labels=most_common[::-1].tolist())

    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        tag_lists = _tag_lists(dataset)
        multi_hot = np.zeros((len(dataset.label_texts), len(self.names)), np.float32)
        tags = sorted({tag for label in np.unique(split.labels) for tag in tag_lists[label]})
        indices = dict(zip(tags, label_indices(self.names, tags), strict=True))
        if unknown := [tag for tag in tags if indices[tag] < 0]:
            raise InputError(
                f"{dataset.name} has tags that this run does not know: {unknown[:10]}."
            )
        for label in np.unique(split.labels):
            multi_hot[label, [indices[tag] for tag in tag_lists[label]]] = 1
        return np.asarray(multi_hot[split.labels])

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Returns each example's rarest stratifying tag, or the last stratum if it has none."""
        has_tag = labels[:, self.stratifying_labels] > 0.5
        return np.column_stack([has_tag, np.ones(len(labels))]).argmax(axis=1)

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        counts = (
            f"{name} ({n:,.0f})" for name, n in zip(self.names, labels.sum(axis=0), strict=True)
        )
        return {"Tags": f"{listed(counts)}; {np.sum(~labels.any(axis=1)):,} examples have none"}

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(list(_average_precisions(scores, labels).values()) or 0))

    def member_weights(self, member_scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        likelihoods = np.where(labels[:, None] > 0.5, member_scores, 1 - member_scores)
        return maximum_likelihood_weights(
            likelihoods.swapaxes(1, 2).reshape(-1, member_scores.shape[1])
        )

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        logits = np.asarray(log_odds(member_outputs.scores))
        positives = labels > 0.5
        slopes, offsets = fit_sigmoids(logits, positives, prior_slope=1.0)
        probabilities = scipy.special.expit(logits * slopes + offsets).astype(np.float32)
        # The F1 score is highest at a threshold of half that score (Lipton et al., 2014). With few
        # examples, this is more stable than taking the threshold that scored best on them.
        order = np.argsort(-probabilities, axis=0)
        true_positives = np.cumsum(np.take_along_axis(positives, order, 0), axis=0)
        predicted_counts = np.arange(1, len(positives) + 1)[:, None]
        best_f1 = (2 * true_positives / (predicted_counts + positives.sum(axis=0))).max(axis=0)
        thresholds = np.maximum(best_f1 / 2, 0.1)
        errors = np.abs(probabilities - positives).sum(axis=1)
        effective_share = effective_sample_size(errors, groups) / len(positives)
        calibration = MultiLabelCalibration(
            slopes, offsets, thresholds, probabilities, positives, effective_share
        )
        return dataclasses.replace(self, calibration=calibration)

    def thresholds(self, coverage: float) -> np.ndarray:
        return self.calibration.thresholds if self.calibration else np.full(len(self.names), 0.5)

    def graph(self, member_outputs: MemberOutputs, thresholds: Tensor) -> Outputs:
        scores = tf.reduce_sum(
            member_outputs.member_scores * member_outputs.weights[..., None], axis=1
        )
        if calibration := self.calibration:
            scores = tf.sigmoid(
                log_odds(scores) * np.float32(calibration.slopes) + np.float32(calibration.offsets)
            )
        return {"scores": scores, "tags": scores >= thresholds}

    def columns(self, outputs: Outputs) -> Columns:
        scores = outputs["scores"]
        names = np.array(self.names, object)
        probabilities = {
            f"probability_{name}": scores[:, index] for index, name in enumerate(names)
        }
        return {"labels": names_by_score(names, scores, outputs["tags"])} | probabilities

    def recall_threshold(self, name: str, recall: float) -> tuple[int, float]:
        return recall_threshold(self, name, recall)

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        likelihoods = np.where(labels > 0.5, outputs["scores"], 1 - outputs["scores"])
        return np.asarray(-np.log(np.maximum(likelihoods, 1e-7)).sum(axis=1))

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["tags"], np.float32)

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None) -> Metrics:
        scores = outputs["scores"]
        predicted = outputs["tags"]
        positives = labels > 0.5
        precisions = _average_precisions(scores, positives)
        per_tag = {}
        for index, name in enumerate(self.names):
            per_tag[name] = label_metrics(positives[:, index], predicted[:, index], groups) | {
                "average_precision": precisions.get(index, 0.0),
                "threshold": float(self.thresholds(0)[index]),
            }
        mean_precision = self.score(scores, positives)
        count = round(effective_sample_size(self.per_example_loss(outputs, labels), groups))
        resamples = np.random.RandomState(0).randint(
            len(labels), size=(_BOOTSTRAP_RESAMPLES, count)
        )
        half_width = 2 * np.std([self.score(scores[rows], positives[rows]) for rows in resamples])
        share = float(np.mean([positives[:, index].mean() for index in precisions] or 0))
        # A guess of each tag's share is the baseline, and each tag's positives are its examples.
        errors = [np.square(x - positives).sum(axis=1) for x in (positives.mean(axis=0), scores)]
        rows, tags = np.nonzero(positives)
        masks = {name: tags == index for index, name in enumerate(self.names)}
        return {
            "against_guessing": PairedDifference.of(errors[0] - errors[1], groups).verdict,
            "weakest": weakest_class(
                predicted[positives], masks, rows if groups is None else groups[rows]
            ),
            "mean_average_precision": mean_precision,
            "mean_average_precision_interval": np.clip(
                [mean_precision - half_width, mean_precision + half_width], 0, 1
            ).tolist(),
            "micro_f1": float(
                2 * np.sum(predicted & positives) / max(predicted.sum() + positives.sum(), 1)
            ),
            "macro_f1": float(
                np.mean([per_tag[self.names[index]]["f1"] for index in precisions] or 0)
            ),
            "mean_tag_share": share,
            "calibration_error": calibration_error(scores.ravel(), positives.ravel()),
            "examples": len(labels),
            "per_tag": per_tag,
        }


def _tag_lists(dataset: Dataset) -> list[list[str]]:
    """Splits each distinct label text into its tags."""
    return [split_tags(text, dataset.schema.tag_separator or ";") for text in dataset.label_texts]


def _average_precisions(scores: np.ndarray, labels: np.ndarray) -> dict[int, float]:
    """Returns the average precision of each tag that occurs, by the tag's index."""
    present = np.flatnonzero(labels.any(axis=0)).tolist()
    return {
        index: float(
            sklearn.metrics.average_precision_score(labels[:, index] > 0.5, scores[:, index])
        )
        for index in present
    }
