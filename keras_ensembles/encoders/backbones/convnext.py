"""Builds ConvNeXt (Liu et al., 2022) from a `timm` checkpoint."""

from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    convolution,
    gelu,
    layer_norm,
    linear,
    pair,
)


def features(images: KerasTensor, weights: Weights, epsilon: float = 1e-6) -> list[KerasTensor]:
    """Returns the pooled features after every third block, and after each stage.

    The last are the classifier's input, and `epsilon` is that of their normalisation.
    """
    x = convolution(images, *pair(weights, "stem.0"), stride=4, padded=False)
    x = layer_norm(x, weights, "stem.1")
    pooled = []
    for number, stage in enumerate(block_names(weights, "stages")):
        if number:
            x = layer_norm(x, weights, f"{stage}.downsample.0")
            x = convolution(x, *pair(weights, f"{stage}.downsample.1"), stride=2, padded=False)
        blocks = block_names(weights, f"{stage}.blocks")
        for block, name in enumerate(blocks, start=1):
            residual = convolution(x, *pair(weights, f"{name}.conv_dw"), stride=1)
            residual = layer_norm(residual, weights, f"{name}.norm")
            residual = gelu(linear(residual, weights, f"{name}.mlp.fc1"))
            x += linear(residual, weights, f"{name}.mlp.fc2", scale=weights[f"{name}.gamma"])
            if block % 3 == 0 or block == len(blocks):
                pooled.append(layers.GlobalAveragePooling2D()(x))
    return [*pooled[:-1], layer_norm(pooled[-1], weights, "head.norm", epsilon)]
