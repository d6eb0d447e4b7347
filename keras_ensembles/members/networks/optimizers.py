"""Keras's Nesterov SGD and Adam, at one fused operation per variable, and Muon.

Muon (Jordan et al., 2024) moves a convolution equally far in every direction of its update, and
leaves the other weights to SGD.
"""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from keras_ensembles.config.recipe import Recipe

_ADAM_BETA_2 = 0.999
_ADAM_EPSILON = 1e-7
_WARM_UP = 0.05  # The share of a cosine schedule's steps.


class Optimizer:
    def __init__(self, weights: Sequence[keras.Variable], recipe: Recipe) -> None:
        self._weights = weights
        self._recipe = recipe
        # A variable, so that runs of any length share one traced step.
        self.total_steps = tf.Variable(1.0)
        self._step = tf.Variable(0, dtype=tf.int64)
        moments = 2 if recipe.optimizer == "adam" else 1
        self._slots = [[tf.Variable(tf.zeros(w.shape)) for _ in range(moments)] for w in weights]
        # All zero at the start of training.
        self.variables = [self._step, *(slot for slots in self._slots for slot in slots)]

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        recipe = self._recipe
        step = tf.cast(self._step.assign_add(1), tf.float32)
        rate = learning_rate(recipe, step, self.total_steps)
        for weight, slots, gradient in zip(self._weights, self._slots, gradients, strict=True):
            if recipe.optimizer == "muon" and len(weight.shape) == 4:
                muon_step(weight.value, slots[0], gradient, recipe.momentum, rate)
                continue
            # Added to the gradient: Keras's own `weight_decay` would bypass the momentum.
            if recipe.weight_decay and len(weight.shape) > 1:
                gradient += recipe.weight_decay * weight.value
            shared = {"var": weight.value.handle, "lr": rate, "grad": gradient}
            if recipe.optimizer != "adam":
                tf.raw_ops.ResourceApplyKerasMomentum(
                    accum=slots[0].handle, momentum=recipe.momentum, use_nesterov=True, **shared
                )
            else:
                tf.raw_ops.ResourceApplyAdam(
                    m=slots[0].handle,
                    v=slots[1].handle,
                    beta1=recipe.momentum,
                    beta2=_ADAM_BETA_2,
                    beta1_power=recipe.momentum**step,
                    beta2_power=_ADAM_BETA_2**step,
                    epsilon=_ADAM_EPSILON,
                    **shared,
                )


def learning_rate(recipe: Recipe, step: tf.Tensor, total_steps: tf.Tensor) -> tf.Tensor:
    """`step` counts from 1."""
    if recipe.rate_schedule == "step":
        early = step <= tf.round(total_steps * recipe.rate_drop_at)
        return recipe.learning_rate * tf.where(early, 1.0, recipe.rate_drop_factor)
    share = (step - 0.5) / total_steps
    warm_up = tf.minimum(share / _WARM_UP, 1.0)
    return recipe.learning_rate * warm_up * (1 + tf.cos(math.pi * share)) / 2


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
