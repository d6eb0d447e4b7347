"""The two weighted layers that all families share, with the paper's initialisation."""

import keras
from keras import KerasTensor


def convolution(
    inputs: KerasTensor, filters: int, size: int, stride: int = 1, use_bias: bool = False
) -> KerasTensor:
    return keras.layers.Conv2D(
        filters, size, stride, padding="same", use_bias=use_bias, kernel_initializer="he_normal"
    )(inputs)


def logits(features: KerasTensor, classes: int) -> KerasTensor:
    return keras.layers.Dense(classes, kernel_initializer="he_normal")(features)
