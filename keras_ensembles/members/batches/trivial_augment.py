"""TrivialAugment (Müller and Hutter, 2021) and random zoom, on whole batches of 0-to-1 pixels.

Each image gets one operation at a strength drawn from -1 to 1. The ranges are the wide ones
of that paper, but for the moves, which would leave too little of a small image.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from keras_ensembles.config.recipe import Augmentation

_MAX_ROTATION = math.radians(45)
_MAX_SHEAR = 0.6
_MAX_TRANSLATION = 0.3  # Of the side.
_MAX_ASPECT = 4 / 3
_MOVES = 6  # Identity, rotation, and shear and translation along each axis.


def trivial_augment(
    images: tf.Tensor,
    seed: tf.Tensor,
    augmentation: Augmentation,
    mirrored: tf.Tensor | bool,
    size: tuple[int, int] | None = None,
) -> tf.Tensor:
    count = images.shape[0]
    draws = tf.random.stateless_uniform([6, count], seed, -1.0, 1.0)
    recolorings = RECOLORINGS if augmentation.recolor else ()
    choice = tf.cast((draws[0] + 1) / 2 * (_MOVES + len(recolorings)), tf.int32)
    if recolorings:
        # Each operation sees only the images that drew it.
        part = tf.clip_by_value(choice - _MOVES + 1, 0, len(recolorings))
        rows = tf.dynamic_partition(tf.range(count), part, len(recolorings) + 1)
        parts = tf.dynamic_partition(images, part, len(recolorings) + 1)
        strengths = tf.dynamic_partition(draws[1, :, None, None, None], part, len(recolorings) + 1)
        for index, operation in enumerate(recolorings, start=1):
            parts[index] = operation(parts[index], strengths[index])
        images = tf.ensure_shape(tf.dynamic_stitch(rows, parts), images.shape)
    moves = tf.unstack(tf.one_hot(choice, _MOVES, axis=0) * draws[1])
    area = 1 - augmentation.zoom * (draws[2] + 1) / 2
    aspect = _MAX_ASPECT ** draws[3] if augmentation.zoom else tf.ones([count])
    window = tf.minimum(tf.sqrt(tf.stack([area * aspect, area / aspect])), 1.0)
    return warp(
        images,
        angle=moves[1] * _MAX_ROTATION,
        shear=tf.stack(moves[2:4]) * _MAX_SHEAR,
        scale=window,
        offset=tf.stack(moves[4:6]) * _MAX_TRANSLATION + draws[4:6] * (1 - window) / 2,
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
    """One affine resampling about the centre. Shear, scale and offset are (x, y) pairs by image.

    It is a gather, which takes a third of the time of TensorFlow's projective transform.
    """
    count, height, width, channels = images.shape
    cos, sin = tf.cos(angle), tf.sin(angle)
    xx, xy = cos * scale[0], (shear[0] - sin) * scale[1]
    yx, yy = (shear[1] + sin) * scale[0], cos * scale[1]
    centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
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


def _nearest(position: tf.Tensor, side: int) -> tf.Tensor:
    """The pixel at a position on an axis that is reflected at its ends.

    Blending neighbours would blur every training image, and members then misread sharp textures.
    """
    position = tf.maximum(position, -1 - position)
    position -= 2 * side * tf.floor(position / (2 * side))
    position = tf.maximum(tf.minimum(position, 2 * side - position - 1), 0.0)
    return tf.cast(tf.minimum(position, side - 1) + 0.5, tf.int32)


def brightness(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return _away_from(0.0, images, strength)


def saturation(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return _away_from(_grey(images), images, strength)


def contrast(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return _away_from(tf.reduce_mean(_grey(images), [1, 2], keepdims=True), images, strength)


def sharpness(images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "SYMMETRIC")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    box = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
    return _away_from((box + 4 * images) / 13, images, strength)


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
    """Maps each level to the share of its channel's pixels that are darker."""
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


def _away_from(base: tf.Tensor | float, images: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(images + (images - base) * (0.99 * strength), 0.0, 1.0)


def _grey(images: tf.Tensor) -> tf.Tensor:
    if images.shape[-1] == 1:
        return images
    return tf.reduce_sum(images * [0.299, 0.587, 0.114], axis=-1, keepdims=True)
