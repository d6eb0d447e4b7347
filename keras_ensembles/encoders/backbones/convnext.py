"""ConvNeXt (Liu et al., 2022), from a checkpoint of `timm`."""

from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    convolution,
    gelu,
    layer_norm,
    linear,
    numbered,
    pair,
)


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """The mean after every third block. The last is what the classifier sees."""
    x = convolution(images, *pair(weights, "stem.0"), stride=4, padded=False)
    x, found = layer_norm(x, weights, "stem.1"), []
    for number, stage in enumerate(numbered(weights, "stages")):
        if number:
            x = layer_norm(x, weights, f"{stage}.downsample.0")
            x = convolution(x, *pair(weights, f"{stage}.downsample.1"), stride=2, padded=False)
        for block, name in enumerate(numbered(weights, f"{stage}.blocks"), start=1):
            change = convolution(x, *pair(weights, f"{name}.conv_dw"), stride=1)
            change = layer_norm(change, weights, f"{name}.norm")
            change = gelu(linear(change, weights, f"{name}.mlp.fc1"))
            x += linear(change, weights, f"{name}.mlp.fc2", scale=weights[f"{name}.gamma"])
            if block % 3 == 0:
                found.append(layers.GlobalAveragePooling2D()(x))
    return [*found[:-1], layer_norm(found[-1], weights, "head.norm")]
