"""Computes spectrograms, and pools any features over time, in built-in Keras operations."""

from __future__ import annotations

import numpy as np

from keras_ensembles.engine.libraries import Tensor, keras, ops_for
from keras_ensembles.layers import apply_with_weights

_VERY_LOW = -1e4


def linear_map(inputs: Tensor, matrix: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    """Multiplies the last axis by a fixed matrix."""
    layer = keras.layers.Dense(
        matrix.shape[1], use_bias=bias is not None, kernel_initializer="zeros"
    )
    return apply_with_weights(layer, inputs, matrix, *([] if bias is None else [bias]))


def power_spectrum(frames: Tensor) -> Tensor:
    """Returns the power at each frequency of frames `[..., sample]`, under a Hann window."""
    size = frames.shape[-1]
    basis = np.fft.rfft(np.diag(np.hanning(size + 1)[:-1]))
    real, imaginary = (linear_map(frames, part) for part in (basis.real, basis.imag))
    return real * real + imaginary * imaginary


def masked_max(values: Tensor, present: Tensor) -> Tensor:
    """Returns the maximum over the second last axis, where `present` is 1."""
    return ops_for(values).max(values + _VERY_LOW * (1.0 - present), axis=-2)


def running_sums(values: Tensor, present: Tensor) -> Tensor:
    """Reduces `[..., frame, feature]` to the count, sums, sums of squares and maxima."""
    ops, kept = keras.ops, values * present
    sums = [ops.sum(x, axis=-2) for x in (present, kept, kept * values)]
    return ops.concatenate([*sums, masked_max(values, present)], axis=-1)


def pooled(sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Turns the running sums of `[..., window, sum]` into the means, deviations and maxima."""
    xp, width = ops_for(sums), sums.shape[-1] // 3
    totals = xp.sum(sums[..., : 1 + 2 * width], axis=-2)
    count = xp.maximum(totals[..., :1], 1e-6)
    mean, mean_square = totals[..., 1 : 1 + width] / count, totals[..., 1 + width :] / count
    deviation = xp.sqrt(xp.maximum(mean_square - mean * mean, 0.0) + 1e-3)
    return mean, deviation, xp.maximum(xp.max(sums[..., 1 + 2 * width :], axis=-2), mean)
