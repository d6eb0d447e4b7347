"""What an image looks like, whatever it shows. In TensorFlow, so that exports have it too."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

_SAMPLED_PIXELS = 512
_SCALES = 4
_OPPONENT_COLOURS = (np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]).T / [3, 2, 4]).astype(np.float32)
# On two by two pixels: the differences across, down and diagonally, and the mean.
_HAAR = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1], [0.25] * 4], np.float32).T


def image_statistics(images: np.ndarray | tf.Tensor) -> np.ndarray | tf.Tensor:
    if tf.is_tensor(images):
        return _statistics(images)
    parts = np.array_split(images, min(1 + images.nbytes // 2**23, len(images)))
    return np.concatenate([_traced(images.shape[1:])(part.astype(np.float32)) for part in parts])


@functools.lru_cache(maxsize=4)
def _traced(shape: tuple[int, ...]) -> Callable[[np.ndarray], tf.Tensor]:
    return tf.function(_statistics, [tf.TensorSpec([None, *shape])], autograph=False)


def _statistics(pixels: tf.Tensor) -> tf.Tensor:
    """Mean and extreme colours, contrast, and edge strength by scale, direction and channel."""
    _, height, width, channels = pixels.shape
    planes = (
        tf.nn.conv2d(pixels, _OPPONENT_COLOURS[None, None], 1, "VALID") if channels == 3 else pixels
    )
    mean = tf.reduce_mean(planes, (1, 2))
    variance = tf.reduce_mean(tf.square(planes - mean[:, None, None]), (1, 2))
    statistics = [mean / 64, tf.math.log(tf.sqrt(variance) + 0.1)]
    step = height * width // _SAMPLED_PIXELS | 1  # Odd, to reach every column.
    sample = tf.transpose(tf.reshape(pixels, [-1, height * width, channels])[:, ::step], [0, 2, 1])
    statistics += [-_top_hundredth(-sample) / 64, _top_hundredth(sample) / 64]
    kernel = np.tile(_HAAR.reshape(2, 2, 1, 4), (1, 1, channels, 1))
    for _ in range(_SCALES):
        if min(planes.shape[1:3]) < 2:
            break
        bands = tf.nn.depthwise_conv2d(planes, kernel, [1, 2, 2, 1], "VALID")
        strengths = tf.math.log(tf.reduce_mean(tf.abs(bands), (1, 2)) + 0.1)
        statistics += [strengths[:, band::4] for band in range(3)]
        planes = bands[..., 3::4]
    return tf.concat(statistics, axis=1)


def _top_hundredth(values: tf.Tensor) -> tf.Tensor:
    """The 99% quantile of the last axis, interpolated as NumPy's is."""
    place, share = divmod(0.01 * (values.shape[-1] - 1), 1)
    top = tf.math.top_k(values, int(place) + 2).values
    return (1 - share) * top[..., -2] + share * top[..., -1]
