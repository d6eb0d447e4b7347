"""Built-in Keras layers that take their size and their weights from a PyTorch checkpoint."""

import itertools
from collections.abc import Mapping

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.layers import loaded

Weights = Mapping[str, np.ndarray]


def linear(
    inputs: KerasTensor,
    weights: Weights,
    name: str,
    activation: str | None = None,
    scale: np.ndarray | float = 1.0,
) -> KerasTensor:
    """A `Linear`, or a 1×1 `Conv2d`, with its outputs times `scale`."""
    kernel, bias = pair(weights, name)
    layer = layers.Dense(len(bias), activation, kernel_initializer="zeros")
    return loaded(layer, inputs, kernel.reshape(len(bias), -1).T * scale, bias * scale)


def convolution(
    inputs: KerasTensor, kernel: np.ndarray, bias: np.ndarray, stride: int, padded: bool = True
) -> KerasTensor:
    """`kernel` is `[outputs, inputs, height, width]`, with one input if it is depthwise."""
    size, padding = kernel.shape[-1], "same" if padded and stride == 1 else "valid"
    if padded and stride > 1:  # PyTorch pads both sides alike, and "same" does not.
        inputs = layers.ZeroPadding2D(size // 2)(inputs)
    if kernel.shape[1] == 1:
        layer = layers.DepthwiseConv2D(size, stride, padding, depthwise_initializer="zeros")
        return loaded(layer, inputs, kernel.transpose(2, 3, 0, 1), bias)
    layer = layers.Conv2D(len(bias), size, stride, padding, kernel_initializer="zeros")
    return loaded(layer, inputs, kernel.transpose(2, 3, 1, 0), bias)


def layer_norm(inputs: KerasTensor, weights: Weights, name: str) -> KerasTensor:
    return loaded(layers.LayerNormalization(epsilon=1e-6), inputs, *pair(weights, name))


def pair(weights: Weights, name: str) -> tuple[np.ndarray, np.ndarray]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def numbered(weights: Weights, prefix: str) -> list[str]:
    """`prefix.0`, `prefix.1` and so on, as far as the checkpoint has them."""
    names = (f"{prefix}.{number}" for number in itertools.count())
    return list(itertools.takewhile(lambda n: any(k.startswith(f"{n}.") for k in weights), names))


def gelu(inputs: KerasTensor) -> KerasTensor:
    """Keras's own goes through `Erfc`, which is slower and which ONNX lacks."""
    return (inputs * 0.5) * (keras.ops.erf(inputs * 0.5**0.5) + 1.0)
