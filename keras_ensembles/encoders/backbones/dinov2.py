"""DINOv2's vision transformer (Oquab et al., 2023), from a checkpoint of `transformers`."""

import math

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
from keras_ensembles.layers import loaded

_HEAD_WIDTH = 64


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """The class token beside the mean patch, after each quarter of the blocks."""
    x, found = _tokens(images, weights), []
    blocks = numbered(weights, "encoder.layer")
    for number, name in enumerate(blocks, start=1):
        change = _attention(layer_norm(x, weights, f"{name}.norm1"), weights, f"{name}.attention")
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
    stretch = _bicubic(old := math.isqrt(len(positions) - 1), side)
    grid = np.einsum(
        "ay,bx,yxw->abw", stretch, stretch, positions[1:].reshape(old, old, width), optimize=True
    )
    offsets = np.append(positions[0] + weights["embeddings.cls_token"], grid)
    # Batch norm is the built-in layer that adds a stored constant: here to an empty class token
    # and to every patch.
    x = layers.Flatten()(layers.ZeroPadding1D((1, 0))(layers.Reshape((side**2, width))(patches)))
    adding = layers.BatchNormalization(epsilon=0.0, scale=False)
    x = loaded(adding, x, offsets, np.zeros_like(offsets), np.ones_like(offsets))
    return layers.Reshape((1 + side**2, width))(x)


def _bicubic(old: int, new: int) -> np.ndarray:
    """PyTorch's bicubic resize along one axis, as a matrix. Its kernel is not TensorFlow's."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    far = np.abs(taps - centres[:, None])
    shares = np.where(far < 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    return np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1)])


def _attention(inputs: KerasTensor, weights: Weights, name: str) -> KerasTensor:
    _, tokens, width = inputs.shape
    heads = max(width // _HEAD_WIDTH, 1)

    def split(part: str, axes: tuple[int, ...], scale: float = 1.0) -> KerasTensor:
        projected = linear(inputs, weights, f"{name}.attention.{part}", scale=scale)
        return layers.Permute(axes)(layers.Reshape((tokens, heads, width // heads))(projected))

    query = split("query", (2, 1, 3), scale=(width // heads) ** -0.5)
    shares = layers.Softmax()(ops.matmul(query, split("key", (2, 3, 1))))
    mixed = ops.matmul(shares, split("value", (2, 1, 3)))
    return layers.Reshape((tokens, width))(layers.Permute((2, 1, 3))(mixed))
