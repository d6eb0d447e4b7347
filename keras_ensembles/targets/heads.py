"""The heads: how logits become the scores that members average, and what trains them for it."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers
from scipy import optimize, special


class Softmax:
    name, gives_probabilities = "softmax", True
    layer: Any = layers.Softmax
    least_penalty = 1e-3  # Of a member in closed form.

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(special.softmax(logits, axis=-1))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Some that give these scores."""
        return np.asarray(self.calibration_logits(scores))

    def calibration_logits(self, scores: Any, ops: Any = np) -> Any:
        """Averaged scores on the scale that a temperature divides, by NumPy's or Keras's `ops`."""
        return ops.log(ops.maximum(scores, 1e-30))

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        """A label is a class, or a probability for each."""
        count = logits.shape[-1]
        shares = labels if len(labels.shape) > 1 else tf.one_hot(labels, count)
        targets = shares * (1 - smoothing) + smoothing / count
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)

    def is_correct(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Whether each answer is right, for the learning curve."""
        classes = tf.argmax(labels, -1, tf.int32) if len(labels.shape) > 1 else labels
        return tf.argmax(logits, axis=-1, output_type=tf.int32) == classes

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        """What a member in closed form fits by least squares."""
        return (labels[:, None] == np.arange(outputs)) - 1 / outputs

    def link(self, answers: np.ndarray, regression_targets: np.ndarray) -> tuple[Any, Any]:
        """The factor and the offset that turn such a member's held-out answers into logits."""
        return 1 / fit_temperature(answers, regression_targets.argmax(axis=1)), 0.0


class L2(Softmax):
    name, layer, gives_probabilities = "l2", layers.UnitNormalization, False

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits / np.maximum(np.linalg.norm(logits, axis=-1, keepdims=True), 1e-7)

    def calibration_logits(self, scores: Any, ops: Any = np) -> Any:
        return scores

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        targets = tf.one_hot(labels, logits.shape[-1])
        return 1 - tf.reduce_sum(tf.math.l2_normalize(logits, axis=-1) * targets, axis=-1)


class Sigmoid(Softmax):
    """A probability for each tag."""

    name, gives_probabilities = "sigmoid", False
    layer = functools.partial(layers.Activation, "sigmoid")

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(special.expit(logits))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(special.logit(np.clip(scores, 1e-6, 1 - 1e-6)))

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        # Towards each tag's share, since a half would swamp a rare one.
        targets = labels + smoothing * (tf.reduce_mean(labels, axis=0) - labels)
        losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
        return tf.reduce_sum(losses, axis=-1) / math.sqrt(logits.shape[-1])

    def is_correct(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all((logits > 0) == (labels > 0.5), axis=-1)

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        return np.asarray(labels - labels.mean(axis=0), np.float64)

    def link(self, answers: np.ndarray, regression_targets: np.ndarray) -> tuple[Any, Any]:
        return fit_sigmoids(answers, regression_targets > 0, usual_slope=6.0)


class Linear(Softmax):
    """Regression targets, in standard deviations."""

    name, layer, gives_probabilities, least_penalty = "linear", layers.Identity, False, 1e-5

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        return tf.reduce_mean(tf.square(logits - labels), axis=-1)

    def is_correct(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Within a quarter of a standard deviation."""
        return tf.abs(logits - labels)[:, 0] < 0.25

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        return labels.astype(np.float64)

    def link(self, answers: np.ndarray, regression_targets: np.ndarray) -> tuple[Any, Any]:
        return 1.0, 0.0


Head = Softmax
HEAD_OF_LOSS: dict[str, Head] = {
    "cross_entropy": Softmax(),
    "cosine": L2(),
    "binary": Sigmoid(),
    "squared": Linear(),
}
HEADS = {head.name: head for head in HEAD_OF_LOSS.values()}


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least log loss."""
    rows = np.arange(len(labels))
    # Platt's prior: a few examples without a mistake do not prove certainty.
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / math.exp(log_temperature), axis=-1)
        return float(-(1 - doubt) * logs[rows, labels].mean() - doubt * logs.mean())

    return math.exp(optimize.minimize_scalar(loss, bounds=(-6, 6)).x)


def calibrated_log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The log loss at that temperature."""
    logs = special.log_softmax(logits / fit_temperature(logits, labels), axis=-1)
    return float(-logs[np.arange(len(labels)), labels].mean())


def fit_sigmoids(values: np.ndarray, truths: np.ndarray, usual_slope: float) -> tuple[Any, Any]:
    """Platt's slope and offset for each column. A rare tag's slope stays near the usual one."""
    ones, count = truths.sum(axis=0), values.shape[1]
    targets = np.where(truths, (ones + 1) / (ones + 2), 1 / (len(truths) - ones + 2))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs, offsets = flat.reshape(2, -1)
        sloped = values * usual_slope * np.exp(logs)
        logits, apart = sloped + offsets, logs - logs.mean()
        errors = special.expit(logits) - targets
        total = (
            np.sum(np.logaddexp(0, logits) - targets * logits)
            + 2 * apart @ apart
            + 0.1 * logs @ logs
        )
        return total, np.append(
            (errors * sloped).sum(axis=0) + 4 * apart + 0.2 * logs, errors.sum(axis=0)
        )

    bounds = [(-5, 4)] * count + [(-30, 30)] * count
    logs, offsets = optimize.minimize(loss, np.zeros(2 * count), jac=True, bounds=bounds).x.reshape(
        2, -1
    )
    return usual_slope * np.exp(logs), offsets
