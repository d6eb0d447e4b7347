"""The loss, from logits and class indices."""

import tensorflow as tf

from keras_ensembles.batches.blending import partners
from keras_ensembles.config.recipe import Recipe
from keras_ensembles.models.heads import HEAD_OF_LOSS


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
    targets = tf.one_hot(labels, logits.shape[-1])
    return HEAD_OF_LOSS[recipe.loss].losses(logits, targets, recipe.label_smoothing)
