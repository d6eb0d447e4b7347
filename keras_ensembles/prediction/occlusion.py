"""Occlusion heat maps: how much a prediction weakens when each part of an image is covered."""

import itertools

import numpy as np
import pandas as pd

from keras_ensembles.data.images.image_columns import image_cells
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector


def occlusion_map(predictor: Predictor, row: pd.DataFrame, name: str, grid_size: int) -> np.ndarray:
    """Returns a value from 0 to 1 for each cell of a square grid over one row's image `name`.

    It covers two by two cells at a time. Since it needs only predictions, it works for networks
    that were trained from scratch.
    """
    image = row[name].iloc[0]
    grid_size = min(grid_size, *image.shape[:2])
    ys, xs = (np.linspace(0, size, grid_size + 1).round().astype(int) for size in image.shape[:2])
    windows = list(itertools.product(range(grid_size - 1), repeat=2))
    images = np.repeat(image[None], 1 + len(windows), axis=0)  # The first stays uncovered.
    for occluded, (y, x) in zip(images[1:], windows, strict=True):
        occluded[ys[y] : ys[y + 2], xs[x] : xs[x + 2]] = np.median(image, axis=(0, 1))
    variants = row.iloc[[0] * len(images)].assign(**{name: image_cells(images)})
    scores = inspector(predictor.target).explained_score(predictor.predict_inputs(variants))

    total_drop, times_covered = np.zeros((2, grid_size, grid_size))
    for drop, (y, x) in zip(scores[0] - scores[1:], windows, strict=True):
        total_drop[y : y + 2, x : x + 2] += drop
        times_covered[y : y + 2, x : x + 2] += 1
    heat = np.maximum(total_drop / times_covered, 0)
    return np.asarray(heat / max(heat.max(), 1e-9))
