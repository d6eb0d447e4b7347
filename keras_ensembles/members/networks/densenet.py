"""Builds DenseNet-BC (Huang et al., 2017). The depth selects the CIFAR or the ImageNet stem."""

import keras
from keras import KerasTensor, layers

from keras_ensembles.config.model_names import IMAGENET_DENSENET_BLOCKS
from keras_ensembles.layers import convolution, logits


def densenet_bc(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    """Builds the network, with `width` as its growth rate."""
    inputs = keras.Input(input_shape)
    blocks: tuple[int, ...]
    if depth in IMAGENET_DENSENET_BLOCKS:
        blocks = IMAGENET_DENSENET_BLOCKS[depth]
        x = _batch_norm_relu(convolution(inputs, 2 * width, 7, stride=2))
        x = layers.MaxPooling2D(3, strides=2, padding="same")(x)
    else:
        blocks = ((depth - 4) // 6,) * 3
        x = convolution(inputs, 2 * width, 3)
    for block, length in enumerate(blocks):
        if block:
            x = convolution(_batch_norm_relu(x), x.shape[-1] // 2, 1)
            x = layers.AveragePooling2D(2, padding="same")(x)
        for _ in range(length):
            bottleneck = convolution(_batch_norm_relu(x), 4 * width, 1)
            x = layers.Concatenate()([x, convolution(_batch_norm_relu(bottleneck), width, 3)])
    return keras.Model(
        inputs, logits(layers.GlobalAveragePooling2D()(_batch_norm_relu(x)), classes)
    )


def _batch_norm_relu(inputs: KerasTensor) -> KerasTensor:
    return layers.ReLU()(layers.BatchNormalization()(inputs))
