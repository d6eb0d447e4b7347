"""Draws synthetic defects into good images, by which detectors are weighted without real ones."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_CONTRAST = (0.15, 0.45)  # A spot or a scratch changes the brightness by a share in this range.


def with_planted_defect(image: np.ndarray, unit: float, seed: int) -> np.ndarray:
    """Returns the image with a faint spot, a scratch or a piece of its own texture from elsewhere.

    `unit` is the size of the patches that should find it, in pixels.
    """
    random, (height, width) = np.random.default_rng(seed), image.shape[:2]
    centre = random.uniform(0.15, 0.85, 2) * (width, height)
    draw = ImageDraw.Draw(mask := Image.new("L", (width, height)))
    changed = image + random.choice([-1, -1, 1]) * random.uniform(*_CONTRAST) * image.mean()
    if seed % 3 == 0:
        radii = random.uniform(0.2, 0.7, 2) * unit
        draw.ellipse([*(centre - radii), *(centre + radii)], fill=255)
    elif seed % 3 == 1:
        steps = random.normal(0, 0.6 * unit, 2) + random.normal(0, 0.3 * unit, (4, 2))
        draw.line((centre + steps.cumsum(axis=0)).ravel().tolist(), 255, max(round(unit / 7), 1))
    else:
        radii = random.uniform(0.6, 1.5, 2) * unit
        draw.ellipse([*(centre - radii), *(centre + radii)], fill=255)
        changed = np.roll(image, random.integers((height, width)), axis=(0, 1))
    opacity = np.asarray(mask.filter(ImageFilter.GaussianBlur(unit / 20)))[..., None] / 255
    return np.asarray(np.rint(opacity * changed + (1 - opacity) * image).clip(0, 255), np.uint8)
