"""Where an image's answer comes from: how much it weakens when each part is covered."""

import itertools

import matplotlib
import numpy as np
from PIL import Image

from keras_ensembles.ensemble.predictor import Predictor

_SHOWN_SIDE = 192


def heat_map(predictor: Predictor, image: np.ndarray, cells: int = 8) -> np.ndarray:
    """0 to 1 for each of `cells` × `cells` parts, from covering two by two of them at a time.

    It asks only for answers, so it is the same for every kind of member.
    """
    cells = min(cells, *image.shape[:2])
    ys, xs = (np.linspace(0, side, cells + 1).round().astype(int) for side in image.shape[:2])
    windows = list(itertools.product(range(cells - 1), repeat=2))
    views = np.repeat(image[None], 1 + len(windows), axis=0)
    for view, (y, x) in zip(views[1:], windows, strict=True):
        view[ys[y] : ys[y + 2], xs[x] : xs[x + 2]] = np.median(image, axis=(0, 1))
    leads = predictor.target.explained_score(predictor.predict_inputs(views))
    total, covered = np.zeros((2, cells, cells))
    for drop, (y, x) in zip(leads[0] - leads[1:], windows, strict=True):
        total[y : y + 2, x : x + 2] += drop
        covered[y : y + 2, x : x + 2] += 1
    heat = np.maximum(total / covered, 0)
    return np.asarray(heat / max(heat.max(), 1e-9))


def overlaid(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The picture in grey, turning red and then yellow with the heat."""
    size = _SHOWN_SIDE, max(round(_SHOWN_SIDE * image.shape[0] / image.shape[1]), 1)
    grey, warmth = (
        np.asarray(
            Image.fromarray(plane.astype(np.float32)).resize(size, Image.Resampling.BILINEAR)
        )
        for plane in (image.mean(axis=-1) / 255, heat)
    )
    colour, share = matplotlib.colormaps["autumn"](warmth**3)[..., :3], 0.7 * warmth[..., None]
    return np.rint(255 * (share * colour + (1 - share) * grey[..., None])).astype(np.uint8)
