"""Counts the FLOPs of one prediction, and finds other models of the same cost."""

import functools
import math
import re

import keras
import tensorflow as tf

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.model_names import IMAGENET_DENSENET_BLOCKS, MAX_WIDTH, ModelName
from keras_ensembles.engine.libraries import keras_defaults
from keras_ensembles.errors import InputError
from keras_ensembles.members.networks.architectures import build_member


@keras_defaults()
def count_flops(model: keras.Model) -> int:
    """Counts the floating-point operations of one forward pass on one example.

    The count comes from TensorFlow's profiler, in which a multiply-add is two operations.

    Args:
        model: A built Keras model with one input of a fixed shape.

    Returns:
        The number of floating-point operations.

    Raises:
        InputError: If the count depends on an input dimension that is None.

    Example:
        >>> from keras_ensembles import build_member
        >>> count_flops(build_member("resnet-8-16", (32, 32, 3), 10)) // 10**6
        25
    """
    forward = tf.function(lambda inputs: model(inputs, training=False), autograph=False)
    graph = forward.get_concrete_function(tf.TensorSpec([1, *model.input_shape[1:]])).graph
    costly = (op for op in graph.get_operations() if re.search("Conv[23]D|Conv2d|MatMul", op.type))
    if not all(op.outputs[0].shape.is_fully_defined() for op in costly):
        raise InputError(
            f"FLOPs depend on the input's size, which {model.input_shape} leaves open. Build the "
            "model for one size."
        )
    builder = tf.compat.v1.profiler.ProfileOptionBuilder
    options = builder(builder.float_operation()).with_empty_output().build()
    # The profiler warns of a deprecated function that it calls itself.
    logger = tf.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        return int(tf.compat.v1.profiler.profile(graph, options=options).total_float_ops)
    finally:
        logger.disabled = was_disabled


def paper_mflops(model: keras.Model, family: str) -> float:
    """Returns the "MFLOPs" of the paper's Table 3, which are really a weighted parameter count."""
    total = 0
    for layer in model.layers:
        if isinstance(layer, keras.layers.Conv2D):
            total += (6 if family == "resnet" else 2) * math.prod(layer.kernel.shape)
        elif isinstance(layer, keras.layers.Dense):
            total += 2 * math.prod(layer.kernel.shape)
        elif isinstance(layer, keras.layers.BatchNormalization):
            total += 8 * layer.gamma.shape[0]
    return total / 1e6


@functools.cache
def network_cost(
    name: ModelName, input_shape: tuple[int, ...], classes: int
) -> tuple[int, int, float]:
    """Returns the FLOPs, the parameter count and the `paper_mflops` of one network."""
    model = build_member(str(name), input_shape, classes)
    return count_flops(model), model.count_params(), paper_mflops(model, name.family)


def width_for_budget(
    name: ModelName, budget: int, input_shape: tuple[int, ...], classes: int
) -> ModelName:
    """Returns the network of `name`'s family and depth whose FLOPs are closest to `budget`."""

    def with_width(width: int) -> ModelName:
        return ModelName(name.family, name.depth, min(max(width, 1), MAX_WIDTH))

    def flops(candidate: ModelName) -> int:
        return network_cost(candidate, input_shape, classes)[0]

    # FLOPs grow a little slower than the square of the width, so this converges from one side.
    for _ in range(8):
        name = with_width(round(name.width * math.sqrt(budget / flops(name))))
    nearby = (with_width(name.width + change) for change in (-1, 0, 1))
    return min(nearby, key=lambda candidate: abs(flops(candidate) - budget))


# These are the depth and the width of each family's small ensemble member.
_SHALLOW_DEPTHS = {"resnet": 8, "vgg": 5, "densenet-bc": 16, "compact": 7, "edges": 7, "mlp": 2}
_BASE_WIDTHS = {"resnet": 16, "vgg": 32, "densenet-bc": 12, "compact": 32, "edges": 32, "mlp": 100}


def cost_and_alternatives(
    name: ModelName, members: int, input_shape: tuple[int, ...], classes: int
) -> JsonObject:
    """Returns the cost of `members` × `name`, and a wide network and an ensemble of equal cost."""

    def cost(model: ModelName, count: int) -> JsonObject:
        flops, parameters, paper_mflops = network_cost(model, input_shape, classes)
        return {
            "model": str(model),
            "members": count,
            "flops": count * flops,
            "parameters": count * parameters,
            "paper_mflops": round(count * paper_mflops, 6),
        }

    reference = cost(name, members)
    small = _small_member(name)
    wide = width_for_budget(small, reference["flops"], input_shape, classes)
    size = max(round(reference["flops"] / cost(small, 1)["flops"]), 1)
    return {**reference, "equal_wide": cost(wide, 1), "equal_ensemble": cost(small, size)}


def _small_member(name: ModelName) -> ModelName:
    """Returns the family's small ensemble member, made no deeper or wider than `name`."""
    depth = _SHALLOW_DEPTHS[name.family]
    width = _BASE_WIDTHS[name.family]
    if name.family == "densenet-bc" and name.depth in IMAGENET_DENSENET_BLOCKS:
        depth, width = 62, 32
    return ModelName(name.family, min(depth, name.depth), min(width, name.width))
