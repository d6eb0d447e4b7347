"""Augments whole batches, as a pure function of a seed. Pixels are floats from 0 to 1."""

import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import Augmentation
from keras_ensembles.members.batches.trivial_augment import trivial_augment

# Random erasing has the values that its authors use for CIFAR-10 (Zhong et al., 2020).
_ERASED_AREA = (0.02, 0.4)
_ERASED_ASPECT = (0.3, 1 / 0.3)
_ERASE_ATTEMPTS = 16


def augment(
    images: tf.Tensor,
    seed: tf.Tensor,
    augmentation: Augmentation,
    mean: tf.Tensor,
    size: tuple[int, int],
    shrunk: tuple[int, int] | None = None,
) -> tf.Tensor:
    """Returns the batch as the network takes it: augmented, cropped to `size` and centred.

    TrivialAugment resamples the images anyway, so it also resizes them to `shrunk`, if given.
    """
    color_seed, crop_seed, erase_seed = tf.unstack(tf.random.split(seed, 3))
    draws = tf.random.stateless_uniform([3, images.shape[0], 1], crop_seed)
    mirrored = (draws[2] < 0.5) & augmentation.flip
    cropped = augmentation.shift or (shrunk or images.shape[1:3]) != size
    if augmentation.trivial:
        # The last step that moves pixels also mirrors them, which saves a pass.
        trivial_seed = tf.random.fold_in(seed, 3)
        images = trivial_augment(
            images, trivial_seed, augmentation, False if cropped else mirrored, shrunk
        )
    # The mean is subtracted before padding, so that the border has the mean colour.
    images = distort_color(images, color_seed, augmentation) - mean
    if cropped or (augmentation.flip and not augmentation.trivial):
        images = crop_and_flip(images, draws[:2], mirrored, augmentation.shift, size)
    if augmentation.turn:
        images = turn(images, tf.random.fold_in(seed, 6))
    if augmentation.erase:
        images = erase(images, erase_seed, augmentation.erase, mean)
    return images


def distort_color(images: tf.Tensor, seed: tf.Tensor, augmentation: Augmentation) -> tf.Tensor:
    """Applies random hue, saturation, contrast and brightness to each image."""
    if not (
        augmentation.brightness
        or augmentation.contrast
        or augmentation.saturation
        or augmentation.hue
    ):
        return images
    draws = tf.random.stateless_uniform([4, images.shape[0], 1, 1, 1], seed, -1.0, 1.0)
    if images.shape[-1] == 3 and (augmentation.hue or augmentation.saturation):
        hue, saturation, value = tf.split(tf.image.rgb_to_hsv(images), 3, axis=-1)
        hue = (hue + augmentation.hue * draws[0]) % 1.0
        saturation = tf.minimum(saturation * (1 + augmentation.saturation * draws[1]), 1.0)
        images = tf.image.hsv_to_rgb(tf.concat([hue, saturation, value], axis=-1))
    channel_means = tf.reduce_mean(images, axis=[1, 2], keepdims=True)
    images = (images - channel_means) * (1 + augmentation.contrast * draws[2]) + channel_means
    return tf.clip_by_value(images + augmentation.brightness * draws[3], 0.0, 1.0)


def crop_and_flip(
    images: tf.Tensor, offsets: tf.Tensor, mirrored: tf.Tensor, shift: float, size: tuple[int, int]
) -> tf.Tensor:
    """Pads with zeros, and then crops and mirrors every image in one gather.

    `offsets` holds each crop's vertical and horizontal position, from 0 to 1.
    """
    pad_y, pad_x = (round(length * shift) for length in images.shape[1:3])
    images = tf.pad(images, [[0, 0], [pad_y, pad_y], [pad_x, pad_x], [0, 0]])
    count, height, width, channels = images.shape
    rows = tf.cast(offsets[0] * (height - size[0] + 1), tf.int32) + tf.range(size[0])
    columns = tf.cast(offsets[1] * (width - size[1] + 1), tf.int32) + tf.range(size[1])
    columns = tf.where(mirrored, tf.reverse(columns, [1]), columns)
    rows += tf.range(count)[:, None] * height
    pixels = rows[:, :, None] * width + columns[:, None, :]
    return tf.gather(tf.reshape(images, [-1, channels]), pixels)


def turn(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Rotates each image by a random multiple of 90 degrees that keeps its shape."""
    count, height, width, channels = images.shape
    indices = np.arange(height * width, dtype=np.int32).reshape(height, width)
    rotations = np.stack([np.rot90(indices, k) for k in range(0, 4, 1 if height == width else 2)])
    choices = tf.random.stateless_uniform([count], seed, 0, len(rotations), tf.int32)
    pixels = tf.gather(rotations, choices) + tf.range(count)[:, None, None] * indices.size
    return tf.gather(tf.reshape(images, [-1, channels]), pixels)


def erase(images: tf.Tensor, seed: tf.Tensor, probability: float, mean: tf.Tensor) -> tf.Tensor:
    """Fills a random rectangle with noise, in each image with the given probability.

    Several rectangles are drawn for each image, and the first that fits is used.
    """
    count, height, width, _ = images.shape
    size_seed, position_seed, noise_seed = tf.unstack(tf.random.split(seed, 3))
    draws = tf.random.stateless_uniform([2, count, _ERASE_ATTEMPTS], size_seed)
    area = _scale_to_range(_ERASED_AREA, draws[0]) * height * width
    aspect = _scale_to_range(_ERASED_ASPECT, draws[1])
    sizes = tf.round(tf.sqrt(tf.stack([area * aspect, area / aspect], axis=-1)))
    limits = tf.constant([height, width], tf.float32)
    fits = tf.reduce_all(sizes < limits, axis=-1)
    sizes = tf.gather(sizes, tf.argmax(tf.cast(fits, tf.int32), axis=1), batch_dims=1)

    draws = tf.random.stateless_uniform([count, 3], position_seed)
    start = tf.floor(draws[:, :2] * (limits - sizes + 1))
    stop = start + sizes
    y, x = tf.range(height, dtype=tf.float32), tf.range(width, dtype=tf.float32)
    in_rows = (y >= start[:, :1]) & (y < stop[:, :1]) & (draws[:, 2:] < probability)
    in_columns = (x >= start[:, 1:]) & (x < stop[:, 1:])
    noise = tf.random.stateless_uniform(images.shape, noise_seed) - mean
    return tf.where(in_rows[:, :, None, None] & in_columns[:, None, :, None], noise, images)


def _scale_to_range(bounds: tuple[float, float], uniform: tf.Tensor) -> tf.Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * uniform


_TO_GREY = [[0.299] * 3, [0.587] * 3, [0.114] * 3]


def random_grayscale(images: tf.Tensor, seed: tf.Tensor, probability: tf.Tensor) -> tf.Tensor:
    """Converts each colour image to greyscale with the given probability."""
    if images.shape[-1] != 3:
        return images
    rows = tf.where(tf.random.stateless_uniform(images.shape[:1], seed) < probability)
    pixels = tf.reshape(tf.gather_nd(images, rows), [-1, 3]) @ _TO_GREY
    return tf.tensor_scatter_nd_update(images, rows, tf.reshape(pixels, [-1, *images.shape[1:]]))


def mix_up(images: tf.Tensor, seed: tf.Tensor, most: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Blends each image with its partner, as in mixup (Zhang et al., 2018).

    Returns the blended images and the partners' weights, which are uniform from 0 to `most`.
    """
    weights = tf.random.stateless_uniform(images.shape[:1], seed) * most
    rows = tf.reshape(images, [images.shape[0], -1])
    return tf.reshape(rows + weights[:, None] * (partners(rows) - rows), images.shape), weights


def partners(batch: tf.Tensor) -> tf.Tensor:
    """Returns each example's mixup partner, which is the example before it.

    Batches are shuffled, so that is as good as a random one.
    """
    return tf.concat([batch[-1:], batch[:-1]], axis=0)
