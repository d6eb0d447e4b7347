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

    # NumPy reduces a first axis many times as fast as a short last one.
    planes = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    grey = planes.mean(axis=0)
    brightness = grey.mean()
    sharpness = np.abs(ndimage.laplace(grey)).mean() / (np.abs(ndimage.sobel(grey)).mean() + 1)
    saturation = np.ptp(planes, axis=0).mean() / (brightness + 1)
    warmth = np.mean(planes[0] - planes[-1]) / (brightness + 1)
    return [brightness, grey.std(), sharpness, saturation, warmth]
