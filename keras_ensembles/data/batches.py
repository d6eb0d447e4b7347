"""The batch stream: a pure function of (examples, recipe, seed, step)."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipes import Recipe
from keras_ensembles.data.augmentation import augment
from keras_ensembles.data.labelled import Examples

Batch = tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # Inputs, labels, loss weights.
_as_written = tf.autograph.experimental.do_not_convert


def batch_stream(
    examples: Examples, mean: Sequence[float], recipe: Recipe, seed: int, first_epoch: int = 0
) -> tf.data.Dataset:
    """The same batches in every process that asks.

    Images come a batch at a time. A table's steps are too short to hand over one by one, so it
    comes an epoch at a time, with a leading axis of steps.
    """
    schedule = recipe.schedule(len(examples))
    weighted = examples.labels if recipe.class_weighting else np.zeros_like(examples.labels)
    columns = (examples.inputs, examples.labels.astype(np.int32), class_weights(weighted))
    inputs, labels, weights = (tf.constant(column) for column in columns)
    shuffle_seed, augment_seed = tf.unstack(tf.random.split(tf.constant([seed, 0], tf.int64)))

    def rows_of_epoch(epoch: tf.Tensor) -> tf.Tensor:
        keys = tf.random.stateless_uniform([len(examples)], tf.random.fold_in(shuffle_seed, epoch))
        used = tf.argsort(keys, stable=True)[: schedule.steps_per_epoch * schedule.batch_size]
        return tf.reshape(used, [schedule.steps_per_epoch, schedule.batch_size])

    def gather(rows: tf.Tensor) -> Batch:
        return tf.gather(inputs, rows), tf.gather(labels, rows), tf.gather(weights, rows)

    stream = tf.data.Dataset.range(first_epoch, recipe.epochs).map(_as_written(rows_of_epoch))
    if len(examples.shape) == 1:
        stream = stream.map(_as_written(gather))
    else:
        stream = stream.unbatch().map(_as_written(gather))
        stream = stream.enumerate(first_epoch * schedule.steps_per_epoch)
        stream = stream.map(_as_written(_augmenter(examples.shape, mean, recipe, augment_seed)))
    options = tf.data.Options()
    # A worker has one core, so background threads would only take turns with the step.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return stream.with_options(options)


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight per example, of mean 1, that gives every class the same total."""
    counts = np.bincount(labels)
    return np.asarray(len(labels) / (np.count_nonzero(counts) * counts[labels]), np.float32)


def _augmenter(
    shape: tuple[int, ...], mean: Sequence[float], recipe: Recipe, seed: tf.Tensor
) -> Callable[[tf.Tensor, Batch], Batch]:
    height, width, _ = recipe.input_shape(shape)
    # Full-size where it can be, since broadcasting over a last axis of 3 is slow.
    offset = tf.constant(np.broadcast_to(mean, shape) if recipe.crop == 1 else mean, tf.float32)

    def augmented(step: tf.Tensor, batch: Batch) -> Batch:
        images = tf.cast(batch[0], tf.float32) * (1 / 255)
        step_seed = tf.random.fold_in(seed, step)
        return augment(images, step_seed, recipe.augmentation, offset, (height, width)), *batch[1:]

    return augmented
