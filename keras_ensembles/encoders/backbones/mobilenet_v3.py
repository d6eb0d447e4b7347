"""MobileNetV3-Large (Howard et al., 2019), from a checkpoint of `timm`."""

import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.torch_layers import Weights, convolution, linear, numbered

_STRIDES = (1, 2, 2, 2, 1, 2)
_RELU_STAGES = 3


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """The mean of each stage from the third on, and of the wide layer after them."""
    x = _normed(images, weights, "conv_stem", "bn1", "hard_swish", stride=2)
    found = []
    for stage, stride in enumerate(_STRIDES):
        activation = "relu" if stage < _RELU_STAGES else "hard_swish"
        for number, name in enumerate(numbered(weights, f"blocks.{stage}")):
            x = _block(x, weights, name, activation, 1 if number else stride)
        found.append(layers.GlobalAveragePooling2D()(x))
    x = _normed(x, weights, "blocks.6.0.conv", "blocks.6.0.bn1", "hard_swish")
    return [*found[2:], layers.GlobalAveragePooling2D()(x)]


def _block(
    inputs: KerasTensor, weights: Weights, name: str, activation: str, stride: int
) -> KerasTensor:
    expands = f"{name}.conv_pwl.weight" in weights
    parts = ("conv_pw", "conv_dw", "conv_pwl") if expands else ("conv_dw", "conv_pw")
    x = inputs
    for number, part in enumerate(parts, start=1):
        last = number == len(parts)
        if last and f"{name}.se.conv_reduce.weight" in weights:
            gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
            gate = linear(gate, weights, f"{name}.se.conv_reduce", "relu")
            x = x * linear(gate, weights, f"{name}.se.conv_expand", "hard_sigmoid")
        names = f"{name}.{part}", f"{name}.bn{number}"
        x = _normed(x, weights, *names, None if last else activation, stride if "dw" in part else 1)
    return x + inputs if stride == 1 and x.shape == inputs.shape else x


def _normed(
    inputs: KerasTensor,
    weights: Weights,
    name: str,
    norm: str,
    activation: str | None,
    stride: int = 1,
) -> KerasTensor:
    """A convolution with its batch norm folded in."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
    x = convolution(inputs, weights[f"{name}.weight"] * scale[:, None, None, None], bias, stride)
    return layers.Activation(activation)(x) if activation else x
