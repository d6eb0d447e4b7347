"""Decision rules on top of a run's probabilities: costs, a target recall and a target accuracy.

`predict`, `evaluate`, the server and the exports all apply them through `Rules.graph`.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy

from keras_ensembles.aliases import Keywords
from keras_ensembles.engine.libraries import Tensor, ops_for, sklearn, tf
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.targets.costs import Costs, cost_matrix
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import effective_sample_size, label_metrics, rate_metrics
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.recall_threshold import recall_index
from keras_ensembles.targets.target import Target

_log = get_logger(__name__)

_MIN_PROBABILITY = 1e-20
_MAX_STATED_THRESHOLDS = 5
_STORED = ("costs", "min_accuracy", "min_recall")  # An anomaly target keeps its own rate.


class RuleOptions(NamedTuple):
    """The flags that ask for rules. See `Ensemble.predict`."""

    costs: Costs | None = None
    min_accuracy: float | None = None
    min_recall: str | tuple[str, float] | None = None
    false_alarms: float | None = None

    def over(self, stored: RuleOptions) -> RuleOptions:
        """Takes from a run's own rules each that is not given. `none` or 0 switches one off."""
        chosen: Keywords = {
            k: getattr(stored, k) if x is None else x for k, x in self._asdict().items()
        }
        off = (
            k
            for k in _STORED
            if isinstance(chosen[k], str | int | float) and chosen[k] in ("none", 0)
        )
        return RuleOptions(**chosen | dict.fromkeys(off))

    def checked(self, target: Target) -> RuleOptions:
        """Returns the options as JSON values for a run to keep, or raises an InputError."""
        costs, names = None, target.names
        if (self.costs is not None or self.min_accuracy) and target.kind != "class":
            raise InputError(
                f"--costs and --min_accuracy are for classes, and the target is {target.kind}."
            )
        if self.min_accuracy is not None and not 0 < self.min_accuracy < 1:
            raise InputError(
                f"--min_accuracy is between 0 and 1, as 0.95 is. Received: {self.min_accuracy}."
            )
        if self.costs is not None:
            matrix = cost_matrix(self.costs, names)
            pairs = np.argwhere(matrix != 1 - np.eye(len(names))).tolist() or [[0, 1]]
            costs = [(names[a], names[b], float(matrix[a, b])) for a, b in pairs]
        recall = None if self.min_recall is None else _parse_recall(self.min_recall)
        if recall:
            if not target.has_probabilities:
                raise InputError(
                    f"--min_recall is for classes and tags, and the target is {target.kind}."
                )
            recall_index(target, *recall)
        return RuleOptions(costs, self.min_accuracy, recall and f"{recall[0]}:{recall[1]}")


class LeastCost(NamedTuple):
    """Decides on the class of least expected cost.

    Attributes:
        matrix: The costs, as `[true, predicted]`.
        slope: A factor on the log probabilities.
        offsets: What is then added to each class's. The two undo the class weights of training.
    """

    matrix: np.ndarray
    slope: float
    offsets: np.ndarray

    def decide(self, probabilities: Tensor) -> Tensor:
        """Returns the index of the class to decide on, for an array or for a tensor."""
        ops = ops_for(probabilities)
        logits = ops.log(ops.maximum(probabilities, _MIN_PROBABILITY))
        logits = float(self.slope) * logits + self.offsets.astype(np.float32)
        # These need not sum to 1, since only the order of the expected costs matters.
        corrected = ops.exp(logits - ops.max(logits, axis=1, keepdims=True))
        # Quantizing would round a matrix product's costs, so the listed classes get an elementwise
        # one. Any other class costs 1 unless it is chosen.
        is_listed = (self.matrix != 1 - np.eye(len(self.matrix))).any(axis=1)
        unlisted = corrected * (~is_listed).astype(np.float32)
        expected = ops.sum(unlisted, axis=1, keepdims=True) - unlisted
        if is_listed.any():
            listed = ops.take(corrected, np.flatnonzero(is_listed).astype(np.int32), axis=1)
            expected += ops.sum(listed[..., None] * self.matrix[is_listed].astype("f"), axis=1)
        # The `argmin` of Keras reinterprets bits, which the export formats cannot.
        return expected.argmin(1) if ops is np else tf.argmin(expected, 1, tf.int32)

    def threshold(self, first: int, second: int) -> float:
        """Returns the share of the two classes' probability above which `first` is the cheaper."""
        miss = self.matrix[first, second] - self.matrix[first, first]
        false_alarm = self.matrix[second, first] - self.matrix[second, second]
        if miss <= 0 or false_alarm <= 0:
            return float(miss <= 0)
        log_odds = math.log(false_alarm / miss) - self.offsets[first] + self.offsets[second]
        return float(scipy.special.expit(log_odds / self.slope))


@dataclasses.dataclass(frozen=True, eq=False)
class Rules:
    """The rules that a user asked for. Each is None otherwise.

    Attributes:
        least_cost: It gives the output `decision_index`.
        min_confidence: The confidence from which a prediction gets `accept`.
        recall: The index of a class or tag, and the probability from which it is `flagged`.
        anomaly_threshold: A replacement for the run's own threshold of `anomalous`.
    """

    least_cost: LeastCost | None = None
    min_confidence: float | None = None
    recall: tuple[int, float] | None = None
    anomaly_threshold: float | None = None

    @classmethod
    def fit(cls, target: Target, options: RuleOptions, had_class_weights: bool) -> Self:
        """Sets each threshold from the run's out-of-fold predictions, and logs it."""
        costs, min_accuracy, min_recall, false_alarms = options
        rules = cls(
            None if costs is None else _least_cost(target, costs, had_class_weights),
            None if min_accuracy is None else target.confidence_threshold(min_accuracy),
            None if min_recall is None else target.recall_threshold(*_parse_recall(min_recall)),
            None if false_alarms is None else target.anomaly_threshold(false_alarms),
        )
        if rules.anomaly_threshold is not None:
            _log.info("`anomalous` is true above a score of %.4f.", rules.anomaly_threshold)
        return rules

    @property
    def needs_unfamiliarity(self) -> bool:
        return self.min_confidence is not None or self.recall is not None

    @property
    def label_of_interest(self) -> int | None:
        """The class that a rule is to catch: the one with a recall, or the dearest to miss."""
        if self.least_cost and not self.recall:
            return int(self.least_cost.matrix.sum(axis=1).argmax())
        return self.recall[0] if self.recall else None

    def decided(self, outputs: Outputs) -> np.ndarray | None:
        """Returns each example's class by the rules, from the result of `apply`, if they decide."""
        if self.least_cost:
            return np.asarray(outputs["decision_index"])
        if self.recall and "label_index" in outputs:
            others = np.where(
                np.arange(outputs["scores"].shape[1]) == self.recall[0], -1, outputs["scores"]
            )
            return np.where(outputs["flagged"], self.recall[0], others.argmax(axis=1))
        return None

    def graph(self, outputs: Outputs) -> Outputs:
        """Returns the rules' outputs, from the predictor's tensors or arrays."""
        added: Outputs = {}
        if self.least_cost:
            added["decision_index"] = self.least_cost.decide(outputs["scores"])
        # The out-of-fold predictions promise nothing about out-of-distribution inputs.
        if self.min_confidence is not None:
            is_confident = outputs["confidence"] >= np.float32(min(self.min_confidence, 2))
            added["accept"] = is_confident & ~outputs["unfamiliar"]
        if self.recall:
            index, threshold = self.recall
            is_likely = outputs["scores"][:, index] >= np.float32(threshold)
            added["flagged"] = is_likely | outputs["unfamiliar"]
        if self.anomaly_threshold is not None:
            added["anomalous"] = outputs["anomaly_score"] > np.float32(self.anomaly_threshold)
        return added

    def apply(self, outputs: Outputs) -> Outputs:
        """Returns the predictor's arrays with those of the rules."""
        return outputs | {name: np.asarray(x) for name, x in self.graph(outputs).items()}

    def columns(self, outputs: Outputs, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Returns the columns that the rules add to `predict`, from the result of `apply`."""
        columns: Outputs = {
            name: outputs[name] for name in ("accept", "flagged") if name in outputs
        }
        if self.least_cost:
            return {"decision": np.array(names, object)[outputs["decision_index"]]} | columns
        return columns

    def metrics(
        self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None, names: Sequence[str]
    ) -> Metrics:
        """Scores the rules on labelled examples, from the result of `apply`."""
        metrics: Metrics = {}
        if self.least_cost:
            matrix = self.least_cost.matrix
            # Any decision about a class that the run does not know is an unlisted mistake.
            matrix = np.vstack([matrix, np.ones((len(names) - len(matrix), len(matrix)))])
            costs, constant = matrix[labels, outputs["decision_index"]], matrix[labels].mean(axis=0)
            margin = (
                scipy.stats.norm.ppf(0.975)
                * costs.std()
                / effective_sample_size(costs, groups) ** 0.5
            )
            metrics |= {
                "mean_cost": float(costs.mean()),
                "mean_cost_interval": [max(costs.mean() - margin, 0.0), costs.mean() + margin],
                "mean_cost_of_likeliest": float(matrix[labels, outputs["label_index"]].mean()),
                "mean_cost_of_constant": float(constant.min()),
                "constant_label": names[constant.argmin()],
            }
        if self.min_confidence is not None:
            is_correct, accepted = outputs["label_index"] == labels, outputs["accept"]
            metrics["accept"] = {
                "threshold": min(self.min_confidence, 1.0),
                "share": float(accepted.mean()),
                **rate_metrics("accuracy", is_correct, accepted, groups),
            }
        if self.recall:
            (index, threshold), flagged = self.recall, outputs["flagged"]
            positives = labels == index if labels.ndim == 1 else labels[:, index] > 0.5
            metrics["flagged"] = {
                "label": names[index],
                "threshold": threshold,
                "share": float(flagged.mean()),
                **rate_metrics("recall", flagged, positives, groups),
                **rate_metrics("precision", positives, flagged, groups),
            }
        if (decided := self.decided(outputs)) is not None:
            index = int(self.label_of_interest or 0)
            metrics["decision"] = label_metrics(labels == index, decided == index, groups) | {
                "label": names[index],
                "share": float(np.mean(decided == index)),
            }
            counts = sklearn.metrics.confusion_matrix(labels, decided, labels=range(len(names)))
            metrics["confusion_matrix"] = counts.tolist()
        return metrics


def _least_cost(target: Target, costs: Costs, had_class_weights: bool) -> LeastCost:
    probabilities, positives = target.held_out_probabilities("--costs")
    matrix, names = cost_matrix(costs, target.names), target.names
    slope, offsets = 1.0, np.zeros(len(names))
    if had_class_weights and np.ptp(positives.sum(axis=0)):
        slope, offsets = _prior_correction(probabilities, positives)
    rule = LeastCost(matrix, slope, offsets)
    # Each pair is stated from the side of the class that costs more to miss.
    is_stated = (matrix > matrix.T) | np.triu(np.equal(matrix, matrix.T) & (matrix != 1), 1)
    pairs = np.argwhere(is_stated)[:_MAX_STATED_THRESHOLDS] if is_stated.any() else [(1, 0)]
    sentences = [
        f" Between {names[a]!r} and {names[b]!r}, it is {names[a]!r} from a probability of "
        f"{rule.threshold(a, b):.4g}."
        for a, b in pairs
    ]
    _log.info("`decision` is the class of least expected cost.%s", "".join(sentences))
    return rule


def _prior_correction(probabilities: np.ndarray, positives: np.ndarray) -> tuple[float, np.ndarray]:
    """Fits a slope and an offset for each class to the out-of-fold probabilities.

    Class weights make members predict as if all classes were equally common. How far they do so
    depends on the member, so the offsets are fitted, and only drawn towards the classes' shares.
    """
    logits = np.log(np.maximum(probabilities.astype(float), _MIN_PROBABILITY))
    log_shares = np.log(positives.sum(axis=0) + 1.0)
    prior = np.append(0.0, (log_shares - log_shares.mean()) / 2)
    precisions = np.append(4.0, np.ones(len(log_shares)))

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(parameters[0]) * logits
        log_probabilities = scipy.special.log_softmax(scaled + parameters[1:], axis=1)
        errors, pull = np.exp(log_probabilities) - positives, precisions * (parameters - prior)
        loss = pull @ (parameters - prior) / 2 - log_probabilities[positives].sum()
        return loss, np.append(np.sum(errors * scaled), errors.sum(axis=0)) + pull

    fitted = scipy.optimize.minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x
    return math.exp(fitted[0]), fitted[1:]


def _parse_recall(value: str | tuple[str, float]) -> tuple[str, float]:
    name, recall = value.rpartition(":")[::2] if isinstance(value, str) else value
    try:
        return str(name), float(recall)
    except ValueError:
        raise InputError(f"--min_recall is written as ill:0.95. Received: {value!r}.") from None
