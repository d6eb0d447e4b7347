"""Computes low-level image statistics, such as colour and sharpness, that ignore the content.

They are written in TensorFlow, so that exports can compute them too.
"""

from __future__ import annotations

import numpy as np

from keras_ensembles.engine.libraries import tf

_SAMPLED_PIXELS = 512
_SCALES = 4
_OPPONENT_COLOURS = (np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]).T / [3, 2, 4]).astype(np.float32)
# On 2 × 2 pixels, these give the horizontal, vertical and diagonal differences, and the mean.
_HAAR = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1], [0.25] * 4], np.float32).T


def image_statistics(pixels: tf.Tensor) -> tf.Tensor:
    """Returns mean and extreme colours, contrast, and edge strength by scale and direction."""
    _, height, width, channels = pixels.shape
    planes = (
        tf.nn.conv2d(pixels, _OPPONENT_COLOURS[None, None], 1, "VALID") if channels == 3 else pixels
    )
    mean = tf.reduce_mean(planes, (1, 2))
    variance = tf.reduce_mean(tf.square(planes - mean[:, None, None]), (1, 2))
    statistics = [mean / 64, tf.math.log(tf.sqrt(variance) + 0.1)]
    step = height * width // _SAMPLED_PIXELS | 1  # An odd step reaches every column.
    sample = tf.transpose(tf.reshape(pixels, [-1, height * width, channels])[:, ::step], [0, 2, 1])
    statistics += [-_percentile_99(-sample) / 64, _percentile_99(sample) / 64]
    kernel = np.tile(_HAAR.reshape(2, 2, 1, 4), (1, 1, channels, 1))
    for _ in range(_SCALES):
        if min(planes.shape[1:3]) < 2:
            break
        bands = tf.nn.depthwise_conv2d(planes, kernel, [1, 2, 2, 1], "VALID")
        strengths = tf.math.log(tf.reduce_mean(tf.abs(bands), (1, 2)) + 0.1)
        statistics += [strengths[:, band::4] for band in range(3)]
        planes = bands[..., 3::4]
    return tf.concat(statistics, axis=1)


def _percentile_99(values: tf.Tensor) -> tf.Tensor:
    """Returns the 99th percentile along the last axis, interpolated as in NumPy."""
    index, fraction = divmod(0.01 * (values.shape[-1] - 1), 1)
    top = tf.math.top_k(values, int(index) + 2).values
    return (1 - fraction) * top[..., -2] + fraction * top[..., -1]
