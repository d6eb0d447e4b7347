"""Provides the attention and the position embeddings that the transformer backbones share."""

import math

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import Weights, linear
from keras_ensembles.layers import apply_with_weights

_HEAD_WIDTH = 64


def attention(
    queries: KerasTensor,
    context: KerasTensor,
    weights: Weights,
    names: list[str],
    heads: int | None = None,
    mask: KerasTensor | None = None,
) -> KerasTensor:
    """Applies multi-head attention from `queries` to `context`, without the output projection.

    `names` are the weight names of the query, key and value projections. `mask` is added to the
    attention scores, and is very negative for padding.
    """
    width = context.shape[-1]
    heads = heads or max(width // _HEAD_WIDTH, 1)

    def split_heads(
        x: KerasTensor, name: str, axes: tuple[int, ...], scale: float = 1.0
    ) -> KerasTensor:
        by_head = layers.Reshape((x.shape[1] or -1, heads, width // heads))
        return layers.Permute(axes)(by_head(linear(x, weights, name, scale=scale)))

    query = split_heads(queries, names[0], (2, 1, 3), scale=(width // heads) ** -0.5)
    scores = ops.matmul(query, split_heads(context, names[1], (2, 3, 1)))
    probabilities = layers.Softmax()(scores if mask is None else scores + mask)
    attended = ops.matmul(probabilities, split_heads(context, names[2], (2, 1, 3)))
    return layers.Reshape((queries.shape[1] or -1, width))(layers.Permute((2, 1, 3))(attended))


def add_constant(tokens: KerasTensor, offsets: np.ndarray) -> KerasTensor:
    """Adds a constant to the tokens.

    It uses batch normalisation, which is the only built-in layer that adds a stored constant.
    """
    layer = layers.BatchNormalization(epsilon=0.0, scale=False)
    flat = offsets.ravel()
    x = apply_with_weights(
        layer, layers.Flatten()(tokens), flat, np.zeros_like(flat), np.ones_like(flat)
    )
    return layers.Reshape(tokens.shape[1:])(x)


def resized_positions(positions: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Interpolates the position embeddings of a square grid of patches to another grid."""
    old_size = math.isqrt(len(positions))
    matrices = _bicubic(old_size, rows), _bicubic(old_size, columns)
    grid = positions.reshape(old_size, old_size, -1)
    return np.asarray(np.einsum("ay,bx,yxw->abw", *matrices, grid, optimize=True))


def _bicubic(old_size: int, new_size: int) -> np.ndarray:
    """Returns PyTorch's bicubic resize along one axis as a matrix. TensorFlow's kernel differs."""
    centres = (np.arange(new_size) + 0.5) * old_size / new_size - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(taps - centres[:, None])
    weights = np.where(
        distance < 1,
        (1.25 * distance - 2.25) * distance**2 + 1,
        -0.75 * (distance - 1) * (distance - 2) ** 2,
    )
    return np.einsum("nt,nto->no", weights, np.eye(old_size)[taps.clip(0, old_size - 1)])
