"""Draws a recording, with time running from left to right."""

import numpy as np
from PIL import Image, ImageDraw

_HEIGHT, _WIDTH = PICTURE_SHAPE = 126, 224
_FRAME = 512
_DECIBELS = 70
_MAX_CHANNELS = 6


def spectrogram_picture(samples: np.ndarray) -> np.ndarray:
    """Returns a spectrogram in which loud is dark, with more room for the low frequencies."""
    samples = np.pad(samples, (0, _FRAME))
    frames = np.lib.stride_tricks.sliding_window_view(samples, _FRAME)
    starts = np.linspace(0, len(frames) - 1, 8 * _WIDTH).astype(int)
    power = np.abs(np.fft.rfft(frames[starts] * np.hanning(_FRAME))) ** 2
    rows = (np.linspace(1, 0.05, _HEIGHT) ** 2 * _FRAME / 2).round().astype(int)
    levels = 10 * np.log10(power.reshape(_WIDTH, 8, -1).mean(axis=1).T[rows] + 1e-12)
    grey = ((levels.max() - levels) / _DECIBELS).clip(0, 1)
    return np.dstack([np.rint(245 * grey).astype(np.uint8)] * 3)


def line_picture(values: np.ndarray) -> np.ndarray:
    """Returns a line for each of the first channels, one below the other and each at its scale."""
    image, channels = Image.new("RGB", (2 * _WIDTH, 2 * _HEIGHT), "white"), values.T[:_MAX_CHANNELS]
    for place, channel in enumerate(channels):
        parts = np.array_split(channel, min(len(channel), image.width))
        extremes = np.array([(part.min(), part.max()) for part in parts]).ravel()
        depths = (extremes.max() - extremes) / (np.ptp(extremes) or 1)
        ys = (place + 0.08 + 0.84 * depths) * image.height / len(channels)
        xs = np.linspace(0, image.width - 1, len(parts)).repeat(2)
        ImageDraw.Draw(image).line(list(zip(xs, ys, strict=True)), "#1f4e79", 3)
    return np.asarray(image.reduce(2))
