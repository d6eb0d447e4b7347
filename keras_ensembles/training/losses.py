"""The loss, from logits and class indices."""

import tensorflow as tf

from keras_ensembles.config.recipes import Recipe
from keras_ensembles.data.blending import partners


def batch_loss(
    recipe: Recipe,
    logits: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    shares: tf.Tensor | None = None,
) -> tf.Tensor:
    """With `shares`, each input is a blend, and owes that share of its loss to its partner."""
    losses = example_losses(logits, labels, recipe) * weights
    if shares is not None:
        as_partners = example_losses(logits, partners(labels), recipe) * partners(weights)
        losses += shares * (as_partners - losses)
    return tf.reduce_mean(losses)


def example_losses(logits: tf.Tensor, labels: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    classes = logits.shape[-1]
    targets = tf.one_hot(labels, classes)
    if recipe.loss == "cosine":
        return 1 - tf.reduce_sum(tf.math.l2_normalize(logits, axis=-1) * targets, axis=-1)
    targets = targets * (1 - recipe.label_smoothing) + recipe.label_smoothing / classes
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)
