"""Wraps a frozen backbone as one model, from 0-255 images to its features at several depths."""

import keras
from keras import layers

from keras_ensembles.encoders.backbones.checkpoints import Checkpoint


def extractor(checkpoint: Checkpoint, input_size: int, size: int, name: str) -> keras.Model:
    """Builds the model, which takes images of size `input_size` and resizes them to `size`."""
    x = images = keras.Input((input_size, input_size, 3))
    if (factor := input_size // size) > 1 and input_size % factor == 0:
        x = layers.AveragePooling2D(factor)(x)
    if size != x.shape[1]:  # By now, the two sizes are close enough to need no antialiasing.
        x = layers.Resizing(size, size)(x)
    return keras.Model(images, checkpoint.features(x), name=name)
