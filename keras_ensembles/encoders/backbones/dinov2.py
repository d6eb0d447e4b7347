"""DINOv2's vision transformer (Oquab et al., 2023), from a checkpoint of `transformers`."""

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    convolution,
    gelu,
    layer_norm,
    linear,
    numbered,
    pair,
)
from keras_ensembles.encoders.backbones.transformers import added, attention, resized_positions


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """The class token beside the mean patch, after each quarter of the blocks."""
    x, found = _tokens(images, weights), []
    blocks = numbered(weights, "encoder.layer")
    for number, name in enumerate(blocks, start=1):
        normed = layer_norm(x, weights, f"{name}.norm1")
        parts = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        change = attention(normed, normed, weights, parts)
        scales = weights[f"{name}.layer_scale1.lambda1"], weights[f"{name}.layer_scale2.lambda1"]
        x += linear(change, weights, f"{name}.attention.output.dense", scale=scales[0])
        change = gelu(linear(layer_norm(x, weights, f"{name}.norm2"), weights, f"{name}.mlp.fc1"))
        x += linear(change, weights, f"{name}.mlp.fc2", scale=scales[1])
        if 4 * number % len(blocks) == 0:
            normed = layer_norm(x, weights, "layernorm")
            found.append(layers.Concatenate()([normed[:, 0], ops.mean(normed[:, 1:], axis=1)]))
    return found


def _tokens(images: KerasTensor, weights: Weights) -> KerasTensor:
    kernel, bias = pair(weights, "embeddings.patch_embeddings.projection")
    patches = convolution(images, kernel, bias, stride=kernel.shape[-1], padded=False)
    _, side, _, width = patches.shape
    positions = weights["embeddings.position_embeddings"][0]
    offsets = np.append(
        positions[0] + weights["embeddings.cls_token"], resized_positions(positions[1:], side)
    )
    # The class token starts empty.
    return added(layers.ZeroPadding1D((1, 0))(layers.Reshape((side**2, width))(patches)), offsets)
