"""The views that a trained member predicts from."""

from collections.abc import Sequence

import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.config.recipe import Views

_WINDOW = 0.85  # Of each side: about what the random zoom leaves on average.


def member_views(
    inputs: KerasTensor, input_shape: tuple[int, ...], mean: Sequence[float], views: Views
) -> list[KerasTensor]:
    """What a member sees of 0-255 images at the training size, or of encoded rows."""
    if len(input_shape) == 1:
        return [inputs]
    if tuple(inputs.shape[1:]) != input_shape:
        inputs = layers.CenterCrop(*input_shape[:2])(inputs)
    found = [layers.Rescaling(1 / 255, offset=[-value for value in mean])(inputs)]
    found += _MORE[views.more](found[0]) if views.more else []
    return found + [ops.flip(view, axis=2) for view in found if views.mirrored]


def centred(images: np.ndarray, mean: Sequence[float]) -> np.ndarray:
    """The first view, of an array."""
    return images * np.float32(1 / 255) - np.array(mean, np.float32)


def _zoomed(images: KerasTensor) -> list[KerasTensor]:
    """Two opposite corners, stretched by repeating pixels as in training."""

    def stretched(x: KerasTensor, axis: int, start: float) -> KerasTensor:
        side = x.shape[axis]
        places = start * side + (np.arange(side) + 0.5) * _WINDOW
        return ops.take(x, places.astype(np.int32).tolist(), axis=axis)

    return [stretched(stretched(images, 1, start), 2, start) for start in (0, 1 - _WINDOW)]


def _turned(images: KerasTensor) -> list[KerasTensor]:
    found = [ops.flip(ops.flip(images, axis=1), axis=2)]
    if images.shape[1] == images.shape[2]:
        found.append(ops.flip(layers.Permute((2, 1, 3))(images), axis=1))
    return found


_MORE = {"zoomed": _zoomed, "turned": _turned}
