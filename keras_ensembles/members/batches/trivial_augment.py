"""Applies TrivialAugment (Müller and Hutter, 2021) and random zoom to whole batches.

Pixels are floats from 0 to 1. Each image gets one operation, with a strength drawn from -1 to 1.
The ranges are the wide ones of that paper, except for the geometric operations, where those would
leave too little of a small image.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from keras_ensembles.config.recipe import Augmentation

_MAX_ROTATION = math.radians(45)
_MAX_SHEAR = 0.6
# The translation is a fraction of the image size.
_MAX_TRANSLATION = 0.3
_MAX_ASPECT = 4 / 3
# The geometric operations are the identity, rotation, and shear and translation on each axis.
_GEOMETRIC_OPERATIONS = 6


def trivial_augment(
    images: tf.Tensor,
    seed: tf.Tensor,
    augmentation: Augmentation,
    mirrored: tf.Tensor | bool,
    size: tuple[int, int] | None = None,
) -> tf.Tensor:
    """Applies a random operation and zoom to each image, mirrors it, and resizes it to `size`."""
    count = images.shape[0]
    draws = tf.random.stateless_uniform([6, count], seed, -1.0, 1.0)
    recolorings = RECOLORINGS if augmentation.recolor else ()
    choice = tf.cast((draws[0] + 1) / 2 * (_GEOMETRIC_OPERATIONS + len(recolorings)), tf.int32)
    if recolorings:
        # Each operation sees only the images that drew it.
        partition = tf.clip_by_value(choice - _GEOMETRIC_OPERATIONS + 1, 0, len(recolorings))
        rows = tf.dynamic_partition(tf.range(count), partition, len(recolorings) + 1)
        parts = tf.dynamic_partition(images, partition, len(recolorings) + 1)
        strengths = tf.dynamic_partition(
            draws[1, :, None, None, None], partition, len(recolorings) + 1
        )
        for index, operation in enumerate(recolorings, start=1):
            parts[index] = operation(parts[index], strengths[index])
        images = tf.ensure_shape(tf.dynamic_stitch(rows, parts), images.shape)
    geometric = tf.unstack(tf.one_hot(choice, _GEOMETRIC_OPERATIONS, axis=0) * draws[1])
    area = 1 - augmentation.zoom * (draws[2] + 1) / 2
    aspect = _MAX_ASPECT ** draws[3] if augmentation.zoom else tf.ones([count])
    window = tf.minimum(tf.sqrt(tf.stack([area * aspect, area / aspect])), 1.0)
    return warp(
        images,
        angle=geometric[1] * _MAX_ROTATION,
        shear=tf.stack(geometric[2:4]) * _MAX_SHEAR,
        scale=window,
        offset=tf.stack(geometric[4:6]) * _MAX_TRANSLATION + draws[4:6] * (1 - window) / 2,
        mirrored=mirrored,
        size=size,
    )


def warp(
    images: tf.Tensor,
    angle: tf.Tensor,
    shear: tf.Tensor,
    scale: tf.Tensor,
    offset: tf.Tensor,
    mirrored: tf.Tensor | bool = False,
    size: tuple[int, int] | None = None,
) -> tf.Tensor:
    """Applies an affine transform about the centre of each image, by nearest-neighbour sampling.

    `shear`, `scale` and `offset` are (x, y) pairs with a value per image. This is one gather, which
    takes a third of the time of TensorFlow's projective transform.
    """
    count, height, width, channels = images.shape
    cos = tf.cos(angle)
    sin = tf.sin(angle)
    xx = cos * scale[0]
    xy = (shear[0] - sin) * scale[1]
    yx = (shear[1] + sin) * scale[0]
    yy = cos * scale[1]
    centre_x = (width - 1) / 2
    centre_y = (height - 1) / 2
    x0 = centre_x + offset[0] * width - xx * centre_x - xy * centre_y
    y0 = centre_y + offset[1] * height - yx * centre_x - yy * centre_y
    rows, columns = (
        (tf.range(new, dtype=tf.float32) + 0.5) * (old / new) - 0.5
        for old, new in zip((height, width), size or (height, width), strict=True)
    )
    rows = rows[:, None]
    columns = tf.where(tf.reshape(mirrored, [-1, 1, 1]), width - 1 - columns, columns)
    xx, xy, x0, yx, yy, y0 = tf.unstack(tf.stack([xx, xy, x0, yx, yy, y0])[:, :, None, None])
    x = _nearest(xx * columns + xy * rows + x0, width)
    y = _nearest(yx * columns + yy * rows + y0, height)
    pixels = (tf.range(count)[:, None, None] * height + y) * width + x
    return tf.gather(tf.reshape(images, [-1, channels]), pixels)


def _nearest(position: tf.Tensor, length: int) -> tf.Tensor:
    """Returns the index of the nearest pixel, on an axis that is reflected at its ends.

    Interpolation would blur every training image, and members would then misclassify sharp
    textures.
    """
    position = tf.maximum(position, -1 - position)
    position -= 2 * length * tf.floor(position / (2 * length))
    position = tf.maximum(tf.minimum(position, 2 * length - position - 1), 0.0)
    return tf.cast(tf.minimum(position, length - 1) + 0.5, tf.int32)


def brightness(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return _extrapolate(0.0, images, strength)


def saturation(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return _extrapolate(_grey(images), images, strength)


def contrast(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return _extrapolate(tf.reduce_mean(_grey(images), [1, 2], keepdims=True), images, strength)


def sharpness(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "SYMMETRIC")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    box = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
    return _extrapolate((box + 4 * images) / 13, images, strength)


def posterize(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """Drops up to six of the eight bits."""
    step = 2 ** tf.round(6 * tf.abs(strength))
    return tf.floor((images * 255 + 0.5) / step) * (step / 255)


def solarize(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return tf.where(images > 1 - tf.abs(strength), 1 - images, images)


def autocontrast(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    low = tf.reduce_min(images, [1, 2], keepdims=True)
    span = tf.reduce_max(images, [1, 2], keepdims=True) - low
    return tf.where(span > 0, tf.math.divide_no_nan(images - low, span), images)


def equalize(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """Equalises the histogram: each level maps to the fraction of its channel that is darker."""
    _, height, width, channels = images.shape
    planes = tf.shape(images)[0] * channels
    offsets = tf.reshape(tf.range(planes) * 256, [-1, 1, 1, channels])
    bins = tf.cast(images * 255 + 0.5, tf.int32) + offsets
    counts = tf.math.unsorted_segment_sum(tf.ones_like(images), bins, planes * 256)
    darker = tf.cumsum(tf.reshape(counts, [-1, 256]), axis=1, exclusive=True)
    return tf.gather(tf.reshape(darker / (height * width), [-1]), bins)


RECOLORINGS: tuple[Callable[[tf.Tensor, tf.Tensor], tf.Tensor], ...] = (
    brightness,
    saturation,
    contrast,
    sharpness,
    posterize,
    solarize,
    autocontrast,
    equalize,
)


def _extrapolate(base: tf.Tensor | float, images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """Moves the images away from `base`, or towards it for a negative strength."""
    return tf.clip_by_value(images + (images - base) * (0.99 * strength), 0.0, 1.0)


def _grey(images: tf.Tensor) -> tf.Tensor:
    if images.shape[-1] == 1:
        return images
    return tf.reduce_sum(images * [0.299, 0.587, 0.114], axis=-1, keepdims=True)
