"""What an image looks like, whatever it shows."""

import itertools

import numpy as np

_SAMPLED_PIXELS = 512
_SCALES = 4
_OPPONENT_COLOURS = (np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]).T / [3, 2, 4]).astype(np.float32)


def image_statistics(images: np.ndarray) -> np.ndarray:
    """Mean and extreme colours, contrast, and edge strength by scale, direction and channel."""
    pixels = images.astype(np.float32)
    planes = np.moveaxis(pixels @ _OPPONENT_COLOURS if pixels.shape[-1] == 3 else pixels, -1, 1)
    planes = np.ascontiguousarray(planes)
    statistics = [planes.mean(axis=(2, 3)) / 64, np.log(planes.std(axis=(2, 3)) + 0.1)]
    flat = pixels.reshape(len(pixels), -1, pixels.shape[-1])
    sample = flat[:, :: flat.shape[1] // _SAMPLED_PIXELS | 1]  # Odd, to reach every column.
    statistics.extend(np.quantile(sample, [0.01, 0.99], axis=1) / 64)
    for _ in range(_SCALES):
        height, width = (side // 2 * 2 for side in planes.shape[2:])
        if not height or not width:
            break
        corners = itertools.product((0, 1), repeat=2)
        a, b, c, d = (planes[..., y:height:2, x:width:2] for y, x in corners)
        for detail in (a - b + c - d, a + b - c - d, a - b - c + d):
            statistics.append(np.log(np.abs(detail).mean(axis=(2, 3)) + 0.1))
        planes = (a + b + c + d) / 4
    return np.hstack(statistics)
