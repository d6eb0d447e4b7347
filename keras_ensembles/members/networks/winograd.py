"""A 3 × 3 convolution in a quarter of the multiplications (Lavin and Gray, 2016).

Each tile of the map and the kernel are evaluated as polynomials at a few points, where the
convolution is one matrix product per point. Every step is a product, and so are the gradients.
"""

import math
import os

import numpy as np
import tensorflow as tf

_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0, 2.0, -0.5)  # Small ones keep the rounding errors small.
_TILES = (2, 3, 4, 6)
_FEWEST_CHANNELS = 24


def pays(inputs: tf.Tensor, kernel: tf.Tensor) -> bool:
    """The transforms cost more on a larger map, and the saving grows with the channels.

    bfloat16 is too coarse for them, a GPU's library has its own, and several threads share the
    small products badly.
    """
    sides = inputs.shape[1:3]
    return bool(
        kernel.shape[:2] == (3, 3)
        and inputs.dtype == tf.float32
        and min(sides) > 1
        and min(kernel.shape[2:]) >= max(_FEWEST_CHANNELS, 2 * max(sides))
        and os.environ.get("TF_NUM_INTRAOP_THREADS") == "1"
        and not tf.config.get_visible_devices("GPU")
    )


def convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The same as `tf.nn.conv2d(inputs, kernel, 1, "SAME")`, but for rounding."""
    (height, width), (channels, filters) = inputs.shape[1:3], kernel.shape[2:]
    tile = min(_TILES, key=lambda n: math.ceil(height / n) * math.ceil(width / n) * (n + 2) ** 2)
    into_y, from_y = _transforms(height, tile, by_point=False)
    into_x, from_x = _transforms(width, tile, by_point=True)
    at_points = _powers(tile + 2, 3)
    weights = tf.matmul(
        np.kron(at_points, at_points).astype("float32"), tf.reshape(kernel, [9, -1])
    )

    x = tf.matmul(into_y, tf.reshape(tf.transpose(inputs, [1, 2, 0, 3]), [height, -1]))
    x = tf.matmul(into_x, tf.reshape(x, [len(into_y), width, -1]))
    # The axes are now the row of tiles, the point, the row's tiles of every image, and channels.
    x = tf.reshape(x, [math.ceil(height / tile), weights.shape[0], -1, channels])
    x = tf.matmul(x, tf.reshape(weights, [-1, channels, filters]))
    x = tf.matmul(from_x, tf.reshape(x, [len(into_y), len(into_x), -1]))
    x = tf.matmul(from_y, tf.reshape(x, [len(into_y), -1]))
    return tf.transpose(tf.reshape(x, [height, width, -1, filters]), [2, 0, 1, 3])


def _transforms(side: int, tile: int, by_point: bool) -> tuple[np.ndarray, np.ndarray]:
    """The matrices from a line of pixels to every tile's points, and back. They also pad."""
    tiles, points = math.ceil(side / tile), tile + 2
    into, back = np.zeros((2, tiles, points, tiles * tile + 2), np.float32)
    for at, start in enumerate(range(0, side, tile)):
        into[at, :, start : start + points] = np.linalg.inv(_powers(points, points)).T
        back[at, :, start + 1 : start + 1 + tile] = _powers(points, tile)
    into, back = (
        part.swapaxes(0, int(by_point))[..., 1 : side + 1].reshape(-1, side)
        for part in (into, back)
    )
    return into, back.T


def _powers(points: int, terms: int) -> np.ndarray:
    """Evaluates a polynomial at each point. The last is infinity, where the top term decides."""
    return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])
