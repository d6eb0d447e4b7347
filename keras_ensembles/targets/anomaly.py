"""Defines anomaly detection, which learns from good examples alone."""

from __future__ import annotations

import dataclasses
import math
import re
from typing import Self

import numpy as np
import scipy

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.formatting import listed
from keras_ensembles.engine.libraries import Tensor, sklearn, tf
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import rate_metrics, thin_to_effective_size
from keras_ensembles.targets.outputs import Columns, EnsembleGrowth, MemberOutputs, Outputs
from keras_ensembles.targets.reports.anomaly import AnomalyReport
from keras_ensembles.targets.spellings import label_key
from keras_ensembles.targets.target import Target

_log = get_logger(__name__)

DEFAULT_FALSE_ALARMS = 0.05
# A score is an outlier beyond this many interquartile ranges above the upper quartile.
_FENCE = 3.0
_MAX_SKIPPED_OUTLIERS = 2
_FAILED_FRAME = 1.5  # Good examples reach an unfamiliarity of about 1.
# In labelled data, a class with one of these names holds good examples.
_GOOD_NAME = re.compile(
    r"good|ok(ay)?|normal|nominal|pass(ed)?|healthy|intact|(defect.?)?free|no.?defects?", re.I
)


def are_outliers(scores: np.ndarray) -> np.ndarray:
    """Marks the scores beyond Tukey's outer fence."""
    low, high = np.quantile(scores, (0.25, 0.75))
    return np.asarray(scores > high + _FENCE * (high - low))


@dataclasses.dataclass(frozen=True, eq=False)
class GoodScores:
    """The out-of-fold scores of good examples.

    Attributes:
        scores: The scores in ascending order, thinned to their effective number.
        confidence: The share of training sets for which a threshold stays within its rate.
        outliers: How many of the highest scores are far above the rest.
    """

    scores: np.ndarray
    confidence: float = 0.5
    outliers: int = 0

    @classmethod
    def fit(cls, scores: np.ndarray, groups: np.ndarray | None) -> Self:
        scores = thin_to_effective_size(scores, groups)
        return cls(scores, outliers=int(are_outliers(scores).sum()))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def lowest_rate(self) -> float:
        """The chance that a new good example scores above all of these."""
        return 1 / (len(self) + 1)

    def threshold(self, false_alarms: float) -> float:
        """Returns the score that gives about this rate, or else the highest score."""
        rank = max(int(scipy.stats.binom.ppf(1 - self.confidence, len(self), false_alarms)), 1)
        # An outlier or two must not set the threshold. More of them are a part of the product.
        return float(
            self.scores[-int(np.clip(self.outliers + 1, rank, rank + _MAX_SKIPPED_OUTLIERS))]
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Anomaly(Target):
    """Scores how far an example, or an image's most unusual patches, are from the good ones.

    Its only name is that of the good class. A label is 0 for a good example, and 1 for any other.
    """

    false_alarms: float | None = None

    kind = "anomaly"
    metric = "false_alarm_rate"
    metric_plural = "false_alarm_rates"
    description = "whether an example is unlike the good ones"
    has_probabilities = False
    has_coverage = False
    learns_from_labels = False
    needs_unfamiliarity = True
    sign = -1
    calibration_type = GoodScores
    report = AnomalyReport()

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        return False

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        if not dataset.schema.lone_file_kind:
            raise InputError(
                "--target=anomaly is for images and recordings, and takes no other input. Leave "
                "out any other columns with --ignore_columns."
            )
        names = [dataset.label_texts[label] for label in np.unique(dataset.train.labels)]
        good = names if len(names) == 1 else list(filter(_GOOD_NAME.fullmatch, names))
        if not good:
            raise InputError(
                f"It is not clear which of {listed(names)} holds the good examples. Name that "
                "class 'good', or pass only its folder. Or leave out --target, to learn every "
                "class."
            )
        if settings.folds == 0:
            raise InputError("--target=anomaly sets its threshold on folds. Leave out --folds=0.")
        return cls((good[0],), "squared", false_alarms=settings.false_alarms)

    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        texts, present = dataset.label_texts, np.unique(split.labels)
        is_good = np.array(
            [
                label_key(x) == label_key(self.names[0]) or bool(_GOOD_NAME.fullmatch(x))
                for x in texts
            ]
        )
        if not is_good.any() and len(present) == 1:
            _log.warning("All the examples of %r are taken to be good.", texts[present[0]])
            is_good[:] = True
        elif not is_good.any():
            raise InputError(
                f"It is not clear which of {listed(texts)} holds the good examples. Name that "
                f"class 'good' or {self.names[0]!r}."
            )
        return np.asarray(~is_good[split.labels, None], np.float32)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, 0].astype(int)

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        defective = int(labels.sum())
        lines = {"Good class": f"{self.names[0]} ({len(labels) - defective:,})"}
        return lines | (
            {"Defective": f"{defective:,}, to weight and test the detectors"} if defective else {}
        )

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        """Before calibration, the threshold comes from the good examples among these scores."""
        if not len(good := scores[labels[:, 0] == 0, 0]):
            return 0.0
        calibration = self.calibration or GoodScores.fit(good, None)
        return float(np.mean(good > calibration.threshold(self._rate)))

    def member_weights(self, member_scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.full(member_scores.shape[1], 1 / member_scores.shape[1])

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        good = labels[:, 0] == 0
        calibration = GoodScores.fit(member_outputs.scores[good, 0], groups[good])
        return dataclasses.replace(self, calibration=calibration)

    def thresholds(self, coverage: float) -> np.ndarray:
        return np.array([self.calibration.threshold(self._rate)])

    def anomaly_threshold(self, false_alarms: float) -> float:
        if not 0 < false_alarms < 1:
            raise InputError(
                f"--false_alarms is between 0 and 1, such as 0.05. Received: {false_alarms}."
            )
        if false_alarms < self.calibration.lowest_rate:
            raise InputError(
                f"The run's good examples count as {len(self.calibration)} independent ones, and a "
                f"false alarm rate of {false_alarms:g} needs {math.ceil(1 / false_alarms) - 1}. "
                "Train on more, or ask for at least "
                f"--false_alarms={math.ceil(1000 * self.calibration.lowest_rate) / 1000}."
            )
        return float(self.calibration.threshold(false_alarms))

    def check_calibration(self) -> None:
        if self.false_alarms:
            self.anomaly_threshold(self.false_alarms)

    def graph(self, member_outputs: MemberOutputs, thresholds: Tensor) -> Outputs:
        weights = member_outputs.weights[..., None]
        scores = tf.reduce_sum(member_outputs.member_scores * weights, axis=1)
        score = scores[:, 0]
        return {"scores": scores, "anomaly_score": score, "anomalous": score > thresholds[0]}

    def with_unfamiliarity(self, outputs: Outputs, thresholds: Tensor) -> Outputs:
        """Flags the frames of a failed camera, whose even patches are each close to a good one."""
        score, unfamiliarity = outputs["anomaly_score"], outputs["unfamiliarity"]
        highest = max(float(self.calibration.scores[-1]), 1.0)
        has_failed = unfamiliarity > _FAILED_FRAME
        score = tf.where(has_failed, tf.maximum(score, highest * unfamiliarity), score)
        flags = score > thresholds[0]
        return outputs | {"scores": score[:, None], "anomaly_score": score, "anomalous": flags}

    def columns(self, outputs: Outputs) -> Columns:
        return {name: outputs[name] for name in ("anomaly_score", "anomalous")}

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        """Returns how far each score lies on the wrong side of the threshold."""
        excess = outputs["anomaly_score"] - self.calibration.threshold(self._rate)
        return np.where(labels[:, 0] == 0, excess, -excess)

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["anomalous"][:, None], np.float32)

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None) -> Metrics:
        is_defective, is_flagged = labels[:, 0] > 0, outputs["anomalous"]
        has_both = 0 < is_defective.sum() < len(labels)
        return {
            **rate_metrics("false_alarm_rate", is_flagged, ~is_defective, groups),
            **rate_metrics("recall", is_flagged, is_defective, groups),
            "roc_auc": float(sklearn.metrics.roc_auc_score(is_defective, outputs["anomaly_score"]))
            if has_both
            else None,
            "examples": len(labels),
            "anomalies": int(is_defective.sum()),
            "false_alarms": max(self._rate, self.calibration.lowest_rate),
            "threshold": self.calibration.threshold(self._rate),
        }

    @property
    def _rate(self) -> float:
        return self.false_alarms or DEFAULT_FALSE_ALARMS
