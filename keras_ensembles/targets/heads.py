"""The heads: how logits become the scores that members average, and what trains them for it."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers
from scipy import optimize, special


class Softmax:
    name, layer, gives_probabilities = "softmax", layers.Softmax, True

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(special.softmax(logits, axis=-1))

    def evidence(self, scores: Any, ops: Any = np) -> Any:
        """Averaged scores on the scale that a temperature divides, by NumPy's or Keras's `ops`."""
        return ops.log(ops.maximum(scores, 1e-30))

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        count = logits.shape[-1]
        targets = tf.one_hot(labels, count) * (1 - smoothing) + smoothing / count
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)

    def hits(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Whether each answer is right, for the learning curve."""
        return tf.argmax(logits, axis=-1, output_type=tf.int32) == labels

    def regressands(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        """What a member in closed form fits by least squares."""
        return (labels[:, None] == np.arange(outputs)) - 1 / outputs

    def link(self, answers: np.ndarray, regressands: np.ndarray) -> tuple[Any, Any]:
        """The factor and the offset that turn such a member's held-out answers into logits."""
        return 1 / fit_temperature(answers, regressands.argmax(axis=1)), 0.0


class L2(Softmax):
    name, layer, gives_probabilities = "l2", layers.UnitNormalization, False

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits / np.maximum(np.linalg.norm(logits, axis=-1, keepdims=True), 1e-7)

    def evidence(self, scores: Any, ops: Any = np) -> Any:
        return scores

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        targets = tf.one_hot(labels, logits.shape[-1])
        return 1 - tf.reduce_sum(tf.math.l2_normalize(logits, axis=-1) * targets, axis=-1)


Head = Softmax
HEAD_OF_LOSS: dict[str, Head] = {"cross_entropy": Softmax(), "cosine": L2()}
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
