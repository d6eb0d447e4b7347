"""The batch stream: a pure function of (examples, recipe, seed, step)."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import BLEND_UNTIL, Recipe, Schedule
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches.augmentation import augment, mix_up, random_grayscale

# A batch holds the inputs, the labels, the loss weights and, with mixup, the partners' shares.
Batch = tuple[tf.Tensor, ...]
_without_autograph = tf.autograph.experimental.do_not_convert
_MAX_STEPS_PER_ELEMENT = 100


def batch_stream(
    examples: Examples, mean: Sequence[float], recipe: Recipe, seed: int, first_epoch: int = 0
) -> tf.data.Dataset:
    """Returns the batches from `first_epoch` until the image size next changes, or to the end.

    They are the same in every process. Images come one batch at a time. A step on feature vectors
    is too short for that to pay, so those come several epochs at a time, with leading axes of
    epochs and of steps.
    """
    schedule = recipe.schedule(len(examples))
    columns = (
        examples.inputs,
        examples.labels.astype(np.float32 if examples.labels.ndim > 1 else np.int32),
        examples.loss_weights(recipe.class_weighting),
    )
    inputs, labels, weights = (tf.constant(column) for column in columns)
    shuffle_seed, augment_seed = tf.unstack(tf.random.split(tf.constant([seed, 0], tf.int64)))
    by_epoch = is_batched_by_epoch(examples.shape)
    epochs = (_epochs_per_element(schedule),) if by_epoch else ()

    def shuffled_rows(epoch: tf.Tensor) -> tf.Tensor:
        epoch_seed = tf.random.fold_in(shuffle_seed, epoch)
        keys = tf.random.stateless_uniform([*epochs, len(examples)], epoch_seed)
        used = tf.argsort(keys, stable=True)[..., : schedule.steps_per_epoch * schedule.batch_size]
        return tf.reshape(used, [*epochs, schedule.steps_per_epoch, schedule.batch_size])

    def gather(rows: tf.Tensor) -> Batch:
        return tf.gather(inputs, rows), tf.gather(labels, rows), tf.gather(weights, rows)

    end, size_factor = recipe.stage(first_epoch)
    stream = tf.data.Dataset.range(first_epoch, end, *epochs).map(_without_autograph(shuffled_rows))
    if by_epoch:
        stream = stream.map(_without_autograph(gather))
    else:
        stream = stream.unbatch().map(_without_autograph(gather))
        stream = stream.enumerate(first_epoch * schedule.steps_per_epoch)
        stream = stream.map(
            _without_autograph(_augmenter(examples, mean, recipe, augment_seed, size_factor))
        )
    options = tf.data.Options()
    # A worker has one core, so background threads would only take turns with the step.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return stream.with_options(options)


def is_batched_by_epoch(shape: tuple[int, ...]) -> bool:
    """Returns whether examples of this shape are streamed in whole epochs."""
    return len(shape) == 1


def _epochs_per_element(schedule: Schedule) -> int:
    """Returns a divisor of the epochs, so that every element has one shape and one trace."""
    limit = max(_MAX_STEPS_PER_ELEMENT // schedule.steps_per_epoch, 1)
    return max(count for count in range(1, limit + 1) if schedule.epochs % count == 0)


def _augmenter(
    examples: Examples, mean: Sequence[float], recipe: Recipe, seed: tf.Tensor, size_factor: float
) -> Callable[[tf.Tensor, Batch], Batch]:
    """Returns a function that augments and centres the batch of a given step."""
    shape, augmentation = examples.shape, recipe.augmentation
    mixup_steps = round(BLEND_UNTIL * recipe.schedule(len(examples)).steps)
    resized = round(shape[0] * size_factor), round(shape[1] * size_factor)
    shape = (*resized, shape[2])
    height, width, _ = recipe.input_shape(shape)
    # The mean is tiled to full size where possible, since broadcasting over 3 channels is slow.
    offset = tf.constant(np.broadcast_to(mean, shape) if recipe.crop == 1 else mean, tf.float32)

    def augmented(step: tf.Tensor, batch: Batch) -> Batch:
        images = tf.cast(batch[0], tf.float32) * (1 / 255)
        step_seed = tf.random.fold_in(seed, step)
        is_mixing = tf.cast(step < mixup_steps, tf.float32)
        if augmentation.grey:
            images = random_grayscale(
                images, tf.random.fold_in(step_seed, 4), augmentation.grey * is_mixing
            )
        images = augment(images, step_seed, augmentation, offset, (height, width), resized)
        if not augmentation.mixup:
            return images, *batch[1:]
        images, shares = mix_up(
            images, tf.random.fold_in(step_seed, 5), augmentation.mixup * is_mixing
        )
        return images, *batch[1:], shares

    return augmented
