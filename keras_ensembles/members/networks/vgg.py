"""Builds VGG (Simonyan and Zisserman, 2014) without its hidden dense layers."""

import keras
from keras import layers

from keras_ensembles.config.model_names import VGG_BLOCKS
from keras_ensembles.layers import convolution, logits


def vgg(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    x = inputs = keras.Input(input_shape)
    for block, convolutions in enumerate(VGG_BLOCKS[depth]):
        for _ in range(convolutions):
            x = layers.ReLU()(convolution(x, width * min(2**block, 8), 3, use_bias=True))
        # "same" padding changes nothing at 32 px, and allows smaller images.
        x = layers.MaxPooling2D(2, padding="same")(x)
    return keras.Model(inputs, logits(layers.Dropout(0.4)(layers.Flatten()(x)), classes))
