"""Any number of tags for each example."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import special
from sklearn.metrics import average_precision_score

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.data.overview import listed
from keras_ensembles.data.tables.multi_label_cells import split_tags
from keras_ensembles.errors import InputError
from keras_ensembles.targets import plots
from keras_ensembles.targets.classification import likeliest_first, maximum_likelihood_weights
from keras_ensembles.targets.heads import fit_sigmoids
from keras_ensembles.targets.metrics import (
    calibration_error,
    effective_sample_size,
    label_figures,
    worst_first,
)
from keras_ensembles.targets.recall_threshold import recall_threshold
from keras_ensembles.targets.spellings import canonical_spellings, label_indices
from keras_ensembles.targets.target import EnsembleGrowth, MemberOutputs, Outputs, Plot, Target

_MOST_TAGS = 1000
_STRATA = 8
_RESAMPLES = 30


@dataclasses.dataclass(frozen=True, eq=False)
class MultiLabelCalibration:
    slopes: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray
    probabilities: np.ndarray  # Held out, `[example, tag]`, and which of them are true.
    positives: np.ndarray
    effective_share: float  # Of one answer: less than 1 where examples come in groups.

    def __len__(self) -> int:
        return len(self.positives)


@dataclasses.dataclass(frozen=True, eq=False)
class MultiLabel(Target):
    stratifying_labels: Any = ()  # The places of the tags that examples are sorted into strata by.

    kind, metric, metric_plural = "tags", "mean_average_precision", "mean_average_precisions"
    description, calibration_type = "any of these tags", MultiLabelCalibration

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        return dataset.schema.tag_separator is not None

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        lists = _lists(dataset)
        counts = collections.Counter(tag for label in dataset.train.labels for tag in lists[label])
        names = tuple(settings.label_columns) or canonical_spellings(counts)
        if not 0 < len(names) <= _MOST_TAGS:
            raise InputError(
                f"{dataset.name} has {len(names):,} tags, and needs 1 to {_MOST_TAGS:,}."
            )
        target = cls(names, "binary")
        totals = target.read(dataset, dataset.train).sum(axis=0)
        if not totals.all():
            raise InputError(f"No example has the tag {names[totals.argmin()]!r}. Leave it out.")
        commonest = np.argsort(-totals, kind="stable")[: _STRATA - 1]
        return dataclasses.replace(target, stratifying_labels=commonest[::-1].tolist())

    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        lists, rows = (
            _lists(dataset),
            np.zeros((len(dataset.label_texts), len(self.names)), np.float32),
        )
        tags = sorted({tag for label in np.unique(split.labels) for tag in lists[label]})
        places = dict(zip(tags, label_indices(self.names, tags), strict=True))
        if unknown := [tag for tag in tags if places[tag] < 0]:
            raise InputError(
                f"{dataset.name} has tags that this run does not know: {unknown[:10]}."
            )
        for label in np.unique(split.labels):
            rows[label, [places[tag] for tag in lists[label]]] = 1
        return np.asarray(rows[split.labels])

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """An example's rarest among the common tags, or one more for having none of those."""
        return np.column_stack(
            [labels[:, self.stratifying_labels] > 0.5, np.ones(len(labels))]
        ).argmax(axis=1)

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        chances = np.column_stack(
            [outputs["scores"][:, self.stratifying_labels], np.ones(len(outputs["scores"]))]
        )
        none_before = np.cumprod(
            np.column_stack([np.ones(len(chances)), 1 - chances[:, :-1]]), axis=1
        )
        return np.asarray(chances * none_before)

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        counts = (
            f"{name} ({n:,.0f})" for name, n in zip(self.names, labels.sum(axis=0), strict=True)
        )
        return {"Tags": f"{listed(counts)}; {np.sum(~labels.any(axis=1)):,} examples have none"}

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(list(_precisions(scores, labels).values()) or 0))

    def member_weights(self, each: np.ndarray, labels: np.ndarray) -> np.ndarray:
        likelihoods = np.where(labels[:, None] > 0.5, each, 1 - each)
        return maximum_likelihood_weights(likelihoods.swapaxes(1, 2).reshape(-1, each.shape[1]))

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        logits, truths = np.asarray(_logits(member_outputs.scores)), labels > 0.5
        slopes, offsets = fit_sigmoids(logits, truths, usual_slope=1.0)
        chances = special.expit(logits * slopes + offsets).astype(np.float32)
        # F1 is greatest at a threshold of half that F1 (Lipton et al., 2014). That is steadier
        # than the best threshold of the few examples themselves.
        caught = np.cumsum(np.take_along_axis(truths, np.argsort(-chances, axis=0), 0), axis=0)
        best = (2 * caught / (np.arange(1, len(truths) + 1)[:, None] + truths.sum(axis=0))).max(
            axis=0
        )
        effective_share = effective_sample_size(np.abs(chances - truths).sum(axis=1), groups) / len(
            truths
        )
        fitted = MultiLabelCalibration(
            slopes, offsets, np.maximum(best / 2, 0.1), chances, truths, effective_share
        )
        return dataclasses.replace(self, calibration=fitted)

    def thresholds(self, coverage: float) -> np.ndarray:
        return self.calibration.thresholds if self.calibration else np.full(len(self.names), 0.5)

    def graph(self, member_outputs: MemberOutputs, limits: Any) -> Outputs:
        scores = tf.reduce_sum(
            member_outputs.member_scores * member_outputs.weights[..., None], axis=1
        )
        if fitted := self.calibration:
            scores = tf.sigmoid(
                _logits(scores) * np.float32(fitted.slopes) + np.float32(fitted.offsets)
            )
        return {"scores": scores, "tags": scores >= limits}

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        scores, names = outputs["scores"], np.array(self.names, object)
        chances = {f"probability_{name}": scores[:, at] for at, name in enumerate(names)}
        return {"labels": likeliest_first(names, scores, outputs["tags"])} | chances

    def recall_threshold(self, name: str, recall: float) -> tuple[int, float]:
        return recall_threshold(self, name, recall)

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        chances = np.where(labels > 0.5, outputs["scores"], 1 - outputs["scores"])
        return np.asarray(-np.log(np.maximum(chances, 1e-7)).sum(axis=1))

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["tags"], np.float32)

    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """The log odds of the first one's tags or, if it has none, against its likeliest."""
        logits, given = np.asarray(_logits(outputs["scores"])), outputs["tags"][0]
        return np.asarray(
            logits[:, given].sum(axis=1) if given.any() else -logits[:, logits[0].argmax()]
        )

    def margin(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(np.abs(2 * outputs["scores"] - 1).min(axis=1))

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: Any) -> dict[str, Any]:
        scores, given, truths = outputs["scores"], outputs["tags"], labels > 0.5
        precisions = _precisions(scores, truths)
        per_tag = {
            name: label_figures(truths[:, at], given[:, at], groups)
            | {
                "average_precision": precisions.get(at, 0.0),
                "threshold": float(self.thresholds(0)[at]),
            }
            for at, name in enumerate(self.names)
        }
        figure, random = self.score(scores, truths), np.random.RandomState(0)
        count = round(effective_sample_size(self.per_example_loss(outputs, labels), groups))
        drawn = random.randint(len(labels), size=(_RESAMPLES, count))
        spread = 2 * np.std([self.score(scores[rows], truths[rows]) for rows in drawn])
        return {
            "mean_average_precision": figure,
            "mean_average_precision_interval": np.clip(
                [figure - spread, figure + spread], 0, 1
            ).tolist(),
            "micro_f1": float(2 * np.sum(given & truths) / max(given.sum() + truths.sum(), 1)),
            "macro_f1": float(np.mean([per_tag[self.names[at]]["f1"] for at in precisions] or 0)),
            "mean_tag_share": float(np.mean([truths[:, at].mean() for at in precisions] or 0)),
            "calibration_error": calibration_error(scores.ravel(), truths.ravel()),
            "examples": len(labels),
            "per_tag": per_tag,
        }

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        names = np.array(self.names, object)
        return pd.DataFrame({
            "label": ["; ".join(names[row > 0.5]) for row in labels],
            "label_probability": np.exp(-self.per_example_loss(outputs, labels)),
            "predicted": ["; ".join(names[row]) for row in outputs["tags"]],
        })  # fmt: skip

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {"labels": labels > 0.5, "scores": outputs["scores"]}

    def plots(self) -> list[Plot]:
        return [plots.TAG_RELIABILITY]

    @classmethod
    def verdict(cls, metrics: Mapping[str, Any]) -> str:
        clear = metrics["mean_average_precision_interval"][0] > metrics["mean_tag_share"]
        return (
            f"Its mean average precision is {metrics['mean_average_precision']:.0%}. Guessing at "
            f"random gets {metrics['mean_tag_share']:.0%}, so it is "
            f"{'' if clear else 'not '}clearly better than that."
        )

    @classmethod
    def details(cls, metrics: Mapping[str, Any]) -> list[dict[str, str]]:
        return worst_first("Tag", metrics["per_tag"], "average_precision", "recall", "precision")

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> dict[str, str]:
        low, high = metrics["mean_average_precision_interval"]
        return {
            "Average precision": f"{metrics[cls.metric]:.2%}  (mean of the tags; 95% interval "
            f"{low:.1%} to {high:.1%})",
            "F1": f"{metrics['micro_f1']:.1%} over all answers, {metrics['macro_f1']:.1%} for the "
            "mean tag",
            "Calibration error": f"{metrics['calibration_error']:.3f}",
        }


def _lists(dataset: Dataset) -> list[list[str]]:
    return [split_tags(text, dataset.schema.tag_separator or ";") for text in dataset.label_texts]


def _logits(chances: Any) -> tf.Tensor:
    return tf.math.log(chances + 1e-6) - tf.math.log(1 + 1e-6 - chances)


def _precisions(scores: np.ndarray, labels: np.ndarray) -> dict[int, float]:
    """The average precision of each tag that occurs."""
    present = np.flatnonzero(labels.any(axis=0)).tolist()
    return {
        at: float(average_precision_score(labels[:, at] > 0.5, scores[:, at])) for at in present
    }
