"""Keras helpers that encoders and members share. Trained layers start as in the paper."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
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


def call_frozen(model: keras.Model, inputs: Any) -> Any:
    """Calls `model` inside a trace, with its weights as constants.

    TensorFlow's graph optimiser then folds each batch norm into its convolution.
    """
    with tf.init_scope():
        values = [variable.numpy() for variable in model.variables]
    constants = zip(model.variables, map(tf.constant, values), strict=True)
    with keras.StatelessScope(list(constants)):
        return model(inputs, training=False)


def batch_rows(count: int, size: int) -> list[np.ndarray]:
    """The rows of batches of about `size`. A lone input comes twice, so cut the answers to `count`.

    On AVX2, oneDNN convolves a batch of one some 500 times as slowly as a batch of two.
    """
    rows = np.arange(max(count, 2)) % count
    return np.array_split(rows, max(min(math.ceil(count / size), count // 2), 1))


def logits_of_views(member: keras.Model, views: Sequence[KerasTensor]) -> KerasTensor:
    logits = [member(view) for view in views]
    return logits[0] if len(logits) == 1 else keras.layers.Average()(logits)


def dense(inputs: KerasTensor, kernel: np.ndarray, bias: np.ndarray) -> KerasTensor:
    return loaded(keras.layers.Dense(len(bias), kernel_initializer="zeros"), inputs, kernel, bias)
