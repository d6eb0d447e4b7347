"""Computes a 3 × 3 convolution in a quarter of the multiplications (Lavin and Gray, 2016).

The kernel and each tile of the feature map are evaluated as polynomials at a few points. There, the
convolution is one matrix product per point. Every step is a matrix product, and so are the
gradients.
"""

import math
import os

import numpy as np
import tensorflow as tf

# These are the interpolation points. Small ones keep the rounding errors small.
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0, 2.0, -0.5)
_TILE_SIZES = (2, 3, 4, 6)
_MIN_CHANNELS = 24


def is_faster(inputs: tf.Tensor, kernel: tf.Tensor) -> bool:
    """Returns whether Winograd's algorithm is faster than a direct convolution here.

    The transforms cost more on a larger feature map, and the saving grows with the channels. It is
    never used in bfloat16, which is too imprecise for the transforms, on a GPU, whose library has
    its own version, or with more than two threads, which have not been timed.
    """
    map_size = inputs.shape[1:3]
    return bool(
        kernel.shape[:2] == (3, 3)
        and inputs.dtype == tf.float32
        and min(map_size) > 1
        and min(kernel.shape[2:]) >= max(_MIN_CHANNELS, 2 * max(map_size))
        and os.environ.get("TF_NUM_INTRAOP_THREADS") in ("1", "2")
        and not tf.config.get_visible_devices("GPU")
    )


def convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Computes `tf.nn.conv2d(inputs, kernel, 1, "SAME")`, up to rounding errors."""
    height, width = inputs.shape[1:3]
    channels, filters = kernel.shape[2:]
    tile = min(
        _TILE_SIZES, key=lambda n: math.ceil(height / n) * math.ceil(width / n) * (n + 2) ** 2
    )
    input_transform_y, output_transform_y = _transforms(height, tile, by_point=False)
    input_transform_x, output_transform_x = _transforms(width, tile, by_point=True)
    kernel_transform = _vandermonde(tile + 2, 3)
    weights = tf.matmul(
        np.kron(kernel_transform, kernel_transform).astype("float32"), tf.reshape(kernel, [9, -1])
    )

    x = tf.matmul(input_transform_y, tf.reshape(tf.transpose(inputs, [1, 2, 0, 3]), [height, -1]))
    x = tf.matmul(input_transform_x, tf.reshape(x, [len(input_transform_y), width, -1]))
    # The axes are now the row of tiles, the point, the row's tiles of every image, and channels.
    x = tf.reshape(x, [math.ceil(height / tile), weights.shape[0], -1, channels])
    x = tf.matmul(x, tf.reshape(weights, [-1, channels, filters]))
    x = tf.matmul(
        output_transform_x, tf.reshape(x, [len(input_transform_y), len(input_transform_x), -1])
    )
    x = tf.matmul(output_transform_y, tf.reshape(x, [len(input_transform_y), -1]))
    return tf.transpose(tf.reshape(x, [height, width, -1, filters]), [2, 0, 1, 3])


def _transforms(length: int, tile: int, by_point: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the input and output transforms along one axis, which also do the padding.

    The first maps a line of pixels to the points of every tile, and the second maps back. Their
    rows are ordered by point if `by_point` is true, and otherwise by tile.
    """
    tiles = math.ceil(length / tile)
    points = tile + 2
    forward, inverse = np.zeros((2, tiles, points, tiles * tile + 2), np.float32)
    for index, start in enumerate(range(0, length, tile)):
        forward[index, :, start : start + points] = np.linalg.inv(_vandermonde(points, points)).T
        inverse[index, :, start + 1 : start + 1 + tile] = _vandermonde(points, tile)
    forward, inverse = (
        part.swapaxes(0, int(by_point))[..., 1 : length + 1].reshape(-1, length)
        for part in (forward, inverse)
    )
    return forward, inverse.T


def _vandermonde(points: int, terms: int) -> np.ndarray:
    """Returns the Vandermonde matrix that evaluates a polynomial at each point.

    The last point is infinity, where only the leading coefficient counts.
    """
    return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])
