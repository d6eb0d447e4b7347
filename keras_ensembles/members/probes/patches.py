"""Ridge regression on how much an image resembles random patches (Coates and Ng, 2011)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ensembles.config.model_names import compact_stride
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.targets.heads import Head

_SIZE = 3
_DRAWN = 5000
_WHITENING_FLOOR = 3e-4  # Added to each variance, so that noise is not blown up.
_THRESHOLD = 0.5  # In standard deviations of a response.
_CHUNK = 64


@dataclasses.dataclass(frozen=True)
class Patches(Probe):
    """Whitened patches are slid over the image, and their responses averaged in a grid of cells."""

    grid: int
    count: int
    mirrored: bool

    def __str__(self) -> str:
        return f"patches {self.grid} {self.count}" + " mirrored" * self.mirrored

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """The kernel and the bias of the convolution, then those of the dense layer."""
        filters = _filters(examples.inputs, self.count, seed)
        features = self._features(filters, examples.inputs)
        described = dataclasses.replace(examples, inputs=features)
        return [*filters, *Ridge(((0, features.shape[1]),)).solve(described, head, seed)]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._features(arrays[:2], inputs) @ arrays[2] + arrays[3])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        features = _describer(self, arrays[:2], inputs.shape[1:])(inputs)
        return Ridge(((0, features.shape[1]),)).layers(arrays[2:], features)

    def _features(self, filters: list[np.ndarray], images: np.ndarray) -> np.ndarray:
        describe = _describer(self, filters, images.shape[1:])
        return np.vstack([describe(images[n : n + _CHUNK]) for n in range(0, len(images), _CHUNK)])


def _filters(images: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """Each patch appears with both signs."""
    random = np.random.RandomState(seed)
    small = np.asarray(_shrunk(images[random.permutation(len(images))[:500]]))
    size = min(_SIZE, *small.shape[1:3])
    windows = np.lib.stride_tricks.sliding_window_view(small, (size, size), axis=(1, 2))
    places = tuple(random.randint(limit, size=_DRAWN) for limit in windows.shape[:3])
    patches = np.moveaxis(windows[places], 1, -1).reshape(_DRAWN, -1).astype(np.float64)
    patches -= (centre := patches.mean(axis=0))
    variances, directions = np.linalg.eigh(patches.T @ patches / _DRAWN)
    # Whitens both the patch and the image that it is compared with.
    kernel = (directions / (variances + _WHITENING_FLOOR)) @ directions.T @ patches[:count].T
    kernel = np.hstack([kernel, -kernel]) / np.tile((patches @ kernel).std(axis=0) + 1e-6, 2)
    arrays = kernel.reshape(size, size, small.shape[-1], -1), -centre @ kernel - _THRESHOLD
    return [array.astype(np.float32) for array in arrays]


def _shrunk(images: Any) -> Any:
    stride = compact_stride(tuple(images.shape[1:]))
    return keras.layers.AveragePooling2D(stride)(images) if stride > 1 else images


def _describer(
    member: Patches, filters: list[np.ndarray], shape: tuple[int, ...]
) -> Callable[[Any], Any]:
    """A function from images to features, as arrays or as Keras tensors."""
    size, _, channels, count = filters[0].shape
    convolution = keras.layers.Conv2D(count, size, activation="relu", trainable=False)
    convolution.build((None, None, None, channels))
    convolution.set_weights(filters)
    grid, sides = member.grid, [n // compact_stride(shape) - size + 1 for n in shape[:2]]
    steps = [max(side // (grid + 1), 1) for side in sides]
    cells = [max(side - (grid - 1) * step, 1) for side, step in zip(sides, steps, strict=True)]
    pooling = keras.layers.AveragePooling2D(cells, steps)

    def describe(images: Any) -> Any:
        small = _shrunk(images)
        found = pooling(convolution(small))
        if member.mirrored:
            found = found + pooling(convolution(ops.flip(small, axis=2)))
        return ops.reshape(ops.sqrt(found + 1e-3), (-1, int(np.prod(found.shape[1:]))))

    return describe
