"""The compact network's stages, on the strength of oriented edges instead of on patches.

The fixed stem is the first layer of a scattering transform (Bruna and Mallat, 2013). It ignores an
edge's sign, exact place and contrast, so this network errs on other images than `compact` does.
"""

import keras
import numpy as np
from keras import layers, ops

from keras_ensembles.config.model_names import compact_stride
from keras_ensembles.layers import loaded
from keras_ensembles.members.networks.compact import stages

_SIZE = 6
# Of each set of Gabor filters: directions, the envelope's deviation, and radians per pixel.
_FINE, _COARSE, _OF_COLOR = (8, 1.1, 2.0), (8, 1.6, 1.1), (4, 1.3, 1.3)
_OPPONENT_COLORS = ((1.0, -1.0, 0.0), (0.5, 0.5, -1.0))
_ENERGY_FLOOR = 2.5e-4  # Added to the local mean, so that noise is not blown up.
_PIXEL_SCALE = 2.0


def edges(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    x = inputs = keras.Input(input_shape)
    if (stride := compact_stride(input_shape)) > 1:
        x = layers.AveragePooling2D(stride, padding="same")(x)
    bank = filter_bank(input_shape[2])
    even, odd = (
        loaded(layers.Conv2D(part.shape[-1], _SIZE, 2, padding="same", use_bias=False), x, part)
        for part in (bank.real, bank.imag)
    )
    energy = ops.square(even) + ops.square(odd)
    nearby = layers.AveragePooling2D(3, 1, padding="same")(ops.mean(energy, -1, keepdims=True))
    strength = ops.sqrt(energy / layers.Rescaling(1.0, _ENERGY_FLOOR)(nearby))
    pixels = layers.Rescaling(_PIXEL_SCALE)(layers.AveragePooling2D(2, padding="same")(x))
    stem = layers.Concatenate()([strength, pixels])
    return keras.Model(inputs, stages(stem, classes, depth, width, halved=True))


def filter_bank(channels: int) -> np.ndarray:
    """A complex kernel: edges of brightness at two scales, and edges between colours."""
    brightness = (1 / channels,) * channels
    sets = [(brightness, _FINE), (brightness, _COARSE)]
    sets += [(color, _OF_COLOR) for color in _OPPONENT_COLORS if channels == 3]
    return np.concatenate([_gabor(*kind) * np.array(mix)[:, None] for mix, kind in sets], axis=-1)


def _gabor(directions: int, deviation: float, frequency: float) -> np.ndarray:
    """Each filter sums to zero, so a flat area gives no response."""
    y, x = np.mgrid[:_SIZE, :_SIZE][..., None, None] - (_SIZE - 1) / 2
    angles = np.pi * np.arange(directions) / directions
    across, along = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
    envelope = np.exp(-(across**2 + 0.4 * along**2) / (2 * deviation**2))
    wave = np.exp(1j * frequency * across)
    filters = envelope * (wave - np.average(wave, axis=(0, 1), weights=envelope))
    return np.asarray(filters / np.abs(filters).sum(axis=(0, 1)))
