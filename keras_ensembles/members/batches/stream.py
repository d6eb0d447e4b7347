"""The batch stream: a pure function of (examples, recipe, seed, step)."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import BLEND_UNTIL, Recipe, Schedule
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches.augmentation import augment, mix_up, turn_grey

Batch = tuple[tf.Tensor, ...]  # Inputs, labels, loss weights and, with mixup, the partners' shares.
_as_written = tf.autograph.experimental.do_not_convert
_TABLE_STEPS_AT_ONCE = 100


def batch_stream(
    examples: Examples, mean: Sequence[float], recipe: Recipe, seed: int, first_epoch: int = 0
) -> tf.data.Dataset:
    """The same batches in every process that asks, up to the end of the recipe's stage.

    Images come a batch at a time. A table's steps are too short to hand over one by one, so it
    comes some epochs at a time, with leading axes of epochs and of steps.
    """
    schedule = recipe.schedule(len(examples))
    columns = (
        examples.inputs,
        examples.labels.astype(np.float32 if examples.labels.ndim > 1 else np.int32),
        examples.loss_weights(recipe.class_weighting),
    )
    inputs, labels, weights = (tf.constant(column) for column in columns)
    shuffle_seed, augment_seed = tf.unstack(tf.random.split(tf.constant([seed, 0], tf.int64)))
    is_table = comes_in_epochs(examples.shape)
    epochs = (_epochs_at_once(schedule),) if is_table else ()

    def rows_from(epoch: tf.Tensor) -> tf.Tensor:
        epoch_seed = tf.random.fold_in(shuffle_seed, epoch)
        keys = tf.random.stateless_uniform([*epochs, len(examples)], epoch_seed)
        used = tf.argsort(keys, stable=True)[..., : schedule.steps_per_epoch * schedule.batch_size]
        return tf.reshape(used, [*epochs, schedule.steps_per_epoch, schedule.batch_size])

    def gather(rows: tf.Tensor) -> Batch:
        return tf.gather(inputs, rows), tf.gather(labels, rows), tf.gather(weights, rows)

    end, share = recipe.stage(first_epoch)
    stream = tf.data.Dataset.range(first_epoch, end, *epochs).map(_as_written(rows_from))
    if is_table:
        stream = stream.map(_as_written(gather))
    else:
        stream = stream.unbatch().map(_as_written(gather))
        stream = stream.enumerate(first_epoch * schedule.steps_per_epoch)
        stream = stream.map(_as_written(_augmenter(examples, mean, recipe, augment_seed, share)))
    options = tf.data.Options()
    # A worker has one core, so background threads would only take turns with the step.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return stream.with_options(options)


def comes_in_epochs(shape: tuple[int, ...]) -> bool:
    return len(shape) == 1


def _epochs_at_once(schedule: Schedule) -> int:
    """A divisor of the epochs, so that every element has one shape and one trace."""
    most = max(_TABLE_STEPS_AT_ONCE // schedule.steps_per_epoch, 1)
    return max(count for count in range(1, most + 1) if schedule.epochs % count == 0)


def _augmenter(
    examples: Examples, mean: Sequence[float], recipe: Recipe, seed: tf.Tensor, share: float
) -> Callable[[tf.Tensor, Batch], Batch]:
    shape, changes = examples.shape, recipe.augmentation
    blended_steps = round(BLEND_UNTIL * recipe.schedule(len(examples)).steps)
    shrunk = round(shape[0] * share), round(shape[1] * share)
    shape = (*shrunk, shape[2])
    height, width, _ = recipe.input_shape(shape)
    # Full-size where it can be, since broadcasting over a last axis of 3 is slow.
    offset = tf.constant(np.broadcast_to(mean, shape) if recipe.crop == 1 else mean, tf.float32)

    def augmented(step: tf.Tensor, batch: Batch) -> Batch:
        images = tf.cast(batch[0], tf.float32) * (1 / 255)
        step_seed = tf.random.fold_in(seed, step)
        blending = tf.cast(step < blended_steps, tf.float32)
        if changes.grey:
            images = turn_grey(images, tf.random.fold_in(step_seed, 4), changes.grey * blending)
        images = augment(images, step_seed, changes, offset, (height, width), shrunk)
        if not changes.mixup:
            return images, *batch[1:]
        images, shares = mix_up(images, tf.random.fold_in(step_seed, 5), changes.mixup * blending)
        return images, *batch[1:], shares

    return augmented
