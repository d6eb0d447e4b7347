"""Muon (Jordan et al., 2024): a convolution moves equally far in every direction of its update."""

import tensorflow as tf

# Of the Newton–Schulz polynomial, which pushes every singular value towards 1.
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 3


def muon_step(
    kernel: tf.Variable,
    velocity: tf.Variable,
    gradient: tf.Tensor,
    momentum: float,
    rate: tf.Tensor,
) -> None:
    """In place of weight decay, each step starts from filters of unit length on average."""
    filters = kernel.shape[-1]
    ahead = gradient + momentum * velocity.assign(momentum * velocity + gradient)
    update = orthogonalised(tf.reshape(ahead, [-1, filters]), rate)
    shrink = tf.math.rsqrt(2 * tf.nn.l2_loss(kernel) / filters)
    kernel.assign(kernel * shrink - tf.reshape(update, kernel.shape))


def orthogonalised(matrix: tf.Tensor, length: tf.Tensor | float = 1.0) -> tf.Tensor:
    """The matrix with its singular values near `length`.

    A kernel has about nine times as many rows as columns, so the iteration runs on the small
    product of the columns, and the tall matrix is multiplied only once.
    """
    a, b, c = _COEFFICIENTS
    scale = 1 / (2 * tf.nn.l2_loss(matrix) + 1e-14)
    products = tf.matmul(matrix, matrix, transpose_a=True) * scale
    diagonal, total = a * tf.eye(matrix.shape[1]), None
    for remaining in reversed(range(_ITERATIONS)):
        factor = diagonal + b * products + c * (products @ products)
        total = factor if total is None else total @ factor
        if remaining:
            products = factor @ products @ factor
    return matrix @ (total * (length * tf.sqrt(scale)))
