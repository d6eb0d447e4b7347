"""Builds the ELU network of "Modern Neural Networks Generalize on Small Data Sets"."""

import keras
from keras import layers

from keras_ensembles.layers import logits


def mlp(
    input_shape: tuple[int, ...], classes: int, depth: int, width: int, dropout: float
) -> keras.Model:
    """Builds the network, with `depth` hidden layers of `width` units."""
    inputs = keras.Input(input_shape)
    x = inputs if len(input_shape) == 1 else layers.Flatten()(inputs)
    for _ in range(depth):
        x = layers.Dense(width, "elu", kernel_initializer="he_normal")(x)
        if dropout:
            x = layers.Dropout(dropout)(x)
    return keras.Model(inputs, logits(x, classes))
