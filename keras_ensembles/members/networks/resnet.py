"""Builds the CIFAR ResNet of He et al. (2016), with projection shortcuts."""

import keras
from keras import KerasTensor, layers

from keras_ensembles.layers import convolution, logits


def resnet(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    inputs = keras.Input(input_shape)
    x = layers.ReLU()(layers.BatchNormalization()(convolution(inputs, width, 3)))
    for stage in range(3):
        for block in range((depth - 2) // 6):
            x = _basic_block(x, width * 2**stage, stride=2 if stage and not block else 1)
    return keras.Model(inputs, logits(layers.GlobalAveragePooling2D()(x), classes))


def _basic_block(inputs: KerasTensor, filters: int, stride: int) -> KerasTensor:
    x = layers.ReLU()(layers.BatchNormalization()(convolution(inputs, filters, 3, stride)))
    x = layers.BatchNormalization()(convolution(x, filters, 3))
    shortcut = inputs if stride == 1 else convolution(inputs, filters, 1, stride)
    return layers.ReLU()(layers.Add()([x, shortcut]))
