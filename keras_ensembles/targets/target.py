"""What a kind of answer must say of itself."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.errors import InputError
from keras_ensembles.targets.heads import HEAD_OF_LOSS, Head

DEFAULT_COVERAGE = 0.9
Outputs = dict[str, Any]  # An export's outputs by name, as tensors or as arrays.
ReportData = Mapping[str, np.ndarray]  # What the report draws.
Plot = tuple[str, str, Callable[..., None]]  # Heading, caption and how to draw it.


class MemberOutputs(NamedTuple):
    """The members' scores, `[example, member, output]`, and weights, `[example, member]`."""

    member_scores: Any
    weights: Any
    statistics: Any = None  # The encoder's, of each example.

    @classmethod
    def of(cls, scores: np.ndarray) -> "MemberOutputs":
        """As from a single member."""
        return cls(scores[:, None], np.ones((len(scores), 1)))

    @property
    def scores(self) -> np.ndarray:
        return np.asarray(np.einsum("nmk,nm->nk", self.member_scores, self.weights))

    def take(self, rows: np.ndarray) -> "MemberOutputs":
        return MemberOutputs(*(None if part is None else part[rows] for part in self))


class EnsembleGrowth(NamedTuple):
    """How the held-out scores change from one network to the few that answer an example."""

    alone: np.ndarray
    alone_labels: np.ndarray
    together: np.ndarray
    together_labels: np.ndarray
    reach: float  # How much further all the networks are, in multiples of that change.
    share: float  # The networks' weight in the ensemble.


@dataclasses.dataclass(frozen=True, eq=False)
class Target(abc.ABC):
    """It is fitted twice: `fit` reads the labels, and `calibrated` the held-out answers."""

    names: tuple[str, ...]  # Of the classes, of the tags, or of the number.
    loss: str
    calibration: Any = None

    kind: ClassVar[str]
    description: ClassVar[str]  # What it predicts, in words that its names follow.
    metric: ClassVar[str]  # The key of the main figure in the metrics.
    metric_plural: ClassVar[str]  # Its plural, for the members'.
    has_probabilities: ClassVar[bool] = True
    sign: ClassVar[int] = 1  # -1 where less is better.
    # The share of its variance that one column must explain to give it away.
    leakage_threshold: ClassVar[float] = 0.8
    calibration_type: ClassVar[Any]  # A dataclass of arrays.

    @classmethod
    @abc.abstractmethod
    def matches(cls, dataset: Dataset) -> bool:
        """Whether the labels are plainly of this kind."""

    @classmethod
    @abc.abstractmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self: ...

    @abc.abstractmethod
    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        """The split's labels, as the head takes them."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A whole number for each example. Folds get equal shares of each."""

    @abc.abstractmethod
    def overview(self, labels: np.ndarray) -> dict[str, str]: ...

    @abc.abstractmethod
    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        """The main figure, of uncalibrated scores."""

    @abc.abstractmethod
    def member_weights(self, each: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """How much each member counts, by held-out scores `[example, member, output]`."""

    @abc.abstractmethod
    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self: ...

    @abc.abstractmethod
    def thresholds(self, coverage: float) -> np.ndarray:
        """The thresholds that `graph` needs for this coverage."""

    @abc.abstractmethod
    def graph(self, member_outputs: MemberOutputs, limits: Any) -> Outputs:
        """The answer, in TensorFlow's built-in operations. `scores` is always among it."""

    @abc.abstractmethod
    def columns(self, outputs: Outputs) -> dict[str, Any]:
        """The answer as `predict` writes it."""

    @abc.abstractmethod
    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        """Each example's loss."""

    @abc.abstractmethod
    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        """The answers, as if they were labels."""

    @abc.abstractmethod
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """How strongly each example's outputs back the first one's answer."""

    @abc.abstractmethod
    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        """`[example, stratum]`: where the examples are likely to belong."""

    @abc.abstractmethod
    def margin(self, outputs: Outputs) -> np.ndarray:
        """From 0 to 1. `suggest` picks the least sure."""

    @abc.abstractmethod
    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        """The columns of `held_out.csv`, among them `label` and `predicted`."""

    @abc.abstractmethod
    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]: ...

    @abc.abstractmethod
    def plots(self) -> list[Plot]: ...

    @classmethod
    @abc.abstractmethod
    def summary(cls, metrics: Mapping[str, Any]) -> dict[str, str]:
        """The figures in words, by their names."""

    @classmethod
    @abc.abstractmethod
    def verdict(cls, metrics: Mapping[str, Any]) -> str:
        """In plain words, beside an answer that ignores the input."""

    @classmethod
    def details(cls, metrics: Mapping[str, Any]) -> list[dict[str, str]]:
        """A line of figures for each class or tag, the worst first."""
        return []

    def soft_labels(self, outputs: Outputs) -> np.ndarray:
        """The answers as another model's labels, `[example, output]`, with their doubt."""
        return np.asarray(outputs["scores"])

    def agrees(self, scores: np.ndarray, lessons: np.ndarray) -> np.ndarray:
        """For each example, whether members' `scores` give the lesson's answer."""
        return np.asarray(((scores > 0.5) == (lessons > 0.5)).all(axis=1))

    def confidence_threshold(self, accuracy: float) -> float:
        """The confidence from which answers reach this accuracy."""
        raise InputError(
            f"--min_accuracy is for classes, and this run predicts {self.description}."
        )

    def recall_threshold(self, name: str, recall: float) -> tuple[int, float]:
        """The place of a class or tag, and the score from which that share of it is caught."""
        raise InputError(
            f"--min_recall is for classes and tags, and this run predicts {self.description}."
        )

    @property
    def output_size(self) -> int:
        """Of a member's output."""
        return len(self.names)

    @classmethod
    def format_metric(cls, figure: float) -> str:
        return f"{figure:.2%}"

    @property
    def head(self) -> Head:
        return HEAD_OF_LOSS[self.loss]

    def predict(self, member_outputs: MemberOutputs, coverage: float = DEFAULT_COVERAGE) -> Outputs:
        """`graph`, from arrays to arrays."""
        tensors = MemberOutputs(
            *(None if x is None else tf.constant(x, tf.float32) for x in member_outputs)
        )
        outputs = self.graph(tensors, self.thresholds(coverage).astype(np.float32))
        return {name: values.numpy() for name, values in outputs.items()}

    def get_config(self) -> dict[str, Any]:
        return {"kind": self.kind} | {k: v for k, v in vars(self).items() if k != "calibration"}


def coverage_warning(have: int, coverage: float) -> str | None:
    """Says so if there are too few held-out examples for `coverage`."""
    if not 0 < coverage < 1:
        raise InputError(f"--coverage is between 0 and 1, such as 0.9. Received: {coverage}.")
    if have >= (need := math.ceil(1 / (1 - coverage) - 1 - 1e-9)):
        return None
    return (
        f"{have} held-out examples are too few for a coverage of {coverage:g}, which needs {need}."
    )


def concatenate_outputs(parts: Sequence[Outputs]) -> Outputs:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
