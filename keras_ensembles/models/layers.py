"""The weighted layers that families share. Those that are trained start as in the paper."""

import keras
import numpy as np
from keras import KerasTensor


def convolution(
    inputs: KerasTensor, filters: int, size: int, stride: int = 1, use_bias: bool = False
) -> KerasTensor:
    return keras.layers.Conv2D(
        filters, size, stride, padding="same", use_bias=use_bias, kernel_initializer="he_normal"
    )(inputs)


def logits(features: KerasTensor, classes: int) -> KerasTensor:
    return keras.layers.Dense(classes, kernel_initializer="he_normal")(features)


def loaded(layer: keras.Layer, inputs: KerasTensor, *arrays: np.ndarray) -> KerasTensor:
    """Applies a layer whose weights are known already."""
    layer.trainable = False
    outputs = layer(inputs)
    layer.set_weights(arrays)
    return outputs


def ends_in_softmax(model: keras.Model) -> bool:
    last = model.operations[-1] if hasattr(model, "operations") else model.layers[-1]
    if isinstance(last, keras.Model):
        return ends_in_softmax(last)
    return type(last).__name__ == "Softmax" or last.get_config().get("activation") == "softmax"
