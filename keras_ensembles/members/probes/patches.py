"""Ridge regression on how strongly an image matches random patches (Coates and Ng, 2011)."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.model_names import compact_stride
from keras_ensembles.data.examples import Examples
from keras_ensembles.engine.libraries import Tensor
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.targets.heads import Head

_PATCH_SIZE = 3
_WHITENING_IMAGES = 500
_WHITENING_PATCHES = 5000
_WHITENING_EPSILON = 3e-4  # This is added to each variance, so that noise is not amplified.
_THRESHOLD = 0.5  # A response counts from this many standard deviations.
_BATCH_SIZE = 64


@dataclasses.dataclass(frozen=True)
class Patches(Probe):
    """Convolves the image with whitened patches, and pools the responses over a grid.

    Attributes:
        grid: The number of pooling cells along each axis.
        count: The number of patches.
        mirrored: Whether the responses to the flipped image are added.
    """

    grid: int
    count: int
    mirrored: bool

    def __str__(self) -> str:
        return f"patches {self.grid} {self.count}{' mirrored' if self.mirrored else ''}"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """Returns the kernel and the bias of the convolution, and then of the dense layer."""
        filters = random_filters(examples.inputs, self.count, seed)
        features = self.features(filters, examples.inputs)
        return [*filters, *_ridge_on(features).solve(examples.with_inputs(features), head, seed)]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self.features(arrays[:2], inputs) @ arrays[2] + arrays[3])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        features = self.extractor(arrays[:2], inputs.shape[1:])(inputs)
        return _ridge_on(features).layers(arrays[2:], features)

    def features(self, filters: list[np.ndarray], images: np.ndarray) -> np.ndarray:
        """Returns the pooled responses of centred images."""
        extract = self.extractor(filters, images.shape[1:])
        starts = range(0, len(images), _BATCH_SIZE)
        return np.vstack([extract(images[start : start + _BATCH_SIZE]) for start in starts])

    def extractor(
        self, filters: list[np.ndarray], shape: tuple[int, ...]
    ) -> Callable[[Tensor], Tensor]:
        """Returns a function from images to features, for arrays and for Keras tensors."""
        patch_size, _, channels, count = filters[0].shape
        convolution = keras.layers.Conv2D(count, patch_size, activation="relu", trainable=False)
        convolution.build((None, None, None, channels))
        convolution.set_weights(filters)
        map_sizes = [size // compact_stride(shape) - patch_size + 1 for size in shape[:2]]
        strides = [max(size // (self.grid + 1), 1) for size in map_sizes]
        pool_sizes = [
            max(size - (self.grid - 1) * stride, 1)
            for size, stride in zip(map_sizes, strides, strict=True)
        ]
        pooling = keras.layers.AveragePooling2D(pool_sizes, strides)

        def extract(images: Tensor) -> Tensor:
            images = _downsampled(images)
            pooled = pooling(convolution(images))
            if self.mirrored:
                pooled = pooled + pooling(convolution(ops.flip(images, axis=2)))
            return ops.reshape(ops.sqrt(pooled + 1e-3), (-1, int(np.prod(pooled.shape[1:]))))

        return extract


def _ridge_on(features: Tensor) -> Ridge:
    return Ridge((FeatureBlock("patch responses", tuple(features.shape[1:])),))


def random_filters(images: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """Returns a convolution's kernel and bias, in which each patch appears with both signs."""
    random = np.random.RandomState(seed)
    sample = np.asarray(_downsampled(images[random.permutation(len(images))[:_WHITENING_IMAGES]]))
    size = min(_PATCH_SIZE, *sample.shape[1:3])
    windows = np.lib.stride_tricks.sliding_window_view(sample, (size, size), axis=(1, 2))
    indices = tuple(random.randint(limit, size=_WHITENING_PATCHES) for limit in windows.shape[:3])
    patches = np.moveaxis(windows[indices], 1, -1).reshape(_WHITENING_PATCHES, -1)
    patches = patches.astype(np.float64)
    patches -= (mean := patches.mean(axis=0))
    variances, directions = np.linalg.eigh(patches.T @ patches / _WHITENING_PATCHES)
    # The inverse covariance whitens both the patch and the image that it is compared with.
    kernel = (directions / (variances + _WHITENING_EPSILON)) @ directions.T @ patches[:count].T
    kernel = np.hstack([kernel, -kernel]) / np.tile((patches @ kernel).std(axis=0) + 1e-6, 2)
    arrays = kernel.reshape(size, size, sample.shape[-1], -1), -mean @ kernel - _THRESHOLD
    return [array.astype(np.float32) for array in arrays]


def _downsampled(images: Tensor) -> Tensor:
    """Averages larger images down to about 32 pixels."""
    stride = compact_stride(tuple(images.shape[1:]))
    return keras.layers.AveragePooling2D(stride)(images) if stride > 1 else images
