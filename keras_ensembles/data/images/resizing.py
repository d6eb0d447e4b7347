"""Resizes images by antialiased bilinear interpolation, alike for arrays, Keras and exports."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from keras_ensembles.data.schema import Shape
from keras_ensembles.engine.libraries import keras, tf

# This maps the images' own size to the shape to read them at. None leaves that to their source.
Sizing = Callable[[int], Shape | None]
# Larger images are shrunk to this size, because the cost grows with the pixel count.
DEFAULT_IMAGE_SIZE = 64
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def resize_images(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Resizes uint8 images to `shape` without cropping, as the saved ensemble does."""
    if images.shape[-1] == 1:
        images = np.repeat(images, shape[2], axis=-1)
    elif shape[2] == 1:
        images = np.rint(images @ _LUMA).astype(np.uint8)[..., None]
    if images.shape[-3:-1] == shape[:2]:
        return images
    for axis in (-3, -2):
        images = _resized_along(images, axis, shape[axis + 3])
    return np.rint(images).astype(np.uint8, order="C")


def _resized_along(images: np.ndarray, axis: int, new_size: int) -> np.ndarray:
    """Resizes one axis, in the order of TensorFlow's arithmetic, so that each pixel is the same.

    Stored runs know their training images by hashes of the resized pixels.
    """
    one, half, old_size = np.float32(1), np.float32(0.5), images.shape[axis]
    step = one / (np.float32(new_size) / np.float32(old_size))
    radius = max(step, one)
    centres = (np.arange(new_size, dtype=np.float32) + half) * step
    first, last = np.ceil(centres - radius - half), np.floor(centres + radius - half)
    first, last = (x.clip(0, old_size - 1).astype(int) for x in (first, last))
    taps = first + np.arange((last - first).max() + 1)[:, None]
    distances = np.abs((taps.astype(np.float32) + half - centres) * (one / radius))
    weights = np.maximum(one - distances, 0) * (taps <= last)
    weights *= one / weights.cumsum(axis=0)[-1]

    lines = np.ascontiguousarray(np.moveaxis(images, axis, 0))
    total, term = np.zeros((2, new_size, lines[0].size), np.float32)
    for rows, factors in zip(np.minimum(taps, last), weights, strict=True):
        term[:] = lines[rows].reshape(term.shape)
        term *= factors[:, None]
        total += term
    return np.moveaxis(total.reshape(new_size, *lines.shape[1:]), 0, axis)


def resize(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Resizes a TensorFlow or Keras tensor, and rounds the result to whole-numbered floats."""
    if keras.backend.is_keras_tensor(images):
        return keras.ops.round(keras.layers.Resizing(*shape[:2], antialias=True)(images))
    return tf.round(tf.image.resize(images, shape[:2], antialias=True))


def resize_by_products(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Computes `resize` as two matrix products, for export formats that lack the operation."""
    images = tf.cast(images, tf.float32)
    for axis in (1, 2):
        old_size = tf.cast(tf.shape(images)[axis], tf.float32)
        new_size = shape[axis - 1]
        centres = (tf.range(new_size, dtype=tf.float32) + 0.5) * (old_size / new_size)
        distances = tf.abs(tf.range(old_size)[None, :] + 0.5 - centres[:, None])
        weights = tf.nn.relu(1 - distances / tf.maximum(old_size / new_size, 1.0))
        weights /= tf.reduce_sum(weights, axis=1, keepdims=True)
        permutation = [0, 3, 2, 1] if axis == 1 else [0, 1, 3, 2]
        swapped = tf.transpose(images, permutation)
        rows = tf.reshape(swapped, [-1, tf.shape(swapped)[3]])
        resized = tf.matmul(rows, weights, transpose_b=True)
        images = tf.transpose(
            tf.reshape(resized, tf.concat([tf.shape(swapped)[:3], [new_size]], 0)), permutation
        )
    return tf.round(tf.reshape(images, [-1, *shape]))
