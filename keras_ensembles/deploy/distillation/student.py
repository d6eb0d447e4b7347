"""A pre-trained network with one dense layer on its features. All of it is tuned."""

import dataclasses
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import Recipe
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches.stream import batch_stream
from keras_ensembles.members.networks.loop import batch_loss
from keras_ensembles.members.networks.optimizers import learning_rate
from keras_ensembles.targets.heads import HEAD_OF_LOSS

_BIAS_SCALE, _HEAD_SCALE = 0.3, 0.2


class Student:
    """It changes the weights of `backbone`, which takes 0-255 images and gives its features."""

    def __init__(
        self, backbone: keras.Model, features: np.ndarray, outputs: int, recipe: Recipe, steps: int
    ) -> None:
        """`features` are those of some images, and set the scale of the dense layer's inputs."""
        self._backbone, self._recipe, self.steps = backbone, recipe, steps
        deviation = features.std(axis=0)
        self._centre, self._scale = features.mean(axis=0), 1 / (deviation + 0.2 * deviation.mean())
        self._kernel = tf.Variable(tf.zeros([features.shape[1], outputs]))
        self._bias = tf.Variable(tf.zeros([outputs]))
        self._weights = [*(weight.value for weight in backbone.weights), self._kernel, self._bias]
        self._strides = [*map(_stride, backbone.get_weights()), _HEAD_SCALE, _BIAS_SCALE]
        self._moments = [[tf.Variable(tf.zeros(w.shape)) for _ in range(2)] for w in self._weights]
        self._taken = tf.Variable(0.0)
        self._traced = tf.function(self._step, autograph=False)

    @property
    def head(self) -> list[np.ndarray]:
        """The kernel and the bias, on the backbone's features as they are."""
        kernel = self._kernel.numpy() * self._scale[:, None]
        return [kernel, self._bias.numpy() - self._centre @ kernel]

    def learn(self, lessons: Examples, until: int, seed: int) -> Iterator[np.ndarray]:
        """Trains up to that step of its schedule. Yields each step's loss and share of hits."""
        recipe, left = self._recipe, until - int(self._taken.numpy())
        recipe = dataclasses.replace(recipe, epochs=left + 1)
        for batch in batch_stream(lessons, (0.0, 0.0, 0.0), recipe, seed).take(left).prefetch(1):
            yield self._traced(*batch).numpy()

    def _step(self, images: tf.Tensor, labels: tf.Tensor, *weighting: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._weights)
            features = tf.concat(keras.tree.flatten(self._backbone(255 * images)), axis=1)
            logits = ((features - self._centre) * self._scale) @ self._kernel + self._bias
            loss = batch_loss(self._recipe, logits, labels, *weighting)
        gradients, step = tape.gradient(loss, self._weights), self._taken.assign_add(1)
        rate = learning_rate(self._recipe, step, tf.constant(float(self.steps)))
        rate *= tf.sqrt(1 - 0.999**step) / (1 - 0.9**step)  # Adam, at a rate for each filter.
        parts = zip(self._weights, self._strides, self._moments, gradients, strict=True)
        for weight, stride, (mean, square), gradient in parts:
            direction = mean.assign(0.9 * mean + 0.1 * gradient)
            size = tf.sqrt(square.assign(0.999 * square + 0.001 * tf.square(gradient))) + 1e-8
            weight.assign_sub(direction / size * (rate * stride))
        hits = HEAD_OF_LOSS[self._recipe.loss].is_correct(logits, labels)
        return tf.stack([loss, tf.reduce_mean(tf.cast(hits, tf.float32))])


def _stride(weight: np.ndarray) -> np.ndarray | float:
    """A step is relative to its filter's size, since folded batch norms make those far apart."""
    if weight.ndim == 1:
        return _BIAS_SCALE
    within = (0, 1) if weight.ndim == 4 and weight.shape[-1] == 1 else range(weight.ndim - 1)
    return np.asarray(np.sqrt(np.mean(weight**2, tuple(within), keepdims=True)))
