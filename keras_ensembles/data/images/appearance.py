"""Simple statistics of an image that can be named in a word, for describing drift."""

import numpy as np

# For each statistic, the words for a lower and for a higher value.
APPEARANCE_WORDS = [
    ("darker", "brighter"),
    ("lower in contrast", "higher in contrast"),
    ("blurrier", "sharper or noisier"),
    ("less colourful", "more colourful"),
    ("bluer", "redder"),
]


def appearance(image: np.ndarray) -> list[float]:
    """Returns the brightness, contrast, sharpness, saturation and warmth of one image."""
    from scipy import ndimage

    pixels = image.astype(np.float32)
    grey = pixels.mean(axis=-1)
    brightness = grey.mean()
    sharpness = np.abs(ndimage.laplace(grey)).mean() / (np.abs(ndimage.sobel(grey)).mean() + 1)
    saturation = np.ptp(pixels, axis=-1).mean() / (brightness + 1)
    warmth = np.mean(pixels[..., 0] - pixels[..., -1]) / (brightness + 1)
    return [brightness, grey.std(), sharpness, saturation, warmth]
