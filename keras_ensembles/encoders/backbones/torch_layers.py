"""Applies built-in Keras layers whose sizes and weights come from a PyTorch checkpoint."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.layers import apply_with_weights

Weights = Mapping[str, np.ndarray]


def linear(
    inputs: KerasTensor,
    weights: Weights,
    name: str,
    activation: str | None = None,
    scale: np.ndarray | float = 1.0,
) -> KerasTensor:
    """Applies a `Linear` or a 1×1 `Conv2d`, with its weights multiplied by `scale`."""
    kernel, bias = pair(weights, name)
    layer = layers.Dense(len(bias), activation, kernel_initializer="zeros")
    return apply_with_weights(layer, inputs, kernel.reshape(len(bias), -1).T * scale, bias * scale)


def convolution(
    inputs: KerasTensor,
    kernel: np.ndarray,
    bias: np.ndarray,
    stride: int,
    padded: bool = True,
    from_tensorflow: bool = False,
) -> KerasTensor:
    """Applies a `Conv2d`.

    `kernel` is `[outputs, inputs, height, width]`, with a single input if it is depthwise.
    """
    size = kernel.shape[-1]
    padding = "same" if padded and (stride == 1 or size == 1 or from_tensorflow) else "valid"
    if padded and padding == "valid":  # PyTorch pads both sides equally, and "same" does not.
        inputs = layers.ZeroPadding2D(size // 2)(inputs)
    if kernel.shape[1] == 1:
        layer = layers.DepthwiseConv2D(size, stride, padding, depthwise_initializer="zeros")
        return apply_with_weights(layer, inputs, kernel.transpose(2, 3, 0, 1), bias)
    layer = layers.Conv2D(len(bias), size, stride, padding, kernel_initializer="zeros")
    return apply_with_weights(layer, inputs, kernel.transpose(2, 3, 1, 0), bias)


def normalized_convolution(
    inputs: KerasTensor,
    weights: Weights,
    name: str,
    norm: str,
    activation: str | None,
    stride: int = 1,
    from_tensorflow: bool = False,
) -> KerasTensor:
    """Applies a convolution with the batch normalisation `norm` folded in."""
    epsilon = 1e-3 if from_tensorflow else 1e-5
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + epsilon)
    bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
    kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
    x = convolution(inputs, kernel, bias, stride, from_tensorflow=from_tensorflow)
    return layers.Activation(activation)(x) if activation else x


def layer_norm(
    inputs: KerasTensor, weights: Weights, name: str, epsilon: float = 1e-6
) -> KerasTensor:
    layer = layers.LayerNormalization(epsilon=epsilon)
    return apply_with_weights(layer, inputs, *pair(weights, name))


def pair(weights: Weights, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns a layer's weight and bias."""
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def block_names(weights: Weights, prefix: str) -> list[str]:
    """Returns `prefix.0`, `prefix.1` and so on, for as many blocks as the checkpoint has."""
    names: list[str] = []
    while any(key.startswith(f"{prefix}.{len(names)}.") for key in weights):
        names.append(f"{prefix}.{len(names)}")
    return names


def gelu(inputs: KerasTensor) -> KerasTensor:
    """Applies the exact GELU. Keras's own uses `Erfc`, which is slower and which ONNX lacks.

    ONNX Runtime fuses these operations into one, if they are written just so.
    """
    return (inputs * 0.5) * (keras.ops.erf(inputs / 2**0.5) + 1.0)
