"""Test-time augmentation: the views of an input whose logits a member averages."""

from collections.abc import Sequence

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.config.recipe import Views

# A zoomed view shows this share of the height and width, as a random crop does on average.
_CROP_SHARE = 0.85


def member_views(
    inputs: KerasTensor, input_shape: tuple[int, ...], mean: Sequence[float], views: Views
) -> list[KerasTensor]:
    """Returns a member's inputs: centred views of 0-255 images, or feature vectors as they are."""
    if len(input_shape) == 1:
        return [inputs]
    if tuple(inputs.shape[1:]) != input_shape:
        inputs = layers.CenterCrop(*input_shape[:2])(inputs)
    tensors = [centring_layer(mean)(inputs)]
    tensors += _EXTRA_VIEWS[views.more](tensors[0]) if views.more else []
    return tensors + [ops.flip(view, axis=2) for view in tensors if views.mirrored]


def centred(images: np.ndarray, mean: Sequence[float]) -> np.ndarray:
    """Returns the plain view of an array of images: scaled to 0-1, less the channel means."""
    return images * np.float32(1 / 255) - np.array(mean, np.float32)


def centring_layer(mean: Sequence[float]) -> layers.Layer:
    """Returns a layer that does the same as `centred`."""
    return layers.Rescaling(1 / 255, offset=[-value for value in mean])


def _zoomed(images: KerasTensor) -> list[KerasTensor]:
    """Returns two opposite corners, enlarged by nearest-neighbour resizing as in training."""

    def enlarged(x: KerasTensor, axis: int, start: float) -> KerasTensor:
        size = x.shape[axis]
        indices = start * size + (np.arange(size) + 0.5) * _CROP_SHARE
        return ops.take(x, indices.astype(np.int32).tolist(), axis=axis)

    return [enlarged(enlarged(images, 1, start), 2, start) for start in (0, 1 - _CROP_SHARE)]


def _rotated(images: KerasTensor) -> list[KerasTensor]:
    """Returns the image rotated by 180° and, if it is square, by 90°."""
    tensors = [ops.flip(ops.flip(images, axis=1), axis=2)]
    if images.shape[1] == images.shape[2]:
        tensors.append(ops.flip(layers.Permute((2, 1, 3))(images), axis=1))
    return tensors


_EXTRA_VIEWS = {"zoomed": _zoomed, "turned": _rotated}
