"""Defines the interface that every kind of target implements."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.errors import InputError
from keras_ensembles.targets.heads import HEAD_OF_LOSS, Head

DEFAULT_COVERAGE = 0.9
Tensor: TypeAlias = np.ndarray | tf.Tensor
# These are the ensemble's outputs by name, as an export has them. They are tensors or arrays.
Outputs = dict[str, Any]
# These are the arrays that the report's plots are drawn from.
ReportData = Mapping[str, np.ndarray]
# A plot consists of a heading, a caption and a function that draws it.
Plot = tuple[str, str, Callable[..., None]]


class MemberOutputs(NamedTuple):
    """The members' predictions for a batch, as arrays or as tensors.

    Attributes:
        member_scores: The scores, as `[example, member, output]`.
        weights: The members' weights, as `[example, member]`.
        statistics: The encoder's statistics of each example, if it has any.
    """

    member_scores: Any
    weights: Any
    statistics: Any = None

    @classmethod
    def of(cls, scores: np.ndarray) -> "MemberOutputs":
        """Wraps `[example, output]` scores as the outputs of a single member."""
        return cls(scores[:, None], np.ones((len(scores), 1)))

    @property
    def scores(self) -> np.ndarray:
        """The weighted average of the members' scores."""
        return np.asarray(np.einsum("nmk,nm->nk", self.member_scores, self.weights))

    def take(self, rows: np.ndarray) -> "MemberOutputs":
        """Returns the outputs for the selected examples."""
        return MemberOutputs(*(None if part is None else part[rows] for part in self))


class EnsembleGrowth(NamedTuple):
    """Out-of-fold scores of single networks and of their averages, to extrapolate calibration.

    Attributes:
        alone: The scores of single networks.
        alone_labels: The labels of those.
        together: The scores averaged over the few networks that held each example out.
        together_labels: The labels of those.
        reach: The step from those few networks to all, as a multiple of the step from one to few.
        share: The networks' total weight in the ensemble.
    """

    alone: np.ndarray
    alone_labels: np.ndarray
    together: np.ndarray
    together_labels: np.ndarray
    reach: float
    share: float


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
        sign: 1 if a higher metric is better, and -1 if a lower one is.
        leakage_threshold: The fraction of the labels' variance that a single column must explain
            to be reported as leaking them.
        calibration_type: The dataclass of arrays that holds its calibration.
    """

    names: tuple[str, ...]
    loss: str
    calibration: Any = None

    kind: ClassVar[str]
    description: ClassVar[str]
    metric: ClassVar[str]
    metric_plural: ClassVar[str]
    has_probabilities: ClassVar[bool] = True
    sign: ClassVar[int] = 1
    leakage_threshold: ClassVar[float] = 0.8
    calibration_type: ClassVar[Any]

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
    def member_weights(self, each: np.ndarray, labels: np.ndarray) -> np.ndarray:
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
    def graph(self, member_outputs: MemberOutputs, limits: Tensor) -> Outputs:
        """Computes the outputs with TensorFlow's built-in operations.

        They always include `scores`.
        """

    @abc.abstractmethod
    def columns(self, outputs: Outputs) -> dict[str, Any]:
        """Returns the columns that `predict` writes."""

    @abc.abstractmethod
    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        """Returns the loss of each example."""

    @abc.abstractmethod
    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        """Returns the predictions, encoded as `read` encodes labels."""

    @abc.abstractmethod
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """Returns how strongly each example's outputs support the first example's prediction."""

    @abc.abstractmethod
    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        """Returns the predicted probability of each stratum, as `[example, stratum]`."""

    @abc.abstractmethod
    def margin(self, outputs: Outputs) -> np.ndarray:
        """Returns each prediction's certainty, from 0 to 1. `suggest` picks the lowest."""

    @abc.abstractmethod
    def metrics(
        self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None
    ) -> dict[str, Any]:
        """Returns the metrics for `metrics.json`. Their intervals allow for the `groups`."""

    @abc.abstractmethod
    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        """Returns the columns of `held_out.csv`, which include `label` and `predicted`."""

    @abc.abstractmethod
    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the arrays that `plots` draws."""

    @abc.abstractmethod
    def plots(self) -> list[Plot]:
        """Returns the plots of the report."""

    @classmethod
    @abc.abstractmethod
    def summary(cls, metrics: Mapping[str, Any]) -> dict[str, str]:
        """Formats the main metrics as text, by heading."""

    @classmethod
    @abc.abstractmethod
    def verdict(cls, metrics: Mapping[str, Any]) -> str:
        """Says in plain words how good the model is, against a baseline that ignores the input."""

    @classmethod
    def details(cls, metrics: Mapping[str, Any]) -> list[dict[str, str]]:
        """Returns a row of formatted metrics for each class or tag, with the worst first."""
        return []

    def soft_labels(self, outputs: Outputs) -> np.ndarray:
        """Returns the predictions as soft labels for distillation, `[example, output]`."""
        return np.asarray(outputs["scores"])

    def agrees(self, scores: np.ndarray, lessons: np.ndarray) -> np.ndarray:
        """Returns whether each example's `scores` give the same prediction as its soft label."""
        return np.asarray(((scores > 0.5) == (lessons > 0.5)).all(axis=1))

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

    @property
    def output_size(self) -> int:
        """The number of outputs that a member has."""
        return len(self.names)

    @classmethod
    def format_metric(cls, figure: float) -> str:
        """Formats a value of the main metric."""
        return f"{figure:.2%}"

    @property
    def head(self) -> Head:
        return HEAD_OF_LOSS[self.loss]

    def predict(self, member_outputs: MemberOutputs, coverage: float = DEFAULT_COVERAGE) -> Outputs:
        """Runs `graph` on arrays, and returns arrays."""
        tensors = MemberOutputs(
            *(None if x is None else tf.constant(x, tf.float32) for x in member_outputs)
        )
        outputs = self.graph(tensors, self.thresholds(coverage).astype(np.float32))
        return {name: values.numpy() for name, values in outputs.items()}

    def get_config(self) -> dict[str, Any]:
        """Returns the fields that `restore_target` takes. The calibration is stored separately."""
        return {"kind": self.kind} | {k: v for k, v in vars(self).items() if k != "calibration"}


def coverage_warning(have: int, coverage: float) -> str | None:
    """Returns a warning if `have` held-out examples are too few for `coverage`, or else None."""
    if not 0 < coverage < 1:
        raise InputError(f"--coverage is between 0 and 1, such as 0.9. Received: {coverage}.")
    if have >= (required := math.ceil(1 / (1 - coverage) - 1 - 1e-9)):
        return None
    return (
        f"{have} held-out examples are too few for a coverage of {coverage:g}, which needs "
        f"{required}."
    )


def concatenate_outputs(parts: Sequence[Outputs]) -> Outputs:
    """Joins the outputs of several batches."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
