"""The views that a trained member predicts from."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers


def member_views(
    inputs: KerasTensor, input_shape: tuple[int, ...], mean: Sequence[float], mirrored: bool
) -> list[KerasTensor]:
    """What a member sees of 0-255 images at the training size, or of encoded rows."""
    if len(input_shape) == 1:
        return [inputs]
    if tuple(inputs.shape[1:]) != input_shape:
        inputs = layers.CenterCrop(*input_shape[:2])(inputs)
    centred = layers.Rescaling(1 / 255, offset=[-value for value in mean])(inputs)
    return [centred, keras.ops.flip(centred, axis=2)] if mirrored else [centred]
