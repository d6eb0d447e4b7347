"""Builds MobileNetV3-Large (Howard et al., 2019) from a `timm` checkpoint."""

import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    convolution,
    linear,
)

_STRIDES = (1, 2, 2, 2, 1, 2)
# This many stages use ReLU, and the later ones use hard swish.
_RELU_STAGES = 3


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """Returns the pooled features of each stage from the third on, and of the final wide layer."""
    x = _conv_bn(images, weights, "conv_stem", "bn1", "hard_swish", stride=2)
    pooled = []
    for stage, stride in enumerate(_STRIDES):
        activation = "relu" if stage < _RELU_STAGES else "hard_swish"
        for number, name in enumerate(block_names(weights, f"blocks.{stage}")):
            x = _block(x, weights, name, activation, 1 if number else stride)
        pooled.append(layers.GlobalAveragePooling2D()(x))
    x = _conv_bn(x, weights, "blocks.6.0.conv", "blocks.6.0.bn1", "hard_swish")
    return [*pooled[2:], layers.GlobalAveragePooling2D()(x)]


def _block(
    inputs: KerasTensor, weights: Weights, name: str, activation: str, stride: int
) -> KerasTensor:
    """Applies an inverted residual block, with squeeze-and-excitation if the checkpoint has it."""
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
        x = _conv_bn(
            x, weights, *names, None if last else activation, stride if "dw" in part else 1
        )
    return x + inputs if stride == 1 and x.shape == inputs.shape else x


def _conv_bn(
    inputs: KerasTensor,
    weights: Weights,
    name: str,
    norm: str,
    activation: str | None,
    stride: int = 1,
) -> KerasTensor:
    """Applies a convolution with its batch normalisation folded in."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
    x = convolution(inputs, weights[f"{name}.weight"] * scale[:, None, None, None], bias, stride)
    return layers.Activation(activation)(x) if activation else x
