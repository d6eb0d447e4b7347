"""What the transformers share."""

import math

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import Weights, linear
from keras_ensembles.layers import loaded

_HEAD_WIDTH = 64


def attention(
    asking: KerasTensor,
    asked: KerasTensor,
    weights: Weights,
    names: list[str],
    heads: int | None = None,
    unseen: KerasTensor | None = None,
) -> KerasTensor:
    """`names` are those of the query's, the key's and the value's projections.

    `unseen` is added to the scores, and is far below zero for padding.
    """
    width = asked.shape[-1]
    heads = heads or max(width // _HEAD_WIDTH, 1)

    def split(x: KerasTensor, name: str, axes: tuple[int, ...], scale: float = 1.0) -> KerasTensor:
        by_head = layers.Reshape((x.shape[1] or -1, heads, width // heads))
        return layers.Permute(axes)(by_head(linear(x, weights, name, scale=scale)))

    query = split(asking, names[0], (2, 1, 3), scale=(width // heads) ** -0.5)
    scores = ops.matmul(query, split(asked, names[1], (2, 3, 1)))
    shares = layers.Softmax()(scores if unseen is None else scores + unseen)
    mixed = ops.matmul(shares, split(asked, names[2], (2, 1, 3)))
    return layers.Reshape((asking.shape[1] or -1, width))(layers.Permute((2, 1, 3))(mixed))


def added(tokens: KerasTensor, offsets: np.ndarray) -> KerasTensor:
    """Batch norm is the built-in layer that adds a stored constant."""
    adding, flat = layers.BatchNormalization(epsilon=0.0, scale=False), offsets.ravel()
    x = loaded(adding, layers.Flatten()(tokens), flat, np.zeros_like(flat), np.ones_like(flat))
    return layers.Reshape(tokens.shape[1:])(x)


def resized_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """Those of a square grid of patches, for a grid of another side."""
    stretch = _bicubic(old := math.isqrt(len(positions)), side)
    grid = positions.reshape(old, old, -1)
    return np.asarray(np.einsum("ay,bx,yxw->abw", stretch, stretch, grid, optimize=True))


def _bicubic(old: int, new: int) -> np.ndarray:
    """PyTorch's bicubic resize along one axis, as a matrix. Its kernel is not TensorFlow's."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    far = np.abs(taps - centres[:, None])
    shares = np.where(far < 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    return np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1)])
