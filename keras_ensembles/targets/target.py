"""Defines the interface that every kind of target implements."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.engine.libraries import Tensor, tf
from keras_ensembles.errors import InputError
from keras_ensembles.targets.heads import HEAD_OF_LOSS, Head
from keras_ensembles.targets.metric_types import MainMetric, Metrics, numbers
from keras_ensembles.targets.outputs import (
    DEFAULT_COVERAGE,
    Columns,
    EnsembleGrowth,
    MemberOutputs,
    Outputs,
)
from keras_ensembles.targets.reports.report import TargetReport


@dataclasses.dataclass(frozen=True, eq=False)
class Target(abc.ABC):
    """A prediction task: how labels are read, and how predictions are made and scored.

    A target is fitted in two steps. `fit` learns from the labels before training, and `calibrated`
    learns from the out-of-fold predictions afterwards.

    Attributes:
        names: The names of the classes, of the tags, or of the regression target.
        loss: The name of the training loss, which also selects the head.
        calibration: An instance of `calibration_type`, or None before calibration.
        kind: The target's name in `--target`.
        description: A phrase for what it predicts, which can be followed by its `names`.
        metric: The key of the main metric in `metrics`.
        metric_plural: The plural of that key, for the list of the members' values.
        has_probabilities: Whether `predict` can write a probability for each of its `names`.
        has_coverage: Whether it has prediction sets or intervals, or might be asked for them.
        learns_from_labels: Whether its members are fitted to the labels.
        needs_unfamiliarity: Whether its predictions depend on the out-of-distribution score.
        sign: 1 if a higher metric is better, and -1 if a lower one is.
        leakage_threshold: The fraction of the labels' variance that a single column must explain
            to be reported as leaking them.
        calibration_type: The dataclass of arrays that holds its calibration.
        report: Presents its metrics.
    """

    names: tuple[str, ...]
    loss: str
    calibration: Any = None

    kind: ClassVar[str]
    description: ClassVar[str]
    metric: ClassVar[MainMetric]
    metric_plural: ClassVar[str]
    has_probabilities: ClassVar[bool] = True
    has_coverage: ClassVar[bool] = True
    learns_from_labels: ClassVar[bool] = True
    needs_unfamiliarity: ClassVar[bool] = False
    sign: ClassVar[int] = 1
    leakage_threshold: ClassVar[float] = 0.8
    calibration_type: ClassVar[Any]
    report: ClassVar[TargetReport]

    @classmethod
    @abc.abstractmethod
    def matches(cls, dataset: Dataset) -> bool:
        """Returns whether the labels are clearly of this kind."""

    @classmethod
    @abc.abstractmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        """Builds the target from the training labels. Raises `InputError` if they are unusable."""

    @abc.abstractmethod
    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        """Returns the split's labels, encoded as the head takes them."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Returns an integer for each example, by which the folds are stratified."""

    @abc.abstractmethod
    def overview(self, labels: np.ndarray) -> dict[str, str]:
        """Describes the labels for the overview of the data, as text by heading."""

    @abc.abstractmethod
    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        """Returns the main metric of uncalibrated scores."""

    @abc.abstractmethod
    def member_weights(self, member_scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Fits the members' weights to their out-of-fold scores, `[example, member, output]`."""

    @abc.abstractmethod
    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        """Returns a copy of the target that is calibrated on out-of-fold predictions."""

    @abc.abstractmethod
    def thresholds(self, coverage: float) -> np.ndarray:
        """Returns the thresholds that `graph` takes as `limits`, for this coverage."""

    @abc.abstractmethod
    def graph(self, member_outputs: MemberOutputs, thresholds: Tensor) -> Outputs:
        """Computes the outputs with TensorFlow's built-in operations.

        They always include `scores`.
        """

    @abc.abstractmethod
    def columns(self, outputs: Outputs) -> Columns:
        """Returns the columns that `predict` writes."""

    @abc.abstractmethod
    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        """Returns the loss of each example."""

    @abc.abstractmethod
    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        """Returns the predictions, encoded as `read` encodes labels."""

    @abc.abstractmethod
    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None) -> Metrics:
        """Returns the metrics for `metrics.json`. Their intervals allow for the `groups`."""

    def resuming(self, stored: Target) -> Target:
        """Returns the target with any scaling of the labels that a run's members were given."""
        return self

    def with_unfamiliarity(self, outputs: Outputs, thresholds: Tensor) -> Outputs:
        """Returns the outputs of `graph`, revised by the out-of-distribution score among them."""
        return outputs

    def estimate_interval(self, metrics: Metrics, is_forward: bool) -> Sequence[float]:
        """Returns the main metric's interval for new data, from cross-validated metrics."""
        return numbers(metrics, f"{self.metric}_interval")

    def is_imbalanced(self, labels: np.ndarray) -> bool:
        """Returns whether the labels set some examples sharply apart from a common outcome."""
        return False

    def confidence_threshold(self, accuracy: float) -> float:
        """Returns the confidence above which predictions reach this accuracy."""
        raise InputError(
            f"--min_accuracy is for classes, and this run predicts {self.description}."
        )

    def recall_threshold(self, name: str, recall: float) -> tuple[int, float]:
        """Returns the index of a class or tag, and the score threshold for this recall."""
        raise InputError(
            f"--min_recall is for classes and tags, and this run predicts {self.description}."
        )

    def held_out_probabilities(self, flag: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns the out-of-fold probabilities and the one-hot labels, which `flag` needs."""
        raise InputError(f"{flag} is for classes, and this run's target is {self.kind}.")

    def anomaly_threshold(self, false_alarms: float) -> float:
        """Returns the anomaly score that this share of good images exceeds."""
        raise InputError(
            f"--false_alarms is for anomaly runs, and this run's target is {self.kind}. For a "
            "class or a tag, see --min_recall."
        )

    def check_calibration(self) -> None:  # noqa: B027
        """Raises an InputError if the calibration cannot support what the user asked for."""

    def with_ranks(self, ranks: Sequence[int]) -> Self:
        """Returns the target with its classes in this order, if it has classes."""
        return self

    @property
    def ranks(self) -> Sequence[int]:
        """The place of each class from 0, if the classes are ordered."""
        return ()

    @property
    def output_size(self) -> int:
        """The number of outputs that a member has."""
        return len(self.names)

    @property
    def needs_float64(self) -> bool:
        """Whether its outputs are float64, because float32 would lose their differences."""
        return False

    @property
    def head(self) -> Head:
        return HEAD_OF_LOSS[self.loss]

    def predict(self, member_outputs: MemberOutputs, coverage: float = DEFAULT_COVERAGE) -> Outputs:
        """Runs `graph` on arrays, and returns arrays."""
        tensors = MemberOutputs(
            *(None if x is None else tf.constant(x, tf.float32) for x in member_outputs)
        )
        outputs = self.graph(tensors, self.thresholds(coverage).astype(np.float32))
        return {name: np.asarray(values) for name, values in outputs.items()}

    def get_config(self) -> dict[str, object]:
        """Returns the fields that `restore_target` takes. The calibration is stored separately."""
        return {"kind": self.kind} | {k: v for k, v in vars(self).items() if k != "calibration"}


def coverage_warning(count: int, coverage: float) -> str | None:
    """Returns a warning if `count` held-out examples are too few for `coverage`, or else None."""
    if not 0 < coverage < 1:
        raise InputError(f"--coverage is between 0 and 1, such as 0.9. Received: {coverage}.")
    if count >= (required := math.ceil(1 / (1 - coverage) - 1 - 1e-9)):
        return None
    return (
        f"{count} held-out examples are too few for a coverage of {coverage:g}, which needs "
        f"{required}."
    )
