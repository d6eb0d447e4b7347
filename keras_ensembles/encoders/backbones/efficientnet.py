"""Builds EfficientNet (Tan and Le, 2019) from a `timm` checkpoint."""

from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.inverted_residuals import InvertedResiduals
from keras_ensembles.encoders.backbones.torch_layers import Weights

_STRIDES = (1, 2, 2, 2, 1, 2, 1)


def features(
    images: KerasTensor, weights: Weights, from_tensorflow: bool = False
) -> list[KerasTensor]:
    """Returns the pooled features of each stage from the third on, and of the final wide layer."""
    network = InvertedResiduals(weights, ("silu", "sigmoid"), from_tensorflow)
    x = network.convolution(images, "conv_stem", "bn1", "silu", stride=2)
    pooled = []
    for stage, stride in enumerate(_STRIDES):
        x = network.stage(x, stage, "silu", stride)
        pooled.append(layers.GlobalAveragePooling2D()(x))
    x = network.convolution(x, "conv_head", "bn2", "silu")
    return [*pooled[2:], layers.GlobalAveragePooling2D()(x)]
