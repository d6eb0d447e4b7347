"""Builds the compact network's stages on a stem of oriented edge filters.

The fixed stem is the first layer of a scattering transform (Bruna and Mallat, 2013). It ignores an
edge's sign, exact position and contrast, so this network makes different mistakes from `compact`.
"""

import keras
import numpy as np
from keras import layers, ops

from keras_ensembles.config.model_names import compact_stride
from keras_ensembles.layers import apply_with_weights
from keras_ensembles.members.networks.compact import stages

_KERNEL_SIZE = 6
# Each set of Gabor filters has a number of directions, the standard deviation of its envelope,
# and a frequency in radians per pixel.
_FINE_FILTERS = (8, 1.1, 2.0)
_COARSE_FILTERS = (8, 1.6, 1.1)
_COLOR_FILTERS = (4, 1.3, 1.3)
_OPPONENT_COLORS = ((1.0, -1.0, 0.0), (0.5, 0.5, -1.0))
# This is added to the local mean energy, so that normalising does not amplify noise.
_ENERGY_EPSILON = 2.5e-4
_PIXEL_SCALE = 2.0


def edges(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    x = inputs = keras.Input(input_shape)
    if (stride := compact_stride(input_shape)) > 1:
        x = layers.AveragePooling2D(stride, padding="same")(x)
    bank = filter_bank(input_shape[2])
    even, odd = (
        apply_with_weights(
            layers.Conv2D(part.shape[-1], _KERNEL_SIZE, 2, padding="same", use_bias=False), x, part
        )
        for part in (bank.real, bank.imag)
    )
    energy = ops.square(even) + ops.square(odd)
    local_energy = layers.AveragePooling2D(3, 1, padding="same")(
        ops.mean(energy, -1, keepdims=True)
    )
    strength = ops.sqrt(energy / layers.Rescaling(1.0, _ENERGY_EPSILON)(local_energy))
    pixels = layers.Rescaling(_PIXEL_SCALE)(layers.AveragePooling2D(2, padding="same")(x))
    stem = layers.Concatenate()([strength, pixels])
    return keras.Model(inputs, stages(stem, classes, depth, width, halved=True))


def filter_bank(channels: int) -> np.ndarray:
    """Returns a complex kernel that detects brightness edges at two scales, and colour edges."""
    brightness = (1 / channels,) * channels
    sets = [(brightness, _FINE_FILTERS), (brightness, _COARSE_FILTERS)]
    if channels == 3:
        sets += [(color, _COLOR_FILTERS) for color in _OPPONENT_COLORS]
    kernels = [
        _gabor(*parameters) * np.array(channel_weights)[:, None]
        for channel_weights, parameters in sets
    ]
    return np.concatenate(kernels, axis=-1)


def _gabor(directions: int, std: float, frequency: float) -> np.ndarray:
    """Returns complex Gabor filters. Each sums to zero, so a flat area gives no response."""
    y, x = np.mgrid[:_KERNEL_SIZE, :_KERNEL_SIZE][..., None, None] - (_KERNEL_SIZE - 1) / 2
    angles = np.pi * np.arange(directions) / directions
    across = x * np.cos(angles) + y * np.sin(angles)
    along = y * np.cos(angles) - x * np.sin(angles)
    envelope = np.exp(-(across**2 + 0.4 * along**2) / (2 * std**2))
    wave = np.exp(1j * frequency * across)
    filters = envelope * (wave - np.average(wave, axis=(0, 1), weights=envelope))
    return np.asarray(filters / np.abs(filters).sum(axis=(0, 1)))
