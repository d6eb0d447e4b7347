"""Builds DINOv2 (Oquab et al., 2023) from a `transformers` checkpoint.

A plain vision transformer (Dosovitskiy et al., 2021) is the same without the layer scales.
"""

from collections.abc import Iterator

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    convolution,
    gelu,
    layer_norm,
    linear,
    pair,
)
from keras_ensembles.encoders.backbones.transformers import (
    add_constant,
    attention,
    resized_positions,
)


def features(
    images: KerasTensor, weights: Weights, heads: int | None = None, epsilon: float = 1e-6
) -> list[KerasTensor]:
    """Returns the class token joined to the mean patch token, after each quarter of the blocks."""
    count = len(block_names(weights, "encoder.layer"))
    return [
        layers.Concatenate()([x[:, 0], ops.mean(x[:, 1:], axis=1)])
        for number, x in enumerate(hidden_states(images, weights, heads, epsilon), start=1)
        if 4 * number % count == 0
    ]


def hidden_states(
    images: KerasTensor, weights: Weights, heads: int | None = None, epsilon: float = 1e-6
) -> Iterator[KerasTensor]:
    """Yields the normalised tokens after each block, the class token first."""
    x = _tokens(images, weights)
    for name in block_names(weights, "encoder.layer"):
        normed = layer_norm(x, weights, f"{name}.norm1", epsilon)
        projections = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        residual = attention(normed, normed, weights, projections, heads)
        scales = [weights.get(f"{name}.layer_scale{x}.lambda1", 1.0) for x in (1, 2)]
        x += linear(residual, weights, f"{name}.attention.output.dense", scale=scales[0])
        normed = layer_norm(x, weights, f"{name}.norm2", epsilon)
        residual = gelu(linear(normed, weights, f"{name}.mlp.fc1"))
        x += linear(residual, weights, f"{name}.mlp.fc2", scale=scales[1])
        yield layer_norm(x, weights, "layernorm", epsilon)


def _tokens(images: KerasTensor, weights: Weights) -> KerasTensor:
    """Returns the class token and the patch tokens, plus their position embeddings."""
    kernel, bias = pair(weights, "embeddings.patch_embeddings.projection")
    patches = convolution(images, kernel, bias, stride=kernel.shape[-1], padded=False)
    _, rows, columns, width = patches.shape
    positions = weights["embeddings.position_embeddings"][0]
    offsets = np.append(
        positions[0] + weights["embeddings.cls_token"],
        resized_positions(positions[1:], rows, columns),
    )
    # The class token starts as zero padding, and gets its value from the offsets.
    return add_constant(
        layers.ZeroPadding1D((1, 0))(layers.Reshape((rows * columns, width))(patches)), offsets
    )
