"""DenseNet-BC (Huang et al., 2017). The depth decides between the CIFAR and ImageNet stems."""

import keras
from keras import KerasTensor, layers

from keras_ensembles.config.model_names import IMAGENET_DENSENET_BLOCKS
from keras_ensembles.layers import convolution, logits


def densenet_bc(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    """`width` is the growth rate."""
    inputs = keras.Input(input_shape)
    blocks: tuple[int, ...]
    if depth in IMAGENET_DENSENET_BLOCKS:
        blocks = IMAGENET_DENSENET_BLOCKS[depth]
        x = _activate(convolution(inputs, 2 * width, 7, stride=2))
        x = layers.MaxPooling2D(3, strides=2, padding="same")(x)
    else:
        blocks = ((depth - 4) // 6,) * 3
        x = convolution(inputs, 2 * width, 3)
    for block, length in enumerate(blocks):
        if block:
            x = convolution(_activate(x), x.shape[-1] // 2, 1)
            x = layers.AveragePooling2D(2, padding="same")(x)
        for _ in range(length):
            bottleneck = convolution(_activate(x), 4 * width, 1)
            x = layers.Concatenate()([x, convolution(_activate(bottleneck), width, 3)])
    return keras.Model(inputs, logits(layers.GlobalAveragePooling2D()(_activate(x)), classes))


def _activate(inputs: KerasTensor) -> KerasTensor:
    return layers.ReLU()(layers.BatchNormalization()(inputs))
