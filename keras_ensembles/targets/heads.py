"""Defines the output heads: how logits become the scores that are averaged, and their losses."""

from __future__ import annotations

import math

import numpy as np
import scipy

from keras_ensembles.engine.libraries import Tensor, keras, ops_for, tf

Link = float | np.ndarray  # A scale or an offset is one number, or one for each output.


class Softmax:
    """The head for classification with cross-entropy. It is also the base of the other heads."""

    name = "softmax"
    gives_probabilities = True
    # A linear probe with this head tries no ridge penalty below this one.
    min_penalty = 1e-3

    def layer(self, name: str) -> keras.Layer:
        """Returns the layer that does what `scores` does."""
        return keras.layers.Softmax(name=name)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """Turns a member's logits into the scores that the ensemble averages."""
        return np.asarray(scipy.special.softmax(logits, axis=-1))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Returns logits that give these scores. They need not be the original ones."""
        return np.asarray(self.calibration_logits(scores))

    def calibration_logits(self, scores: Tensor) -> Tensor:
        """Maps averaged scores to the scale that the temperature divides."""
        ops = ops_for(scores)
        return ops.log(ops.maximum(scores, 1e-30))

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        """Returns each example's loss. A label is a class index, or a probability per class."""
        classes = logits.shape[-1]
        probabilities = labels if len(labels.shape) > 1 else tf.one_hot(labels, classes)
        targets = probabilities * (1 - smoothing) + smoothing / classes
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)

    def is_correct(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Returns whether each prediction is correct, for the learning curve."""
        classes = tf.argmax(labels, -1, tf.int32) if len(labels.shape) > 1 else labels
        return tf.argmax(logits, axis=-1, output_type=tf.int32) == classes

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        """Returns the centred targets that a linear probe fits by least squares."""
        return (labels[:, None] == np.arange(outputs)) - 1 / outputs

    def link(self, predictions: np.ndarray, regression_targets: np.ndarray) -> tuple[Link, Link]:
        """Returns the scale and offset that turn a probe's held-out predictions into logits."""
        return 1 / fit_temperature(predictions, regression_targets.argmax(axis=1)), 0.0


class L2(Softmax):
    """The head for classification with the cosine loss. Its scores have unit length."""

    name = "l2"
    gives_probabilities = False

    def layer(self, name: str) -> keras.Layer:
        return keras.layers.UnitNormalization(name=name)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits / np.maximum(np.linalg.norm(logits, axis=-1, keepdims=True), 1e-7)

    def calibration_logits(self, scores: Tensor) -> Tensor:
        return scores

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        targets = tf.one_hot(labels, logits.shape[-1])
        return 1 - tf.reduce_sum(tf.math.l2_normalize(logits, axis=-1) * targets, axis=-1)


class Sigmoid(Softmax):
    """The head for multi-label classification, with an independent probability per tag."""

    name = "sigmoid"
    gives_probabilities = False

    def layer(self, name: str) -> keras.Layer:
        return keras.layers.Activation("sigmoid", name=name)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.special.expit(logits))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.special.logit(np.clip(scores, 1e-6, 1 - 1e-6)))

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        # Labels are smoothed towards each tag's frequency, since 0.5 would swamp a rare tag.
        targets = labels + smoothing * (tf.reduce_mean(labels, axis=0) - labels)
        losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
        return tf.reduce_sum(losses, axis=-1) / math.sqrt(logits.shape[-1])

    def is_correct(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all((logits > 0) == (labels > 0.5), axis=-1)

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        return np.asarray(labels - labels.mean(axis=0), np.float64)

    def link(self, predictions: np.ndarray, regression_targets: np.ndarray) -> tuple[Link, Link]:
        return fit_sigmoids(predictions, regression_targets > 0, prior_slope=6.0)


class Linear(Softmax):
    """The head for regression. Its outputs are standardised target values."""

    name = "linear"
    gives_probabilities = False
    min_penalty = 1e-5

    def layer(self, name: str) -> keras.Layer:
        return keras.layers.Identity(name=name)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def losses(self, logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
        return tf.reduce_mean(tf.square(logits - labels), axis=-1)

    def is_correct(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Counts a prediction as correct within a quarter of a standard deviation."""
        return tf.abs(logits - labels)[:, 0] < 0.25

    def regression_targets(self, labels: np.ndarray, outputs: int) -> np.ndarray:
        return labels.astype(np.float64)

    def link(self, predictions: np.ndarray, regression_targets: np.ndarray) -> tuple[Link, Link]:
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
    """Returns the temperature that minimises the log loss."""
    rows = np.arange(len(labels))
    # This is Platt's prior: a few examples without a mistake do not prove certainty.
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        log_probabilities = scipy.special.log_softmax(logits / math.exp(log_temperature), axis=-1)
        return float(
            -(1 - smoothing) * log_probabilities[rows, labels].mean()
            - smoothing * log_probabilities.mean()
        )

    return math.exp(scipy.optimize.minimize_scalar(loss, bounds=(-6, 6)).x)


def calibrated_log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Returns the log loss after temperature scaling."""
    log_probabilities = scipy.special.log_softmax(logits / fit_temperature(logits, labels), axis=-1)
    return float(-log_probabilities[np.arange(len(labels)), labels].mean())


def fit_sigmoids(
    values: np.ndarray, positives: np.ndarray, prior_slope: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fits Platt scaling to each column, and returns the slopes and the offsets.

    A penalty pulls the slopes towards each other and towards `prior_slope`, so that a rare tag
    does not get an extreme one.
    """
    positive_counts = positives.sum(axis=0)
    columns = values.shape[1]
    targets = np.where(
        positives,
        (positive_counts + 1) / (positive_counts + 2),
        1 / (len(positives) - positive_counts + 2),
    )

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_slopes, offsets = parameters.reshape(2, -1)
        scaled = values * prior_slope * np.exp(log_slopes)
        logits = scaled + offsets
        centred = log_slopes - log_slopes.mean()
        errors = scipy.special.expit(logits) - targets
        loss = (
            np.sum(np.logaddexp(0, logits) - targets * logits)
            + 2 * centred @ centred
            + 0.1 * log_slopes @ log_slopes
        )
        slope_gradient = (errors * scaled).sum(axis=0) + 4 * centred + 0.2 * log_slopes
        return loss, np.append(slope_gradient, errors.sum(axis=0))

    bounds = [(-5, 4)] * columns + [(-30, 30)] * columns
    result = scipy.optimize.minimize(
        loss_and_gradient, np.zeros(2 * columns), jac=True, bounds=bounds
    )
    log_slopes, offsets = result.x.reshape(2, -1)
    return prior_slope * np.exp(log_slopes), offsets


def log_odds(probabilities: Tensor) -> tf.Tensor:
    """The inverse of the sigmoid, kept finite at 0 and 1."""
    return tf.math.log(probabilities + 1e-6) - tf.math.log(1 + 1e-6 - probabilities)
