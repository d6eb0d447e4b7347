"""Builds ResNet (He et al., 2016) and ResNet-D (He et al., 2019) from a `timm` checkpoint."""

from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    normalized_convolution,
)

_STAGES = 4


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """Returns the pooled features of each stage."""
    is_resnet_d = "conv1.0.weight" in weights
    stem = [("conv1.0", "conv1.1"), ("conv1.3", "conv1.4"), ("conv1.6", "bn1")]
    x = images
    for number, names in enumerate(stem if is_resnet_d else [("conv1", "bn1")]):
        x = normalized_convolution(x, weights, *names, "relu", stride=1 if number else 2)
    # After a ReLU, padding with zeros cannot change a maximum.
    x = layers.MaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x))
    pooled = []
    for stage in range(1, _STAGES + 1):
        for number, name in enumerate(block_names(weights, f"layer{stage}")):
            x = _block(x, weights, name, 2 if stage > 1 and not number else 1)
        pooled.append(layers.GlobalAveragePooling2D()(x))
    return pooled


def _block(inputs: KerasTensor, weights: Weights, name: str, stride: int) -> KerasTensor:
    """Applies a basic or a bottleneck block. Its first 3×3 convolution has the stride."""
    strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
    x = inputs
    for number, own_stride in enumerate(strides, start=1):
        activation = "relu" if number < len(strides) else None
        names = f"{name}.conv{number}", f"{name}.bn{number}"
        x = normalized_convolution(x, weights, *names, activation, own_stride)
    return layers.Activation("relu")(x + _shortcut(inputs, weights, f"{name}.downsample", stride))


def _shortcut(x: KerasTensor, weights: Weights, name: str, stride: int) -> KerasTensor:
    if f"{name}.2.weight" in weights:  # ResNet-D pools, rather than skipping pixels.
        x = layers.AveragePooling2D(stride)(x) if stride > 1 else x
        return normalized_convolution(x, weights, f"{name}.1", f"{name}.2", None)
    if f"{name}.0.weight" in weights:
        return normalized_convolution(x, weights, f"{name}.0", f"{name}.1", None, stride)
    return x
