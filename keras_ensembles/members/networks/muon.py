"""The Muon update (Jordan et al., 2024), which orthogonalises a convolution's momentum."""

import tensorflow as tf

# The coefficients of the Newton–Schulz polynomial, which pushes every singular value towards 1.
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 3


def muon_step(
    kernel: tf.Variable,
    velocity: tf.Variable,
    gradient: tf.Tensor,
    momentum: float,
    rate: tf.Tensor,
) -> None:
    """Updates a kernel. In place of weight decay, its filters are first scaled to a norm of 1."""
    filters = kernel.shape[-1]
    nesterov_gradient = gradient + momentum * velocity.assign(momentum * velocity + gradient)
    update = orthogonalised(tf.reshape(nesterov_gradient, [-1, filters]), rate)
    normalisation = tf.math.rsqrt(2 * tf.nn.l2_loss(kernel) / filters)
    kernel.assign(kernel * normalisation - tf.reshape(update, kernel.shape))


def orthogonalised(matrix: tf.Tensor, length: tf.Tensor | float = 1.0) -> tf.Tensor:
    """Returns the matrix with all its singular values moved close to `length`.

    A kernel has about nine times as many rows as columns, so the iteration runs on the small Gram
    matrix of the columns, and the tall matrix is multiplied only once.
    """
    a, b, c = _COEFFICIENTS
    scale = 1 / (2 * tf.nn.l2_loss(matrix) + 1e-14)
    gram = tf.matmul(matrix, matrix, transpose_a=True) * scale
    diagonal, product = a * tf.eye(matrix.shape[1]), None
    for remaining in reversed(range(_ITERATIONS)):
        factor = diagonal + b * gram + c * (gram @ gram)
        product = factor if product is None else product @ factor
        if remaining:
            gram = factor @ gram @ factor
    return matrix @ (product * (length * tf.sqrt(scale)))
