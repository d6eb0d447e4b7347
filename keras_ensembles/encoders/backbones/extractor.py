"""Wraps a frozen backbone as one model, from 0-255 images to its features at several depths."""

import importlib

import keras
import numpy as np
from keras import layers

from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.errors import InputError


def extractor(checkpoint: Checkpoint, input_size: int, size: int, name: str) -> keras.Model:
    """Builds the model, which takes images of size `input_size` and resizes them to `size`."""
    x = images = keras.Input((input_size, input_size, 3))
    if (factor := input_size // size) > 1 and input_size % factor == 0:
        x = layers.AveragePooling2D(factor)(x)
    if size != x.shape[1]:  # By now, the two sizes are close enough to need no antialiasing.
        x = layers.Resizing(size, size)(x)
    mean, std = np.array([checkpoint.backbone.mean, checkpoint.backbone.std])
    x = layers.Rescaling((1 / (255 * std)).tolist(), (-mean / std).tolist())(x)
    family = importlib.import_module(f"{__package__}.{checkpoint.backbone.family}")
    try:
        return keras.Model(images, family.features(x, checkpoint.weights()), name=name)
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{checkpoint.path} is not laid out as {checkpoint.backbone.repository} is "
            f"({type(error).__name__}: {str(error)[:100]}). Use the publisher's file."
        ) from error
