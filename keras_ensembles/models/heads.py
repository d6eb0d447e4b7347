"""The heads: how logits become the scores that members average, and what trains them for it."""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers
from scipy import special


class Softmax:
    name, layer, gives_probabilities = "softmax", layers.Softmax, True

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(special.softmax(logits, axis=-1))

    def evidence(self, scores: Any, ops: Any = np) -> Any:
        """Averaged scores on the scale that a temperature divides, by NumPy's or Keras's `ops`."""
        return ops.log(ops.maximum(scores, 1e-30))

    def losses(self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float) -> tf.Tensor:
        targets = targets * (1 - smoothing) + smoothing / logits.shape[-1]
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)


class L2:
    name, layer, gives_probabilities = "l2", layers.UnitNormalization, False

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits / np.maximum(np.linalg.norm(logits, axis=-1, keepdims=True), 1e-7)

    def evidence(self, scores: Any, ops: Any = np) -> Any:
        return scores

    def losses(self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float) -> tf.Tensor:
        return 1 - tf.reduce_sum(tf.math.l2_normalize(logits, axis=-1) * targets, axis=-1)


Head = Softmax | L2
HEAD_OF_LOSS: dict[str, Head] = {"cross_entropy": Softmax(), "cosine": L2()}
HEADS = {head.name: head for head in HEAD_OF_LOSS.values()}
