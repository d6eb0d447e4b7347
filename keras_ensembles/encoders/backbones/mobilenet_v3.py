"""Builds MobileNetV3 (Howard et al., 2019) from a `timm` checkpoint."""

from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.inverted_residuals import InvertedResiduals
from keras_ensembles.encoders.backbones.torch_layers import Weights

# Each size has its stages' strides, and the number of stages that use ReLU rather than hard swish.
_SIZES = {"large": ((1, 2, 2, 2, 1, 2), 3), "small": ((2, 2, 2, 1, 2), 2)}


def features(
    images: KerasTensor, weights: Weights, size: str = "large", from_tensorflow: bool = False
) -> list[KerasTensor]:
    """Returns the pooled features of each stage from the third on, and of the final wide layer."""
    network = InvertedResiduals(weights, ("relu", "hard_sigmoid"), from_tensorflow)
    strides, relu_stages = _SIZES[size]
    x = network.convolution(images, "conv_stem", "bn1", "hard_swish", stride=2)
    pooled = []
    for stage, stride in enumerate(strides):
        x = network.stage(x, stage, "relu" if stage < relu_stages else "hard_swish", stride)
        pooled.append(layers.GlobalAveragePooling2D()(x))
    last = f"blocks.{len(strides)}.0"
    x = network.convolution(x, f"{last}.conv", f"{last}.bn1", "hard_swish")
    return [*pooled[2:], layers.GlobalAveragePooling2D()(x)]
