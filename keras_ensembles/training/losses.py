"""The loss of each example, from logits and class indices."""

import tensorflow as tf

from keras_ensembles.config.recipes import Recipe


def example_losses(logits: tf.Tensor, labels: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    classes = logits.shape[-1]
    targets = tf.one_hot(labels, classes)
    if recipe.loss == "cosine":
        return 1 - tf.reduce_sum(tf.math.l2_normalize(logits, axis=-1) * targets, axis=-1)
    targets = targets * (1 - recipe.label_smoothing) + recipe.label_smoothing / classes
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)
