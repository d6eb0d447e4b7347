"""The optimizer: Keras's Nesterov SGD and Adam as one fused operation per variable, and Muon."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from keras_ensembles.config.recipe import Recipe
from keras_ensembles.members.networks.muon import muon_step

_ADAM_BETA_2 = 0.999
_ADAM_EPSILON = 1e-7
_WARM_UP_SHARE = 0.05  # A cosine schedule warms up for this share of its steps.
# With relative steps, these scale the updates of a bias and of a kernel that starts at zero.
_BIAS_STEP_SCALE = 0.3
_ZERO_KERNEL_STEP_SCALE = 0.2


class Optimizer:
    """Applies the recipe's optimizer and learning rate schedule to a model's weights.

    Attributes:
        total_steps: The length of the schedule. It is a variable, so that runs of any length
            share one traced step.
        variables: The optimizer's state, which a checkpoint holds.
    """

    def __init__(self, weights: Sequence[keras.Variable], recipe: Recipe) -> None:
        self._weights = weights
        self._recipe = recipe
        self.total_steps = tf.Variable(1.0)
        self._step = tf.Variable(0, dtype=tf.int64)
        moments = 2 if recipe.optimizer == "adam" else 1
        self._slots = [[tf.Variable(tf.zeros(w.shape)) for _ in range(moments)] for w in weights]
        self._step_scales = [tf.Variable(_step_scale(w)) for w in weights if recipe.relative_steps]
        self._accumulators = [self._step, *(slot for slots in self._slots for slot in slots)]
        self.variables = [*self._accumulators, *self._step_scales]

    def reset(self) -> None:
        """Prepares for training from the weights' present values."""
        for variable in self._accumulators:
            variable.assign(tf.zeros_like(variable))
        for scale, weight in zip(self._step_scales, self._weights, strict=False):
            scale.assign(_step_scale(weight))

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        step = tf.cast(self._step.assign_add(1), tf.float32)
        rate = learning_rate(self._recipe, step, self.total_steps)
        for index, (weight, gradient) in enumerate(zip(self._weights, gradients, strict=True)):
            if self._recipe.relative_steps:
                # The fused operations take one learning rate, so their update is scaled after.
                before = tf.identity(weight.value)
                self._update(weight.value, self._slots[index], gradient, step, rate)
                weight.value.assign(before + (weight.value - before) * self._step_scales[index])
            else:
                self._update(weight.value, self._slots[index], gradient, step, rate)

    def _update(
        self,
        weight: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        step: tf.Tensor,
        rate: tf.Tensor,
    ) -> None:
        recipe = self._recipe
        if recipe.optimizer == "muon" and len(weight.shape) == 4:
            muon_step(weight, slots[0], gradient, recipe.momentum, rate)
            return
        # The decay is added to the gradient. Keras's own `weight_decay` would bypass the momentum.
        if recipe.weight_decay and len(weight.shape) > 1:
            gradient += recipe.weight_decay * weight
        shared = {"var": weight.handle, "lr": rate, "grad": gradient}
        if recipe.optimizer == "adam":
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
        else:
            tf.raw_ops.ResourceApplyKerasMomentum(
                accum=slots[0].handle, momentum=recipe.momentum, use_nesterov=True, **shared
            )


def learning_rate(recipe: Recipe, step: tf.Tensor, total_steps: tf.Tensor) -> tf.Tensor:
    """Returns the learning rate of a step, which is counted from 1."""
    if recipe.rate_schedule == "step":
        is_before_drop = step <= tf.round(total_steps * recipe.rate_drop_at)
        return recipe.learning_rate * tf.where(is_before_drop, 1.0, recipe.rate_drop_factor)
    progress = (step - 0.5) / total_steps
    warm_up = tf.minimum(progress / _WARM_UP_SHARE, 1.0)
    return recipe.learning_rate * warm_up * (1 + tf.cos(math.pi * progress)) / 2


def _step_scale(weight: keras.Variable) -> tf.Tensor:
    """Returns the root mean square of each filter, in a shape that broadcasts to the weight's."""
    rank = len(weight.shape)
    if rank == 1:
        return tf.constant(_BIAS_STEP_SCALE)
    is_depthwise = rank == 4 and weight.shape[-1] == 1
    axes = (0, 1) if is_depthwise else tuple(range(rank - 1))
    sizes = tf.sqrt(tf.reduce_mean(tf.square(weight.value), axes, keepdims=True))
    return tf.where(tf.reduce_any(sizes > 0), sizes, _ZERO_KERNEL_STEP_SCALE)
