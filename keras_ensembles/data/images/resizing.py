"""The one resize, an antialiased bilinear stretch: for arrays, for Keras and for exports."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.data.schema import Shape

# From the images' own side to the shape to read them at. None leaves that to their source.
Sizing = Callable[[int], Shape | None]
DEFAULT_SIDE = 64  # Larger images are shrunk to this: the cost grows with the pixel count.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def resize_images(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Stretches uint8 images to `shape`, cropping nothing, as the saved ensemble does."""
    if images.shape[-1] == 1:
        images = np.repeat(images, shape[2], axis=-1)
    elif shape[2] == 1:
        images = np.rint(images @ _LUMA).astype(np.uint8)[..., None]
    if images.shape[-3:-1] == shape[:2]:
        return images
    return np.asarray(resize(images, shape), np.uint8)


def resize(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Whole levels as floats, from a tensor or from a Keras input."""
    if keras.backend.is_keras_tensor(images):
        return keras.ops.round(keras.layers.Resizing(*shape[:2], antialias=True)(images))
    return tf.round(tf.image.resize(images, shape[:2], antialias=True))


def resize_by_products(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """`resize` as two matrix products, for formats that lack its operation."""
    images = tf.cast(images, tf.float32)
    for axis in (1, 2):
        old, new = tf.cast(tf.shape(images)[axis], tf.float32), shape[axis - 1]
        centres = (tf.range(new, dtype=tf.float32) + 0.5) * (old / new)
        distances = tf.abs(tf.range(old)[None, :] + 0.5 - centres[:, None])
        weights = tf.nn.relu(1 - distances / tf.maximum(old / new, 1.0))
        weights /= tf.reduce_sum(weights, axis=1, keepdims=True)
        swap = [0, 3, 2, 1] if axis == 1 else [0, 1, 3, 2]
        swapped = tf.transpose(images, swap)
        rows = tf.reshape(swapped, [-1, tf.shape(swapped)[3]])
        resized = tf.matmul(rows, weights, transpose_b=True)
        images = tf.transpose(
            tf.reshape(resized, tf.concat([tf.shape(swapped)[:3], [new]], 0)), swap
        )
    return tf.round(tf.reshape(images, [-1, *shape]))
